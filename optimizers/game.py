"""What every step of an optimization shares."""

import random
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import dspy

from salf.data.items import Item
from salf.models.asking import tokens_requested
from salf.optimizers.events import Listener, Notice, PromptTried, Side
from salf.optimizers.examiner import Examiner
from salf.optimizers.settings import GameSettings
from salf.programs.fidelity.gate import FidelityGate
from salf.programs.prompts import prompts_of

Keep = Callable[[dspy.Module], None]
"""A step hands over each better program as soon as it has it, so that a budget stop loses none."""


@dataclass
class Game:
    settings: GameSettings = field(default_factory=GameSettings)
    listener: Listener = lambda event: None
    gate: FidelityGate = field(default_factory=FidelityGate)
    examiner: Examiner = field(default_factory=Examiner)
    round: int = 0
    studied: set[str] = field(default_factory=set)
    """The sources of the items that the teacher has seen, which can no longer count as held out."""
    spares_items: bool = False
    """Whether some training items must stay unstudied, to fit routes or to promise a rate of false alarms."""

    def seed(self, *about: object) -> int:
        """A seed that depends on the run's seed, the round and `about` alone."""
        return random.Random(repr((self.settings.seed, self.round, about))).randrange(2**31)

    def open_to_counting(self, items: Sequence[Item]) -> Sequence[Item]:
        """All of them, or half if some are spared: the same articles in every round, each with its rewrites."""
        if not self.spares_items:
            return items
        return [item for item in items if zlib.crc32(f"{self.settings.seed} {item.source}".encode()) & 16]

    def notice(self, message: str) -> None:
        self.listener(Notice(message=message))

    def tried(self, side: Side, before: dspy.Module | None, after: dspy.Module, **details: Any) -> None:
        """Announce each role whose prompt differs between `before` (None for the start) and `after`."""
        parents = prompts_of(before) if before else {}
        tokens = sum(tokens_requested().values())
        for role, text in prompts_of(after).items():
            if text != parents.get(role):
                details |= {"text": text, "parent": parents.get(role), "tokens": tokens}
                self.listener(PromptTried(round=self.round, side=side, role=role, **details))
