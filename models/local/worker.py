"""The one thread that runs the model for all callers."""

import threading
from concurrent.futures import wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import torch

from salf.errors import ModelError
from salf.models.local.jobs import Job, Runner

_GATHER_SECONDS = 0.005


class Worker:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._arrivals: SimpleQueue[Job | None] = SimpleQueue()
        self._closed = False
        self._admission = threading.Lock()
        self._thread = threading.Thread(target=self._work, name="salf-local-engine", daemon=True)
        self._thread.start()
        # `atexit` would be too late: Python first joins the callers' threads, which wait for their replies.
        # concurrent.futures uses this hook for the same reason.
        threading._register_atexit(self._close)  # type: ignore[attr-defined]

    def run(self, jobs: list[Job]) -> list[Any]:
        with self._admission:
            if self._closed:
                raise ModelError("the local model has shut down")
            for job in jobs:
                self._arrivals.put(job)
        # Short waits, because on Windows Ctrl-C does not interrupt an endless one.
        while wait([job.result for job in jobs], timeout=1).not_done:
            pass
        return [job.result.result() for job in jobs]

    def cancel(self) -> None:
        """Fail every job sent so far, once the pass under way has ended."""
        self._arrivals.put(None)

    def _close(self) -> None:
        with self._admission:
            self._closed = True
            self.cancel()
        self._thread.join()  # a thread killed inside PyTorch aborts the process

    def _work(self) -> None:
        waiting: list[Job] = []
        while True:
            for job in self._collect(idle=not waiting and not self._runner.jobs()):
                if job:
                    waiting.append(job)
                    continue
                self._fail([*waiting, *self._runner.jobs()], ModelError("the call to the local model was cancelled"))
                waiting.clear()
            if waiting or self._runner.jobs():
                try:
                    with torch.inference_mode():
                        self._runner.step(waiting)
                except Exception as error:
                    self._fail(self._runner.jobs() or [waiting.pop(0) for _ in waiting[:1]], error)
            elif self._closed and self._arrivals.empty():
                return

    def _collect(self, idle: bool) -> list[Job | None]:
        """New arrivals. When idle, wait for one, and then briefly for those sent with it."""
        arrived = [self._arrivals.get()] if idle else []
        with suppress(Empty):
            while True:
                arrived.append(self._arrivals.get(block=idle, timeout=_GATHER_SECONDS))
        return arrived

    def _fail(self, jobs: list[Job], error: Exception) -> None:
        self._runner.clear()
        for job in jobs:
            job.fail(error)
