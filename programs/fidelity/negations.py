"""Negations that one text has and the other lacks at the same point."""

from collections.abc import Iterator, Sequence
from math import sqrt

import regex

from salf.programs.fidelity.findings import Doubt
from salf.programs.fidelity.passage import Passage, Sentence, Word
from salf.programs.fidelity.vocabulary import IMPLICIT_NEGATIONS

_WEIGHTS = (1.0, 0.7, 0.49, 0.34, 0.24, 0.17)
_BEFORE = 0.7
"""What precedes a negation matters less than what follows it."""
_OTHER_SIDE = 0.3
_SAME_TARGET = 0.5
_WRITTEN_NOT = r"\bnot\b|\b(?:ca|wo)n['’]t\b|n['’]t\b"
_IRREGULAR = {"can't": "can", "won't": "will"}
_AFFIRMATIONS = {
    "not": "",
    "never": "",
    "no": "some",
    "cannot": "can",
    "none": "some",
    "nobody": "somebody",
    "nothing": "something",
}

Surroundings = tuple[dict[str, float], dict[str, float]]
"""The stems after and before a point, weighted by their nearness."""


def changed_negations(original: Passage, rewrite: Passage) -> Iterator[Doubt]:
    for sentence, at, _, strength in _unmatched(rewrite, original):
        yield Doubt("negation_added", sentence.text, strength, _affirmed(sentence, at))
    for sentence, at, counterpart, strength in _unmatched(original, rewrite):
        yield Doubt("negation_dropped", counterpart.text, strength, _affirmed(sentence, at), source=sentence.text)


def _affirmed(sentence: Sentence, at: int) -> str | None:
    """`sentence` without its negation at `at`, if that is an English one."""
    word = sentence.words[at].lower
    if word not in _AFFIRMATIONS:
        return None
    written = list(regex.finditer(_WRITTEN_NOT if word == "not" else rf"\b{word}\b", sentence.text, regex.I))
    places = [place for place, other in enumerate(sentence.words) if other.lower == word]
    if len(written) != len(places):
        return None
    found = written[places.index(at)]
    put = _IRREGULAR.get(found[0].lower().replace("’", "'"), _AFFIRMATIONS[word])
    return " ".join(f"{sentence.text[: found.start()]}{put}{sentence.text[found.end() :]}".split())


def _unmatched(text: Passage, other: Passage) -> Iterator[tuple[Sentence, int, Sentence, float]]:
    """Each negation in `text`, its sentence's counterpart in `other`, and how surely that lacks the negation.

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
        yield sentence, at, counterpart, sqrt(fit) - sqrt(negated_fit) + _SAME_TARGET * same_target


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
