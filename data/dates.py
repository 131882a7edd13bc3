"""Putting a column of dates in order."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime

from salf.errors import InputError

_TIME_NAME = re.compile(r"date|time|year|month|week|day|publish|created|posted|日期|时间")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[./-](\d\d?)[./-]\d\d(\d\d)?\b")
_CHINESE_DATE = re.compile(r"(\d{4})年(\d\d?)月(\d\d?)日")
# What a date leaves out would otherwise be taken from today.
_NEW_YEAR = datetime(2000, 1, 1)


def moments(column: str, values: Collection[str]) -> dict[str, float]:
    """A number that grows with time for each of the distinct `values` that is a date. Empty unless most are."""
    found = {value: float(value) for value in values if _NUMBER.fullmatch(value)}
    if 2 * len(found) > len(values):
        # Years, timestamps and 20240131 sort as numbers, but so would the ids of outlets.
        return found if _TIME_NAME.search(column) else {}
    day_first = _is_day_first(column, values)
    found = {value: moment for value in values if (moment := _moment(value, day_first)) is not None}
    return found if 2 * len(found) > len(values) else {}


def _is_day_first(column: str, values: Collection[str]) -> bool:
    pairs = {value: (int(match[1]), int(match[2])) for value in values if (match := _DAY_AND_MONTH.match(value))}
    day_first = any(first > 12 for first, _ in pairs.values())
    month_first = any(second > 12 for _, second in pairs.values())
    if pairs and day_first == month_first:
        raise InputError(
            f"--split-by {column}: dates such as {min(pairs)!r} do not show whether the day or the month comes first: "
            "write them as 2024-01-31"
        )
    return day_first


def _moment(value: str, day_first: bool) -> float | None:
    from dateutil import parser

    value = _CHINESE_DATE.sub(r"\1-\2-\3 ", value)
    moment = None
    with suppress(ValueError):
        moment = datetime.fromisoformat(value)
    # dateutil finds a date in "Sun" and "24", so a year, or a day with its month, has to be there.
    numeric = bool(_DAY_AND_MONTH.match(value))
    if moment is None and (numeric or re.search(r"\d{4}|\d-[A-Za-z]{3}-\d", value)):
        with suppress(ValueError, OverflowError):
            moment = parser.parse(value, default=_NEW_YEAR, dayfirst=day_first and numeric, ignoretz=True)
    return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
