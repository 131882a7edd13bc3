"""The page of a comparison."""

from pathlib import Path
from statistics import fmean

from salf.experiments.comparing import findings
from salf.experiments.comparing.config import START
from salf.experiments.comparing.record import CompareRecord, Entry
from salf.experiments.comparing.scoring import CLEAN, UNMET
from salf.experiments.reports.charts import Series, ranking_chart, xy_chart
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
    write_page,
)
from salf.experiments.reports.settings import shown_settings
from salf.programs.prompts import with_shown
from salf.wording import counted

_VIEWS = {CLEAN: "clean items", UNMET: "unmet rewriter", START: "starting rewriter"}


def write_report(folder: Path) -> Path:
    record = CompareRecord.read(folder)
    blocks: list[Block] = [Caution("Simulated model: these figures are no evidence of accuracy.")] * record.simulated
    blocks.append(Headline(findings.verdict(record), {one.optimizer: one.score.value for one in record.standings}))
    blocks += [Paragraph(text) for text in [findings.saving(record)] if text]
    blocks += map(Caution, findings.cautions(record))
    if record.standings:
        blocks += [_standings(record), _curves(record), _matrix(record), _runs(record)]
    settings = Table(["setting", "value"], list(shown_settings(record.config).items()))
    about: list[Block] = [Command("salf compare config.toml --out NEW_DIR"), Collapsible("Settings", [settings])]
    notices: list[Block] = [Paragraph(notice) for notice in record.notices]
    blocks.append(Section("This run", notices + about))
    return write_page(folder, "Optimizers compared", blocks)


def standings_table(record: CompareRecord) -> Table:
    first = record.standings[0].optimizer
    return Table(
        ["optimizer", "score", "gain on start", f"lead of {first}", "tokens", "changes kept", "runs below start"],
        [
            [one.optimizer, one.score, None, one.lead, 0, None, None]
            if one.optimizer == START
            else [one.optimizer, one.score, one.gain, one.lead, one.tokens, f"{one.updates:.1f}", one.below_start]
            for one in record.standings
        ],
    )


def matrix_table(record: CompareRecord) -> Table:
    copies = findings.kept_starting_rewriter(record) if any(START in one.against for one in record.entries) else []
    rewriters = list(dict.fromkeys(name for entry in record.entries for name in entry.against if name not in copies))
    rows: list[list[Cell]] = []
    for standing in record.standings:
        own = [entry.against for entry in record.entries if entry.optimizer == standing.optimizer]
        by_rewriter = [[against[name] for against in own if name in against] for name in rewriters]
        rows.append([standing.optimizer, *(fmean(scores) for scores in by_rewriter)])
    return Table(["detector", *(_VIEWS.get(name, f"{name}'s rewriter") for name in rewriters)], rows)


def _standings(record: CompareRecord) -> Section:
    counts = record.test_counts
    on = f"{counts[CLEAN]} clean test items"
    if UNMET in counts:
        on = f"the mean of that on {on} and that on {counts[UNMET]} rewrites by a rewriter that no optimizer met"
    seeds, budget = record.seeds, counted(record.config["max_tokens"], "token")
    covered = "both articles and seeds" if seeds > 1 else "the articles"
    about = (
        f"The score is macro-F1: {on}. Each optimizer had {counted(seeds, 'run')} of at most {budget}. "
        f"The 95% intervals are paired, and cover {covered}."
    )
    gains = {one.optimizer: one.gain for one in record.standings if one.optimizer != START}
    chart = [ranking_chart(gains, x_label="gain on the start", baseline=0.0)] if gains else []
    return Section("Scores", [Paragraph(about), standings_table(record), *chart])


def _curves(record: CompareRecord) -> Section:
    series = [
        Series(one.optimizer, [*one.curve, (record.config["max_tokens"], one.curve[-1][1])], "steps")
        for one in record.standings
        if one.optimizer != START
    ]
    chart = xy_chart(
        series,
        x_label="tokens requested",
        y_label="test score",
        caption="The program that each would have returned by then, averaged over seeds. The dashed line is the start.",
        baseline=record.standings[0].curve[0][1],
        x_from_zero=True,
    )
    return Section("Score against tokens", [chart] if series else [])


def _matrix(record: CompareRecord) -> Section:
    about = "Macro-F1 of each final detector on the test items as each rewriter restyled them, averaged over seeds."
    return Section("Detectors against rewriters", [Paragraph(about), matrix_table(record)])


def _runs(record: CompareRecord) -> Section:
    def seed_by_seed(name: str) -> Block:
        own = [entry for entry in record.entries if entry.optimizer == name]
        rows: list[list[Cell]] = [
            [str(one.seed), one.score, one.gain, one.tokens_requested, one.updates] for one in own
        ]
        table = Table(["seed", "score", "gain on start", "tokens", "changes kept"], rows)
        return Collapsible(name, [table, *_prompts(own[0])])

    return Section("Runs and prompts", [seed_by_seed(one.optimizer) for one in record.standings])


def _prompts(entry: Entry) -> list[Block]:
    quotes: list[Block] = [
        Quote(with_shown(text, entry.examples.get(role, [])), f"{role}, seed {entry.seed}")
        for role, text in (entry.prompts | entry.rewriter_prompts).items()
    ]
    return [*quotes, *[Paragraph(f"Examples in its prompts: {entry.demos}.")] * bool(entry.demos)]
