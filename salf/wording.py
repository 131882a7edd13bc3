"""Words for messages."""

from collections.abc import Iterable


def unusable_causes(statuses: Iterable[tuple[str, int]]) -> str:
    """As in "3 refused, 1 cut_off". Empty if every answer was usable."""
    return ", ".join(f"{count:,} {status}" for status, count in statuses if count and status != "ok")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
