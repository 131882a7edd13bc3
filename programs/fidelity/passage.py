"""A text as the gate reads it: sentences of words, each with a stem that survives inflection.

A Chinese character counts as a word.
"""

from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

import regex

from salf.programs.fidelity.vocabulary import DATES, EMPTY, IDIOMS, NEGATION_LOOK_ALIKES, NEGATIONS, TITLES
from salf.text import is_unspaced

_ABBREVIATION = (
    r"\b(?:\p{Lu}|Mrs?|Ms|Dr|Prof|Sens?|Rep|Gov|Gen|Lt|Sgt|Col|St|Jr|Sr|No|vs|[ap]\.m|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)"
)
# Scraped text often lacks the space after a full stop.
_BREAK = regex.compile(
    rf"[.!?](?<!{_ABBREVIATION}\.)[\"'”’)]?\K(?:\s+|(?=\p{{Lu}}\p{{Ll}}))|[。！？；]\K|[!?;](?<=\p{{Han}}.)\K|\n+",
    regex.V1,
)
_WORD = regex.compile(r"\p{Han}|\d+|\p{Lu}?[\p{Ll}\p{M}]+|\p{Lu}+(?!\p{Ll})|[[\p{L}\p{M}]--\p{Han}]+", regex.V1)
_CONTRACTED_NOT = regex.compile(r" ?n['’][tT]\b|N['’]T\b|nt\b(?<=\b(?:do|does|did|is|was|ca|could|would)nt)")
_CLITIC = regex.compile(r"['’](?<=\w ?.)(?:s|re|ve|ll|d|m)\b")
_ENDING = regex.compile(r"(?<=...)(?:ies|ied|ing|ed|es|ly|(?<!s)s|e|y)$")
_STEM_LETTERS = 5
_NAMELESS = EMPTY | NEGATIONS | TITLES | DATES
_DECISIVE_GRAMMAR = NEGATIONS | {"by", "被"}

Span = tuple[int, int]


class Word(NamedTuple):
    text: str
    lower: str
    stem: str
    telling: bool
    """Whether it carries content, unlike "the" or "indeed"."""
    capitalised: bool
    """Whether it could be part of a name."""


@lru_cache(maxsize=50_000)
def _word(text: str) -> Word:
    lower = text.lower()
    is_initial = len(text) == 1 and text.isascii() and text.isalpha()
    telling = not is_initial and lower not in EMPTY and lower not in NEGATIONS
    capitalised = text[0].isupper() and not is_initial and lower not in _NAMELESS
    return Word(text, lower, _ENDING.sub("", lower)[:_STEM_LETTERS], telling, capitalised)


class Sentence:
    def __init__(self, text: str) -> None:
        self.text = text
        self.words = list(map(_word, _WORD.findall(_CLITIC.sub("", _CONTRACTED_NOT.sub(" not", text)))))
        self.stems = {word.stem for word in self.words if word.telling}
        self.gist = "".join(f"{word.stem} " for word in self.words if word.telling or word.lower in _DECISIVE_GRAMMAR)

    @cached_property
    def negations(self) -> list[int]:
        """The positions of the words that negate something."""
        lower = ["", *(word.lower for word in self.words), ""]
        return [
            at
            for at, word in enumerate(lower[1:-1])
            if word in NEGATIONS
            and f"{word}-{lower[at + 2]}" not in IDIOMS
            and f"{lower[at]}-{word}" not in NEGATION_LOOK_ALIKES
        ]

    @cached_property
    def names(self) -> list[Span]:
        """The runs of capitalised words. A lone first word may be capitalised only for its place."""
        runs, at = [], 0
        for capitalised, run in groupby(word.capitalised for word in self.words):
            length = len(list(run))
            if capitalised:
                runs.append((at, at + length))
            at += length
        return runs


class Passage:
    def __init__(self, text: str) -> None:
        self.text = text
        self.sentences = [sentence for part in _BREAK.split(text) if (sentence := Sentence(part.strip())).words]
        self.words = [word for sentence in self.sentences for word in sentence.words]
        self.stems = {word.stem for word in self.words if word.telling}
        self.is_chinese = is_unspaced(text[:80])
        self._gist = " " + "".join(sentence.gist for sentence in self.sentences)

    def differing_from(self, other: Passage) -> list[Sentence]:
        """The sentences that `other` does not have, give or take small words. Only they need a closer look."""
        return [sentence for sentence in self.sentences if f" {sentence.gist}" not in other._gist]
