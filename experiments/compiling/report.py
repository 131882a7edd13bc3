"""The page of a compile, made from its stored record with no model call."""

from pathlib import Path

from salf.data.items import LABELS
from salf.experiments.compiling.findings import PROGRAM_NAMES, answer, cautions, comparison, find_score
from salf.experiments.compiling.record import CompileRecord
from salf.experiments.compiling.report_texts import mistake_blocks, prompt_blocks, rewrite_blocks
from salf.experiments.reports.charts import Series, xy_chart
from salf.experiments.reports.page import (
    Block,
    Caution,
    Cell,
    Collapsible,
    Headline,
    Paragraph,
    Section,
    SideBySide,
    Table,
    show,
    write_page,
)
from salf.experiments.reports.settings import shown_settings

_STOPS = {
    "converged": "Neither reward rose enough to go on.",
    "rounds": "It ran all its rounds.",
    "budget": "It reached its cap.",
    "no_valid_rewrites": "Too few rewrites passed the fidelity gate.",
    None: "It has not finished.",
}


def write_report(folder: Path) -> Path:
    record = CompileRecord.read(folder)
    warnings = cautions(record)
    return write_page(
        folder,
        "salf compile (simulated)" if record.simulated else "salf compile",
        [
            Headline(answer(record), _figures(record)),
            *map(Caution, warnings),
            *map(Paragraph, filter(None, [comparison(record)])),
            *(Paragraph(notice, "Note:") for notice in dict.fromkeys(record.notices) if notice not in warnings),
            Section("Test scores", _test_scores(record)),
            Section("Rewards by round", _rewards(record)),
            Section("Score against tokens", _tokens(record)),
            Section("Prompts", prompt_blocks(record)),
            Section("Errors", mistake_blocks(record)),
            Section("Rewrites", rewrite_blocks(record)),
            Section("The run", _run(record)),
        ],
    )


def _figures(record: CompileRecord) -> dict[str, Cell]:
    figures: dict[str, Cell] = {}
    for items in ("clean", "rewritten"):
        start, result = find_score(record, "start", items), find_score(record, "result", items)
        if result:
            before = f"{show(start.macro_f1.value)} → " if start and start.n == result.n else ""
            figures[f"Macro-F1, {result.n:,} {items}"] = before + show(result.macro_f1.value)
        if start and result and result.gain:
            figures[f"Gain, {start.n:,} {items}"] = f"{result.gain.low:+z.3f} to {result.gain.high:+z.3f} (95%)"
    price = "price unknown" if record.cost is None else f"${record.cost:,.{4 if 0 < record.cost < 0.1 else 2}f}"
    return figures | {"Cost": f"{sum(record.tokens_requested.values()):,} tokens, {price}"}


def _test_scores(record: CompileRecord) -> list[Block]:
    rows: list[list[Cell]] = [
        [f"{PROGRAM_NAMES[s.program]}, {s.items}", s.macro_f1, s.n, s.f1_fake, s.f1_real, s.false_alarm_rate]
        for s in sorted(record.test, key=lambda score: (score.items, list(PROGRAM_NAMES).index(score.program)))
    ]
    columns = ["Detector, items", "Macro-F1 (95% interval)", "n", "F1 fake", "F1 real", "False alarms"]
    caption = (
        "Test items played no part in training or selection. Always giving one label scores about 0.333 on "
        "balanced items, and guessing 0.500. A verdict is a prompt for review, not a fact-check."
    )
    return [Table(columns, rows, caption)] if rows else []


def _rewards(record: CompileRecord) -> list[Block]:
    if not record.rounds:
        return []
    where = "training" if record.config.get("optimizer") == "paper" else "held-out"
    chart = xy_chart(
        [
            Series("Reward_D (detector)", [(done.round, done.reward_d) for done in record.rounds]),
            Series("Reward_G (rewriter)", [(done.round, done.reward_g) for done in record.rounds]),
        ],
        x_label="Round",
        y_label="Reward",
        y_range=(-0.03, 1.03),
        caption=f"On {where} items. Reward_D falls when the detector is fooled; Reward_G rises when a rewrite fools "
        "it and keeps the meaning. Each side plays against the other, so a gain for one can lower the other.",
    )
    columns = ["Round", "Reward_D", "Reward_G", "Evasion", "Similarity", "Reward_D, fakes only", "Reward_G, fakes only"]
    rows = [
        [r.round, r.reward_d, r.reward_g, r.evasion, r.similarity, r.reward_d_fakes_only, r.reward_g_fakes_only]
        for r in record.rounds
    ]
    return [chart, Table(columns, rows)]


def _tokens(record: CompileRecord) -> list[Block]:
    blocks: list[Block] = []
    progress = [(sum(done.tokens.values()), done.macro_f1) for done in record.rounds if done.macro_f1 is not None]
    if progress:
        blocks.append(
            xy_chart(
                [Series("after each round", progress)],
                x_label="Tokens requested by the run",
                y_label="Macro-F1",
                x_from_zero=True,
                y_range=(-0.03, 1.03),
                caption="What optimizing bought, on the items that the rounds were scored on.",
            )
        )
    if clean := [score for score in record.test if score.items == "clean"]:
        blocks.append(
            xy_chart(
                [Series(PROGRAM_NAMES[s.program], [(s.tokens_per_item, s.macro_f1)], "dots") for s in clean],
                x_label="Tokens per verdict",
                y_label="Macro-F1",
                x_from_zero=True,
                y_range=(-0.03, 1.03),
                caption="What a verdict costs, on clean test items, with 95% intervals. Tokens per verdict: "
                + ", ".join(f"{PROGRAM_NAMES[s.program]} {s.tokens_per_item:,.0f}" for s in clean)
                + ".",
            )
        )
    return [SideBySide(*blocks)] if len(blocks) == 2 else blocks


def _run(record: CompileRecord) -> list[Block]:
    items: list[list[Cell]] = [
        [split, *(counts.get(label, 0) for label in LABELS)] for split, counts in record.counts.items()
    ]
    tokens: list[list[Cell]] = [
        [role, requested, record.tokens_paid.get(role, 0)] for role, requested in record.tokens_requested.items()
    ]
    return [
        Paragraph(f"{_STOPS[record.stopped]} The last invocation took {record.seconds:,.0f} s."),
        *([Table(["Items", *LABELS], items)] if items else []),
        *([Table(["Role", "Tokens requested", "Paid by the last invocation"], tokens)] if tokens else []),
        Collapsible("Settings", [Table(["Setting", "Value"], list(shown_settings(record.config).items()))]),
    ]
