"""The parts of a compile's page that quote text: prompts, errors and rewrites."""

from collections import Counter

from salf.data.items import LABELS
from salf.experiments.compiling.record import CompileRecord, Mistake
from salf.experiments.reports.page import (
    Block,
    Cell,
    Collapsible,
    Diff,
    Paragraph,
    Quote,
    Section,
    SideBySide,
    Table,
    show,
)
from salf.optimizers.events import PromptTried, RewriteMade

# The page is meant to be mailed; result.json has the rest.
_REWRITES_PER_KIND = 3


def prompt_blocks(record: CompileRecord) -> list[Block]:
    if not record.prompts:
        return []
    proposals = [tried for tried in record.prompts if tried.parent is not None]
    accepted = sum(tried.accepted for tried in proposals)
    blocks: list[Block] = [
        Paragraph(
            f"Proposals: {accepted} accepted, {len(proposals) - accepted} rejected. "
            "Each is shown against the prompt that it came from, with additions underlined and removals struck out."
        )
    ]
    unchanged: list[Block] = []
    for role in dict.fromkeys(tried.role for tried in record.prompts):
        history = [tried for tried in record.prompts if tried.role == role]
        winner = record.winners.get(role)
        if len(history) == 1:
            unchanged.append(Quote(history[0].text, role))
        else:
            title = role if role == history[0].side else f"{role} ({history[0].side})"
            blocks.append(Section(title, _history(history, winner)))
    if unchanged:
        blocks.append(Section("Other roles", [Collapsible("Prompts for which nothing was proposed", unchanged)]))
    return blocks


def _history(history: list[PromptTried], winner: str | None) -> list[Block]:
    kept = [_prompt(tried, winner) for tried in history if tried.accepted]
    rejected = [_prompt(tried, winner) for tried in history if not tried.accepted]
    return [*kept, Collapsible(f"Rejected proposals ({len(rejected)})", rejected)] if rejected else kept


def _prompt(tried: PromptTried, winner: str | None) -> Block:
    final = " · final" if tried.accepted and tried.text == winner else ""
    if tried.parent is None:
        return Collapsible(f"Starting prompt{final}", [Quote(tried.text)])
    rewards = ", ".join(f"{name} {round(value, 3):g}" for name, value in tried.rewards.items())
    reasons = {"What went wrong (loss)": tried.loss, "What to change (gradient)": tried.gradient}
    why = f": {tried.why}" if tried.why else ""
    return Collapsible(
        f"Round {tried.round} · {'accepted' if tried.accepted else 'rejected'}{final}{why}",
        [
            Diff(tried.parent, tried.text),
            *([Paragraph(rewards, "Measured:")] if rewards else []),
            *(Quote(text, title) for title, text in reasons.items() if text),
        ],
        open=bool(final),
    )


def mistake_blocks(record: CompileRecord) -> list[Block]:
    blocks: list[Block] = []
    for label, title in (("fake", "Fake items that were missed"), ("real", "Real items that were not cleared")):
        mistakes = [mistake for mistake in record.mistakes if mistake.label == label]
        mistakes.sort(key=lambda mistake: -abs(mistake.p_fake - 0.5) if mistake.p_fake is not None else 0)
        blocks.append(Section(title, [_mistake(mistake) for mistake in mistakes]))
    lead = "A sample of the result's errors, on the test items and on their synthetic rewrites."
    return [Paragraph(lead), *blocks] if record.mistakes else []


def _mistake(mistake: Mistake) -> Block:
    verdict = f"called {mistake.verdict}, p_fake {show(mistake.p_fake)}" if mistake.verdict else mistake.status
    opening = " ".join(mistake.text.split())
    return Collapsible(
        f"{verdict} · {opening[:70]}{'…' if len(opening) > 70 else ''}",
        [
            Quote(mistake.text, f"Item {mistake.id}"),
            *([Paragraph(mistake.reason, "Reason given:")] if mistake.reason else []),
            *([Quote(mistake.transcript, "Transcript")] if mistake.transcript else []),
        ],
    )


def rewrite_blocks(record: CompileRecord) -> list[Block]:
    if not record.rewrites:
        return []
    rows: list[list[Cell]] = []
    for number in sorted({made.round for made in record.rewrites}):
        for label in LABELS:
            group = [made for made in record.rewrites if (made.round, made.label) == (number, label)]
            failures = Counter(_failure(name) for made in group for name in made.failures)
            passed = sum(not made.failures for made in group)
            causes = ", ".join(f"{name} {count}" for name, count in failures.most_common())
            if group:
                rows.append([number, label, f"{passed} of {len(group)}", causes or None])
    return [
        Paragraph("Rewrites are synthetic: a model restyled the original. The fidelity gate checks it kept the facts."),
        Table(["Round", "Class", "Passed the gate", "Failed checks"], rows),
        Section("Latest that passed", _examples([made for made in record.rewrites if not made.failures])),
        Section("Latest that failed", _examples([made for made in record.rewrites if made.failures])),
    ]


def _examples(rewrites: list[RewriteMade]) -> list[Block]:
    blocks: list[Block] = []
    for label in LABELS:
        latest = {made.source_id: made for made in rewrites if made.label == label}.values()
        for rank, made in enumerate(sorted(latest, key=lambda made: -made.round)[:_REWRITES_PER_KIND]):
            failures = f" · {', '.join(map(_failure, made.failures))}" if made.failures else ""
            pair = SideBySide(Quote(made.original, "Original"), Quote(made.text, "Synthetic rewrite"))
            summary = f"{label} item {made.source_id} · round {made.round}{failures}"
            blocks.append(Collapsible(summary, [pair], open=rank == 0 and not made.failures))
    return blocks


def _failure(name: str) -> str:
    return name.replace("_", " ")
