"""What the price table and the routers of DSPy and LiteLLM know of a model's name. They load only when asked."""

from functools import cache
from typing import Any

_USUAL = ("openai", "deepseek", "anthropic", "gemini", "ollama_chat")


def provider_of(name: str) -> str | None:
    """The prefix of `name`, if calls are routed by it. `Qwen/Qwen3-8B` has none."""
    prefix, slash, _ = name.partition("/")
    if not slash or not prefix.islower():
        return None
    if prefix in _USUAL or catalogue_entry(name):
        return prefix
    import litellm  # takes seconds, so only for the less usual names

    return prefix if prefix in litellm.provider_list else None


def listed_price(name: str) -> tuple[float, float] | None:
    """Dollars per million input and output tokens."""
    from dspy.clients.model_metadata import rate

    if name.startswith("ollama"):
        return 0.0, 0.0
    info = catalogue_entry(name)
    reading, writing = rate(info, "input_cost_per_token"), rate(info, "output_cost_per_token")
    return None if reading is None or writing is None else (reading * 1e6, writing * 1e6)


def catalogue_entry(name: str) -> dict[str, Any]:
    from dspy.clients.model_metadata import model_info

    provider, _, model = name.partition("/")
    return dict(model_info(provider, model)) if model else {}


@cache
def allow_unpriced_calls() -> None:
    """Skip DSPy's pricing under `salf_unpriced`. It takes up to half of a call's CPU, and our meter has its own."""
    import dspy
    from dspy.clients import costs

    estimate = costs.estimate_cost

    def unless_unpriced(*args: Any, **options: Any) -> Any:
        return (None, {}) if dspy.settings.get("salf_unpriced") else estimate(*args, **options)

    costs.estimate_cost = unless_unpriced
