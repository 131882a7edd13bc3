"""The state of a contest between a detector and a rewriter. Subclasses say how a round is played."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import dspy

from salf.data.items import Item
from salf.metrics.calibration import Calibration, reals_needed
from salf.optimizers.events import RoundFinished
from salf.optimizers.fitting import cap_false_alarms, unseen_logits, with_routes, with_screen
from salf.optimizers.game import Game, Keep
from salf.programs.cascade import Cascade, prompted_part, with_prompted_part

DetectorStep = Callable[[Game, dspy.Module, Sequence[Item], Sequence[Item], Keep], None]
"""Takes the prompted program, training items and held-out items (whose classes take turns)."""


@dataclass(frozen=True)
class Material:
    originals: list[Item]
    rewrites: list[Item]

    @classmethod
    def of(cls, items: Sequence[Item]) -> Material:
        ids = {item.id for item in items}
        rewrites = [item for item in items if item.source_id in ids and item.source_id != item.id]
        rewritten = {item.id for item in rewrites}
        return cls([item for item in items if item.id not in rewritten], rewrites)

    @property
    def items(self) -> list[Item]:
        return [*self.originals, *self.rewrites]


class Contest:
    """`detector` and `rewriter` are always the best so far, so that it can be stopped at any call."""

    def __init__(
        self, game: Game, detector: dspy.Module, rewriter: dspy.Module, train: Material, val: Material, watch: Keep
    ) -> None:
        self.game, self.detector, self.rewriter, self.train, self.val = game, detector, rewriter, train, val
        self.start = prompted_part(detector)
        self.has_valid_rewrites = False
        self._watch = watch

    def prepare(self) -> None:
        """Whatever comes before the first round."""

    def play_round(self) -> RoundFinished:
        raise NotImplementedError

    def keep_prompts(self, program: dspy.Module) -> None:
        self.detector = with_prompted_part(self.detector, program)
        self._watch(self.detector)

    def keep_rewriter(self, rewriter: dspy.Module) -> None:
        self.rewriter = rewriter

    def finish(self, *, with_model: bool) -> None:
        """Refit on all items, and set the final threshold. What needs no model is done first, in case of a stop."""
        promise = None
        try:
            if isinstance(self.detector, Cascade):
                items = [*self.train.items, *self.val.items]
                self.detector = with_screen(self.game, self.detector, items)
                if self.game.settings.max_false_alarms:
                    self.detector.routes = []  # a promise holds only for routes that were scored with it
                promise = cap_false_alarms(self.game, self.detector, items, unseen_logits(self.detector, items))
                if with_model:
                    self.detector, logits = with_routes(self.game, self.detector, items)
                    promise = cap_false_alarms(self.game, self.detector, items, logits)
            elif self.game.settings.max_false_alarms:
                promise = "No threshold for --max-false-alarms was set, so the cap does not hold."
                if with_model and isinstance(getattr(self.detector, "calibration", None), Calibration):
                    promise = self._cap_prompted(self.game.settings.max_false_alarms) or promise
        finally:
            if promise:
                self.game.notice(promise)

    def _cap_prompted(self, rate: float) -> str | None:
        unstudied = [
            item for item in (*self.train.originals, *self.val.originals) if item.source not in self.game.studied
        ]
        chosen = {item.id for item in [item for item in unstudied if not item.is_fake][: 4 * reals_needed(rate)]}
        reals = [item for item in (*self.train.items, *self.val.items) if item.source in chosen or item.id in chosen]
        logits = self.detector.calibration.logits(self.game.examiner.scores(self.detector, reals))
        return cap_false_alarms(self.game, self.detector, reals, logits)
