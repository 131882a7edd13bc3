"""Short phrases of a text, and those that set one group of texts apart from another."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import regex

_CLAUSE_BREAK = regex.compile(r"https?://\S+|[^\w\s'’-]+|\n")
_HAN_RUN = regex.compile(r"\p{Han}+")
_WORD = regex.compile(r"\w+(?:['’-]\w+)*")
_HAN_STOPS = frozenset("的了是在和也就都而及与着或这那我你他她它们个之为以于被把吗呢吧啊")
_CHARACTERS_READ = 3000


@cache
def stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    # "no evidence" and "not credible" are the very phrases that explanations turn on.
    return frozenset(ENGLISH_STOP_WORDS | {"does", "did", "it's", "said", "says"}) - {"no", "not"}


def phrases_in(text: str, shortest: int = 1) -> set[str]:
    """Runs of `shortest` to three words within a clause, with no stop word or number at either end.

    In Chinese, which marks no words, runs of two to four characters.
    """
    found: set[str] = set()
    stops = stop_words()
    for clause in _CLAUSE_BREAK.split(text[:_CHARACTERS_READ].lower()):
        if not clause.isascii():
            for run in _HAN_RUN.findall(clause):
                found.update(_runs(run, [c not in _HAN_STOPS for c in run], range(2, 5), ""))
            clause = _HAN_RUN.sub(" _ ", clause)
        words = _WORD.findall(clause)
        may_end = [len(word) > 1 and not word[0].isdigit() and word not in stops for word in words]
        found.update(run for run in _runs(words, may_end, range(shortest, 4), " ") if " _ " not in run)
    return {phrase for phrase in found if not phrase.endswith((" no", " not"))} - {"no", "not"}


def _runs(parts: Sequence[str], may_end: list[bool], lengths: range, joint: str) -> Iterator[str]:
    for length in lengths:
        for start in range(len(parts) - length + 1):
            if may_end[start] and may_end[start + length - 1]:
                yield joint.join(parts[start : start + length])


def count_phrases(texts: Iterable[str], shortest: int = 1) -> Counter[str]:
    """How many of the texts hold each phrase."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(phrases_in(text, shortest))
    return counts


def excess(count: int, total: int, other_count: int, other_total: int) -> float:
    """By how many standard errors a phrase is commoner in one group of texts than in the other."""
    pooled = (count + other_count) / max(total + other_total, 1)
    if not (total and other_total and 0 < pooled < 1):
        return 0.0
    return (count / total - other_count / other_total) / math.sqrt(
        pooled * (1 - pooled) * (1 / total + 1 / other_total)
    )


def distinct(ranked: Iterable[str], count: int) -> list[str]:
    """The first `count` phrases that do not repeat a word, or a pair of characters, of an earlier one."""
    kept: list[str] = []
    seen: set[str] = set()
    for phrase in ranked:
        is_han = _HAN_RUN.match(phrase)
        parts = {phrase[n : n + 2] for n in range(len(phrase) - 1)} if is_han else set(phrase.split()) - stop_words()
        if len(kept) == count:
            break
        if not parts & seen:
            kept.append(phrase)
            seen |= parts
    return kept


def telling(counts: Counter[str], total: int, others: Counter[str], other_total: int, at_least: float) -> list[str]:
    """Phrases of two texts or more whose `excess` is `at_least` this, the most telling and then the longest first."""
    scored = ((excess(n, total, others[phrase], other_total), phrase) for phrase, n in counts.items() if n >= 2)
    ranked = sorted((-score, -len(phrase), phrase) for score, phrase in scored if score >= at_least)
    return [phrase for *_, phrase in ranked]
