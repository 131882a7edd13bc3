"""Continuous batching: every pass extends all running replies and reads as much of the waiting prompts as fits."""

from dataclasses import dataclass
from typing import Any

import torch

from salf.models.local.attention import Span
from salf.models.local.drafts import Drafter
from salf.models.local.jobs import Job
from salf.models.local.packed import PackedModel
from salf.models.local.prefixes import PrefixCache, common_length

_MAX_SEQUENCES = 64
_WORTH_WAITING_TOKENS = 8


@dataclass(eq=False)
class _Sequence:
    job: Job
    memory: Any
    read: int
    unread: list[int]
    drafter: Drafter | None = None

    @property
    def in_prompt(self) -> bool:
        return self.read < len(self.job.prompt.tokens)

    def next_span(self, room: int) -> Span:
        if len(self.unread) > room:
            return Span(self.unread[:room], self.read, self.memory, 0)
        draft = self.drafter.draft(self.memory.shape[-2] - self.read - len(self.unread)) if self.drafter else []
        return Span(self.unread + draft, self.read, self.memory, 1 + len(draft))

    def advance(self, span: Span, logits: Any) -> None:
        count = min(len(span.tokens), len(self.unread))
        self.read += count
        self.unread = self.unread[count:]
        for index, row in enumerate(logits, count):
            self.unread = self.job.advance(row)
            if not self.unread:
                return
            self.drafter = self.drafter or Drafter(self.job.prompt.tokens)
            self.drafter.extend(self.unread)
            if self.unread != span.tokens[index : index + 1]:
                return
            self.read += 1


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
            if room > 0:
                spans[sequence] = sequence.next_span(room)
                room -= len(spans[sequence].tokens)
        if not spans:
            return
        logits = self._model.read(list(spans.values())).split([span.logit_rows for span in spans.values()])
        for (sequence, span), rows in zip(spans.items(), logits, strict=True):
            if sequence.in_prompt and span.logit_rows:
                self._prefixes.store(sequence.job.prompt.tokens, sequence.memory)
            sequence.advance(span, rows)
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
                if known:
                    torch.cat(known, -2, out=memory[..., :reused, :])
            except RuntimeError as error:  # out of memory
                job.fail(error)
                continue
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
