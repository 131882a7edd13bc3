"""A piece of news."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Label = Literal["fake", "real"]
LABELS: tuple[Label, Label] = ("fake", "real")


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    text: str
    label: Label | None = None
    source_id: str | None = None
    """The id of the original, if this is a rewrite."""
    columns: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The file's other columns. They can give the label away, so no detector reads them."""

    @property
    def source(self) -> str:
        """What an item shares with all its rewrites."""
        return self.source_id or self.id

    @property
    def is_fake(self) -> bool:
        return self.label == "fake"
