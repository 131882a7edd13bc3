"""How long and how widely the adversarial teleprompter searches."""

from importlib.util import find_spec
from typing import Literal, get_args

from pydantic import Field

from salf.errors import InputError
from salf.metrics.rewards import EPSILON
from salf.programs.fidelity import ENTAILMENT_HELP
from salf.settings import Settings

OptimizerName = Literal["salf", "paper", "gepa", "mipro", "simba", "copro", "bootstrap"]
OPTIMIZERS: tuple[OptimizerName, ...] = get_args(OptimizerName)
EXAMPLES_HELP = "training items that salf and mipro may show the judge as examples; 0 for none"
STOCK_VAL_HELP = "the most held-out items on which a stock optimizer scores a judge (default: 16 for gepa, else 64)"


class GameSettings(Settings):
    optimizer: OptimizerName = Field(default="salf", description=f"one of {', '.join(OPTIMIZERS)}")
    rounds: int = Field(default=3, ge=1, description="the most rounds of attack and defence")
    batch_items: int = Field(default=24, ge=2, description="training items rewritten and studied in a round")
    val_items: int = Field(default=64, ge=4, description="held-out items on which a change must prove itself")
    steps: int = Field(default=4, ge=1, description="times in a round that the teacher proposes rules for the judge")
    stock_val_items: int | None = Field(default=None, ge=4, description=STOCK_VAL_HELP)
    examples: int = Field(default=2, ge=0, le=16, description=EXAMPLES_HELP)
    max_false_alarms: float | None = Field(
        default=None, gt=0, lt=1, description="the share of real items that may be called fake, such as 0.05"
    )
    verdict_tokens: int = Field(default=850, ge=0, description="the most that a cascade may spend on an average item")
    entailment_model: str | None = Field(default=None, description=ENTAILMENT_HELP)
    epsilon: float = Field(default=EPSILON, description="stop when neither reward rose by more than this")
    seed: int = Field(default=0, ge=0, lt=2**31, description="seed of every random choice")


def require_optimizers(*names: str) -> None:
    """Refuse one that cannot run before anything is spent. DSPy leaves GEPA out where it has no release."""
    if "gepa" in names and find_spec("gepa") is None:
        raise InputError("the optimizer gepa is not installed, and has no release for Python 3.15: use Python 3.14")
