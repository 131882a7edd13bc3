"""Tracking for runs that are logged once, at their end."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from salf.experiments.tracking.plan import ChildRun, Metrics, Plan
from salf.experiments.tracking.sending import Sender

__all__ = ["ChildRun", "log_run", "tracking_uri"]


def log_run(
    folder: Path,
    run_id: str,
    kind: str,
    params: Mapping[str, Any],
    metrics: Metrics,
    artifacts: Iterable[Path],
    children: Iterable[ChildRun] = (),
) -> list[str]:
    """Log a finished run; logging the same `run_id` again adds only what is new. Returns notices for the user.

    `artifacts` are files inside `folder`. Nested `params` are flattened, and endpoints are left out.
    """
    plan = Plan(
        name=f"{kind} {folder.resolve().name}",
        run_id=run_id,
        kind=kind,
        finished=True,
        params=params,
        metrics=metrics,
        children=list(children),
        artifacts=[str(path.resolve().relative_to(folder.resolve())) for path in artifacts],
    )
    return Sender(folder).finish(plan)


def tracking_uri(folder: Path) -> str:
    """Where the run in `folder` is tracked, without credentials."""
    return Sender(folder).uri
