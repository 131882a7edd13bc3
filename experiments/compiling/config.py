"""The settings of `salf compile`."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from salf.experiments.config import RunConfig
from salf.models.options import DEFAULT_MODEL, ROLES
from salf.optimizers.settings import GameSettings
from salf.text import DEFAULT_READ_WORDS

LOCAL_DEFAULTS = {
    "rounds": 2,
    "batch_items": 8,
    "val_items": 16,
    "test_items": 16,
    "steps": 2,
    "turn_tokens": 20,
    "debate": "turns",
}
"""A processor reads a few hundred tokens a second, and a small model cannot stage a whole debate in one call."""


class CompileConfig(RunConfig, GameSettings):
    model_config = ConfigDict(populate_by_name=True)
    FILES = ("data", "val", "test", "rewrites", "evidence", "rules", "from")

    data: str = Field(description="the labelled items, in place of those that the run file names")
    val: str | None = Field(default=None, description="your own validation items")
    test: str | None = Field(default=None, description="your own test items")
    split_by: str | None = Field(
        default=None, description="hold out by this column: the latest dates, or whole outlets"
    )
    rewrites: list[str] = Field(default_factory=list, description="rewrites of the items, each with a source_id")
    evidence: str | None = Field(default=None, description="fact-checks or trusted articles for the debaters to cite")
    rules: str | None = Field(default=None, description="a text file of starting rules for the judge, one a line")
    earlier: str | None = Field(
        default=None, alias="from", description="an earlier run's folder, to update with the data"
    )
    detector: Literal["cascade", "debate", "direct"] = Field(
        default="cascade", description="cascade, debate (the default under --optimizer paper) or direct"
    )
    debate: Literal["one-call", "turns"] = Field(default="one-call", description="one-call, or turns for a call a turn")
    encoder: str = Field(default="auto", description="the screen's encoder: auto, none, a hub id or a folder")
    read_words: int = Field(
        default=DEFAULT_READ_WORDS, ge=10, le=100_000, description="words that a model reads of an item"
    )
    turn_tokens: int = Field(default=48, ge=4, le=4096, description="the longest turn of a debater")
    test_items: int = Field(default=100, ge=2, description="test items that are debated and rewritten")

    @model_validator(mode="before")
    @classmethod
    def _with_dependent_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = {"model": DEFAULT_MODEL, **given}
        if isinstance(given.get("rewrites"), str):
            given["rewrites"] = [given["rewrites"]]
        if given.get("optimizer") == "paper" and given["model"] != "none":
            given.setdefault("detector", "debate")
        is_local = any(str(given.get(key)).startswith("local/") for key in ("model", "rewriter_model", "teacher_model"))
        return {**LOCAL_DEFAULTS, **given} if is_local else given

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        without = {self.endpoint(role).model == "none" for role in ROLES}
        if len(without) > 1:
            raise ValueError("`none` compiles the screen alone, so it is for --model, with no other model")
        if self.model == "none" and (self.detector != "cascade" or self.evidence or self.rules):
            raise ValueError("--model none compiles the screen alone: it takes no --detector, --evidence or --rules")
        return self
