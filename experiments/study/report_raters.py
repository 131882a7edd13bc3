"""The report's sections on sources of ratings and on single raters."""

from collections.abc import Callable, Iterable, Sequence

from salf.experiments.reports.charts import ranking_chart
from salf.experiments.reports.page import Block, Cell, Collapsible, Paragraph, SideBySide, Table
from salf.experiments.study.figures import box_plot, density_plot
from salf.experiments.study.panels import comparable_rows
from salf.experiments.study.record import Analysis
from salf.experiments.study.report_items import group_tables, two_abreast
from salf.metrics.raters import RaterCounts

Measure = Callable[[RaterCounts], float | None]

_MOST_RATERS_LISTED = 500


def sources(found: Analysis) -> list[Block]:
    ranked = sorted(found.sources, key=lambda source: -source.overall.rate.value)
    blocks = group_tables(ranked, found.task, first_column=None)
    if len(ranked) > 2:
        rates = {source.source: source.overall.rate for source in ranked}
        blocks.append(ranking_chart(rates, x_label="Meaning kept" if found.task == "meaning" else "Accuracy"))
    if len({source.items for source in ranked}) > 1:
        blocks.append(Paragraph("The sources did not all judge the same items, which can account for a difference."))
    if gaps := [f"{1 - source.coverage:.1%} from {source.source}" for source in ranked if source.coverage < 1]:
        blocks.append(Paragraph(f"Verdicts that were no usable answer, and count as wrong: {'; '.join(gaps)}."))
    rows: list[list[Cell]] = [
        [
            *(source.source, source.raters),
            *((source.majority.n, source.majority.rate) if source.majority else (0, None)),
            *(source.ties, source.agreement.observed, source.agreement.alpha),
        ]
        for source in ranked
        if source.agreement
    ]
    majority = "Majority says kept" if found.task == "meaning" else "Majority right"
    caption = (
        "Agreement is the chance that two verdicts on an item match. Krippendorff's alpha corrects it for chance: "
        "0 is none, 1 is perfect."
    )
    if rows:
        blocks.append(
            Table(
                ["Source", "Raters", "Items with a majority", majority, "Undecided", "Agreement", "Alpha"],
                rows,
                caption,
            )
        )
    if found.between_sources:
        pairs: list[list[Cell]] = [
            [pair.first, pair.second, pair.agreement.items, pair.agreement.observed, pair.agreement.alpha]
            for pair in found.between_sources
        ]
        table = Table(["Source", "Other source", "Items", "Agreement", "Alpha"], pairs, "Of their majority verdicts.")
        blocks.append(Collapsible("Agreement between sources", [table]))
    return blocks


def measures(found: Analysis) -> dict[str, Measure]:
    if found.task == "meaning":
        return {"Meaning kept": lambda counts: counts.accuracy}
    positive = found.positive
    return {
        "Accuracy": lambda counts: counts.accuracy,
        "Precision": lambda counts: counts.precision(positive),
        "Recall": lambda counts: counts.recall(positive),
        "False-positive rate": lambda counts: counts.false_positive_rate(positive),
        "False-negative rate": lambda counts: counts.false_negative_rate(positive),
    }


def rater_table(found: Analysis) -> tuple[list[str], list[list[Cell]]]:
    by_name = measures(found)
    right = "kept" if found.task == "meaning" else "right"
    rows: list[list[Cell]] = [
        [
            row.source,
            row.name,
            *(row.counts.fakes, row.counts.correct_fakes, row.counts.reals, row.counts.correct_reals),
            row.counts.correct_fakes + row.counts.correct_reals,
            *(measure(row.counts) for measure in by_name.values()),
        ]
        for row in found.raters
    ]
    return ["Source", "Rater", "Fakes", f"Fakes {right}", "Reals", f"Reals {right}", f"Total {right}", *by_name], rows


def raters(found: Analysis) -> list[Block]:
    blocks: list[Block] = []
    if found.task == "verdict":
        negative = "real" if found.positive == "fake" else "fake"
        text = f"A false positive is a {negative} item that was not called {negative}."
        blocks.append(Paragraph(text, lead=f"The positive class is {found.positive}."))
    if replayed := list(dict.fromkeys(row.source for row in found.raters if row.replayed)):
        blocks.append(Paragraph(f"Judged each item once, and scored here on each packet: {', '.join(replayed)}."))
    blocks += _plots(found)
    columns, rows = rater_table(found)
    table = Table(columns, rows[:_MOST_RATERS_LISTED], "All rows are in raters.csv.")
    return [
        *blocks,
        Collapsible(f"Each rater ({len(rows):,} rows)", [table], open=len(found.sources) < len(rows) <= 20),
    ]


def _plots(found: Analysis) -> list[Block]:
    panels = comparable_rows(found.raters)

    def rates(measure: Measure) -> dict[str, Sequence[float]]:
        by_source = {source: _defined(map(measure, rows)) for source, rows in panels.items()}
        return {source: values for source, values in by_source.items() if len(values) >= 2}

    (overall_name, overall), *others = measures(found).items()
    with_density = {overall_name: overall}
    if (
        found.task == "verdict"
        and any(row.counts.fakes for row in found.raters)
        and any(row.counts.reals for row in found.raters)
    ):
        with_density["Accuracy on fakes"] = lambda counts: counts.recall("fake")
        with_density["Accuracy on real items"] = lambda counts: counts.recall("real")
    blocks: list[Block] = [
        SideBySide(box_plot(values, f"{name}, per rater"), density_plot(values, f"{name}, per rater"))
        for name, measure in with_density.items()
        if (values := rates(measure))
    ]
    boxes = [box_plot(values, f"{name}, per rater") for name, measure in others if (values := rates(measure))]
    return blocks + two_abreast(boxes)


def _defined(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
