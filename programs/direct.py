"""A detector that asks the model once."""

from typing import Any

import dspy

from salf.programs.detector import PromptedDetector
from salf.programs.evidence import Evidence, Passages
from salf.programs.signatures import Classify
from salf.text import DEFAULT_READ_WORDS


class DirectDetector(PromptedDetector):
    def __init__(self, read_words: int = DEFAULT_READ_WORDS, evidence: Evidence | None = None) -> None:
        super().__init__(read_words, evidence)
        self.judge = dspy.Predict(Classify)

    def _examine(self, text: str, passages: Passages, **given: Any) -> dict[str, Any]:
        return {"stage": "model", **self._decide(self.judge, passages, text=text)}
