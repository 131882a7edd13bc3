"""Decides between two prompts on as few held-out items as it can."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import dspy
import numpy as np

from salf.data.items import Item
from salf.metrics.classification import Floats, rank_shares, scores
from salf.metrics.rewards import class_mean
from salf.optimizers.examiner import Examiner

FIRST_HEAT = 16


@dataclass
class Entry:
    program: dspy.Module
    items: int = 0
    auc: float = 0.5
    gain: float = 0.0
    error: float = 0.0
    won: bool = False

    @property
    def why(self) -> str:
        return f"AUC {self.gain:+.3f} (standard error {self.error:.3f}) on {self.items} held-out items"

    def rewards(self) -> dict[str, float]:
        return {"auc": self.auc, "auc_gain": self.gain, "items": self.items}

    def leads_by(self, errors: float) -> bool:
        """A program no better than chance, such as one that always says fake, leads nobody."""
        return self.auc > 0.5 and self.gain > errors * self.error

    def lags_by(self, errors: float) -> bool:
        return self.gain <= -errors * self.error


def race(
    examiner: Examiner,
    incumbent: dspy.Module,
    candidate: dspy.Module,
    items: Sequence[Item],
    lead: float = 1.0,
    clear_lead: float = 2.0,
    lag: float = 0.0,
) -> Entry:
    """Run `candidate` against `incumbent` on ever more of `items`, whose classes take turns.

    Heats are decided by paired AUC, which needs no threshold and is far less noisy than right-or-wrong. In standard
    errors: `clear_lead` wins at once, `lead` wins on all the items, and trailing by `lag` loses.
    """
    entry, heats = Entry(candidate), _heats(items)
    # Nothing leads where the incumbent is perfect, which may be luck: start at the first heat with room to gain.
    first = next((n for n, heat in enumerate(heats) if placements(examiner, incumbent, heat).min(initial=1) < 1), 0)
    for heat in heats[first:]:
        last = len(heat) == len(items)
        baseline = placements(examiner, incumbent, heat)
        _measure(entry, placements(examiner, candidate, heat), baseline, heat)
        entry.won = entry.leads_by(lead if last else clear_lead)
        if entry.won or entry.lags_by(lag):
            break
    return entry


def held_out_rewards(examiner: Examiner, detector: dspy.Module, items: Sequence[Item]) -> tuple[float, float, float]:
    """Reward_D with the classes weighted equally, Reward_D on fakes alone, and macro-F1."""
    truth = [item.label for item in items]
    verdicts = [verdict.label for verdict in examiner.verdicts(detector, [item.text for item in items])]
    right = [label == verdict for label, verdict in zip(truth, verdicts, strict=True)]
    return class_mean(right, truth), class_mean(right, truth, ["fake"]), scores(truth, verdicts).macro_f1


def placements(examiner: Examiner, program: dspy.Module, items: Sequence[Item]) -> Floats:
    """For each item, the share of the other class that `program` ranks it rightly against."""
    is_fake = np.array([item.is_fake for item in items])
    if is_fake.all() or not is_fake.any():
        return np.full(len(items), 0.5)
    values = examiner.scores(program, items)
    # An unusable answer is ranked as wrongly as can be.
    return rank_shares(np.where(np.isnan(values), np.where(is_fake, -np.inf, np.inf), values), is_fake)


def _heats(items: Sequence[Item], size: int = FIRST_HEAT) -> list[Sequence[Item]]:
    return [items[:size], *_heats(items, 2 * size)] if 1.5 * size < len(items) else [items]


def _measure(entry: Entry, shares: Floats, baseline: Floats, items: Sequence[Item]) -> None:
    entry.items, entry.auc, entry.gain = len(items), float(shares.mean()), float((shares - baseline).mean())
    variance = 0.0
    for is_fake in (True, False):
        own = [place for place, item in enumerate(items) if item.is_fake == is_fake]
        # An article and its rewrites rise and fall together, so they count as one observation.
        by_source: dict[str, float] = defaultdict(float)
        for place in own:
            by_source[items[place].source] += (shares[place] - baseline[place] - entry.gain) / len(own)
        variance += sum(part**2 for part in by_source.values()) * len(by_source) / max(1, len(by_source) - 1)
    entry.error = float(np.sqrt(variance))
