"""JSON Lines and JSON."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from salf.data.columns import PlacedRow, has_body_or_label, listed, with_column_names
from salf.data.limits import MAX_FILE_BYTES, MAX_ROW_CHARACTERS, file_too_large, row_too_long
from salf.errors import InputError

# Scraped text brings raw tabs and control characters with it.
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_OPENING = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*(\{|"|\]|$))')
_CHUNK_CHARACTERS = 1 << 16


def opens_json(line: str) -> bool:
    """Whether `line` starts JSON, and not prose such as "[Video] ..."."""
    return bool(_OPENING.match(line))


def json_rows(first: str, number: int, rest: Iterator[str]) -> Iterator[PlacedRow]:
    """The rows of a file whose first filled line is `first`, at line `number`.

    The content decides between JSON and JSON Lines, as files of either kind are found under both names.
    """
    if first.lstrip().startswith("["):
        values = _values(first.lstrip()[1:], number, rest, closer="]")
    elif _is_whole_row(first):
        values = _line_values(chain([first], rest), number)
    else:
        values = _document_values(first, number, rest)
    for place, value in values:
        if not isinstance(value, dict | str):
            raise InputError(f'{place} is not an object such as {{"text": "...", "label": "real"}}')
        yield place, with_column_names(value) if isinstance(value, dict) else {"text": value}


def _is_whole_row(line: str) -> bool:
    try:
        return _table_within(_DECODER.decode(line)) is None
    except ValueError:
        return False


def _line_values(lines: Iterator[str], start: int) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines, start):
        if len(line) >= MAX_ROW_CHARACTERS:
            raise row_too_long(number)
        if line.strip():
            try:
                # Files joined with `cat` keep their byte-order marks.
                yield f"line {number}", _DECODER.decode(line.lstrip("\ufeff"))
            except json.JSONDecodeError as error:
                raise _invalid(number, error) from None


def _document_values(first: str, number: int, rest: Iterator[str]) -> Iterator[tuple[str, Any]]:
    """The rows of indented objects, or of an object that wraps a table. The latter has to be read whole."""
    for place, value in _values(first, number, rest, closer="", limit=MAX_FILE_BYTES):
        table = _table_within(value)
        if table is None:
            yield place, value
        else:
            yield from ((f"item {count}", row) for count, row in enumerate(table, 1))


def _values(
    buffer: str, number: int, rest: Iterator[str], closer: str, limit: int = MAX_ROW_CHARACTERS
) -> Iterator[tuple[str, Any]]:
    """JSON values one after another up to `closer`, holding little more than one in memory."""
    position = 0
    while True:
        gap = _BETWEEN_VALUES.match(buffer, position)
        start = gap.end() if gap else position
        number += buffer.count("\n", position, start)
        if closer and buffer.startswith(closer, start):
            if buffer[start + 1 :].strip() or any(line.strip() for line in rest):
                raise InputError(f"more follows the list that ends at line {number}: write one list, or JSON Lines")
            return
        try:
            value, position = _DECODER.raw_decode(buffer, start)
        except json.JSONDecodeError as error:
            held = len(buffer) - start
            # An error well before the buffer's end is not for lack of input, unless a string is still open.
            cut_short = error.pos > len(buffer) - 16 or error.msg.startswith("Unterminated")
            if cut_short and held > limit:
                raise (row_too_long(number) if closer else file_too_large()) from None
            more = _take(rest, max(held, _CHUNK_CHARACTERS)) if cut_short else ""
            if not more and not held and not closer:
                return
            if not more:
                raise _invalid(number + buffer.count("\n", start, error.pos), error) from None
            buffer, position = buffer[start:] + more, 0
        else:
            yield f"line {number}", value
            number += buffer.count("\n", start, position)


def _take(lines: Iterator[str], characters: int) -> str:
    taken = []
    for line in lines:
        taken.append(line)
        characters -= len(line)
        if characters <= 0:
            break
    return "".join(taken)


def _table_within(value: Any) -> list[Any] | None:
    """The rows of an object that is a whole table, as APIs and pandas write them; None for a single row."""
    if not isinstance(value, dict) or not value:
        return None
    parts = list(value.values())
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [dict(zip(value["columns"], cells, strict=False)) for cells in value["data"]]
    if all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for key in parts[0]):
            return [{name: column.get(key) for name, column in value.items()} for key in parts[0]]
        return [{"id": key, **row} for key, row in value.items()]
    lists = [name for name, part in value.items() if isinstance(part, list) and part and isinstance(part[0], dict)]
    if lists and not _has_text(value):
        if len(lists) > 1:
            raise InputError(f"it holds several lists of rows ({listed(lists)}): save each as a file of its own")
        return list(value[lists[0]])
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(value, cells, strict=True)) for cells in zip(*parts, strict=True)]
    return None


def _has_text(record: dict[str, Any]) -> bool:
    """Whether `record` is an article with a list in it, such as its comments, and not a wrapper with a title."""
    return has_body_or_label([name for name, value in with_column_names(record).items() if not isinstance(value, list)])


def _invalid(number: int, error: json.JSONDecodeError) -> InputError:
    return InputError(f"line {number} is not valid JSON ({error.msg.removesuffix(' at')}): mend or remove it")
