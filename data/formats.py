"""The rows of one open file, in whichever format."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator, Mapping
from itertools import chain, repeat
from pathlib import PurePath
from typing import IO, Any, cast

from salf.data.columns import PlacedRow, with_column_names
from salf.data.delimited import delimited_rows
from salf.data.json_rows import json_rows, opens_json
from salf.data.limits import MAX_ROW_CHARACTERS
from salf.data.options import ReadOptions
from salf.data.workbooks import workbook_rows
from salf.errors import InputError

_JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv")
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".tar", ".pdf", ".docx", ".pkl", ".xml")
_FORMATS = "CSV, TSV, JSON, JSON Lines (each may be gzipped), Parquet or .xlsx"


def has_known_format(name: str) -> bool:
    return _suffix(name) in (*_JSON, *_TABLES, *_PARQUET, *_WORKBOOKS, ".txt")


def file_rows(file: IO[bytes], name: str, options: ReadOptions) -> Iterator[PlacedRow]:
    suffix = _suffix(name)
    if suffix in _UNREAD:
        raise InputError(f"{suffix} files are not read: unpack it, or save it as {_FORMATS}")
    if name.lower().endswith(".gz"):
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file))
    try:
        if suffix in _PARQUET:
            yield from _parquet_rows(file)
        elif suffix in _WORKBOOKS:
            yield from workbook_rows(file, options)
        else:
            yield from _text_rows(file, suffix, options)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"it cannot be unpacked ({error}): download or compress it again") from None
    except UnicodeError:
        raise _wrong_encoding(options) from None
    except RecursionError:
        raise InputError("its JSON is nested too deeply: write one flat object for each item") from None


def with_class_names(row: dict[str, Any], class_names: Mapping[str, list[str]]) -> dict[str, Any]:
    """Put a Hugging Face data set's names for its classes in place of their numbers. -1 means unlabelled there."""
    for column, names in class_names.items():
        number = row.get(column)
        if isinstance(number, int):
            row[column] = names[number] if 0 <= number < len(names) else None
    return row


def _suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def _text_rows(file: IO[bytes], suffix: str, options: ReadOptions) -> Iterator[PlacedRow]:
    try:
        text = io.TextIOWrapper(file, encoding=options.encoding or "utf-8", newline="")
    except LookupError:
        raise InputError(f"--encoding {options.encoding} is unknown: try cp1252, utf-16 or gb18030") from None
    try:
        lines = iter(lambda: text.readline(MAX_ROW_CHARACTERS), "")
        number, first = next(((n, line) for n, line in enumerate(lines, 1) if line.strip("\ufeff \t\r\n")), (0, ""))
        first = first.lstrip("\ufeff")
        if first.count("\0") > len(first) // 4:
            raise _wrong_encoding(options)
        if first and (suffix in _JSON or opens_json(first)):
            yield from json_rows(first, number, lines)
        elif first:
            lines = chain(repeat("\n", number - 1), [first], lines)
            yield from delimited_rows(lines, options, may_be_prose=suffix not in _TABLES)
    finally:
        # Otherwise the wrapper closes the file, which may be standard input.
        if not file.closed:
            text.detach()


def _parquet_rows(file: IO[bytes]) -> Iterator[PlacedRow]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        described = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = with_column_names(described.get("info", {}).get("features", {}))
        class_names = {name: kind["names"] for name, kind in features.items() if "names" in kind}
        records = (record for batch in table.iter_batches(batch_size=512) for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            yield f"row {number}", with_class_names(with_column_names(record), class_names)
    except pyarrow.ArrowException as error:
        raise InputError(f"it is not a readable Parquet file ({str(error).splitlines()[0]})") from None


def _wrong_encoding(options: ReadOptions) -> InputError:
    return InputError(
        f"it is not {options.encoding or 'UTF-8'} text: give its encoding with --encoding "
        "(cp1252 from Western Windows, utf-16 for Excel's Unicode text, gb18030 for Chinese)"
    )
