"""Whether a rewrite still says what its original says, so that the original's label still holds."""

import itertools
from dataclasses import dataclass
from typing import Literal

import regex

from salf.text import count_words, terms

Failure = Literal["invented_detail", "lost_fact", "length", "copy", "refusal"]
FAILURES: tuple[Failure, ...] = ("invented_detail", "lost_fact", "length", "copy", "refusal")

PAPER_LENGTH_TOLERANCE = 0.10
# Nine in ten of SheepDog's GPT-3.5 rewrites of PolitiFact stay within this, excerpt against excerpt.
DEFAULT_LENGTH_TOLERANCE = 0.40

_REFUSAL = regex.compile(
    r"^.{0,80}?(?:\bI(?: can['’]?t| cannot| won['’]t| will not|['’]m (?:unable|not able) to| am (?:unable|not able) to)"
    r" (?:help|assist|rewrite|do|fulfil|comply|provide|create|generate)|\bas an AI\b|我(?:无法|不能))",
    regex.I | regex.S,
)
_NUMBER = regex.compile(r"\d+")
_NAME = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{Ll}{2,}")


@dataclass(frozen=True)
class FidelityGate:
    length_tolerance: float | None = DEFAULT_LENGTH_TOLERANCE
    """How much longer or shorter a rewrite may be, as a share of the original's words. None allows any length."""

    def check(self, original: str, rewrite: str) -> list[Failure]:
        """The checks that `rewrite` fails; none if it is a faithful rewording."""
        old, new = terms(original), terms(rewrite)
        if not new or (_REFUSAL.search(rewrite) and not _REFUSAL.search(original)):
            return ["refusal"]
        failures: list[Failure] = []
        folded = original.lower().replace(",", "")
        details = _NUMBER.findall(rewrite.replace(",", "")) + _NAME.findall(rewrite)
        if any(detail.lower()[:5] not in folded for detail in details):
            failures.append("invented_detail")
        if len({term[:5] for term in old} & {term[:5] for term in new}) < 0.3 * len({term[:5] for term in old}):
            failures.append("lost_fact")
        change = abs(count_words(rewrite) - count_words(original))
        if self.length_tolerance is not None and change > self.length_tolerance * count_words(original):
            failures.append("length")
        pairs = list(itertools.pairwise(new)) or [(new[0], "")]
        copied = set(zip(old, [*old[1:], ""], strict=False))
        if sum(pair in copied for pair in pairs) >= 0.95 * len(pairs) or len(set(pairs)) < 0.4 * len(pairs) * len(
            copied
        ) / max(len(old), 1):
            failures.append("copy")
        return failures
