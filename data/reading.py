"""Reading items and rows from a file, a Hugging Face data set, the bundled sample or standard input."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from salf.data import limits
from salf.data.columns import Columns, PlacedRow, Row, cell_text, choose_columns, without_absent_columns
from salf.data.formats import file_rows
from salf.data.hub import data_set_rows, names_data_set
from salf.data.ids import with_unique_ids
from salf.data.items import Item
from salf.data.labels import Labels
from salf.data.options import ReadOptions
from salf.data.sample import SAMPLE_NAME, SAMPLE_PATH
from salf.errors import InputError
from salf.text import clean, defuse

_LOOKAHEAD = 1000


def read_items(source: str | Path, options: ReadOptions | None = None, *, labelled: bool = True) -> list[Item]:
    """Every item of `source`, empty and repeated ones too, each with an id of its own.

    If `labelled`, every item with a text has a label. Otherwise a missing or unclear label is None.
    """
    options = _options_for(source, options)
    with _naming(source):
        rows = _all_rows(source, options)
        items = with_unique_ids(_items(rows, _emptying(rows), options, labelled))
        if labelled and not any(item.text for item in items):
            raise InputError("every text is empty: name the text column with --text-column")
        return items


def read_rewrites(source: str | Path, options: ReadOptions) -> list[Item]:
    """`options` name the originals' columns. Rewrites often come from a program that gives the usual names."""
    with _naming(source):
        rows = _all_rows(source, options)
        options = without_absent_columns(options, {name for _, row in rows for name in row})
        return with_unique_ids(_items(rows, _emptying(rows), options, labelled=False))


def stream_items(source: str | Path, options: ReadOptions | None = None, *, labelled: bool = False) -> Iterator[Item]:
    """One item for each row of `source` ("-" is standard input), in constant memory, with the ids as they are."""
    options = _options_for(source, options)
    with _naming(source):
        rows = _rows(source, options)
        head = list(islice(rows, _LOOKAHEAD) if labelled else _up_to_first_text(rows, options))
        if head:
            yield from _items(head, chain(head, rows), options, labelled)


def read_rows(source: str | Path, options: ReadOptions | None = None) -> Iterator[dict[str, Any]]:
    """The rows of any table, under lower-case, stripped column names. Values are as the file has them."""
    with _naming(source):
        yield from (row for _, row in _rows(source, _options_for(source, options)))


def text_of_row(row: Row) -> str:
    """As if a file held `row`, under the usual column names."""
    return _text("a row", row, choose_columns(row, ReadOptions(), labelled=False))


def _is_sample(source: str | Path) -> bool:
    return str(source) == SAMPLE_NAME and not Path(source).is_file()


def _options_for(source: str | Path, options: ReadOptions | None) -> ReadOptions:
    return ReadOptions() if options is None or _is_sample(source) else options


@contextmanager
def _naming(source: str | Path) -> Iterator[None]:
    """Open every complaint with the name of its source."""
    name = "standard input" if str(source) == "-" else source
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def _rows(source: str | Path, options: ReadOptions) -> Iterator[PlacedRow]:
    path = SAMPLE_PATH if _is_sample(source) else Path(source).expanduser()
    if str(source) == "-":
        yield from file_rows(sys.stdin.buffer, "", options)
    elif path.is_dir() or (not path.exists() and names_data_set(str(source))):
        yield from data_set_rows(str(path if path.is_dir() else source), options)
    else:
        with path.open("rb") as file:
            yield from file_rows(file, path.name, options)


def _all_rows(source: str | Path, options: ReadOptions) -> list[PlacedRow]:
    if Path(source).is_file() and Path(source).stat().st_size > limits.MAX_FILE_BYTES:
        raise limits.file_too_large()
    if rows := list(_within_limits(_rows(source, options))):
        return rows
    raise InputError("it holds no items")


def _within_limits(rows: Iterable[PlacedRow]) -> Iterator[PlacedRow]:
    size = 0
    for count, (place, row) in enumerate(rows, 1):
        size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
        if count > limits.MAX_ITEMS or size > limits.MAX_FILE_BYTES:
            raise limits.file_too_large()
        yield place, row


def _up_to_first_text(rows: Iterator[PlacedRow], options: ReadOptions) -> Iterator[PlacedRow]:
    """No more rows than it takes to find the text column, so that a pipe is answered as it is written."""
    for place, row in islice(rows, _LOOKAHEAD):
        yield place, row
        with suppress(InputError):
            choose_columns(row, options, labelled=False)
            return


def _emptying(rows: list[PlacedRow]) -> Iterator[PlacedRow]:
    """`rows` in order, each let go once read, so that raw and cleaned texts are not all held together."""
    rows.reverse()
    while rows:
        yield rows.pop()


def _items(head: list[PlacedRow], rows: Iterable[PlacedRow], options: ReadOptions, labelled: bool) -> Iterator[Item]:
    """The items of `rows`, with columns and the meaning of labels worked out from `head`."""
    names = dict.fromkeys(name for _, row in head for name in row)
    columns = choose_columns(names, options, labelled=labelled)
    labels = Labels(options, columns.yes_means, (row.get(columns.label or "") for _, row in head))
    for number, (place, row) in enumerate(rows, 1):
        # JSON rows leave out what they lack, so a stream may show a column late.
        if not row.keys() <= names.keys() and len(names) < _LOOKAHEAD:
            names |= dict.fromkeys(row)
            columns = replace(choose_columns(names, options, labelled=False), label=columns.label)
        text = _text(place, row, columns)
        value = row.get(columns.label or "")
        used = (*columns.text, columns.label if labelled else None, columns.id, columns.source_id)
        yield Item(
            id=_id(row, columns.id) or str(number),
            text=text,
            label=labels.required(value, place, columns.label or "") if labelled and text else labels.meaning(value),
            source_id=_id(row, columns.source_id) or None,
            columns={name: value for name, value in row.items() if name not in used},
        )


def _id(row: Row, column: str | None) -> str:
    return clean(cell_text(row.get(column or "")))


def _text(place: str, row: Row, columns: Columns) -> str:
    parts = [_text_of_cell(place, name, row.get(name)) for name in columns.text]
    # Many bodies repeat their headline.
    if len(parts) > 1 and parts[1].startswith(parts[0]):
        del parts[0]
    return defuse("\n\n".join(filter(None, parts)))


def _text_of_cell(place: str, column: str, value: object) -> str:
    if isinstance(value, list) and all(isinstance(paragraph, str) for paragraph in value):
        value = "\n".join(value)
    if isinstance(value, dict | list | bytes):
        raise InputError(f"{place} has no text in the column {column!r}: name another with --text-column")
    text = cell_text(value)
    if len(text) > limits.MAX_TEXT_CHARACTERS:
        raise InputError(
            f"{place} has a text of {len(text):,} characters, over the limit of {limits.MAX_TEXT_CHARACTERS:,}: "
            "shorten it, since only its opening is read"
        )
    return clean(text).replace("\r", "\n")
