"""Everything that a stress test found, as stored in its folder. The summary, the report and MLflow all show this."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from salf.data.items import Label
from salf.experiments import RESULT_FILE
from salf.metrics.classification import Scores
from salf.metrics.intervals import Interval
from salf.optimizers.events import PromptTried
from salf.programs.arena import Outcome
from salf.programs.fidelity.findings import Failure

Protocol = Literal["both_classes", "fakes_only"]
"""Which items are replaced by their rewrites. The paper rewrites the fakes alone."""


class TargetResult(BaseModel):
    """One target on the originals."""

    name: str
    kind: str
    scores: Scores
    macro_f1: Interval
    tokens_per_item: float


class Comparison(BaseModel):
    before: Scores
    after: Scores
    change: Interval
    """In macro-F1, paired on the same items."""


class Effect(BaseModel):
    """One attack on one target."""

    target: str
    both_classes: Comparison
    fakes_only: Comparison
    evasion: float
    """The share of rewrites judged wrongly, the classes weighing the same. One that failed the gate evades nothing."""
    evasion_fakes_only: float
    reward_g: float | None
    """None for recorded rewrites, whose similarity nobody scored."""
    reward_g_fakes_only: float | None


class Example(BaseModel):
    source_id: str
    label: Label
    original: str
    rewrite: str
    note: str


class Fidelity(BaseModel):
    pass_rate: dict[Label, float]
    failures: dict[Failure, int]
    examples: dict[Failure, list[Example]]


class AttackResult(BaseModel):
    """One rewrite of each reported item: a recorded file, or what one prompt of the rewriter made."""

    round: int
    file: str | None = None
    tuned_against: str | None = None
    """None if no target had a say in it."""
    instructions: str | None = None
    items: int
    similarity: float | None = None
    fidelity: Fidelity | None = None
    arena: dict[Outcome, int] = {}
    tokens_per_item: dict[str, float] = {}
    """By role, to make and score one rewrite. The targets' verdicts are not in it."""
    effects: list[Effect] = []
    examples: list[Example] = []
    """Rewrites that turned a right verdict into a wrong one."""


class Tuning(BaseModel):
    """A change to the rewriter that was tried against a target."""

    target: str
    prompt: PromptTried


class Refinement(BaseModel):
    """The starting debate against a compiled detector, on the same rewrites."""

    round: int
    refined: str
    first_scores: Scores
    refined_scores: Scores
    gain: Interval


class StressRecord(BaseModel):
    format: Literal[1] = 1
    kind: Literal["stress"] = "stress"
    run_id: str
    config: dict[str, Any]
    simulated: bool = False
    counts: dict[str, dict[Label, int]] = {}
    """Items by use (reported, tuning, training) and label."""
    stopped: Literal["rounds", "budget"] = "rounds"
    targets: list[TargetResult] = []
    attacks: list[AttackResult] = []
    refinements: list[Refinement] = []
    tunings: list[Tuning] = []
    tuning_tokens: int = 0
    saved_rewrites: int = 0
    saved_pairs: int = 0
    """In each of the two tasks for people."""
    hardening_command: str | None = None
    notices: list[str] = []
    tokens_requested: dict[str, int] = {}
    tokens_paid: dict[str, int] = {}
    """By role, in the last invocation."""
    cost: float | None = None
    tracking_uri: str | None = None

    @classmethod
    def read(cls, folder: Path) -> StressRecord:
        return cls.model_validate_json((folder / RESULT_FILE).read_bytes())

    def attacks_on(self, target: str) -> list[tuple[AttackResult, Effect]]:
        """For each round, the rewriter tuned against `target`, or the first one if none was."""
        chosen: dict[int, tuple[AttackResult, Effect]] = {}
        tuned = target in (self.config.get("tune_against") or [target])
        for attack in self.attacks:
            if attack.tuned_against in (None, target) or not tuned:
                for effect in attack.effects:
                    if effect.target == target:
                        chosen.setdefault(attack.round, (attack, effect))
        return list(chosen.values())

    def distinct_attacks(self) -> list[AttackResult]:
        """Without the rounds that repeat an earlier prompt, and so its rewrites."""
        first: dict[object, AttackResult] = {}
        for attack in self.attacks:
            first.setdefault(attack.instructions or attack.round, attack)
        return list(first.values())
