"""Rules that cost no tokens: the words that tell fake training items from real ones, found by counting."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from salf.data.items import LABELS, Item, Label
from salf.data.splits import balanced_sample
from salf.metrics.classification import Floats
from salf.text import excerpt, is_unspaced, terms

OPENING = "Is the text above about"
WORDS_PER_RULE = 6
_LEAST_ERRORS = 2.5
"""By how many standard errors a word must be commoner in one class."""
_SHORTLIST = 200
_MOST_ITEMS = 4000
_LINK = regex.compile(r"https?://\S+|&\w+;")
_CAPITALISED = regex.compile(r"\p{Lu}[\w'’]*")


def counted_rules(items: Sequence[Item], words_read: int) -> dict[Label, str]:
    """A rule for each class that has telling words."""
    return {
        label: f"{OPENING} {', '.join(map(_quoted, words))}? If so, it is {label}."
        for label, words in telling_words(items, words_read).items()
        if words
    }


def telling_words(items: Sequence[Item], words_read: int) -> dict[Label, list[str]]:
    """Strongest first, and each adding to the others. Names are left out: they would date the detector.

    An article and its rewrites count once, so a word that rewording removes counts for less.
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
    from sklearn.linear_model import orthogonal_mp

    found: dict[Label, list[str]] = {label: [] for label in LABELS}
    items = balanced_sample(items, _MOST_ITEMS) if len(items) > _MOST_ITEMS else items
    texts = [_LINK.sub(" ", excerpt(item.text, words_read)) for item in items]
    written = Counter(term for text in texts for term in terms(text))
    lower_case = Counter(term for text in texts for term in terms(_CAPITALISED.sub(" ", text)))
    words = sorted(
        word
        for word, count in lower_case.items()
        if 2 * count > written[word] > 3
        and word.isalpha()
        and len(word) > (1 if is_unspaced(word) else 3)
        and word not in (*LABELS, "news")
        and word not in ENGLISH_STOP_WORDS
    )
    is_fake = np.array([item.is_fake for item in items])
    if not words or is_fake.all() or not is_fake.any():
        return found
    present = CountVectorizer(analyzer=terms, vocabulary=words, binary=True).transform(texts)
    versions = Counter(item.source for item in items)
    weights = np.array([1 / versions[item.source] for item in items])
    errors = _lean_to_fake(present, is_fake, weights)
    shortlist = [
        at for at in np.argsort(-np.abs(errors), kind="stable")[:_SHORTLIST] if abs(errors[at]) > _LEAST_ERRORS
    ]
    if not shortlist:
        return found

    table = np.column_stack([present[:, shortlist].toarray(), is_fake]).astype(float)
    table = (table - np.average(table, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    table /= np.linalg.norm(table, axis=0)
    most = min(4 * WORDS_PER_RULE, int(np.linalg.matrix_rank(table[:, :-1])))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it warns of a fit that is perfect early
        slopes = np.atleast_1d(orthogonal_mp(table[:, :-1], table[:, -1], n_nonzero_coefs=most))
    for at, slope in zip(shortlist, slopes, strict=True):
        own = found["fake" if errors[at] > 0 else "real"]
        if slope * errors[at] > 0 and len(own) < WORDS_PER_RULE:
            own.append(words[at])
    return found


def _lean_to_fake(present: Any, is_fake: NDArray[np.bool_], weights: Floats) -> Floats:
    """For each word, the two-proportion z statistic."""
    fakes, reals = weights[is_fake].sum(), weights[~is_fake].sum()
    in_fakes, in_reals = present.T @ (weights * is_fake), present.T @ (weights * ~is_fake)
    share = (in_fakes + in_reals) / (fakes + reals)
    spread = np.sqrt(np.abs(share * (1 - share)) * (1 / fakes + 1 / reals) + 1e-12)
    return np.asarray((in_fakes / fakes - in_reals / reals) / spread)


def _quoted(word: str) -> str:
    return f'"{word}"'
