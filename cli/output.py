"""Results go to standard output; progress and messages go to standard error."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from salf.text import clean

SIMULATED = "Simulated model: these figures are no evidence of accuracy."


def say(message: str) -> None:
    print(clean(message), file=sys.stderr, flush=True)


def print_json(row: Mapping[str, Any]) -> None:
    print(json.dumps(row, ensure_ascii=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rates get three decimals. Cells are plain text: they may hold a user's file names and labels."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(Text(header), overflow="fold") for header in headers),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else clean(str(value))
