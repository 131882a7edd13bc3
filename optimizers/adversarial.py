"""The adversarial teleprompter: it refines a detector and a rewriter against each other, in turns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.teleprompt import Teleprompter

from salf.data.items import LABELS, Item
from salf.data.splits import hold_out
from salf.errors import BudgetReached, InputError
from salf.metrics.rewards import has_converged
from salf.models.asking import role_lm
from salf.models.roles import unless_a_run_is_active
from salf.optimizers.contest import Contest, Material
from salf.optimizers.events import Listener, RoundFinished, StopReason
from salf.optimizers.game import Game, Keep
from salf.optimizers.hardening import Hardening
from salf.optimizers.paper import PaperContest
from salf.optimizers.settings import GameSettings, require_optimizers
from salf.programs.cascade import prompted_part
from salf.programs.detector import Detector
from salf.programs.fidelity.gate import DEFAULT_LENGTH_TOLERANCE, PAPER_LENGTH_TOLERANCE, FidelityGate
from salf.programs.rewriter import Rewriter
from salf.text import DEFAULT_READ_WORDS, clean, defuse
from salf.wording import unusable_causes

VAL_SHARE = 0.25


@dataclass(frozen=True)
class Outcome:
    detector: dspy.Module
    start: dspy.Module
    """The starting prompts, with their threshold fitted as the result's was."""
    rewriter: dspy.Module
    rounds: list[RoundFinished]
    stopped: StopReason
    items: list[Item]
    """All that the detector learnt from, with the rewrites that passed the gate."""
    game: Game


class AdversarialTeleprompter(Teleprompter):
    """`compile` returns the hardened detector, and leaves the rest of what it found in `outcome`.

    The student is a Cascade, DebateDetector or DirectDetector, or any module from `text` to `label` (and `p_fake`,
    if it can). `settings` are the fields of GameSettings. `listener` hears every event, and `watch` is handed each
    best detector so far. When the budget runs out, that detector is the result.
    """

    def __init__(
        self,
        rewriter: dspy.Module | None = None,
        *,
        listener: Listener = lambda event: None,
        watch: Keep = lambda detector: None,
        **settings: Any,
    ) -> None:
        self.rewriter, self.listener, self.watch = rewriter, listener, watch
        self.settings = GameSettings.checked(settings)
        require_optimizers(self.settings.optimizer)
        self.outcome: Outcome | None = None

    def compile(
        self,
        student: dspy.Module,
        *,
        trainset: Iterable[Item | dspy.Example],
        teacher: dspy.Module | None = None,
        valset: Iterable[Item | dspy.Example] | None = None,
    ) -> dspy.Module:
        """Examples need `text` and `label`; a rewrite also has the `id` of its original as `source_id`."""
        if teacher is not None:
            raise InputError("this teleprompter takes no teacher program; choose the model with teacher_model")
        train = _as_items(trainset, "train")
        if valset is None:
            train, val = hold_out(train, VAL_SHARE, self.settings.seed)
        else:
            val = _as_items(valset, "val", taken={item.id for item in train})
        for name, items in (("training", train), ("validation", val)):
            if {item.label for item in items} != set(LABELS):
                raise InputError(f"the {name} items must hold both fake and real ones; give at least 4 of each")
        with unless_a_run_is_active(getattr(student, "models", None)):
            self.outcome = self._play(self._contest(student, train, val))
            if isinstance(self.outcome.detector, Detector):
                self.outcome.detector.compiled_on = getattr(dspy.settings.lm, "model", None)
        return self.outcome.detector

    def _contest(self, student: dspy.Module, train: list[Item], val: list[Item]) -> Contest:
        name = self.settings.optimizer
        tolerance = PAPER_LENGTH_TOLERANCE if name == "paper" else DEFAULT_LENGTH_TOLERANCE
        simulated = dspy.settings.lm is not None and role_lm("rewriter").model == "sim"
        gate = FidelityGate.for_run(tolerance, self.settings.entailment_model, simulated=simulated)
        game = Game(self.settings, self.listener, gate)
        detector = student.deepcopy()
        for _, module in detector.named_sub_modules():
            module._compiled = False  # DSPy hides the predictors of a module that is marked compiled
        prompted = prompted_part(detector)
        if not prompted.predictors():
            raise InputError(f"{type(student).__name__} has no dspy.Predict, so there is no prompt to optimize")
        if evidence := getattr(prompted, "evidence", None):
            evidence.note_rewrites([*train, *val])
        rewriter = self.rewriter or Rewriter(read_words=getattr(prompted, "read_words", DEFAULT_READ_WORDS))
        parts = (game, detector, rewriter, Material.of(train), Material.of(val), self.watch)
        if name == "paper":
            return PaperContest(*parts)
        contest = Hardening(*parts)
        if name != "salf":
            from salf.optimizers.stock import stock_steps

            contest.detector_step, contest.rewriter_step = stock_steps(name)
        return contest

    def _play(self, contest: Contest) -> Outcome:
        game = contest.game
        rounds: list[RoundFinished] = []
        stopped: StopReason = "rounds"
        game.tried("detector", None, contest.start, accepted=True)
        game.tried("rewriter", None, contest.rewriter, accepted=True)
        try:
            contest.prepare()
            while stopped == "rounds" and game.round < self.settings.rounds:
                game.round += 1
                rounds.append(contest.play_round())
                self.listener(rounds[-1])
                if has_converged([(done.reward_d, done.reward_g) for done in rounds], self.settings.epsilon):
                    stopped = "converged"
            if not contest.has_valid_rewrites:
                stopped = "no_valid_rewrites"
        except BudgetReached:
            stopped = "budget"
        try:
            contest.finish(with_model=stopped != "budget")
        except BudgetReached:
            stopped = "budget"
        if causes := unusable_causes(sorted(game.examiner.statuses().items())):
            game.notice(f"Some verdicts during optimization were unusable, and scored as wrong: {causes}.")
        items = [*contest.train.items, *contest.val.items]
        return Outcome(contest.detector, contest.start, contest.rewriter, rounds, stopped, items, game)


def _as_items(examples: Iterable[Item | dspy.Example], name: str, taken: set[str] | None = None) -> list[Item]:
    items = []
    for number, one in enumerate(examples):
        fields: Any = (
            {key: getattr(one, key) for key in ("id", "text", "label", "source_id")} if isinstance(one, Item) else one
        )
        label: Any = str(fields.get("label")).strip().lower()
        if label not in LABELS or not isinstance(fields.get("text"), str):
            raise InputError(f"example {number} of {name}set needs a `text`, and a `label` that is 'fake' or 'real'")
        source = fields.get("source_id")
        own_id = str(fields.get("id", f"{name}-{number}"))
        items.append(Item(own_id, defuse(clean(fields["text"])), label, None if source is None else str(source)))
    if taken and any(item.id in taken for item in items):  # ids often restart in each file
        items = [Item(f"{name}:{i.id}", i.text, i.label, i.source_id and f"{name}:{i.source_id}") for i in items]
    return items
