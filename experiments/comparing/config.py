"""The settings of `salf compare`."""

from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from salf.experiments.compiling.config import CompileConfig
from salf.experiments.config import RunConfig
from salf.models.options import DEFAULT_MODEL, ROLES
from salf.optimizers.settings import EXAMPLES_HELP, OPTIMIZERS, STOCK_VAL_HELP, GameSettings
from salf.text import DEFAULT_READ_WORDS

START = "start"
"""The name of the unoptimized program."""
LOCAL_SIZES = {"batch_items": 8, "val_items": 16, "test_items": 32, "curve_points": 3, "turn_tokens": 16}
"""The defaults when a model runs in process."""
_NAMES = (*OPTIMIZERS, START)
_LISTS = ("optimizers", "rewrites", "test_rewrites")


class CompareConfig(RunConfig):
    FILES = ("data", "val", "test", "rewrites", "test_rewrites", "rules")
    EXTENDABLE = ("seeds", "optimizers", "curve_points")

    data: str = Field(description="labelled items: a file, a Hugging Face data set, or `sample`")
    optimizers: list[str] = Field(
        default=["salf", "gepa"], description=f"any of {', '.join(_NAMES)}, with commas (default: salf,gepa)"
    )
    max_tokens: int = Field(gt=0, description="the budget of each optimizer at each seed, in tokens requested")
    seeds: int = Field(default=3, ge=1, le=1000, description="runs of each optimizer, with seeds from --seed up")
    setting: Literal["detector", "game"] = Field(
        default="detector", description="detector (all get the same rewrites) or game (each optimizes a rewriter too)"
    )
    detector: Literal["direct", "debate"] = Field(default="direct", description="direct or debate")
    val: str | None = Field(default=None, description="your own validation items")
    test: str | None = Field(default=None, description="your own test items")
    split_by: str | None = Field(default=None, description="hold out by this column")
    rewrites: list[str] = Field(default_factory=list, description="rewrites that every optimizer may learn from")
    test_rewrites: list[str] = Field(
        default_factory=list, description="rewrites of the test items, by a rewriter that no optimizer meets"
    )
    rules: str | None = Field(default=None, description="a text file of starting rules, given to every optimizer")
    read_words: int = Field(
        default=DEFAULT_READ_WORDS, ge=10, le=100_000, description="words that a model reads of an item"
    )
    turn_tokens: int = Field(default=48, ge=4, le=4096, description="the longest turn of a debater")
    batch_items: int = Field(default=24, ge=2, description="training items studied at a time")
    examples: int = Field(default=2, ge=0, le=16, description=EXAMPLES_HELP)
    val_items: int = Field(default=64, ge=4, description="held-out items, which also fit every threshold")
    stock_val_items: int | None = Field(default=None, ge=4, description=STOCK_VAL_HELP)
    test_items: int = Field(default=100, ge=2, description="test items that are scored, each with its rewrite")
    curve_points: int = Field(default=8, ge=1, description="the most programs of one run that are scored")

    @model_validator(mode="before")
    @classmethod
    def _with_dependent_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = {"model": DEFAULT_MODEL, **given}
        given |= {name: [given[name]] for name in _LISTS if isinstance(given.get(name), str)}
        is_local = any(str(given.get(key)).startswith("local/") for key in ("model", "rewriter_model", "teacher_model"))
        return {**LOCAL_SIZES, **given} if is_local else given

    @field_validator("optimizers")
    @classmethod
    def _are_known(cls, given: list[str]) -> list[str]:
        names = list(dict.fromkeys(name for one in given for name in one.lower().replace(",", " ").split()))
        unknown = [name for name in names if name not in _NAMES]
        if unknown or not names:
            meant = [close for name in unknown for close in get_close_matches(name, _NAMES, n=1)]
            hint = f"; did you mean {meant[0]}?" if meant else ""
            raise ValueError(f"choose from {', '.join(_NAMES)}{hint}")
        return names

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if any(self.endpoint(role).model == "none" for role in ROLES):
            raise ValueError("optimizers need a model to prompt, so it cannot be `none`: try --model sim")
        if self.seed + self.seeds > 2**31:
            raise ValueError(f"the last seed must be below {2**31:,}")
        return self

    @property
    def runs(self) -> int:
        return len(set(self.optimizers) - {START}) * self.seeds

    def as_compile(self) -> CompileConfig:
        """The compile that has the same items and starting detector."""
        shared = self.model_dump(include=set(CompileConfig.model_fields))
        return CompileConfig.checked({**shared, "rewrites": [*self.rewrites, *self.test_rewrites]})

    def game_settings(self, seed: int, **others: Any) -> GameSettings:
        sizes = self.model_dump(include={"batch_items", "val_items", "stock_val_items", "examples"})
        # One gate on every machine, with PyTorch or without, so that results can be set side by side.
        return GameSettings(**sizes, entailment_model="none", seed=seed, **others)
