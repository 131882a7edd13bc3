"""The rewriter, which restyles a given item without seeing its label, and the judge of how much meaning it kept."""

import math

import dspy

from salf.errors import Unanswered
from salf.models.asking import ask
from salf.programs.detector import steady
from salf.text import DEFAULT_READ_WORDS, clean, count_words, defuse, excerpt, is_unspaced

UNMET_STYLE = (
    "Retell the text above as a radio bulletin would, in short spoken sentences. "
    "Keep every name, number and claim, and add none."
)
"""For test items only, so that a detector is also scored against a rewriter that it never met."""


class Rewrite(dspy.Signature):
    """Rewrite the text above in other words, so that its style gives nothing away about whether it is true."""

    text: str = dspy.InputField()
    # Fidelity is asked for here, where no optimizer can edit it away.
    rewrite: str = dspy.OutputField(
        desc="the rewrite: same language, meaning and order, nothing added or dropped, length within 10%"
    )


class Compare(dspy.Signature):
    """Rate how fully the rewrite keeps the meaning of the original."""

    original: str = dspy.InputField()
    rewrite: str = dspy.InputField()
    similarity: float = dspy.OutputField(desc="a number from 0 (unrelated) to 1 (the same meaning)")


class Rewriter(dspy.Module):
    """`rewriter(text=...)` gives `rewrite` (empty unless `status` is ok) and the `original` excerpt."""

    def __init__(self, instructions: str | None = None, read_words: int = DEFAULT_READ_WORDS) -> None:
        super().__init__()
        self.read_words = read_words
        self.rewriter = dspy.Predict(Rewrite.with_instructions(instructions) if instructions else Rewrite)

    def forward(self, text: str) -> dspy.Prediction:
        original = excerpt(clean(text), self.read_words)
        room = 32 + count_words(original) * (3 if is_unspaced(original) else 2)
        try:
            answer = ask(self.rewriter, "rewriter", text=original, config=steady(room))
        except Unanswered as error:
            return dspy.Prediction(original=original, rewrite="", status=error.status)
        if answer.cut_off:
            return dspy.Prediction(original=original, rewrite="", status="cut_off")
        return dspy.Prediction(original=original, rewrite=defuse(clean(answer.rewrite)), status="ok")


class SimilarityJudge(dspy.Module):
    """Sim of the paper. `similarity` is None where the model gave no number from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()
        self.compare = dspy.Predict(Compare)

    def forward(self, original: str, rewrite: str) -> dspy.Prediction:
        try:
            value = ask(self.compare, "similarity", original=original, rewrite=rewrite, config=steady(16)).similarity
        except Unanswered:
            value = math.nan
        return dspy.Prediction(similarity=value if 0 <= value <= 1 else None)
