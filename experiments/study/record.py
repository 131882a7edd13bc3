"""Everything that a study found, as stored in its folder. The summary, the report and MLflow all show this."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from salf.data.items import Label
from salf.experiments import RESULT_FILE
from salf.metrics.anova import Effect, Pair
from salf.metrics.intervals import Interval
from salf.metrics.raters import Agreement, RaterCounts


class Cell(BaseModel):
    """A share of correct verdicts; in the meaning task, of answers that the meaning is the same."""

    n: int
    rate: Interval


class Group(BaseModel):
    """One source's verdicts on some of the items."""

    source: str
    value: str = ""
    """What the items share, such as their topic."""
    items: int
    overall: Cell
    on_fake: Cell | None = None
    on_real: Cell | None = None
    macro_f1: float | None = None
    """None, like the two F1s, unless both classes were judged."""
    f1_fake: float | None = None
    f1_real: float | None = None


class Source(Group):
    raters: int
    coverage: float
    """The share of verdicts that are usable answers."""
    majority: Cell | None
    """Over the items that have a majority."""
    ties: int
    agreement: Agreement | None

    def figures(self) -> dict[str, float | None]:
        """As `--json` prints them and MLflow logs them."""
        return {
            "n": self.overall.n,
            "accuracy": self.overall.rate.value,
            "accuracy_low": self.overall.rate.low,
            "accuracy_high": self.overall.rate.high,
            "on_fake": self.on_fake.rate.value if self.on_fake else None,
            "on_real": self.on_real.rate.value if self.on_real else None,
            **self.model_dump(include={"macro_f1", "f1_fake", "f1_real", "items", "raters", "coverage"}),
            "majority_accuracy": self.majority.rate.value if self.majority else None,
            "alpha": self.agreement.alpha if self.agreement else None,
        }


class RaterRow(BaseModel):
    source: str
    name: str
    counts: RaterCounts
    replayed: bool = False
    """A lone rater's verdicts on the items of someone else's packet."""


class SourceAgreement(BaseModel):
    first: str
    second: str
    agreement: Agreement


class Breakdown(BaseModel):
    column: str
    title: str
    note: str = ""
    groups: list[Group]


class ClusteredEffect(BaseModel):
    name: str
    df: int
    df_error: int
    f: float | None
    p: float | None


class Contrast(BaseModel):
    within: str
    first: str
    second: str
    difference: Interval
    p: float | None
    """Bonferroni-corrected; the interval is not."""


class Statistics(BaseModel):
    anova: list[Effect] = []
    pairs: list[Pair] = []
    clustered: list[ClusteredEffect] = []
    contrasts: list[Contrast] = []


class StrategyCounts(BaseModel):
    """How many fakes used each two strategies together."""

    rows: list[str]
    columns: list[str]
    counts: list[list[int]]


class Phrase(BaseModel):
    text: str
    missed: int
    caught: int
    """The number of explanations that hold the phrase."""


class Indicators(BaseModel):
    source: str
    missed: int
    caught: int
    """The number of explanations read."""
    phrases: list[Phrase]


class Route(BaseModel):
    topic: str
    items: int
    """Validation items predicted to be of this topic."""
    accuracies: dict[str, float | None]
    detector: str
    reason: str


class Routing(BaseModel):
    routes: list[Route]
    best_single: str
    """Chosen on the validation items."""
    topic_accuracy: float | None
    """On the test items, where they have topics."""
    test_macro_f1: dict[str, Interval]
    gain: Interval
    """The router's macro-F1 minus the best single detector's, paired on the test items."""


class Analysis(BaseModel):
    task: Literal["verdict", "meaning"] = "verdict"
    positive: Label = "fake"
    sources: list[Source] = []
    raters: list[RaterRow] = []
    between_sources: list[SourceAgreement] = []
    statistics: Statistics = Statistics()
    breakdowns: list[Breakdown] = []
    strategy_counts: StrategyCounts | None = None
    indicators: list[Indicators] = []
    rules: list[str] = []
    absent: list[str] = []
    """The analyses that this design cannot support, each with its reason."""


class StudyRecord(BaseModel):
    format: Literal[1] = 1
    kind: Literal["study"] = "study"
    run_id: str
    config: dict[str, Any]
    simulated: bool = False
    stopped: Literal["finished", "budget"] = "finished"
    analysis: Analysis = Analysis()
    routing: Routing | None = None
    notices: list[str] = []
    tokens_requested: int = 0
    tokens_paid: int = 0
    tracking_uri: str | None = None

    @classmethod
    def read(cls, folder: Path) -> StudyRecord:
        return cls.model_validate_json((folder / RESULT_FILE).read_bytes())
