"""The report's sections on kinds of item: accuracy by a column, strategies and indicator phrases."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import batched

from salf.experiments.reports.charts import ranking_chart
from salf.experiments.reports.page import Block, Cell, Collapsible, Paragraph, SideBySide, Table
from salf.experiments.study import record
from salf.experiments.study.figures import heat_map, indicator_plot
from salf.experiments.study.record import Breakdown, Group, Indicators, StrategyCounts
from salf.experiments.study.stories import Task

_MOST_VALUES_SHOWN = 25
_MOST_ROWS_UNFOLDED = 30
_SOURCES_PER_MAP = 9
_MOST_MAPS = 4


def group_tables(groups: Sequence[Group], task: Task, first_column: str | None) -> list[Block]:
    """Accuracy, and F1 if there is any. Each class has its own column only where they were judged together."""
    names: list[tuple[str, list[Cell]]] = [(first_column, [g.value for g in groups])] if first_column else []
    if not first_column or len({group.source for group in groups}) > 1:
        names.append(("Source", [g.source for g in groups]))
    rates: list[tuple[str, list[Cell]]] = [
        ("Items", [g.items for g in groups]),
        ("Meaning kept" if task == "meaning" else "Accuracy", [_counted(g.overall) for g in groups]),
    ]
    if any(g.on_fake and g.on_real for g in groups):
        rates.append(("On fakes", [_counted(g.on_fake) for g in groups]))
        rates.append(("On real items", [_counted(g.on_real) for g in groups]))
    caption = "Each rate with its 95% interval, which allows for shared items and raters, and its number of verdicts."
    blocks: list[Block] = [_table([*names, *rates], caption)]
    if any(g.macro_f1 is not None for g in groups):
        f1s: list[tuple[str, list[Cell]]] = [
            ("Macro-F1", [g.macro_f1 for g in groups]),
            ("F1 on fakes", [g.f1_fake for g in groups]),
            ("F1 on real items", [g.f1_real for g in groups]),
        ]
        blocks.append(Collapsible("F1", [_table([*names, *f1s], "")]))
    return blocks


def _table(columns: Sequence[tuple[str, list[Cell]]], caption: str) -> Table:
    return Table([name for name, _ in columns], list(zip(*(cells for _, cells in columns), strict=True)), caption)


def _counted(cell: record.Cell | None) -> str | None:
    if cell is None:
        return None
    # Joined so that a narrow column breaks before the count, and never inside the interval.
    return f"{cell.rate.value:.3f}\xa0({cell.rate.low:.2f}\xa0to\xa0{cell.rate.high:.2f}) n\xa0=\xa0{cell.n:,}"


def breakdown(found: Breakdown, task: Task) -> list[Block]:
    verdicts: Counter[str] = Counter()
    for group in found.groups:
        verdicts[group.value] += group.overall.n
    shown = dict(verdicts.most_common(_MOST_VALUES_SHOWN))
    groups = [group for group in found.groups if group.value in shown]
    cut = (
        f"The {len(shown)} commonest of {len(verdicts):,} values; all are in cells.csv."
        if len(shown) < len(verdicts)
        else ""
    )
    blocks: list[Block] = [Paragraph(text) for text in (found.note, cut) if text]
    tables = group_tables(groups, task, found.column.replace("_", " ").capitalize())
    blocks += two_abreast(_charts(groups, "Meaning kept" if task == "meaning" else "Accuracy"))
    blocks += tables if len(groups) <= _MOST_ROWS_UNFOLDED else [Collapsible("Counts and intervals", tables)]
    return blocks + (_before_and_after(groups) if found.column == "version" and task == "verdict" else [])


def _charts(groups: Sequence[Group], measure: str) -> list[Block]:
    values, sources = list(dict.fromkeys(g.value for g in groups)), sorted({g.source for g in groups})
    if len(values) < 2:
        return []
    if len(sources) == 1:
        return [ranking_chart({group.value: group.overall.rate for group in groups}, x_label=measure)]
    rates = {(group.value, group.source): group.overall.rate.value for group in groups}
    maps: list[Block] = []
    for start in range(0, len(sources), _SOURCES_PER_MAP)[:_MOST_MAPS]:
        part = sources[start : start + _SOURCES_PER_MAP]
        rows = [value for value in values if any((value, source) in rates for source in part)]
        grid = [[rates.get((value, source), math.nan) for source in part] for value in rows]
        maps.append(heat_map(rows, part, grid, f"{measure}; counts and intervals are below.", of_rates=True))
    return maps


def _before_and_after(groups: Sequence[Group]) -> list[Block]:
    """The SALF paper's table: each score with its relative change from the source's first version."""
    rows: list[list[Cell]] = []
    before: dict[str, list[float | None]] = {}
    for group in sorted(groups, key=lambda group: group.source):
        scores = [group.overall.rate.value, group.macro_f1, group.f1_fake, group.f1_real]
        first = before.setdefault(group.source, scores)
        changes = (
            now if first is scores or now is None or not then else f"{now:.3f} ({now / then - 1:+.1%})"
            for now, then in zip(scores, first, strict=True)
        )
        rows.append([group.source, group.value, *changes])
    columns = ["Source", "Version", "Accuracy", "Macro-F1", "F1 fake", "F1 real"]
    return [Table(columns, rows, "Before and after rewriting, with the relative change.")]


def strategy_counts(found: StrategyCounts | None) -> list[Block]:
    if found is None:
        return []
    return [heat_map(found.rows, found.columns, found.counts, "The number of fakes that used both.", of_rates=False)]


def indicators(found: Sequence[Indicators]) -> list[Block]:
    if not found:
        return []
    plots = [
        indicator_plot(
            one, f"{one.source}: {one.missed:,} explanations for missed fakes, {one.caught:,} for caught ones."
        )
        for one in found[: 2 * _MOST_MAPS]
    ]
    rows: list[list[Cell]] = [[one.source, p.text, p.missed, p.caught] for one in found for p in one.phrases[:40]]
    return [
        Paragraph(
            "Phrases that occur in more than three explanations. Those below the diagonal go with fakes that were "
            "missed, and those above it with fakes that were caught."
        ),
        *two_abreast(plots),
        Collapsible("The commonest phrases", [Table(["Source", "Phrase", "Missed", "Caught"], rows)]),
    ]


def two_abreast(blocks: Sequence[Block]) -> list[Block]:
    return [SideBySide(*pair) if len(pair) == 2 else pair[0] for pair in batched(blocks, 2, strict=False)]
