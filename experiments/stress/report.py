"""The page of a stress test."""

import shlex
from pathlib import Path

from salf.data.items import LABELS
from salf.experiments.reports.charts import Series, xy_chart
from salf.experiments.reports.page import (
    Block,
    Caution,
    Cell,
    Collapsible,
    Command,
    Diff,
    Headline,
    Paragraph,
    Quote,
    Section,
    SideBySide,
    Table,
    write_page,
)
from salf.experiments.reports.settings import shown_settings
from salf.experiments.stress import tables
from salf.experiments.stress.exports import JUDGING_FILE, MEANING_FILE, beside
from salf.experiments.stress.findings import answer, cautions
from salf.experiments.stress.record import Example, StressRecord
from salf.programs.fidelity.findings import FAILURES


def write_report(folder: Path) -> Path:
    record = StressRecord.read(folder)
    figures: dict[str, Cell] = {
        "Items": sum(record.counts["reported"].values()),
        "Rewrites": "recorded" if record.config["rewrites"] else "made in this run",
        "Tokens": sum(record.tokens_requested.values()),
    }
    return write_page(
        folder,
        "salf stress (simulated)" if record.simulated else "salf stress",
        [
            Headline(answer(record), figures),
            *map(Caution, cautions(record)),
            *(Paragraph(notice, "Note:") for notice in record.notices),
            Section("Before and after", _before_and_after(record)),
            Section("Transfer", _present(tables.transfer(record))),
            Section("First against refined", _present(tables.refinements(record))),
            Section("The rewriter", [*_present(tables.rewards(record)), *_tunings(record)]),
            Section("Verdicts turned", _turned(record)),
            Section("Arena", _present(tables.arena(record))),
            Section("Fidelity", _fidelity(record)),
            Section("The run", _run(record)),
            Section("Tasks for people", _tasks(record, folder)),
            Section("Harden a detector", _hardening(record)),
        ],
    )


def _present(table: Table | None) -> list[Block]:
    return [table] if table else []


def _before_and_after(record: StressRecord) -> list[Block]:
    if not record.attacks:
        return [tables.overview(record)] if record.targets else []
    series = [
        Series(
            tables.short_name(record, target.name),
            [(0, target.scores.macro_f1)]
            + [(attack.round, effect.both_classes.after.macro_f1) for attack, effect in record.attacks_on(target.name)],
        )
        for target in record.targets
    ]
    caption = "Both classes rewritten. Round 0 is the originals; guessing scores 0.5 on balanced items."
    return [
        xy_chart(series, x_label="Round", y_label="Macro-F1", y_range=(0, 1.03), baseline=0.5, caption=caption),
        tables.overview(record),
        Section("Both classes rewritten", [tables.before_and_after(record, "both_classes")]),
        Section("Fakes alone rewritten, as in the paper", [tables.before_and_after(record, "fakes_only")]),
    ]


def _tunings(record: StressRecord) -> list[Block]:
    return [
        Collapsible(
            f"{'Accepted' if prompt.accepted else 'Rejected'} for round {prompt.round} against "
            f"{tables.short_name(record, tuning.target)}: {prompt.why}",
            [Diff(prompt.parent or "", prompt.text), Quote(prompt.loss, "Loss"), Quote(prompt.gradient, "Gradient")],
        )
        for tuning in record.tunings
        for prompt in [tuning.prompt]
    ]


def _pair(example: Example) -> Block:
    original = Quote(example.original, f"Original {example.source_id}, {example.label}")
    return SideBySide(original, Quote(example.rewrite, "Rewrite (synthetic)"))


def _turned(record: StressRecord) -> list[Block]:
    blocks: list[Block] = []
    for target in record.targets:
        found = [
            each for attack, _ in record.attacks_on(target.name) for each in attack.examples if each.note == target.name
        ]
        if by_label := {example.label: example for example in found}:
            name = tables.short_name(record, target.name)
            blocks.append(
                Collapsible(
                    f"{name} was right on the original and wrong on the rewrite", list(map(_pair, by_label.values()))
                )
            )
    return blocks


def _fidelity(record: StressRecord) -> list[Block]:
    gated = [(attack, attack.fidelity) for attack in record.distinct_attacks() if attack.fidelity]
    if not gated:
        return []
    rows: list[list[Cell]] = [
        [
            tables.attack_name(record, attack),
            *map(fidelity.pass_rate.get, LABELS),
            *(fidelity.failures[each] for each in FAILURES),
        ]
        for attack, fidelity in gated
    ]
    names = {failure: failure.replace("_", " ").capitalize() for failure in FAILURES}
    caption = "A rewrite can fail in several ways. Where one failed, the detectors were scored on its original."
    blocks: list[Block] = [Table(["Rewrites", "Fakes passed", "Real passed", *names.values()], rows, caption)]
    for failure, name in names.items():
        if examples := next((fidelity.examples[failure] for _, fidelity in gated if fidelity.examples[failure]), None):
            shown = [block for example in examples for block in (Paragraph(example.note, "Why:"), _pair(example))]
            blocks.append(Collapsible(f"{name}: examples", shown))
    return blocks


def _run(record: StressRecord) -> list[Block]:
    items: list[list[Cell]] = [[use, *(counts[label] for label in LABELS)] for use, counts in record.counts.items()]
    return [
        Table(["Items", *LABELS], items),
        *([tables.tokens(record)] if record.tokens_requested and record.targets else []),
        Collapsible("Settings", [Table(["Setting", "Value"], list(shown_settings(record.config).items()))]),
    ]


def _tasks(record: StressRecord, folder: Path) -> list[Block]:
    if not record.saved_pairs:
        return []

    def assign(file: str) -> Command:
        return Command(
            shlex.join(
                [
                    "salf",
                    "study",
                    "assign",
                    str(folder / file),
                    "--uneven",
                    "--out",
                    beside(folder, Path(file).stem),
                ]
            )
        )

    return [
        Paragraph(
            f"{record.saved_pairs:,} originals and their rewrites; no rater gets both of a pair. "
            "Analyse the ratings with --by version for the before-and-after table.",
            "Fake or real?",
        ),
        assign(JUDGING_FILE),
        Paragraph("The same pairs side by side, for other raters.", "Did the meaning survive?"),
        assign(MEANING_FILE),
    ]


def _hardening(record: StressRecord) -> list[Block]:
    if not record.hardening_command:
        return [Paragraph("Hardening needs valid rewrites of both classes, and this run has none of one or both.")]
    advice = (
        f"This trains on the {record.saved_rewrites:,} rewrites found, half of each class. These items then become "
        "training data, so test the result on others."
    )
    if record.config["rewrites"]:
        advice += (
            " Do not train on recorded attacks whose style depends on the label: the detector would learn the style."
        )
    return [Paragraph(advice), Command(record.hardening_command)]
