"""What MLflow should hold for a run. It is kept in the run's folder, so MLflow can be caught up at any later time."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, field_validator

from salf.experiments.reports.settings import shown_settings

Metrics = Mapping[str, float | Sequence[tuple[int, float]] | None]
"""By name: one value, or (step, value) pairs. None is left out."""


class ChildRun(BaseModel, ser_json_inf_nan="constants"):
    name: str
    """Unique among the children of one run."""
    params: Mapping[str, Any] = {}
    metrics: Metrics = {}
    prompts: list[tuple[str, str]] = []
    """Name and text of the prompt versions to link."""

    @field_validator("params")
    @classmethod
    def _as_text(cls, params: Mapping[str, Any]) -> dict[str, str]:
        return shown_settings(params)


class PromptVersion(BaseModel):
    text: str
    parent: str | None
    """The parent's text."""
    message: str
    tags: dict[str, str]


class Prompt(BaseModel):
    name: str
    versions: list[PromptVersion]
    """Parents come first."""
    winner: str | None


class Plan(ChildRun):
    format: Literal[1] = 1
    run_id: str
    kind: str
    finished: bool
    tags: dict[str, str] = {}
    """Unlike parameters, these may change when the run is resumed."""
    children: list[ChildRun] = []
    registry: list[Prompt] = []
    artifacts: list[str] = []
    """Files, relative to the folder."""
