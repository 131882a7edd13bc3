"""What the gate can hold against a rewrite."""

from dataclasses import dataclass
from typing import Literal

Failure = Literal["invented_detail", "lost_fact", "length", "copy", "refusal"]
FAILURES: tuple[Failure, ...] = ("invented_detail", "lost_fact", "length", "copy", "refusal")

Suspicion = Literal["unsupported", "negation_added", "negation_dropped", "swapped"]


@dataclass(frozen=True)
class Finding:
    failure: Failure
    why: str


@dataclass(frozen=True)
class Doubt:
    """A sentence of the rewrite whose words suggest that it departs from the original."""

    suspicion: Suspicion
    sentence: str
    strength: float
    """Each suspicion has its own scale."""
    mended: str | None = None
    """The sentence with the suspected change undone; or `source`, with it made."""
    source: str | None = None
    """For something dropped, the sentence of the original that has it."""

    def finding(self) -> Finding:
        failure, why = _EXPLANATIONS[self.suspicion]
        return Finding(failure, f"{why}: {self.sentence}")


_EXPLANATIONS: dict[Suspicion, tuple[Failure, str]] = {
    "unsupported": ("invented_detail", "the original does not say this"),
    "negation_added": ("lost_fact", "a negation was added"),
    "negation_dropped": ("lost_fact", "a negation was dropped"),
    "swapped": ("lost_fact", "two actors changed places"),
}
