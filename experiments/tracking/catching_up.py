"""Sends MLflow whatever it missed of a run."""

from pathlib import Path

from salf.experiments.compiling.record import CompileRecord
from salf.experiments.tracking.compile import CompileTracker
from salf.experiments.tracking.sending import Sender
from salf.experiments.tracking.store import TrackingFolder


def catch_up(folder: Path, kind: str) -> list[str]:
    """Returns a notice if that failed."""
    if kind == "compile" and (record := CompileRecord.read(folder)).stopped:
        # The run may have been killed before it stored its last plan.
        return CompileTracker(folder).finish(record)
    return Sender(folder).finish() if TrackingFolder(folder).plan.exists() else []
