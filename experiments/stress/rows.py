"""A record as one row per target and round, as `--json` prints it."""

from typing import Any

from salf.experiments.stress.record import Comparison, StressRecord


def result_rows(record: StressRecord) -> list[dict[str, Any]]:
    """Round 0 is the originals. In later rounds the scores are with both classes rewritten."""
    run = {
        "stopped": record.stopped,
        "simulated": record.simulated,
        "tokens_requested": sum(record.tokens_requested.values()),
        "tokens_paid": sum(record.tokens_paid.values()),
    }
    rows: list[dict[str, Any]] = []
    for target in record.targets:
        cost = {"tokens_per_item": target.tokens_per_item}
        rows.append({"target": target.name, "round": 0, **target.scores.model_dump(), **cost, **run})
        for attack, effect in record.attacks_on(target.name):
            rows.append(
                {
                    "target": target.name,
                    "round": attack.round,
                    **_after(effect.both_classes),
                    "fakes_only": _after(effect.fakes_only),
                    "evasion": effect.evasion,
                    "similarity": attack.similarity,
                    "reward_g": effect.reward_g,
                    "pass_rate": attack.fidelity.pass_rate if attack.fidelity else None,
                    "arena": attack.arena,
                    "file": attack.file,
                    "tuned_against": attack.tuned_against,
                    **run,
                }
            )
    return rows


def _after(comparison: Comparison) -> dict[str, Any]:
    return {**comparison.after.model_dump(), "macro_f1_change": comparison.change.model_dump()}
