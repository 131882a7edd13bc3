"""Brings MLflow in line with a plan.

Every step looks before it writes and is one transaction, so a sync that is repeated, or killed and repeated,
duplicates nothing. Only the tracking worker imports this: MLflow is slow to load and keeps global state.
"""

import math
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Any

import mlflow
from filelock import FileLock
from mlflow.entities import Metric, Param, RunTag
from mlflow.utils import validation as limits
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from salf.experiments.tracking.logged_model import sync_model
from salf.experiments.tracking.plan import ChildRun, Metrics, Plan
from salf.experiments.tracking.registry import Versions, all_pages, sync_prompt
from salf.experiments.tracking.store import TrackingFolder

EXPERIMENT = "salf"

_RUN_ID, _CHILD, _DIGEST = "salf.run_id", "salf.child", "salf.digest"
# A run's links share one tag of 8,000 characters, and MLflow breaks on the link after it has cut that tag.
_LINK_CHARACTERS = 7500
_CHARACTERS_AROUND_A_LINK = 36

type _Logged = Mapping[str, Sequence[Any]]


def sync(plan: Plan, place: TrackingFolder, uri: str) -> None:
    with FileLock(place.lock):
        if uri == place.embedded_uri:
            place.prepare_database()
        # Linking a prompt to a run ignores the client's address and uses this one.
        mlflow.set_tracking_uri(uri)
        client = mlflow.MlflowClient(uri)
        experiment = _experiment(client, plan, place, uri)
        found = all_pages(client.search_runs, [experiment], f"tags.`{_RUN_ID}` = '{plan.run_id}'")
        runs = {run.data.tags.get(_CHILD): run for run in found}
        tags = {_RUN_ID: plan.run_id, "salf.kind": plan.kind}
        parent = runs.get(None) or client.create_run(experiment, tags=tags, run_name=plan.name)
        parent_id = parent.info.run_id
        _fill(client, parent, plan, plan.tags, _logged_points(client, parent, plan.metrics))
        versions = {prompt.name: sync_prompt(client, prompt, experiment) for prompt in plan.registry}
        for child in plan.children:
            child_tags = tags | {_CHILD: child.name, MLFLOW_PARENT_RUN_ID: parent_id}
            _sync_child(
                client, runs.get(child.name), child, versions, partial(client.create_run, experiment, tags=child_tags)
            )
        if not plan.finished:
            return
        _link(client, parent_id, [(p.name, p.winner) for p in plan.registry if p.winner is not None], versions)
        for name in plan.artifacts:
            path = (place.run_folder / name).resolve()
            # The folder may be someone else's, and must not get other files uploaded.
            if path.is_file() and path.is_relative_to(place.run_folder):
                client.log_artifact(parent_id, str(path))
        sync_model(client, parent, place.run_folder / "detector")
        if parent.info.status != "FINISHED":
            client.set_terminated(parent_id)


def _experiment(client: Any, plan: Plan, place: TrackingFolder, uri: str) -> str:
    # With no server to hold artifacts, MLflow would put them in the working directory.
    name, location = EXPERIMENT, place.artifacts.as_uri()
    if uri.startswith(("http", "databricks")):
        name, location = os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT, ""
    elif uri != place.embedded_uri:
        name = f"{EXPERIMENT}-{plan.run_id}"
    found = client.get_experiment_by_name(name)
    return str(found.experiment_id if found else client.create_experiment(name, location or None))


def _sync_child(
    client: Any, run: Any, child: ChildRun, versions: Mapping[str, Versions], create_run: Callable[..., Any]
) -> None:
    digest = sha256(child.model_dump_json().encode()).hexdigest()
    if run and run.data.tags.get(_DIGEST) == digest:
        return
    logged = _logged_points(client, run, child.metrics) if run else {}
    if _has_outdated_points(logged, child.metrics):
        client.delete_run(run.info.run_id)  # MLflow cannot take back a point
        run, logged = None, {}
    run = run or create_run(run_name=child.name)
    _fill(client, run, child, {}, logged)
    _link(client, run.info.run_id, child.prompts, versions)
    client.set_terminated(run.info.run_id)
    client.set_tag(run.info.run_id, _DIGEST, digest)


def _logged_points(client: Any, run: Any, metrics: Metrics) -> _Logged:
    keys = run.data.metrics.keys() & map(_key, metrics)
    return {key: client.get_metric_history(run.info.run_id, key) for key in keys}


def _has_outdated_points(logged: _Logged, metrics: Metrics) -> bool:
    curves = {_key(name): dict(values) for name, values in metrics.items() if isinstance(values, Sequence)}
    return any(curve.get(point.step) != point.value for key, curve in curves.items() for point in logged.get(key, ()))


def _fill(client: Any, run: Any, wanted: ChildRun, tags: Mapping[str, str], logged: _Logged) -> None:
    params = {_key(name): value[: limits.MAX_PARAM_VAL_LENGTH] for name, value in wanted.params.items()}
    # A parameter cannot be changed, but a resumed run may have a higher cap.
    changed = {name: value for name, value in params.items() if run.data.params.get(name, value) != value}
    client.log_batch(
        run.info.run_id,
        metrics=_new_metrics(logged, wanted.metrics),
        params=[Param(name, value) for name, value in params.items() if name not in run.data.params],
        tags=[RunTag(name, value) for name, value in {**changed, **tags}.items() if run.data.tags.get(name) != value],
        synchronous=True,
    )


def _new_metrics(logged: _Logged, metrics: Metrics) -> list[Any]:
    new = []
    now = time.time_ns() // 1_000_000
    for name, values in metrics.items():
        if values is None:
            continue
        key = _key(name)
        latest = {point.step: point.value for point in sorted(logged.get(key, ()), key=lambda point: point.timestamp)}
        points = {0: values} if isinstance(values, float | int) else dict(values)
        new += [
            Metric(key, value, now, step)
            for step, value in points.items()
            if math.isfinite(value) and latest.get(step) != value
        ]
    return new


def _link(client: Any, run_id: str, prompts: list[tuple[str, str]], versions: Mapping[str, Versions]) -> None:
    room = _LINK_CHARACTERS
    for name, text in prompts:
        room -= len(name) + _CHARACTERS_AROUND_A_LINK
        if room > 0:
            client.link_prompt_version_to_run(run_id, versions[name][text])


def _key(name: str) -> str:
    """`name` as MLflow accepts it for a metric or parameter. It refuses anything that looks like an odd path."""
    return re.sub(r"[^\w. -]", "_", name).lstrip(".")[: limits.MAX_ENTITY_KEY_LENGTH]
