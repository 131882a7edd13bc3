"""The cap on a whole comparison. --max-tokens is none, since it is each run's budget and leaves out the scoring."""

from typing import NamedTuple, Self

from salf.experiments.comparing.config import CompareConfig
from salf.models.roles import Models


class WholeCap(NamedTuple):
    tokens: int | None
    cost: float | None

    @classmethod
    def of(cls, config: CompareConfig) -> Self:
        """--max-cost, or else any command's default cap on top of the most that the budgets can use."""
        models = Models(config.model_copy(update={"max_tokens": None}))
        if config.max_cost is not None:
            return cls(None, config.max_cost)
        budgets = config.runs * config.max_tokens
        dearest = max((max(price) for price in models.prices.values() if price), default=0.0)
        tokens, cost = models.meter.max_tokens, models.meter.max_cost
        return cls(tokens and tokens + budgets, cost and round(cost + budgets * dearest / 1e6, 2))

    @property
    def remedy(self) -> str:
        """--max-cost is refused for a model with no price, which is what brings a cap in tokens."""
        if self.tokens:
            return "the model's price under [prices] in a run file, and --max-cost"
        return "a higher --max-cost"

    def describe(self) -> str | None:
        caps = [f"{self.tokens:,} tokens"] if self.tokens else []
        caps += [f"${self.cost:g}"] if self.cost else []
        return f"The whole run is capped at {' and '.join(caps)}. For more, give {self.remedy}." if caps else None
