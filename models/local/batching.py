"""Continuous batching: every pass extends all running replies and reads as much of the waiting prompts as fits."""

from dataclasses import dataclass
from typing import Any

import torch

from salf.models.local.jobs import Job
from salf.models.local.packed import PackedModel, Span
from salf.models.local.prefixes import PrefixCache, common_length

_MAX_SEQUENCES = 64
_WORTH_WAITING_TOKENS = 8


@dataclass(eq=False)
class _Sequence:
    job: Job
    memory: Any
    read: int
    unread: list[int]

    @property
    def in_prompt(self) -> bool:
        return self.read < len(self.job.prompt.tokens)


class BatchRunner:
    """Running sequences and remembered prefixes each take at most `max_bytes`; a single sequence may exceed it."""

    def __init__(self, model: PackedModel, max_bytes: int) -> None:
        self._model = model
        self._max_bytes = max_bytes
        self._prefixes = PrefixCache(max_bytes)
        self._running: list[_Sequence] = []
        # A CPU gains nothing from longer passes, and Ctrl-C waits for the one under way.
        self._pass_tokens = 256 if model.model.device.type == "cpu" else 4096

    def jobs(self) -> list[Job]:
        return [sequence.job for sequence in self._running]

    def clear(self) -> None:
        self._running = []

    def step(self, waiting: list[Job]) -> None:
        self._admit(waiting)
        spans: dict[_Sequence, Span] = {}
        room = self._pass_tokens
        for sequence in sorted(self._running, key=lambda sequence: sequence.in_prompt):
            if tokens := sequence.unread[:room]:
                spans[sequence] = Span(tokens, sequence.read, sequence.memory, len(tokens) == len(sequence.unread))
                room -= len(tokens)
        if not spans:
            return
        rows = iter(self._model.read(list(spans.values())))
        for sequence, span in spans.items():
            was_in_prompt = sequence.in_prompt
            sequence.read += len(span.tokens)
            sequence.unread = sequence.unread[len(span.tokens) :]
            if span.wants_logits:
                if was_in_prompt:
                    self._prefixes.store(sequence.job.prompt.tokens, sequence.memory)
                sequence.unread = sequence.job.advance(next(rows))
        self._running = [sequence for sequence in self._running if sequence.unread]

    def _admit(self, waiting: list[Job]) -> None:
        for job in list(waiting):
            unread = sum(len(sequence.unread) for sequence in self._running)
            if self._running and (unread >= self._pass_tokens or not self._has_room(job)):
                return
            tokens = job.prompt.tokens
            known = self._prefixes.find(tokens[:-1])  # the last token is always read, for its logits
            reused = sum(piece.shape[-2] for piece in known)
            if self._will_be_known(tokens) >= reused + _WORTH_WAITING_TOKENS:
                continue
            waiting.remove(job)
            try:
                memory = self._model.new_memory(len(tokens) + job.room)
            except RuntimeError as error:  # out of memory
                job.fail(error)
                continue
            if known:
                torch.cat(known, -2, out=memory[..., :reused, :])
            job.reused = reused
            self._running.append(_Sequence(job, memory, reused, tokens[reused:]))

    def _has_room(self, job: Job) -> bool:
        needed = (len(job.prompt.tokens) + job.room) * self._model.bytes_per_token
        taken: int = sum(sequence.memory.nbytes for sequence in self._running)
        return len(self._running) < _MAX_SEQUENCES and taken + needed <= self._max_bytes

    def _will_be_known(self, tokens: list[int]) -> int:
        """How much of `tokens` a prompt now being read will leave in the cache."""
        reading = [sequence.job.prompt.tokens for sequence in self._running if sequence.in_prompt]
        return max((common_length(tokens, other) for other in reading), default=0)
