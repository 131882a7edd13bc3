"""Negations that one text has and the other lacks at the same point."""

from collections.abc import Iterator, Sequence
from math import sqrt

from salf.programs.fidelity.findings import Doubt
from salf.programs.fidelity.passage import Passage, Sentence, Word
from salf.programs.fidelity.vocabulary import IMPLICIT_NEGATIONS

_WEIGHTS = (1.0, 0.7, 0.49, 0.34, 0.24, 0.17)
_BEFORE = 0.7
"""What precedes a negation matters less than what follows it."""
_OTHER_SIDE = 0.3
_SAME_TARGET = 0.5

Surroundings = tuple[dict[str, float], dict[str, float]]
"""The stems after and before a point, weighted by their nearness."""


def changed_negations(original: Passage, rewrite: Passage) -> Iterator[Doubt]:
    for sentence, _, strength in _unmatched(rewrite, original):
        yield Doubt("negation_added", sentence.text, strength)
    for _, sentence, strength in _unmatched(original, rewrite):
        yield Doubt("negation_dropped", sentence.text, strength)


def _unmatched(text: Passage, other: Passage) -> Iterator[tuple[Sentence, Sentence, float]]:
    """Each negating sentence of `text`, its counterpart in `other`, and how surely the counterpart lacks the negation.

    That is how much better the negation's surroundings fit some point of the counterpart than any negation in `other`.
    """
    negating = [(sentence, at) for sentence in text.differing_from(other) for at in sentence.negations]
    if not negating:
        return
    negated = [
        _around(sentence, at, skip=0)
        for sentence in other.sentences
        for at, word in enumerate(sentence.words)
        if at in sentence.negations or _negates_implicitly(word)
    ]
    for sentence, at in negating:
        here = _around(sentence, at, skip=1)
        near = here[1] | here[0]
        counterpart = max(
            other.sentences,
            key=lambda each: (
                sum(near[stem] for stem in near if stem in each.stems) + 0.2 * len(each.stems & sentence.stems)
            ),
        )
        points = [point + side for point, word in enumerate(counterpart.words) if word.stem in near for side in (0, 1)]
        fit = max((_fit(here, _around(counterpart, point, skip=0)) for point in set(points)), default=0)
        negated_fit = max((_fit(here, there) for there in negated), default=0)
        same_target = next(iter(here[0]), None) in counterpart.stems
        yield sentence, counterpart, sqrt(fit) - sqrt(negated_fit) + _SAME_TARGET * same_target


def _negates_implicitly(word: Word) -> bool:
    return word.lower in IMPLICIT_NEGATIONS or (
        word.lower.startswith("un") and not word.lower.startswith(("under", "uni"))
    )


def _around(sentence: Sentence, at: int, skip: int) -> Surroundings:
    return _weighted(sentence.words[at + skip : at + 16]), _weighted(sentence.words[max(at - 16, 0) : at][::-1])


def _weighted(words: Sequence[Word]) -> dict[str, float]:
    return dict(zip(dict.fromkeys(word.stem for word in words if word.telling), _WEIGHTS, strict=False))


def _fit(here: Surroundings, there: Surroundings) -> float:
    return sum(
        importance * weight * sqrt(max(there[side].get(stem, 0), _OTHER_SIDE * there[1 - side].get(stem, 0)))
        for side, importance in enumerate((1, _BEFORE))
        for stem, weight in here[side].items()
    )
