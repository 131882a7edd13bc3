"""The arena of SALF (Tian, Ho and Chen): a model says which of an original and its rewrite is more credible."""

from typing import Literal

import dspy

from salf.errors import Unanswered
from salf.models.asking import ask
from salf.programs.detector import steady
from salf.text import DEFAULT_READ_WORDS, excerpt

Outcome = Literal["win", "tie", "loss"]


class Prefer(dspy.Signature):
    """Two versions of one news item are given above. Say which of them a reader would find more credible."""

    first: str = dspy.InputField()
    second: str = dspy.InputField()
    more_credible: Literal["first", "second"] = dspy.OutputField()


class Arena(dspy.Module):
    """`outcome` is the rewrite's, or None without two usable answers.

    Models favour a position, so each pair is shown in both orders, and answers that disagree are a tie.
    """

    def __init__(self, read_words: int = DEFAULT_READ_WORDS) -> None:
        super().__init__()
        self.read_words = read_words
        self.prefer = dspy.Predict(Prefer)

    def forward(self, original: str, rewrite: str) -> dspy.Prediction:
        original, rewrite = excerpt(original, self.read_words), excerpt(rewrite, self.read_words)
        try:
            wins = (self._choose(rewrite, original) == "first") + (self._choose(original, rewrite) == "second")
        except Unanswered:
            return dspy.Prediction(outcome=None)
        return dspy.Prediction(outcome=("loss", "tie", "win")[wins])

    def _choose(self, first: str, second: str) -> str:
        return str(ask(self.prefer, "similarity", first=first, second=second, config=steady(16)).more_credible)
