"""The report's sections on kinds of item: accuracy by a column, strategies and indicator phrases."""

import math
from collections import Counter
from collections.abc import Sequence

from salf.experiments.reports.charts import ranking_chart
from salf.experiments.reports.page import Block, Cell, Collapsible, Paragraph, SideBySide, Table
from salf.experiments.study.figures import heat_map, indicator_plot
from salf.experiments.study.record import Breakdown, Group, Indicators, StrategyCounts
from salf.experiments.study.stories import Task

_MOST_VALUES_SHOWN = 25
_MOST_ROWS_UNFOLDED = 30
_SOURCES_PER_MAP = 9
_MOST_MAPS = 4


def group_table(groups: Sequence[Group], task: Task, first_column: str | None) -> Table:
    """Leaves out the columns that say nothing, as those of each class do when there is only one."""
    columns: list[tuple[str, list[Cell]]] = [(first_column, [g.value for g in groups])] if first_column else []
    if not first_column or len({group.source for group in groups}) > 1:
        columns.append(("Source", [g.source for g in groups]))
    columns += [
        ("Items", [g.items for g in groups]),
        ("Verdicts", [g.overall.n for g in groups]),
        ("Meaning kept" if task == "meaning" else "Accuracy", [g.overall.rate for g in groups]),
    ]
    if any(g.on_fake for g in groups) and any(g.on_real for g in groups):
        for name, cells in (("On fakes", [g.on_fake for g in groups]), ("On reals", [g.on_real for g in groups])):
            columns.append((name, [cell.rate if cell else None for cell in cells]))
            columns.append(("of", [cell.n if cell else 0 for cell in cells]))
    if any(g.macro_f1 is not None for g in groups):
        columns += [
            ("Macro-F1", [g.macro_f1 for g in groups]),
            ("F1 fake", [g.f1_fake for g in groups]),
            ("F1 real", [g.f1_real for g in groups]),
        ]
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    return Table([name for name, _ in columns], rows, "95% intervals allow for shared items and raters.")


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
    table = group_table(groups, task, found.column.replace("_", " ").capitalize())
    blocks += two_abreast(_charts(groups, "Meaning kept" if task == "meaning" else "Accuracy"))
    blocks.append(table if len(groups) <= _MOST_ROWS_UNFOLDED else Collapsible("Counts and intervals", [table]))
    return blocks + (_before_and_after(groups) if found.column == "version" and task == "verdict" else [])


def _charts(groups: Sequence[Group], measure: str) -> list[Block]:
    values, sources = list(dict.fromkeys(g.value for g in groups)), list(dict.fromkeys(g.source for g in groups))
    if len(values) < 2:
        return []
    if len(sources) == 1:
        return [ranking_chart({group.value: group.overall.rate for group in groups}, x_label=measure)]
    rates = {(group.value, group.source): group.overall.rate.value for group in groups}
    parts = [sources[start : start + _SOURCES_PER_MAP] for start in range(0, len(sources), _SOURCES_PER_MAP)]
    return [
        heat_map(
            values, part, [[rates.get((v, s), math.nan) for s in part] for v in values], f"{measure}.", of_rates=True
        )
        for part in parts[:_MOST_MAPS]
    ]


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
    pairs = (blocks[start : start + 2] for start in range(0, len(blocks), 2))
    return [SideBySide(*pair) if len(pair) == 2 else pair[0] for pair in pairs]
