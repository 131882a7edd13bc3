"""DSPy's own optimizers, as steps of the adversarial teleprompter."""

from salf.optimizers.stock.steps import stock_steps

__all__ = ["stock_steps"]
