"""CSV, TSV and plain lines of text."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from salf.data.columns import PlacedRow, count_known_names
from salf.data.labels import is_plain_label
from salf.data.limits import MAX_ROW_CHARACTERS, row_too_long
from salf.data.options import ReadOptions
from salf.data.tables import HEAD_ROWS, could_be_names, find_header, named_rows
from salf.errors import InputError

_SEPARATORS = (",", "\t", ";", "|")
# With one column, a comma belongs to the text. This control character splits nothing.
_NO_SEPARATOR = "\x1f"


def delimited_rows(lines: Iterator[str], options: ReadOptions, *, may_be_prose: bool) -> Iterator[PlacedRow]:
    """The rows of a table. If `may_be_prose`, input without a header is taken as one text a line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    opening = list(islice(lines, HEAD_ROWS))
    # csv.Sniffer is misled by title rows and by prose, which is full of commas.
    heads = {separator: _head(opening, separator) for separator in _SEPARATORS}
    separator = max(heads, key=lambda candidate: _fit(heads[candidate], options))
    head = heads[separator]
    lines = chain(opening, lines)
    if may_be_prose and not _is_table(head, options):
        yield from ((f"line {number}", {"text": line}) for number, line in enumerate(lines, 1) if line.strip())
    else:
        index = find_header(head, options)
        records = _records(lines, separator if len(head[index]) > 1 else _NO_SEPARATOR, index, len(head[index]))
        yield from named_rows(head[index], records, options)


def _head(opening: Sequence[str], separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(opening, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise row_too_long(1 + opening.index(max(opening, key=len))) from None


def _fit(head: Sequence[list[str]], options: ReadOptions) -> tuple[int, int]:
    """How well a separator explains the first rows: known names in the header, then rows of the header's width."""
    index = find_header(head, options)
    width = len(head[index])
    return count_known_names(head[index], options), sum(len(cells) == width > 1 for cells in head[index:])


def _is_table(head: Sequence[list[str]], options: ReadOptions) -> bool:
    known_names, even_rows = _fit(head, options)
    index = find_header(head, options)
    if known_names > 1:
        return True
    return could_be_names(head[index]) and (even_rows > 1 or (known_names == 1 and not any(head[:index])))


def _records(lines: Iterable[str], separator: str, header_index: int, width: int) -> Iterator[tuple[str, list[str]]]:
    """The records below the header. Quoting is strict, since a stray quote would swallow the rows after it."""
    feed = _Feed(lines)
    reader = csv.reader(feed, delimiter=separator, skipinitialspace=True)
    for _ in islice(reader, header_index + 1):
        feed.end_record()
    reader = csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        place = f"line {feed.number}"
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if cells is None or _are_rows(feed.record, separator, width):
            # Many TSV files and lists know no quoting: there, a quote is part of the text.
            cells = feed.keep_first_line().rstrip("\r\n").split(separator)
            if separator not in ("\t", _NO_SEPARATOR) or len(cells) != width:
                raise InputError(
                    f'{place} opens a quote that is not closed at the end of its cell: write a quote in a text as ""'
                )
        feed.end_record()
        yield place, cells


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether the lines of one quoted record are whole rows, between two stray quotes."""
    if len(lines) < 2:
        return False
    rows = [line.rstrip("\r\n").split(separator) for line in lines if line.strip()]
    if width < 2 or any(len(cells) != width for cells in rows):
        return False
    # Lines of prose can have as many separators each, but hardly a column of ids or labels too.
    return any(map(_holds_ids_or_labels, zip(*rows, strict=True)))


def _holds_ids_or_labels(column: Sequence[str]) -> bool:
    cells = [cell.strip() for cell in column]
    few_values = all(cells) and 3 * len(set(cells)) <= len(cells) and could_be_names(cells)
    return few_values or all(cell.isdigit() or is_plain_label(cell) for cell in cells)


class _Feed:
    """Lines for the CSV parser. Those of the current record are remembered, to be counted or read again."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.number = 1
        self._lines = iter(lines)
        self.record: list[str] = []
        self._again: deque[str] = deque()

    def __iter__(self) -> _Feed:
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else next(self._lines)
        if len(line) >= MAX_ROW_CHARACTERS:
            raise row_too_long(self.number)
        self.record.append(line)
        return line

    def keep_first_line(self) -> str:
        self._again.extendleft(reversed(self.record[1:]))
        del self.record[1:]
        return self.record[0]

    def end_record(self) -> None:
        self.number += len(self.record)
        self.record.clear()
