"""From what each character adds to a score to a few phrases that a person can read."""

from typing import NamedTuple

import numpy as np
import regex

from salf.programs.screen.ngrams import Floats
from salf.text import UNSPACED

_FOR_EACH_LABEL = 3
_WORD = regex.compile(rf"(?P<character>[{UNSPACED}])|[#@]?[^\W{UNSPACED}]+(?:['’.,-][^\W{UNSPACED}]+)*")
# A phrase is up to three words, or up to six characters of a script without spaces.
_MOST_WORDS = 3
_TOO_SLIGHT = 0.005


class Phrase(NamedTuple):
    text: str
    weight: float
    """What it adds to the log-odds: above zero points to fake."""


def weightiest(text: str, pulls: Floats) -> list[Phrase]:
    """The phrases of `text` that pull hardest each way, strongest first. None overlap or cross punctuation."""
    words = list(_WORD.finditer(text))
    if not words:
        return []
    starts, ends = np.array([word.span() for word in words]).T
    breaks = np.cumsum([0, *(bool(text[end:start].strip()) for end, start in zip(ends, starts[1:], strict=False))])
    lengths = np.cumsum([0, *(0.5 if word["character"] else 1 for word in words)])
    firsts = np.repeat(np.arange(len(words)), 2 * _MOST_WORDS)
    lasts = np.minimum(firsts + np.tile(np.arange(2 * _MOST_WORDS), len(words)), len(words) - 1)
    sizes = lengths[lasts + 1] - lengths[firsts]
    whole = (breaks[firsts] == breaks[lasts]) & (sizes >= 1) & (sizes <= _MOST_WORDS)
    starts, ends, sizes = starts[firsts[whole]], ends[lasts[whole]], sizes[whole]
    totals = np.concatenate([[0], np.cumsum(pulls)])
    weights = totals[ends] - totals[starts]

    found: dict[str, Phrase] = {}
    free = np.abs(weights) > _TOO_SLIGHT
    for sign in (1, -1):
        # A word joins a phrase only if it adds a fair part of the weight.
        merit = sign * weights / sizes**0.3
        for _ in range(_FOR_EACH_LABEL):
            if not (free & (merit > 0)).any():
                break
            best = np.argmax(merit * free)
            phrase = Phrase(text[starts[best] : ends[best]], float(weights[best]))
            found.setdefault(phrase.text.lower(), phrase)
            free &= (ends <= starts[best]) | (starts >= ends[best])
    return sorted(found.values(), key=lambda phrase: -abs(phrase.weight))
