"""The tables of the SALF paper's evaluation, from a stress test's record."""

from collections import Counter
from pathlib import Path
from statistics import fmean

from salf.experiments.reports.page import Cell, Table, signed
from salf.experiments.stress.record import AttackResult, Comparison, Protocol, StressRecord

_SCORES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "f1_fake": "F1 fake", "f1_real": "F1 real"}


def short_name(record: StressRecord, name: str) -> str:
    """A path by its last part, unless that would make two targets or files look alike."""
    names = [*record.config["target"], *record.config["rewrites"]]
    last = Path(name).name
    alike = Counter(Path(each).name for each in names)[last] > 1
    return last if (Path(name).is_absolute() or name in record.config["rewrites"]) and not alike else name


def round_name(record: StressRecord, attack: AttackResult) -> str:
    return f"{attack.round}: {short_name(record, attack.file)}" if attack.file else str(attack.round)


def attack_name(record: StressRecord, attack: AttackResult) -> str:
    if attack.file:
        return round_name(record, attack)
    return f"{attack.round}: " + (
        f"tuned against {short_name(record, attack.tuned_against)}" if attack.tuned_against else "untuned"
    )


def _part(comparison: Comparison) -> str:
    """A file that rewrites only some items is measured against those."""
    return f"the next round's {comparison.before.n:,} originals"


def overview(record: StressRecord) -> Table:
    rows: list[list[Cell]] = []
    for target in record.targets:
        name = short_name(record, target.name)
        scores = target.scores
        rows.append([name, "originals", scores.macro_f1, None, scores.false_alarm_rate, None, None])
        for attack, effect in record.attacks_on(target.name):
            both, fakes = effect.both_classes, effect.fakes_only
            if both.before.n != scores.n:
                rows.append(["", _part(both), both.before.macro_f1, None, both.before.false_alarm_rate, None, None])
            rows.append(
                [
                    "",
                    round_name(record, attack),
                    both.after.macro_f1,
                    signed(both.change),
                    both.after.false_alarm_rate,
                    fakes.after.macro_f1,
                    signed(fakes.change),
                ]
            )
    return Table(
        ["Detector", "Round", "Macro-F1", "Change", "False alarms", "Fakes only", "Change"],
        rows,
        "Both classes are rewritten, except under the paper's fakes-only protocol, which cannot show false alarms on "
        "reworded real news. Changes are paired on the same items, with 95% intervals.",
    )


def before_and_after(record: StressRecord, protocol: Protocol) -> Table:
    """The paper's main table: each score with its relative change, and that change's average over the detectors."""
    rows: list[list[Cell]] = []
    changes: dict[str, dict[str, list[float]]] = {}
    for target in record.targets:
        rows.append([short_name(record, target.name), "originals", *(getattr(target.scores, key) for key in _SCORES)])
        for attack, effect in record.attacks_on(target.name):
            comparison, name = getattr(effect, protocol), round_name(record, attack)
            if comparison.before.n != target.scores.n:
                rows.append(["", _part(comparison), *(getattr(comparison.before, key) for key in _SCORES)])
            cells: list[Cell] = []
            for key in _SCORES:
                before, after = getattr(comparison.before, key), getattr(comparison.after, key)
                cells.append(f"{after:.3f} ({after / before - 1:+.1%})" if before else after)
                counted = changes.setdefault(name, {}).setdefault(key, [])
                if before and target.name != "majority":  # it reads nothing, so it would only dilute the average
                    counted.append(after / before - 1)
            rows.append(["", name, *cells])
    for name, by_score in changes.items():
        rows.append(["Average change", name, *(f"{fmean(each):+.1%}" if each else None for each in by_score.values())])
    return Table(["Detector", "Round", *_SCORES.values()], rows)


def transfer(record: StressRecord) -> Table | None:
    """Each target's macro-F1 under each rewriter, as it stood in its last round."""
    last = {attack.tuned_against: attack for attack in record.attacks if not attack.file}
    if len(last) < 2 or len(record.targets) < 2:
        return None
    rows: list[list[Cell]] = [
        [attack_name(record, attack), *(signed(effect.both_classes.change) for effect in attack.effects)]
        for attack in last.values()
    ]
    return Table(
        ["Rewriter", *(short_name(record, target.name) for target in record.targets)],
        rows,
        "Change in macro-F1, both classes rewritten. A tuned rewriter carries over where it beats the untuned one in "
        "another detector's column.",
    )


def refinements(record: StressRecord) -> Table | None:
    rows: list[list[Cell]] = [
        [
            short_name(record, each.refined),
            each.round,
            *(
                f"{getattr(each.first_scores, key):.3f} → {getattr(each.refined_scores, key):.3f}"
                for key in ("recall_fake", "false_alarm_rate", "macro_f1")
            ),
            signed(each.gain),
        ]
        for each in record.refinements
    ]
    columns = ["Refined detector", "Round", "Recall on fakes", "False alarms", "Macro-F1", "Gain"]
    caption = (
        "From the starting debate to the compiled detector, on the same rewrites. The paper gives the recall alone."
    )
    return Table(columns, rows, caption) if rows else None


def rewards(record: StressRecord) -> Table | None:
    rows: list[list[Cell]] = [
        [
            short_name(record, target.name),
            round_name(record, attack),
            effect.evasion,
            effect.evasion_fakes_only,
            *([] if attack.file else [attack.similarity, effect.reward_g, effect.reward_g_fakes_only]),
        ]
        for target in record.targets
        for attack, effect in record.attacks_on(target.name)
    ]
    if not rows:
        return None
    columns = ["Detector", "Round", "Evasion", "Evasion, fakes only", "Sim", "Reward_G", "Reward_G, fakes only"]
    caption = "Evasion is the share of rewrites judged wrongly, whatever the verdict on the original was."
    if not record.config["rewrites"]:
        caption += " A rewrite that failed the fidelity gate scores 0 for Evasion and for Sim."
    return Table(columns[: len(rows[0])], rows, caption)


def arena(record: StressRecord) -> Table | None:
    rows: list[list[Cell]] = [
        [
            attack_name(record, attack),
            attack.arena.get("win", 0),
            attack.arena.get("tie", 0),
            attack.arena.get("loss", 0),
        ]
        for attack in record.distinct_attacks()
        if attack.arena
    ]
    caption = (
        "A model picks the more credible of original and rewrite, in both orders. Answers that disagree are a tie."
    )
    return Table(["Rewrites", "Wins", "Ties", "Losses"], rows, caption) if rows else None


def tokens(record: StressRecord) -> Table:
    rows: list[list[Cell]] = [
        [f"detector: {short_name(record, target.name)}", round(target.tokens_per_item)] for target in record.targets
    ]
    for attack in record.distinct_attacks():
        rows += [
            [f"{role}, round {attack_name(record, attack)}", round(n)] for role, n in attack.tokens_per_item.items()
        ]
    caption = f"Tuning the rewriter took {record.tuning_tokens:,} tokens in all." if record.tuning_tokens else ""
    return Table(["Role", "Tokens per item"], rows, caption)
