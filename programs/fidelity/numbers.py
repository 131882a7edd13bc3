"""Numbers by value, so that "2,000,000", "2 million", "two million" and "两百万" are one number."""

from collections.abc import Iterator

import regex

from salf.programs.fidelity.vocabulary import SCALES, SMALL_NUMBERS

_HAN_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_HAN_UNITS = {"十": 10, "百": 100, "千": 1000}
_SPELLED = "|".join(SMALL_NUMBERS)
_NUMBER = regex.compile(
    r"(?:(?<!covid.?|covid.?1)(?P<digits>\d+(?:,\d{3})*(?:\.\d+)?)"
    rf"|\b(?P<spelled>{_SPELLED})\b(?:(?<=ty)[- ](?P<units>{_SPELLED})\b)?"
    r"|(?P<han>[零〇一二两三四五六七八九十][零〇一二两三四五六七八九十百千]*))"
    r"(?:[ 多余]?(?P<scale>(?:hundred|thousand|[mb]illion|trillion|bn|k|m)(?![a-z])|[百千万亿]))*"
)
# Spelled numbers that are usually figures of speech: "one of them", "the two met", "first", "一些", "十分".
_LOOSE = regex.compile(r"one|zero|first|second|(?<=the |these |those )two|[一两二]|十(?=分|足)|[三四](?=处|周|番)")
_HEDGE = regex.compile(r"(?r)\b(?:(?P<above>over|more than)|(?P<below>nearly|almost)|about|around|roughly) [$£€]?$")
_ROUNDING = 0.1


def added_numbers(original: str, rewrite: str) -> list[str]:
    """The numbers of `rewrite`, as it writes them, that `original` does not state."""
    known = {value for scale, value in SCALES.items() if f"a {scale}" in original and len(scale) > 2}
    for number, bare, scaled in _numbers(original):
        known |= {bare, scaled, *map(float, regex.findall(r"\d+", number[0]))}
        if number["digits"] and len(number["digits"]) == 2:
            known |= {1900 + bare, 2000 + bare}  # "3/17/20"
    return [
        number[0]
        for number, _, scaled in _numbers(rewrite)
        if scaled not in known and not _is_loose(number) and not _is_rounded(number, scaled, known)
    ]


def _is_rounded(number: regex.Match[str], value: float, known: set[float]) -> bool:
    """As in "over 100,000" for 102,000."""
    hedge = _HEDGE.match(number.string, 0, number.start())
    if not hedge:
        return False
    low, high = (1 if hedge["above"] else 1 - _ROUNDING), (1 if hedge["below"] else 1 + _ROUNDING)
    return any(low * value <= stated <= high * value for stated in known)


def _is_loose(number: regex.Match[str]) -> bool:
    loose = _LOOSE.match(number.string, number.start())
    return bool(loose and loose.end() == number.end())


def _numbers(text: str) -> Iterator[tuple[regex.Match[str], float, float]]:
    """Each number with its value before and after words such as "million"."""
    for number in _NUMBER.finditer(text.lower()):
        if number["digits"]:
            bare = float(number["digits"].replace(",", ""))
        elif number["han"]:
            bare = _han_value(number["han"])
        else:
            bare = SMALL_NUMBERS[number["spelled"]] + SMALL_NUMBERS.get(number["units"], 0)
        scaled = bare
        for scale in number.captures("scale"):
            scaled *= SCALES[scale]
        yield number, bare, round(scaled, 6)


def _han_value(numeral: str) -> float:
    total = digits = 0.0
    for character in numeral:
        if character in _HAN_UNITS:
            total, digits = total + (digits or 1) * _HAN_UNITS[character], 0
        else:
            digits = 10 * digits + _HAN_DIGITS[character]
    return total + digits
