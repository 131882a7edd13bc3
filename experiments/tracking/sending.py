"""Hands plans to a worker process.

In a process of its own, MLflow loads while the run works, a dead server holds nothing up, and the caller's own MLflow
settings and active run are left alone.
"""

import os
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from textwrap import shorten

from salf.experiments.tracking.plan import Plan
from salf.experiments.tracking.store import TrackingFolder, without_credentials
from salf.files import write_atomically

_PATIENCE_SECONDS = 300
_MLFLOW_DEFAULTS = {
    # MLflow's own are 7 retries of 120 s each. A retried write could also be applied twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
}


class Sender:
    """No method raises for a tracking failure. With `embedded`, MLFLOW_TRACKING_URI is ignored."""

    def __init__(self, folder: Path, *, embedded: bool = False) -> None:
        self._place = TrackingFolder(folder)
        self._uri = self._place.embedded_uri if embedded else self._place.uri
        self._deferred = not embedded and os.environ.get("SALF_TRACKING") == "later"
        self._worker: subprocess.Popen[bytes] | None = None
        self.uri = without_credentials(self._uri)

    def send(self, plan: Plan) -> None:
        """Start a sync and return at once."""
        with suppress(OSError):
            self._store(plan)
            if not self._deferred:
                self._ask(b"update\n")

    def finish(self, plan: Plan | None = None) -> list[str]:
        """Sync `plan`, or the stored one, and wait. Returns a notice if that failed."""
        try:
            if plan is not None:
                self._store(plan)
            failure = "" if self._deferred else self._await_last_sync()
        except (OSError, subprocess.TimeoutExpired) as error:
            failure = str(error)
        finally:
            self.close()
        if not failure:
            return []
        return [
            f"MLflow at {self.uri} is not up to date ({shorten(without_credentials(failure), 300)}). "
            f"Nothing is lost: `salf report {self._place.run_folder}` sends the rest."
        ]

    def close(self) -> None:
        if self._worker is not None:
            _stop(self._worker)
            self._worker = None

    def _store(self, plan: Plan) -> None:
        self._place.path.mkdir(exist_ok=True)
        write_atomically(self._place.plan, plan.model_dump_json())

    def _await_last_sync(self) -> str:
        worker = self._ask(b"finish\n")
        assert worker.stdout is not None
        status = worker.wait(_PATIENCE_SECONDS)
        return worker.stdout.read().decode() or (f"its worker ended with status {status}" if status else "")

    def _ask(self, request: bytes) -> subprocess.Popen[bytes]:
        if self._worker is None or self._worker.poll() is not None:
            self._worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "salf.experiments.tracking.worker", self._place.run_folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                env={**_MLFLOW_DEFAULTS, **os.environ, "MLFLOW_TRACKING_URI": self._uri, "PYTHONUTF8": "1"},
            )
            weakref.finalize(self, _stop, self._worker)
        assert self._worker.stdin is not None
        self._worker.stdin.write(request)
        return self._worker


def _stop(worker: subprocess.Popen[bytes]) -> None:
    with worker:
        worker.kill()
