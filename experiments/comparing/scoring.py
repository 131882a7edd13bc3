"""Scores programs on the test items. Thresholds are fitted alike for all, and none of this is on a budget."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import dspy
import numpy as np

from salf.data.items import Item
from salf.data.splits import balanced_sample, with_both_classes
from salf.experiments.comparing.config import CompareConfig
from salf.experiments.comparing.material import Ground
from salf.metrics.classification import Floats, macro_f1, tallies
from salf.optimizers.attack import balanced_valid, rewrite_items
from salf.optimizers.game import Game
from salf.programs.rewriter import UNMET_STYLE, Rewriter

CLEAN, UNMET = "clean", "unmet"
_FEWEST_REWRITES = 4


@dataclass(frozen=True)
class Marks:
    by_view: dict[str, float]
    tallies: Floats
    """By source article, view and kind of outcome."""

    @property
    def score(self) -> float:
        return fmean(self.by_view.values())


class Scorer:
    def __init__(self, ground: Ground, config: CompareConfig, game: Game) -> None:
        self._ground, self._config, self._game = ground, config, game
        clean = balanced_sample(ground.test.originals, config.test_items, config.seed)
        self._sources = {item.id: place for place, item in enumerate(clean)}
        self.views = {CLEAN: clean}
        unmet = [item for item in ground.test.rewrites if item.source in self._sources]
        if unmet := unmet or self.rewrites_by(Rewriter(UNMET_STYLE, config.read_words)):
            self.views[UNMET] = with_both_classes(unmet, clean, game.notice)
        else:
            game.notice(
                "Too few rewrites of the test items passed the fidelity gate, so the score is on clean items alone. "
                "Give --test-rewrites, or a stronger --rewriter-model."
            )

    def rewrites_by(self, rewriter: dspy.Module) -> list[Item]:
        """The test items as `rewriter` restyles them; none if too few pass the gate."""
        made = balanced_valid(rewrite_items(self._game, rewriter, self.views[CLEAN]))
        return made if len(made) >= _FEWEST_REWRITES else []

    def marks(self, program: dspy.Module, seed: int) -> Marks:
        fitted = self.fitted(program, seed)
        by_source = np.zeros((len(self._sources), len(self.views), 4))
        for view, items in enumerate(self.views.values()):
            np.add.at(by_source[:, view], [self._sources[item.source] for item in items], self._tallies(fitted, items))
        return Marks(dict(zip(self.views, map(float, macro_f1(by_source.sum(axis=0))), strict=True)), by_source)

    def macro_f1(self, program: dspy.Module, seed: int, items: Sequence[Item]) -> float:
        return float(macro_f1(self._tallies(self.fitted(program, seed), items).sum(axis=0)))

    def unusable(self, program: dspy.Module) -> Counter[str]:
        """The test verdicts that scored as wrong for want of an answer, by cause."""
        verdicts = self._game.examiner.verdicts(program, [item.text for view in self.views.values() for item in view])
        return Counter(verdict.status for verdict in verdicts if verdict.status != "ok")

    def fitted(self, program: dspy.Module, seed: int) -> dspy.Module:
        return self._game.examiner.calibrated(program, self._ground.held_out(self._config.val_items, seed))

    def _tallies(self, fitted: dspy.Module, items: Sequence[Item]) -> Floats:
        verdicts = self._game.examiner.verdicts(fitted, [item.text for item in items])
        return tallies([item.label for item in items], [verdict.label for verdict in verdicts])
