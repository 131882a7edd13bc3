"""From a model's name to a metered DSPy language model."""
