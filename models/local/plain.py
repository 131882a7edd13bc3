"""One request at a time on the model's own cache: for vision models, and those that cannot be packed."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

import torch

from salf.models.local.jobs import Job


class PlainRunner:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in signature(model.forward).parameters else {}
        self._current: tuple[Job, Iterator[bool]] | None = None

    def step(self, waiting: list[Job]) -> None:
        if self._current is None:
            job = waiting.pop(0)
            self._current = job, self._passes(job)
        if not next(self._current[1], False):
            self.clear()

    def jobs(self) -> list[Job]:
        return [self._current[0]] if self._current else []

    def clear(self) -> None:
        self._current = None

    def _passes(self, job: Job) -> Iterator[bool]:
        model, tokens = self._model, job.prompt.tokens
        inputs = {
            name: value.to(model.device, model.dtype if value.is_floating_point() else None)
            for name, value in job.prompt.media.items()
        }
        while True:
            output = model(torch.tensor([tokens], device=model.device), use_cache=True, **inputs, **self._options)
            if not (tokens := job.advance(output.logits[0, -1].float().cpu())):
                return
            inputs = {"cache": output.cache}
            yield True
