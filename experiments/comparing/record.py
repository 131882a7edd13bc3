"""What a comparison stores. Its table, page and tracked runs are all made from this."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from salf.experiments import RESULT_FILE
from salf.metrics.intervals import Interval

Curve = list[tuple[int, float]]
"""Tokens, and the test score of the program that would have been returned from then on."""


class Entry(BaseModel):
    """One optimizer at one seed."""

    optimizer: str
    seed: int
    start_score: float
    score: float
    gain: Interval
    """Over the start, paired by item and clustered by source article."""
    tokens_requested: int
    tokens_by_role: dict[str, int]
    updates: int
    """The changes that led to its final program. Those that it undid do not count."""
    curve: Curve
    unscored: int = 0
    """The programs that `curve_points` left out of the curve."""
    against: dict[str, float]
    """Macro-F1 on the clean items, and on each rewriter's rewrites."""
    prompts: dict[str, str]
    demos: int
    examples: dict[str, list[str]] = {}
    """By role."""
    rewriter_prompts: dict[str, str] = {}
    """Empty unless it played the game."""
    kept_starting_rewriter: bool = False
    unusable: dict[str, int] = {}
    """Test verdicts without an answer, by cause."""


class Standing(BaseModel):
    """One optimizer over all seeds. Intervals cover both the choice of articles and the choice of seeds."""

    optimizer: str
    score: Interval
    gain: Interval
    lead: Interval | None
    """The first optimizer's score less this one's."""
    tokens: int
    updates: float
    below_start: int
    """Runs whose gain is negative beyond its interval."""
    curve: Curve


class Saving(BaseModel):
    """On the curves averaged over seeds: the tokens at which each first reaches the rival's final score."""

    rival: str
    score: float
    rival_tokens: int
    tokens: int | None
    """None if ours never does."""


class CompareRecord(BaseModel):
    format: Literal[1] = 1
    kind: Literal["compare"] = "compare"
    run_id: str
    config: dict[str, Any]
    simulated: bool
    finished: bool = False
    test_counts: dict[str, int] = {}
    of_rarer_class: int | None = None
    """Among the clean test items."""
    validation_tokens: int = 0
    """What it costs to score the start once on all held-out items."""
    entries: list[Entry] = []
    standings: list[Standing] = []
    saving: Saving | None = None
    notices: list[str] = []
    tokens_paid: int = 0
    """By this invocation, scoring included."""
    cost: float | None = None

    @property
    def seeds(self) -> int:
        """Those that were finished."""
        return len({entry.seed for entry in self.entries})

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / RESULT_FILE).read_bytes())
