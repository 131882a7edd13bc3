"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from datetime import date, time
from itertools import islice
from typing import IO, Any
from zipfile import BadZipFile

from salf.data.columns import PlacedRow, column_name, count_known_names, listed
from salf.data.options import ReadOptions
from salf.data.tables import HEAD_ROWS, Cells, count_filled, find_header, named_rows
from salf.errors import InputError


def workbook_rows(file: IO[bytes], options: ReadOptions) -> Iterator[PlacedRow]:
    import openpyxl

    try:
        # openpyxl warns of styles and extensions that it drops, and only values are wanted.
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheet = _choose_sheet(workbook.worksheets, options)
        head = _head(sheet)
        if head:
            index = find_header(head, options)
            body = islice(enumerate(_cells(sheet), 1), index + 1, None)
            # A note to the right of the table is no column, and no sign of a broken row as it is in a CSV file.
            placed = ((f"row {number}", cells[: len(head[index])]) for number, cells in body)
            yield from named_rows(head[index], placed, options)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"it is not a readable workbook ({error}): save it as .xlsx, with no password") from None


def _choose_sheet(sheets: list[Any], options: ReadOptions) -> Any:
    if options.sheet:
        fitting = [sheet for sheet in sheets if column_name(sheet.title) == column_name(options.sheet)]
        if not fitting:
            titles = listed(sheet.title for sheet in sheets)
            raise InputError(f"no sheet {options.sheet!r} among {titles}: name one with --sheet")
        return fitting[0]
    fits = [_fit(sheet, options) for sheet in sheets]
    fitting = [sheet for sheet, fit in zip(sheets, fits, strict=True) if fit == max(fits)]
    if len(fitting) > 1 and any(max(fits)):
        raise InputError(f"it has the sheets {listed(sheet.title for sheet in fitting)}: choose one with --sheet")
    return fitting[0]


def _fit(sheet: Any, options: ReadOptions) -> tuple[int, bool]:
    """Ranks a table with known column names above notes, and those above an empty or hidden sheet."""
    head = _head(sheet)
    if sheet.sheet_state != "visible" or not any(map(count_filled, head)):
        return 0, False
    return min(2, count_known_names(head[find_header(head, options)], options)), True


def _head(sheet: Any) -> list[Cells]:
    return list(islice(_cells(sheet), HEAD_ROWS))


def _cells(sheet: Any) -> Iterator[Cells]:
    # Some programs store a wrong size for the sheet, which would cut it short.
    sheet.reset_dimensions()
    return ([_value(cell) for cell in cells] for cells in sheet.iter_rows(values_only=True))


def _value(cell: object) -> object:
    if isinstance(cell, str):
        # Excel's way to store a carriage return, which openpyxl leaves in the text.
        return cell.replace("_x000D_", "\r")
    return cell.isoformat() if isinstance(cell, date | time) else cell
