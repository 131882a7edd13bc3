"""Sentences of one text that the other has no words for."""

from collections.abc import Iterator
from math import log

import regex

from salf.programs.fidelity.findings import Doubt
from salf.programs.fidelity.passage import Passage, Sentence
from salf.programs.fidelity.vocabulary import PAGE_FURNITURE

# The share of an unrelated sentence's words that a text has anyway. Chinese characters recur more than words do.
_CHANCE_OVERLAP = 0.05
_CHANCE_OVERLAP_OF_CHARACTERS = 0.2
_LEAST_SHARED = 0.15
_LEAD_WORDS = 5
_LONG_TEXT_SENTENCES = 8
_LEAD_DROPPED = 4.0

_TRUTH = r"(?:un)?true|false|fake|(?:in)?accurate|(?:in)?correct|misleading|hoax|misinformation|genuine|verified"
_TRUTH_IN_CHINESE = r"不实|属实|真实|虚假|谣言|[真假]的"
_MENTIONS_TRUTH = regex.compile(rf"\b(?:{_TRUTH}|real)\b|{_TRUTH_IN_CHINESE}", regex.I)
_VERDICT = regex.compile(
    r"\b(?:this|the)(?: \w+)?(?<=this|statement|claim|information|story|article|text|news|report|post)"
    rf" is(?:n['’]t)?(?: not| an?| \w+ly)* (?:{_TRUTH}|real)(?: news)?(?=[.!]|$)"
    rf"|[这此该本].?(?:消息|新闻|说法|报道|内容|文).{{0,3}}(?:{_TRUTH_IN_CHINESE})",
    regex.I | regex.M,
)


def unsupported_sentences(original: Passage, rewrite: Passage) -> Iterator[Doubt]:
    shared = rewrite.stems & original.stems
    for sentence in rewrite.sentences:
        if len(sentence.stems) > 2:
            yield Doubt("unsupported", sentence.text, _odds_of_absence(sentence, rewrite, shared))


def added_verdict(original: Passage, rewrite: Passage) -> str | None:
    """A remark such as "This claim is false.", which models append, and which gives a label away or reverses it."""
    found = _VERDICT.search(rewrite.text)
    return found[0].strip() if found and not _MENTIONS_TRUTH.search(original.text) else None


def lost_claim(original: Passage, rewrite: Passage) -> str | None:
    """The original's opening claim, if the rewrite leaves it out or is about something else."""
    shared = rewrite.stems & original.stems
    lead = _lead(original)
    if len(shared) < _LEAST_SHARED * min(len(original.stems), max(len(rewrite.stems), 20)):
        return (lead or original.sentences[0]).text
    return lead.text if lead and _odds_of_absence(lead, original, shared) > _LEAD_DROPPED else None


def _lead(text: Passage) -> Sentence | None:
    """The first full sentence. Scraping debris is passed over: in a long text, it shares no word with the rest."""
    for index, sentence in enumerate(text.sentences):
        rest = text.sentences[index + 1 :]
        if any(word.lower in PAGE_FURNITURE for word in sentence.words):
            continue
        if len(sentence.stems) >= _LEAD_WORDS and (
            len(rest) < _LONG_TEXT_SENTENCES or any(sentence.stems & other.stems for other in rest)
        ):
            return sentence
    return None


def _odds_of_absence(sentence: Sentence, text: Passage, shared: set[str]) -> float:
    """Log-odds that `sentence` shares stems with the other text by chance, and not as the rest of its `text` does.

    So a loose paraphrase may have a looser sentence than a close one may.
    """
    kept = len(sentence.stems & shared)
    new = len(sentence.stems) - kept
    chance = _CHANCE_OVERLAP_OF_CHARACTERS if text.is_chinese else _CHANCE_OVERLAP
    elsewhere = (len(shared) - kept + 1) / (len(text.stems) - len(sentence.stems) + 2)
    expected = 0.7 * elsewhere + 0.1 + chance
    return kept * log(chance / expected) + new * log((1 - chance) / (1 - expected))
