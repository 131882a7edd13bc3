"""From a grid of cells, as in a CSV file or a sheet, to named rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from salf.data.columns import PlacedRow, cell_text, column_name, count_known_names, listed
from salf.data.options import ReadOptions
from salf.errors import InputError

Cells = Sequence[Any]
HEAD_ROWS = 40
"""The header is looked for in this many rows."""


def count_filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell_text(cell))


def find_header(head: Sequence[Cells], options: ReadOptions) -> int:
    """The index of the header among a table's first rows, below any title or notes."""
    filled = [count_filled(cells) for cells in head]
    widths = Counter(count for count in filled if count)
    usual_width = max(widths, key=lambda width: (widths[width] * width, width), default=0)
    first_full = next((index for index, count in enumerate(filled) if count >= usual_width), 0)
    known = [count_known_names(cells, options) for cells in head]
    # Below a full row, a known name may well be a value, such as the topic "news", so it takes more to be a header.
    enough = 1 if usual_width == 1 else 2
    named = [
        index
        for index, count in enumerate(known)
        if (count and index <= first_full) or (count >= enough and could_be_names(head[index]))
    ]
    return max(named, key=lambda index: known[index], default=first_full)


def could_be_names(cells: Cells) -> bool:
    return all(len(text.split()) <= 3 and len(text) <= 40 for text in map(cell_text, cells))


def named_rows(header: Cells, body: Iterable[tuple[str, Cells]], options: ReadOptions) -> Iterator[PlacedRow]:
    """Each placed row of `body` by column name, without empty rows and repeats of the header."""
    names = _names(header, options)
    for place, cells in body:
        # In a table of one column, "" is the only way to write an item with an empty text.
        if not any(map(cell_text, cells)) and not (len(names) == 1 and cells == [""]):
            continue
        # Files joined with `cat` repeat their header, and their byte-order mark.
        if cells[1:] == header[1:] and cell_text(cells[0]).strip('\ufeff"') == cell_text(header[0]):
            continue
        # A table copied from a chat or a README ends with its code fence.
        if cells == ["```"]:
            continue
        if any(map(cell_text, cells[len(names) :])):
            raise InputError(
                f"{place} has {len(cells)} cells under a header of {len(names)}: "
                "put quotes around a text that holds the separator, or name the extra column"
            )
        padded = [*cells, *[None] * (len(names) - len(cells))]
        yield place, {name: cell for name, cell in zip(names, padded, strict=False) if name}


def _names(header: Cells, options: ReadOptions) -> list[str]:
    names = [column_name(cell_text(cell)) for cell in header]
    repeated = [name for name, count in Counter(names).items() if count > 1 and count_known_names([name], options)]
    if repeated:
        raise InputError(f"more than one column is named {listed(repeated)}: rename or remove the others")
    return names
