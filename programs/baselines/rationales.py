"""ARG's advice: what a model makes of an article from two angles, and the verdict that each answer comes to."""

from collections.abc import Sequence
from itertools import batched, product
from typing import Literal

import dspy

from salf.errors import Unanswered
from salf.models.asking import ask
from salf.models.parallel import parallel_map
from salf.programs.baselines.settings import BaselineSettings
from salf.text import excerpt

Verdict = Literal["real", "fake", "other"]

ANGLES = (
    "Does the way this article is written suggest real or fake news? Explain why.",
    "Does common sense suggest that this article is real or fake news? Explain why.",
)
_VERDICT_TOKENS = 4


class Assess(dspy.Signature):
    article: str = dspy.InputField()
    # The verdict is no field of this reply: asked for it first, a small model gives the one word and stops.
    rationale: str = dspy.OutputField(desc="a brief assessment in its language")


class Conclude(dspy.Signature):
    """Does this assessment call the news real or fake?"""

    assessment: str = dspy.InputField()
    verdict: Verdict = dspy.OutputField()


def ask_rationales(texts: Sequence[str], settings: BaselineSettings) -> list[tuple[str, ...]]:
    """For each text, one rationale per angle from the detector role's model; empty where it gave no usable one."""
    config = {"max_tokens": settings.rationale_tokens, "temperature": 0.0}

    def assess(question: tuple[str, dspy.Predict]) -> str:
        text, predictor = question
        article = excerpt(text, settings.rationale_read_words)
        try:
            return str(ask(predictor, "detector", article=article, config=config).rationale)
        except Unanswered:
            return ""

    predictors = [dspy.Predict(Assess.with_instructions(angle)) for angle in ANGLES]
    answers = parallel_map(assess, product(texts, predictors), "Asking for rationales")
    return list(batched(answers, len(ANGLES), strict=True))


def ask_verdicts(rationales: Sequence[str]) -> dict[str, Verdict]:
    """What each rationale concludes. Only training needs this."""
    predictor, config = dspy.Predict(Conclude), {"max_tokens": _VERDICT_TOKENS, "temperature": 0.0}

    def conclude(rationale: str) -> Verdict:
        try:
            return ask(predictor, "detector", assessment=rationale, config=config).verdict if rationale else "other"
        except Unanswered:
            return "other"

    distinct = list(dict.fromkeys(rationales))
    return dict(zip(distinct, parallel_map(conclude, distinct, "Reading the rationales' verdicts"), strict=True))
