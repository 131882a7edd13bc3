"""Compiled detectors as raters."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import dspy

from salf.data.items import Item
from salf.errors import InputError
from salf.experiments.study.options import StudyConfig
from salf.experiments.study.ratings import Rating, short_names
from salf.models.roles import Models
from salf.programs.loading import open_detector
from salf.programs.verdicts import judge_all


@dataclass(frozen=True)
class NamedDetector:
    name: str
    folder: Path
    program: dspy.Module
    model: str | None
    """None if it calls no model."""

    def rate(self, items: Sequence[Item], models: Models) -> list[Rating]:
        """On the detector's own model, but under the run's budget and with its journal."""
        with models.with_detector(self.model).active() if self.model else nullcontext():
            verdicts = judge_all(self.program, [item.text for item in items])
        return [
            Rating(self.name, self.name, item.id, verdict.label, _explanation(verdict))
            for item, verdict in zip(items, verdicts, strict=True)
        ]


def _explanation(verdict: dspy.Prediction) -> str:
    """A screen's reason is a form sentence, whose fixed words would fill the plot of indicator phrases."""
    return "; ".join(phrase["text"] for phrase in verdict.phrases) if verdict.stage == "screen" else str(verdict.reason)


def open_detectors(folders: Sequence[str], config: StudyConfig) -> list[NamedDetector]:
    paths = list(dict.fromkeys(Path(folder).expanduser().resolve() for folder in folders))
    found = []
    for name, path in zip(short_names(paths, [path.name for path in paths]), paths, strict=True):
        program, bound = open_detector(path, config)
        models = {one.endpoints["detector"].model for one in bound}
        if len(models) > 1:
            raise InputError(f"{path} uses several models: give its detectors one by one, or --model to run all on one")
        found.append(NamedDetector(name, path, program, models.pop() if models else None))
    return found
