"""Actors that have changed places."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from math import sqrt

import regex

from salf.programs.fidelity.findings import Doubt
from salf.programs.fidelity.passage import Passage, Sentence, Span, Word
from salf.programs.fidelity.vocabulary import SYMMETRIC, TITLES

_DECAY = 0.7
_GRAMMAR_WEIGHT = 0.4
_OTHER_SIDE = 0.4
_NEGLIGIBLE = -1.0
_TITLES_BEFORE = regex.compile(rf"(?:\b(?:{'|'.join(sorted(title.title() for title in TITLES))})\.? )+$")
_ROLE_WORDS = SYMMETRIC - {"the", "is", "was", "are", "were"} | {"by", "of", "from", "被", "的"}

Company = dict[tuple[int, str], float]
"""The stems after (1) and before (-1) a name, weighted by their nearness."""


def swapped_names(original: Passage, rewrite: Passage) -> Iterator[Doubt]:
    """Pairs of names in one sentence, by how much better each would fit the company that the other keeps."""
    named = {word.lower for word in rewrite.words if word.capitalised}
    mentions: dict[str, set[tuple[Sentence, Span]]] = defaultdict(set)
    for sentence in original.sentences:
        runs = {at: span for span in sentence.names for at in range(*span)}
        for at, word in enumerate(sentence.words):
            if word.lower in named:  # whatever its case here, as some sources are all in lower case
                mentions[word.lower].add((sentence, runs.get(at, (at, at + 1))))
    counts = Counter(word.stem for word in original.words if word.telling)
    company_of = cache(_company)

    @cache
    def usual_company(mention: tuple[Sentence, Span]) -> Company:
        """Rare words count for more, and words on the name's other side for something."""
        near = {key: weight / sqrt(counts[key[1]] or 1) for key, weight in _company(*mention).items()}
        return {(-side, stem): _OTHER_SIDE * weight for (side, stem), weight in near.items()} | near

    def fit(name: set[str], company: Company) -> float:
        usual = map(usual_company, set().union(*(mentions[word] for word in name)))
        return sqrt(max(sum(company[key] * each[key] for key in company.keys() & each.keys()) for each in usual))

    for sentence in rewrite.differing_from(original):
        for spans in _neighbouring_names(sentence):
            one, other = ({word.lower for word in sentence.words[start:end]} for start, end in spans)
            if one & other or not all(any(mentions[word] for word in name) for name in (one, other)):
                continue
            together = {each for word in one for each, _ in mentions[word]} & {
                each for word in other for each, _ in mentions[word]
            }
            passive = _is_passive(sentence.words[spans[0][1] : spans[1][0]])
            if (
                together
                and all(_is_passive(each.words) != passive for each in together)
                and (passive or not _is_passive(sentence.words))
            ):
                continue  # a change of voice exchanges the names rightly
            own = {word.stem for start, end in spans for word in sentence.words[start:end]}
            first, second = (
                {key: weight for key, weight in company_of(sentence, span).items() if key[1] not in own}
                for span in spans
            )
            gains = fit(one, second) - fit(one, first), fit(other, first) - fit(other, second)
            if (strength := sum(gains) + min(gains)) > _NEGLIGIBLE:
                yield Doubt("swapped", sentence.text, strength, _exchanged(sentence, *spans))


def _is_passive(words: list[Word]) -> bool:
    return any(word.lower in ("by", "被") for word in words)


def _neighbouring_names(sentence: Sentence) -> Iterator[tuple[Span, Span]]:
    for index, first in enumerate(sentence.names):
        for second in sentence.names[index + 1 : index + 3]:
            if not {word.lower for word in sentence.words[first[1] : second[0]]} <= SYMMETRIC:
                yield first, second


def _company(sentence: Sentence, span: Span) -> Company:
    start, end = span
    company: Company = {}
    for side, words in (1, sentence.words[end : end + 8]), (-1, sentence.words[max(0, start - 8) : start][::-1]):
        if not words or not words[0].telling:  # "by", "to" or the sentence's edge hint at the name's role
            company[side, words[0].lower if words else ""] = _GRAMMAR_WEIGHT
        weight = 1.0
        for word in words:
            if word.telling:
                company.setdefault((side, word.stem), weight)
            weight *= _DECAY if word.telling else 0.9
    return company


def _exchanged(sentence: Sentence, first: Span, second: Span) -> str:
    """The sentence with two names in each other's place. Their titles go with them."""
    text, starts, at = sentence.text, [], 0
    for word in sentence.words:
        if word.capitalised:
            at = max(at, text.find(word.text, at))
        starts.append(at)
        at += len(word.text) * word.capitalised

    def extent(span: Span, not_before: int) -> Span:
        title = _TITLES_BEFORE.search(text, not_before, starts[span[0]])
        return title.start() if title else starts[span[0]], starts[span[1] - 1] + len(sentence.words[span[1] - 1].text)

    a, b = extent(first, 0)
    c, d = extent(second, b)
    return f"{text[:a]}{text[c:d]}{text[b:c]}{text[a:b]}{text[d:]}"


def mirrored_sentences(original: Passage, rewrite: Passage) -> Iterator[Sentence]:
    """Sentences that turn "A does B" into "B does A" word for word. This needs no capitals, so it works for Chinese."""
    letters: dict[str, str] = {}

    def spell(sentence: Sentence) -> tuple[list[Word], str]:
        # One letter per word lets str do the searching.
        words = [word for word in sentence.words if word.telling or word.lower in _ROLE_WORDS]
        return words, "".join(letters.setdefault(word.stem, chr(0x10000 + len(letters))) for word in words)

    source = " ".join(spell(sentence)[1] for sentence in original.sentences)
    shortest = 2 if original.is_chinese else 1
    for sentence in rewrite.differing_from(original):
        words, spelled = spell(sentence)
        cuts = _cuts_between_copied_runs(spelled, source)
        for a, b, c, d in zip(cuts, cuts[1:], cuts[2:], cuts[3:], strict=False):
            first, action, second = spelled[a:b], spelled[b:c], spelled[c:d]
            if (
                min(len(first), len(second)) >= shortest
                and second + action + first in source
                and first + action + second not in source
                and not _is_passive(words[a : d + 1])
                and all(any(word.telling for word in words[start:end]) for start, end in ((a, b), (b, c), (c, d)))
            ):
                yield sentence


def _cuts_between_copied_runs(text: str, source: str) -> list[int]:
    cuts = [0]
    for end in range(1, len(text)):
        if text[cuts[-1] : end + 1] not in source:
            cuts.append(end)
    return [*cuts, len(text)]
