"""Decides between candidate prompts on as few held-out items as it can."""

from collections.abc import Sequence
from dataclasses import dataclass

import dspy
import numpy as np

from salf.data.items import Item
from salf.metrics.classification import Floats, rank_shares, scores
from salf.metrics.rewards import class_mean
from salf.optimizers.examiner import Examiner

FIRST_HEAT = 16
ACCEPT_ERRORS = 1.0
"""How many standard errors a gain must exceed."""


@dataclass
class Entry:
    program: dspy.Module
    items: int = 0
    auc: float = 0.5
    gain: float = 0.0
    error: float = 0.0
    won: bool = False
    why: str = ""
    reward_d: float | None = None

    def rewards(self) -> dict[str, float]:
        final = {} if self.reward_d is None else {"reward_d": self.reward_d}
        return {"auc": self.auc, "auc_gain": self.gain, "items": self.items, **final}


def race(
    examiner: Examiner, incumbent: dspy.Module, candidates: Sequence[dspy.Module], items: Sequence[Item]
) -> list[Entry]:
    """Run `candidates` against `incumbent` on ever more of `items`, whose classes take turns. At most one wins.

    Heats are decided by paired AUC, which needs no threshold and is far less noisy than right-or-wrong. The winner
    must also hold Reward_D and macro-F1 on the whole set, each program with its own refitted threshold.
    """
    entries = [Entry(candidate) for candidate in candidates]
    running, size = list(entries), FIRST_HEAT
    while running:
        heat = items[:size] if 1.5 * size < len(items) else items
        last = len(heat) == len(items)
        baseline = _shares(examiner, incumbent, heat)
        for entry in running:
            _measure(entry, _shares(examiner, entry.program, heat), baseline, heat)
        ahead = sorted((entry for entry in running if entry.gain > 0), key=lambda entry: -entry.gain)
        if last:
            if ahead and ahead[0].auc > 0.5 and ahead[0].gain > ACCEPT_ERRORS * ahead[0].error:
                _confirm(examiner, incumbent, ahead[0], items)
            break
        running, size = ahead[: max(1, len(running) // 2)], 2 * size
    return entries


def held_out_rewards(examiner: Examiner, detector: dspy.Module, items: Sequence[Item]) -> tuple[float, float, float]:
    """Reward_D with the classes weighted equally, Reward_D on fakes alone, and macro-F1."""
    truth = [item.label for item in items]
    verdicts = [verdict.label for verdict in examiner.verdicts(detector, [item.text for item in items])]
    right = [label == verdict for label, verdict in zip(truth, verdicts, strict=True)]
    return class_mean(right, truth), class_mean(right, truth, ["fake"]), scores(truth, verdicts).macro_f1


def _shares(examiner: Examiner, program: dspy.Module, items: Sequence[Item]) -> Floats:
    is_fake = np.array([item.is_fake for item in items])
    if is_fake.all() or not is_fake.any():
        return np.full(len(items), 0.5)
    values = examiner.scores(program, items)
    # An unusable answer is ranked as wrongly as can be.
    return rank_shares(np.where(np.isnan(values), np.where(is_fake, -np.inf, np.inf), values), is_fake)


def _measure(entry: Entry, shares: Floats, baseline: Floats, items: Sequence[Item]) -> None:
    is_fake = np.array([item.is_fake for item in items])
    by_class = [(shares - baseline)[own] for own in (is_fake, ~is_fake) if own.any()]
    entry.items, entry.auc, entry.gain = len(items), float(shares.mean()), float(by_class[0].mean())
    entry.error = float(np.sqrt(sum(gains.var() / max(1, len(gains) - 1) for gains in by_class)))
    entry.why = f"AUC {entry.gain:+.3f} (standard error {entry.error:.3f}) on {entry.items} held-out items"


def _confirm(examiner: Examiner, incumbent: dspy.Module, entry: Entry, items: Sequence[Item]) -> None:
    entry.program = examiner.calibrated(entry.program, items)
    before, _, f1_before = held_out_rewards(examiner, examiner.calibrated(incumbent, items), items)
    entry.reward_d, _, f1_after = held_out_rewards(examiner, entry.program, items)
    entry.won = entry.reward_d >= before and f1_after >= f1_before
    entry.why += f"; Reward_D went from {before:.3f} to {entry.reward_d:.3f}"
