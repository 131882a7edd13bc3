"""Everything that a compile found, as stored in its folder. The summary, the report and MLflow all show this."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from salf.data.items import Label
from salf.errors import Status
from salf.experiments import RESULT_FILE
from salf.metrics.intervals import Interval
from salf.optimizers.events import PromptTried, RewriteMade, RoundFinished, StopReason


class TestScore(BaseModel):
    """One program on one view of the test items."""

    __test__ = False  # not for pytest to collect

    program: Literal["start", "result", "screen", "debate"]
    """`screen` and `debate` are the result's stages, each alone."""
    items: Literal["clean", "rewritten"]
    n: int
    macro_f1: Interval
    f1_fake: float
    f1_real: float
    false_alarm_rate: float
    called_fake: float
    statuses: dict[Status, int]
    tokens_per_item: float
    gain: Interval | None = None
    """For `result`: macro-F1 minus the start's, paired on the same items."""


class Mistake(BaseModel):
    id: str
    label: Label
    verdict: Label | None
    status: Status
    p_fake: float | None
    text: str
    reason: str
    transcript: str
    """The debate on the item, if there was one, whether or not it decided."""
    source_id: str | None = None
    synthetic: bool = False


class CompileRecord(BaseModel):
    format: Literal[1] = 1
    kind: Literal["compile"] = "compile"
    run_id: str
    """The same for every resumption of the run, and different for every other folder."""
    config: dict[str, Any]
    simulated: bool
    counts: dict[str, dict[Label, int]] = {}
    """Items by split (train, val, test) and label."""
    stopped: StopReason | None = None
    """None while the run is under way."""
    rounds: list[RoundFinished] = []
    prompts: list[PromptTried] = []
    winners: dict[str, str] = {}
    """The final text of each role."""
    rewrites: list[RewriteMade] = []
    test: list[TestScore] = []
    """Empty or partial if the budget ran out first."""
    mistakes: list[Mistake] = []
    length_auc: float | None = None
    """How well length alone separates the training labels, from .5 to 1."""
    notices: list[str] = []
    tokens_requested: dict[str, int] = {}
    """By role."""
    tokens_paid: dict[str, int] = {}
    """By role, in the last invocation."""
    cost: float | None = None
    """US dollars over all invocations; None if a model's price is unknown."""
    seconds: float = 0.0
    tracking_uri: str | None = None

    @classmethod
    def read(cls, folder: Path) -> CompileRecord:
        return cls.model_validate_json((folder / RESULT_FILE).read_bytes())
