"""Names and dates that a rewrite has and its original lacks."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from salf.programs.fidelity.passage import Passage, Sentence, Span, Word
from salf.programs.fidelity.vocabulary import ALIASES, DATES

_QUOTATION_OPENER = regex.compile(r"[\"“‘:] ?(\w+)")
_NUMERIC_DATE = regex.compile(r"\d[/.-]\d\d?[/.-]\d")
_SPEAKING = {"said", "says", "told", "claimed", "announced", "confirmed", "denied", "stated"}
_COMMON_ENDINGS = ("s", "ly", "ing", "ed", "ion", "ment", "ce", "ity", "al", "ure", "ive", "ple", "men", "ch")
_NATIONALITY_ENDINGS = ("an", "ans", "ese", "ish")
# Chinese has no capitals, so a name shows only by the kind of thing that it names.
_CHINESE_NAME = regex.compile(
    r"(\p{Han}{2})(?:[省县]|(?<![城超上都股])市(?![民场])|大学|集团|日报|教授|院士|先生|女士)"
)


def added_names(original: Passage, rewrite: Passage) -> Iterator[str]:
    """Names and dates in `rewrite` that `original` has in no form: inflected, abbreviated or spelled out."""
    known = _Known(original)
    for sentence in rewrite.sentences:
        spelled_out = known.spelled_out(sentence)
        for start, end in _certain_names(sentence):
            name = sentence.words[start:end]
            if start in spelled_out:
                continue
            # "Yesterday, Smith" opens with a word that is no name.
            yield from known.missing_from(name[1:] if sentence.text.startswith(f"{name[0].text},") else name)
        if _replaces_a_name(sentence, original, rewrite):
            yield from known.missing_from(sentence.words[:1])
        for word in sentence.words[1:]:
            if word.lower in DATES and word.text.istitle() and not known.has_date(word):
                yield word.text
    for name in _CHINESE_NAME.finditer(rewrite.text):
        if not any(character in known.letters for character in name[1]):
            yield name[0]


class _Known:
    def __init__(self, original: Passage) -> None:
        self.original = original
        self.letters = "".join(word.lower for word in original.words)
        self.acronyms = {word.text for word in original.words if len(word.text) > 1 and word.text.isupper()}
        written = {word.lower for word in original.words}
        if "u" in written:
            written |= {f"{one.lower}{two.lower}" for one, two in pairwise(original.words) if one.lower == "u"}
        self.written = written.union(*(aliases for aliases in ALIASES if aliases & written))

    def missing_from(self, name: Sequence[Word]) -> list[str]:
        missing = [word.text for word in name if not self._has(word)]
        initials = "".join(word.lower[0] for word in name)
        if len(name) > 1 and (
            initials in self.written or (missing == [name[0].text] and self._lacks_first_name(name[1]))
        ):
            return []
        return missing

    def spelled_out(self, sentence: Sentence) -> set[int]:
        """The positions of words that spell out one of the original's acronyms: "Centers for Disease Control"."""
        capitals = [at for at, word in enumerate(sentence.words) if word.text.istitle()]
        initials = "".join(sentence.words[at].text[0] for at in capitals)
        found: set[int] = set()
        for acronym in self.acronyms:
            if (first := initials.find(acronym)) >= 0:
                start, end = capitals[first], capitals[first + len(acronym) - 1] + 1
                if all(word.text.istitle() or not word.telling for word in sentence.words[start:end]):
                    # Official names run on past their acronym: "... and Prevention".
                    runs_on = [word.lower for word in sentence.words[end : end + 1]] == ["and"] and len(acronym) > 2
                    found.update(range(start, end + 2 * runs_on))
        return found

    def has_date(self, date: Word) -> bool:
        abbreviated = {date.lower[:length] for length in (3, 4, 5)} | {date.lower, f"{date.lower}s"}
        return bool(abbreviated & self.written or _NUMERIC_DATE.search(self.original.text))

    def _has(self, word: Word) -> bool:
        if word.lower in self.written or word.stem in self.letters:
            return True
        if word.text.isupper():  # shouted, or an acronym
            initials = "".join(each.lower[0] for each in self.original.words if each.telling)
            return len(word.text) > 4 or word.lower in initials
        if word.lower.endswith(_NATIONALITY_ENDINGS) and word.lower[:4] in self.letters:
            return True
        return any(
            each.capitalised and len(each.lower) > 2 and word.lower.startswith(each.lower)
            for each in self.original.words
        )

    def _lacks_first_name(self, surname: Word) -> bool:
        """If so, "Donald Trump" for "Trump" adds nobody."""
        return not any(
            before.capitalised and word.lower == surname.lower
            for sentence in self.original.sentences
            for before, word in pairwise(sentence.words)
        )


def _replaces_a_name(sentence: Sentence, original: Passage, rewrite: Passage) -> bool:
    """Whether the first word has taken the place of a name, as in "Crane signed" for "Holt signed"."""
    opening = sentence.words[:2]
    if (
        len(opening) < 2
        or not opening[0].capitalised
        or not opening[1].telling
        or opening[0].lower.endswith(_COMMON_ENDINGS)
    ):
        return False
    return any(
        after.lower == opening[1].lower
        and word.capitalised
        and word.stem not in rewrite.stems
        and not word.lower.endswith(_COMMON_ENDINGS)
        for word, after in pairwise(original.words)
    )


def _certain_names(sentence: Sentence) -> Iterator[Span]:
    """Leaves out words that are capitalised for opening a sentence or a quotation, or for standing in a headline."""
    telling = [word for word in sentence.words if word.telling]
    if len(telling) > 3 and all(not word.text.islower() for word in telling):
        return
    quoted = _QUOTATION_OPENER.findall(sentence.text)
    for start, end in sentence.names:
        word = sentence.words[start]
        opens = start == 0 or word.text in quoted
        speaks = (
            end < len(sentence.words)
            and sentence.words[end].lower in _SPEAKING
            and not word.lower.endswith(("s", "ce"))
        )
        if end - start > 1 or not opens or speaks:
            yield start, end
