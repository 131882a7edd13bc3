"""Verdicts from a Ray cluster. The machines share no files: the detector travels through Ray's object store."""

import json
import logging
import os
import socket
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import dspy

from salf.data.items import Item
from salf.errors import InputError, SalfError, require_extra
from salf.experiments.serving.mlflow_model import detector_files
from salf.models.meter import Meter
from salf.models.options import ModelOptions
from salf.programs.loading import OtherModelWarning, open_detector
from salf.programs.storage import detector_home
from salf.programs.verdicts import judge_all, verdict_row

LOCAL = "local"
BATCH_ITEMS = 256


def detect_on_ray(
    folder: str | Path, items: Iterable[Item], options: ModelOptions, address: str | None = None
) -> Iterator[dict[str, Any]]:
    """The rows of `salf detect`, in order, from one worker per CPU of the cluster at `address` (or of this machine).

    Each worker gets an equal share of the caps, and gives the status `budget` once its share is spent.
    """
    require_extra("ray", "ray", "--ray (on Python 3.14, as Ray has no release for 3.15)")
    files = {file.name: file.read_bytes() for file in detector_files(detector_home(folder))}
    # Refuses bad options before a cluster starts, and tells the caps, default ones included.
    _, bound = open_detector(folder, options)
    meter = bound[0].meter if bound else Meter()
    with _cluster(address or LOCAL) as ray:
        blocks = [ray.put(table) for table in _tables(items)]
        if not blocks:
            return
        workers = min(len(blocks), int(ray.cluster_resources().get("CPU", 0)) or 1)
        judged = ray.data.from_arrow_refs(blocks).map_batches(
            _Worker,
            fn_constructor_args=(ray.put(files), options, _shares(meter, workers)),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=workers),
            num_cpus=1,
        )
        try:
            for batch in judged.iter_batches(batch_size=None, batch_format="pyarrow"):
                for row in map(json.loads, batch["row"].to_pylist()):
                    if "failure" in row:
                        raise (InputError if row["is_input"] else SalfError)(f"on a Ray worker: {row['failure']}")
                    yield row
        except ray.exceptions.RayError as error:
            raise SalfError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from None


class _Worker:
    def __init__(self, files: Any, options: ModelOptions, shares: Any) -> None:
        import ray

        self._scratch = TemporaryDirectory()
        for name, content in ray.get(files).items():
            Path(self._scratch.name, name).write_bytes(content)
        self._options, self._shares = options, shares
        self._detector: dspy.Module | None = None
        self._failure: dict[str, Any] | None = None

    def __call__(self, batch: Any) -> dict[str, list[str]]:
        # A failure travels as a row, since Ray would wrap an exception in pages of tracebacks.
        try:
            rows = [self._failure] if self._failure else self._judge(batch["id"].to_pylist(), batch["text"].to_pylist())
        except SalfError as error:
            self._failure = {"failure": str(error), "is_input": isinstance(error, InputError)}
            rows = [self._failure]
        return {"row": [json.dumps(row) for row in rows]}

    def _judge(self, ids: list[str], texts: list[str]) -> list[dict[str, Any]]:
        if self._detector is None:
            options = self._options.model_copy(update=self._take_share())
            with warnings.catch_warnings(action="ignore", category=OtherModelWarning):
                self._detector, _ = open_detector(self._scratch.name, options, default_cap=False)
        with dspy.context(salf_budget_is_status=True):
            return list(map(verdict_row, ids, judge_all(self._detector, texts), strict=True))

    def _take_share(self) -> dict[str, Any]:
        from ray.util.queue import Empty

        try:
            return {} if self._shares is None else dict(self._shares.get_nowait())
        except Empty:
            raise SalfError("a worker was lost with its share of the cap, so going on could exceed the cap") from None


def _shares(meter: Meter, workers: int) -> Any:
    """A queue of one share of the caps per worker, so that a worker that Ray restarts cannot spend a second."""
    from ray.util.queue import Queue

    tokens, cost = meter.max_tokens, meter.max_cost
    if not tokens and not cost:
        return None
    shares = Queue()
    shares.put_nowait_batch(
        [{"max_tokens": tokens and tokens // workers, "max_cost": cost and cost / workers}] * workers
    )
    return shares


def _tables(items: Iterable[Item]) -> Iterator[Any]:
    import pyarrow

    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_ITEMS)):
        yield pyarrow.table({"id": [item.id for item in batch], "text": [item.text for item in batch]})


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the caller already has is used, and left open."""
    # Ray Data trips an "error" in Ray's native log on every healthy run. Real failures are raised.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    import ray.data

    connect = not ray.is_initialized()
    try:
        if connect and address == LOCAL:
            start_local_cluster()
        elif connect:
            _knock(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise SalfError(f"cannot reach the Ray cluster at {address}: {error}") from None
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    try:
        yield ray
    finally:
        if connect:
            ray.shutdown()


def _knock(address: str) -> None:
    """Ray would retry a dead address for many minutes."""
    if "://" in address:
        raise InputError("--ray takes the head node's HOST:PORT, or auto: Ray Data does not run through Ray Client")
    if address != "auto":
        head = urlsplit(f"//{address}")
        if not head.hostname or not head.port:
            raise InputError(f"--ray takes the head node's HOST:PORT, or auto, not {address!r}")
        socket.create_connection((head.hostname, head.port), timeout=10).close()


def start_local_cluster(cpus: int | None = None) -> None:
    """Start Ray on this machine, listening on loopback alone and contacting no other host."""
    import ray

    # The switch that keeps Ray on loopback on Windows and macOS works on Linux too. Ray's own processes read the
    # variable; this one read it on import. The API server is not started, because it asks the clouds' metadata
    # addresses where it runs even with the dashboard and usage statistics off, and Ray has no setting against that.
    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init(LOCAL, num_cpus=cpus, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
