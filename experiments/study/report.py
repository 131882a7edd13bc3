"""A study's page, built from its stored record alone."""

from pathlib import Path

from salf.experiments.reports.page import (
    Block,
    Caution,
    Cell,
    Collapsible,
    Command,
    Headline,
    Paragraph,
    Quote,
    Section,
    Table,
    signed,
    write_page,
)
from salf.experiments.study import report_items, report_raters, report_tests
from salf.experiments.study.record import Analysis, Routing, StudyRecord

_MOST_HEADLINE_FIGURES = 6
_ONE_SIDED = 0.9
"""The gap between the accuracies on the two classes."""


def write_report(folder: Path) -> Path:
    record = StudyRecord.read(folder)
    found = record.analysis
    blocks: list[Block] = [_headline(record), *map(Caution, _cautions(record))]
    if found.sources:
        blocks += [
            Section("Router", _routing(record.routing) if record.routing else []),
            Section("Sources", report_raters.sources(found)),
            Section("Raters", report_raters.raters(found)),
            Section("Tests", report_tests.tests(found.statistics)),
            *(Section(one.title, report_items.breakdown(one, found.task)) for one in found.breakdowns),
            Section("Strategies used together", report_items.strategy_counts(found.strategy_counts)),
            Section("Indicator phrases", report_items.indicators(found.indicators)),
            Section("Starting rules", _rules(found)),
            Section("Absent, and why", [Paragraph(line) for line in found.absent]),
        ]
    return write_page(folder, "Meaning check" if found.task == "meaning" else "Detection study", blocks)


def summary(record: StudyRecord) -> str:
    """The finding, in a sentence or two."""
    sources = record.analysis.sources
    if record.routing:
        gain, rival = record.routing.gain, record.routing.best_single
        if all(route.detector == rival for route in record.routing.routes):
            return (
                f"Routing gains nothing: no topic is clearly better served than by the best single detector ({rival})."
            )
        outcome = "beats" if gain.low > 0 else "is worse than" if gain.high < 0 else "does not clearly beat"
        return f"The router {outcome} the best single detector ({rival}) on the test items: macro-F1 {signed(gain)}."
    if not sources:
        return "The budget ran out before any item was rated."
    total = sum(source.overall.n for source in sources)
    if record.analysis.task == "meaning":
        share = sum(source.overall.n * source.overall.rate.value for source in sources) / total
        return f"{share:.0%} of {total:,} answers say that the meaning survived."
    worst, *_, best = sorted([sources[0], *sources], key=lambda source: source.overall.rate.value)
    if worst.overall.rate.value == best.overall.rate.value:
        alike = ", from each source alike" if len(sources) > 1 else ""
        return f"{best.overall.rate.value:.0%} of {total:,} verdicts were right{alike}."
    return (
        f"Over {total:,} verdicts from {len(sources)} sources, accuracy runs from {worst.overall.rate.value:.0%} "
        f"({worst.source}) to {best.overall.rate.value:.0%} ({best.source})."
    )


def _headline(record: StudyRecord) -> Headline:
    ranked = sorted(record.analysis.sources, key=lambda source: -source.overall.rate.value)
    measure = "Meaning kept" if record.analysis.task == "meaning" else "Accuracy"
    figures: dict[str, Cell] = {f"{measure}: {source.source}": source.overall.rate for source in ranked}
    if record.routing:
        figures = {f"Macro-F1: {name}": score for name, score in record.routing.test_macro_f1.items()}
    return Headline(summary(record), figures if len(figures) <= _MOST_HEADLINE_FIGURES else {})


def _cautions(record: StudyRecord) -> list[str]:
    cautions = ["Simulated: what the sim model says is no evidence of accuracy."] if record.simulated else []
    sources = record.analysis.sources if record.analysis.task == "verdict" else []
    if sources and not any(source.on_real for source in sources):
        cautions.append("Only fakes were judged, so a rater who always says fake would score 100%.")
    gaps = {s.source: s.on_fake.rate.value - s.on_real.rate.value for s in sources if s.on_fake and s.on_real}
    for label, sign in (("fake", 1), ("real", -1)):
        if biased := [source for source, gap in gaps.items() if sign * gap >= _ONE_SIDED]:
            cautions.append(f"Nearly every item was called {label} by {', '.join(biased)}.")
    return [*cautions, *record.notices]


def _routing(routing: Routing) -> list[Block]:
    names = list(routing.routes[0].accuracies)
    rows: list[list[Cell]] = [
        [route.topic, route.items, *route.accuracies.values(), route.detector, route.reason] for route in routing.routes
    ]
    topics = "" if routing.topic_accuracy is None else f", rightly for {routing.topic_accuracy:.0%} of the test items"
    return [
        Paragraph(
            f"The router predicts each text's topic{topics}, and passes the text to that topic's detector. "
            "The sections below are about the test items."
        ),
        Table(
            ["Predicted topic", "Items", *names, "Goes to", "Why"],
            rows,
            "Accuracy on the validation items, from which the routes were chosen.",
        ),
    ]


def _rules(found: Analysis) -> list[Block]:
    if not found.rules:
        return []
    return [
        Paragraph(
            "From the fakes that most verdicts missed. Read them before use: a phrase can belong to this set's "
            "subjects, or to the model that wrote its fakes. Do not test the detector on the items of this study."
        ),
        Collapsible("rules.txt", [Quote("\n".join(found.rules))], open=True),
        Command("salf compile DATA --out DETECTOR --rules rules.txt"),
    ]
