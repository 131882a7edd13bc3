"""The settings of a stress test."""

from typing import ClassVar, Self

from pydantic import Field, field_validator, model_validator

from salf.experiments.config import RunConfig
from salf.programs.baselines.settings import BaselineSettings
from salf.programs.fidelity import ENTAILMENT_HELP
from salf.programs.fidelity.gate import DEFAULT_LENGTH_TOLERANCE, FidelityGate
from salf.text import DEFAULT_READ_WORDS

LIVE_ITEMS = 100
LIVE_ARENA_ITEMS = 20


class StressConfig(RunConfig):
    FILES: ClassVar[tuple[str, ...]] = ("data", "target", "tune_against", "rewrites", "train", "val")

    data: str = Field(description="the labelled items to attack")
    target: list[str] = Field(
        min_length=1,
        description="the detectors to test: a compiled folder, direct, debate, a model's name, module:name, "
        "hf:ID, an MLflow model, majority, tfidf, endef, arg or arg-d",
    )
    rewrites: list[str] = Field(default=[], description="replay these files of rewrites, one round each")
    train: str | None = Field(
        default=None,
        description="items that train the baselines (default: half of DATA) and set a prompted model's threshold",
    )
    val: str | None = Field(default=None, description="items on which a neural baseline picks its best epoch")
    encoder: str | None = Field(default=None, description="the neural baselines' encoder (default: by language)")
    baselines: BaselineSettings = BaselineSettings()
    rounds: int = Field(default=3, ge=1, description="rounds of rewriting; the rewriter is tuned between them")
    tune_against: list[str] = Field(
        default=[], description="the targets that get a rewriter of their own (default: all)"
    )
    tune_items: int = Field(default=16, ge=2, description="items on which a change to the rewriter must prove itself")
    max_items: int | None = Field(
        default=None, ge=2, description=f"items to report on (default: {LIVE_ITEMS}, or all with --rewrites)"
    )
    arena_items: int | None = Field(
        default=None, ge=0, description=f"pairs for the arena (default: {LIVE_ARENA_ITEMS}, or none with --rewrites)"
    )
    read_words: int = Field(
        default=DEFAULT_READ_WORDS,
        ge=5,
        description="words of an item that are rewritten, or shown to a prompted model",
    )
    length_tolerance: float = Field(
        default=DEFAULT_LENGTH_TOLERANCE, ge=0, description="the share by which a rewrite's length may differ"
    )
    entailment_model: str | None = Field(default=None, description=ENTAILMENT_HELP)

    @property
    def is_live(self) -> bool:
        return not self.rewrites

    def gate(self) -> FidelityGate:
        simulated = self.endpoint("rewriter").model == "sim"
        return FidelityGate.for_run(self.length_tolerance, self.entailment_model, simulated=simulated)

    @field_validator("target", "rewrites", "tune_against", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.target)) < len(self.target):
            raise ValueError("--target names a detector twice")
        if strangers := [name for name in self.tune_against if name not in self.target]:
            raise ValueError(f"--tune-against {strangers[0]} is not one of the targets")
        if self.val and not self.train:
            raise ValueError("--val goes with --train")
        return self
