"""A run's settings as others may see them, in a report or in MLflow."""

from collections.abc import Mapping
from typing import Any


def shown_settings(config: Mapping[str, Any]) -> dict[str, str]:
    """Flat and as text, without unset values or endpoints: an endpoint's address can hold a key."""
    shown: dict[str, str] = {}
    for name, value in config.items():
        if value is None or "api_base" in name or "api_key" in name:
            continue
        if isinstance(value, Mapping):
            shown |= {f"{name}.{inner}": text for inner, text in shown_settings(value).items()}
        else:
            shown[name] = str(value)
    return shown
