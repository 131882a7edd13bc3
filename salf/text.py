"""Handling of untrusted text: what is read of it, and how it stays text.

What runs for every model call passes `concurrent=False`, or `regex` would change threads at each match.
"""

import unicodedata
from itertools import islice

import regex

DEFAULT_READ_WORDS = 200

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
# A character of an unspaced script counts as a word, and an unbroken run as several, so that words bound tokens.
_WORD = regex.compile(rf"[{UNSPACED}][^\w\s]{{0,3}}|[^\s{UNSPACED}]{{1,24}}")
_TERM = regex.compile(rf"[{UNSPACED}]+|[^\W{UNSPACED}]+(?:['’][^\W{UNSPACED}]+)?")
_IS_UNSPACED = regex.compile(rf"[{UNSPACED}]")
_SENTENCE_END = regex.compile(r"[.!?][\"'”’)]*(?=\s)|(?<=\p{Han})[。!?！？]+[”’)）]*|。|\n")
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}\p{Cs}--[\t-\r]]", regex.V1)
_MIXED_SCRIPT_WORD = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]+")
_CYRILLIC_OR_GREEK = regex.compile(r"[\p{Cyrillic}\p{Greek}]")
_LOOK_ALIKES = str.maketrans(
    "аеорсухіјѕԁһԛԝӏкпгАВЕКМНОРСТХУІЈЅοανικρυχΑΒΕΖΗΙΚΜΝΟΡΤΥΧɑɡ",
    "aeopcyxijsdhqwlknrABEKMHOPCTXYIJSoavikpuxABEZHIKMNOPTYXag",
)
MARKUP = regex.compile(r"<(?=<CUSTOM-TYPE-)<|<(?=[/|]?[A-Za-z_][\w -]{0,40}[|/]?>)|\[\[(?= ?##)")


def clean(text: str) -> str:
    """Drop invisible and control characters, and undo look-alike letters.

    Look-alikes are folded only where Latin letters outnumber the Cyrillic and Greek ones that have no Latin twin,
    so Russian and Greek text is left as it is.
    """
    if _holds(text, _INVISIBLE):
        text = _INVISIBLE.sub("", text)
    text = unicodedata.normalize("NFKC", text).replace("\r\n", "\n")
    if not text.isascii() and _holds(text, _CYRILLIC_OR_GREEK):
        folded = text.translate(_LOOK_ALIKES)
        if len(_CYRILLIC_OR_GREEK.findall(folded)) < 0.15 * sum(map(str.isalpha, folded)):
            text = _MIXED_SCRIPT_WORD.sub(_fold_word, text)
    return text.strip()


def _holds(text: str, character: regex.Pattern[str]) -> bool:
    """Unicode properties are slow to look up, so each distinct character is tried once."""
    return bool(character.search("".join(set(text)), concurrent=False))


def _fold_word(match: regex.Match[str]) -> str:
    word: str = match[0]
    folded = word.translate(_LOOK_ALIKES)
    return word if _CYRILLIC_OR_GREEK.search(folded) else folded


def defuse(text: str) -> str:
    """Break every marker that DSPy, a chat template or our prompts would read as structure.

    `<<CUSTOM-TYPE-` makes DSPy read a local file; tags and `[[ ##` forge a field; `<|...|>` forges a chat turn.
    """
    return str(MARKUP.sub(r"\g<0> ", text, concurrent=False))


def count_words(text: str) -> int:
    return len(_WORD.findall(text, concurrent=False))


def excerpt(text: str, max_words: int = DEFAULT_READ_WORDS) -> str:
    """The opening of `text`: at most `max_words` words, ending with a sentence if one ends in the last third."""
    last_and_next = list(islice(_WORD.finditer(text, concurrent=False), max_words - 1, max_words + 1))
    if len(last_and_next) < 2:
        return text
    end = last_and_next[0].end()
    stops = [stop.end() for stop in _SENTENCE_END.finditer(text, 2 * end // 3, end + 1, concurrent=False)]
    return text[: min(stops[-1], end) if stops else end].rstrip()


def terms(text: str) -> list[str]:
    """Lower-case words, with character pairs standing in for the words of unspaced scripts."""
    found: list[str] = []
    for term in _TERM.findall(text.lower(), concurrent=False):
        if len(term) > 2 and _IS_UNSPACED.match(term, concurrent=False):
            found.extend(term[start : start + 2] for start in range(len(term) - 1))
        else:
            found.append(term)
    return found


def is_unspaced(text: str) -> bool:
    """Whether `text` is mostly in a script written without spaces, such as Chinese."""
    return 2 * len(_IS_UNSPACED.findall(text, concurrent=False)) > count_words(text)


def spreadsheet_cell(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
