"""The blocks that every report is made of, and the page that shows them.

A page is one file: no script, no request. Every string in a block is shown as text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from salf.experiments.reports.charts import Chart
from salf.experiments.reports.diffs import changes
from salf.files import write_atomically
from salf.metrics.intervals import Interval

REPORT_FILE = "report.html"

Cell = str | int | float | Interval | None


@dataclass(frozen=True)
class Headline:
    """The answer, with the few figures that back it, by name."""

    text: str
    figures: dict[str, Cell] = field(default_factory=dict)


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""
    """Opens the paragraph, in bold."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""


@dataclass(frozen=True)
class Quote:
    """Text with its line breaks kept: an article, a prompt, a transcript."""

    text: str
    title: str = ""


@dataclass(frozen=True)
class Diff:
    before: str
    after: str


@dataclass(frozen=True)
class SideBySide:
    """Stacked on a narrow screen."""

    left: Block
    right: Block


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Collapsible:
    summary: str
    blocks: Sequence[Block]
    open: bool = False


@dataclass(frozen=True)
class Section:
    """Left out of the page if it has no blocks. Sections nest; the outer ones are listed under the opening blocks."""

    title: str
    blocks: Sequence[Block]


Block = Headline | Caution | Paragraph | Table | Chart | Quote | Diff | SideBySide | Command | Collapsible | Section


def show(cell: Cell) -> str:
    """A value as reports print it: a float to three decimals, an interval with its ends, None as a dash."""
    if cell is None:
        return "–"
    if isinstance(cell, Interval):
        return f"{cell.value:z.3f} ({cell.low:z.3f} to {cell.high:z.3f})"
    if isinstance(cell, float):
        return f"{cell:z.3f}"
    return f"{cell:,}" if isinstance(cell, int) else cell


def signed(change: Interval) -> str:
    return f"{change.value:+z.3f} ({change.low:+z.3f} to {change.high:+z.3f})"


def render_page(title: str, blocks: Sequence[Block]) -> str:
    templates = Environment(
        loader=PackageLoader("salf.experiments.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = [block for block in blocks if isinstance(block, Section) and block.blocks]
    return templates.get_template("page.html").render(
        title=title, blocks=blocks, sections=sections, show=show, changes=changes, kind=lambda b: type(b).__name__
    )


def write_page(folder: Path, title: str, blocks: Sequence[Block]) -> Path:
    path = folder / REPORT_FILE
    # A model can emit half a surrogate pair, which UTF-8 cannot hold.
    write_atomically(path, render_page(title, blocks).encode(errors="replace"))
    return path
