"""Rules that cost no tokens: the words that tell fake training items from real ones, found by counting."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from salf.data.items import LABELS, Item, Label
from salf.data.splits import balanced_sample
from salf.metrics.classification import Floats
from salf.text import excerpt, is_unspaced, terms

_OPENING = "News about"
_COUNTED_RULE = regex.compile(rf'^- (?:{_OPENING}|Is the text above about) "', regex.M)
"""The second wording is in detectors of format 1."""
_MOST_WORDS = 16
_LEAST_ERRORS = 2.0
"""By how many standard errors a word must be commoner in one class."""
_MOST_OVERLAP = 0.5
"""Of the texts that hold either of two words. Beyond it, the second says nothing new."""
_SHORTLIST = 200
_MOST_ITEMS = 4000
_LINK = regex.compile(r"https?://\S+|&\w+;")
_CAPITALISED = regex.compile(r"\p{Lu}[\w'’]*")
_MID_SENTENCE_CAPITAL = regex.compile(r"(?<=\b\p{Ll}+,? )\p{Lu}\w+")


def counted_rules(words: Mapping[Label, Sequence[str]], most: int) -> list[str]:
    """A rule for each class that has telling words. Small models heed them best in this order and wording."""
    order: tuple[Label, ...] = ("real", "fake")
    lists = {label: ", ".join(map(_quoted, words[label][:most])) for label in order}
    return [f"{_OPENING} {listed} is {label}." for label, listed in lists.items() if listed]


def has_counted_rules(instructions: str) -> bool:
    return bool(_COUNTED_RULE.search(instructions))


def telling_words(items: Sequence[Item], words_read: int, most: int = _MOST_WORDS) -> dict[Label, list[str]]:
    """Strongest first. Names are left out, as they would date the detector, and so are words that rewording removes."""
    from sklearn.feature_extraction.text import CountVectorizer

    items = balanced_sample(items, _MOST_ITEMS) if len(items) > _MOST_ITEMS else items
    texts = [_LINK.sub(" ", excerpt(item.text, words_read)) for item in items]
    words, is_fake = _common_words(texts), np.array([item.is_fake for item in items])
    if not words or is_fake.all() or not is_fake.any():
        return {label: [] for label in LABELS}
    present = CountVectorizer(analyzer=terms, vocabulary=words, binary=True).transform(texts)
    versions = Counter(item.source for item in items)
    errors = _lean_to_fake(present, is_fake, np.array([1 / versions[item.source] for item in items]))
    errors *= _outlasts_rewording(present, items)
    return {
        label: [words[at] for at in _strongest(present, errors if label == "fake" else -errors, most)]
        for label in LABELS
    }


def _common_words(texts: Sequence[str]) -> list[str]:
    """A capital in a headline, or at the start of a sentence, makes no name."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    written = Counter(term for text in texts for term in terms(text))
    lower_case = Counter(term for text in texts for term in terms(_CAPITALISED.sub(" ", text)))
    as_name = Counter(name.lower() for text in texts for name in _MID_SENTENCE_CAPITAL.findall(text))
    return sorted(
        word
        for word, count in lower_case.items()
        if 4 * count >= as_name[word]
        and written[word] > 3
        and word.isalpha()
        and len(word) > (1 if is_unspaced(word) else 3)
        and word not in (*LABELS, "news")
        and word not in ENGLISH_STOP_WORDS
    )


def _lean_to_fake(present: Any, is_fake: NDArray[np.bool_], weights: Floats) -> Floats:
    """For each word, the two-proportion z statistic. An article and its rewrites weigh 1 together."""
    fakes, reals = weights[is_fake].sum(), weights[~is_fake].sum()
    in_fakes, in_reals = present.T @ (weights * is_fake), present.T @ (weights * ~is_fake)
    share = (in_fakes + in_reals) / (fakes + reals)
    spread = np.sqrt(np.abs(share * (1 - share)) * (1 / fakes + 1 / reals) + 1e-12)
    return np.asarray((in_fakes / fakes - in_reals / reals) / spread)


def _outlasts_rewording(present: Any, items: Sequence[Item]) -> NDArray[np.bool_]:
    """Whether rewrites hold each word at least a third as often as their originals do."""
    place_of = {item.id: place for place, item in enumerate(items)}
    rewrites = [place for place, item in enumerate(items) if item.source != item.id and item.source in place_of]
    originals = [place_of[items[place].source] for place in rewrites]
    before, after = (np.asarray(present[rows].sum(axis=0)).ravel() for rows in (originals, rewrites))
    return np.asarray(3 * (after + 1) >= before)


def _strongest(present: Any, errors: Floats, most: int) -> list[int]:
    shortlist = [at for at in np.argsort(-errors, kind="stable")[:_SHORTLIST] if errors[at] > _LEAST_ERRORS]
    together = (present[:, shortlist].T @ present[:, shortlist]).toarray()
    overlap = together / (np.add.outer(together.diagonal(), together.diagonal()) - together)
    chosen: list[int] = []
    for place in range(len(shortlist)):
        if len(chosen) < most and (overlap[place, chosen] <= _MOST_OVERLAP).all():
            chosen.append(place)
    return [int(shortlist[place]) for place in chosen]


def _quoted(word: str) -> str:
    return f'"{word}"'
