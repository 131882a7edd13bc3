"""The report's section on statistical tests: the detection study's, and the clustered ones beside them."""

from collections.abc import Sequence

from salf.experiments.reports.page import Block, Cell, Collapsible, Paragraph, Section, Table
from salf.experiments.study.record import Statistics

_MOST_ROWS_SHOWN = 16


def tests(found: Statistics) -> list[Block]:
    parts = [Section("Over raters", _over_raters(found)), Section("Clustered by item and rater", _clustered(found))]
    return [part for part in parts if part.blocks]


def _over_raters(found: Statistics) -> list[Block]:
    blocks: list[Block] = []
    if found.anova:
        rows: list[list[Cell]] = [
            [effect.name, f"{effect.df}, {effect.df_error}", effect.f, _p(effect.p), effect.partial_eta_squared]
            for effect in found.anova
        ]
        kind = "Mixed ANOVA (source between raters, authenticity within)" if len(rows) > 1 else "One-way ANOVA"
        caption = f"{kind} of each rater's rate of correct verdicts."
        blocks.append(Table(["Effect", "df", "F", "p", "Partial η²"], rows, caption))
    if found.pairs:
        rows = [
            [
                *(pair.within, f"{pair.first} − {pair.second}", pair.difference, pair.t, _p(pair.p)),
                *("Wilcoxon" if pair.paired else "Mann-Whitney", _p(pair.rank_p)),
            ]
            for pair in found.pairs
        ]
        caption = "Welch's t between sources and paired t within one, with Bonferroni's correction."
        blocks.append(_pairwise(["Within", "Comparison", "Difference", "t", "p", "Check", "Its p"], rows, caption))
    caveat = Paragraph(
        "These tests take raters as independent and the items as fixed. One model's packets are not independent "
        "raters, so where the clustered analysis disagrees, go by that. A dash means that the rates did not vary."
    )
    return [caveat, *blocks] if blocks else []


def _clustered(found: Statistics) -> list[Block]:
    blocks: list[Block] = []
    if found.clustered:
        rows: list[list[Cell]] = [[e.name, f"{e.df}, {e.df_error}", e.f, _p(e.p)] for e in found.clustered]
        caption = (
            "Wald tests on single verdicts. A source with fewer than ten raters is clustered by item alone: "
            "its result holds for those raters, on other such items. A dash means too little variation to test."
        )
        blocks.append(Table(["Effect", "df", "F", "p"], rows, caption))
    if found.contrasts:
        rows = [
            [
                one.within,
                f"{one.first} − {one.second}",
                one.difference.value if one.p is None else one.difference,
                _p(one.p),
            ]
            for one in found.contrasts
        ]
        caption = "Differences in accuracy. The p-values have Bonferroni's correction; the 95% intervals do not."
        blocks.append(_pairwise(["Within", "Comparison", "Difference", "p"], rows, caption))
    return blocks


def _pairwise(columns: Sequence[str], rows: Sequence[Sequence[Cell]], caption: str) -> Block:
    table = Table(columns, rows, caption)
    return table if len(rows) <= _MOST_ROWS_SHOWN else Collapsible(f"{len(rows):,} pairwise comparisons", [table])


def _p(p: float | None) -> Cell:
    return "<0.001" if p is not None and p < 0.001 else p
