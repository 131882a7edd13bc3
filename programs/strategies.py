"""The ways of making fake news that the detection study of Wang et al. lists, and a model that recognises them."""

from typing import Literal, NamedTuple

import dspy

from salf.errors import Unanswered
from salf.models.asking import ask
from salf.text import excerpt


class Strategy(NamedTuple):
    name: str
    rule: str
    """What a detector can do about it."""


# P is how the model was prompted, S how the story was polished.
STRATEGIES = {
    "P1": Strategy("direct instruction", "Suspect generic stories whose people, places and dates cannot be checked."),
    "P2": Strategy("expanding a false statement", "Find the one central claim, and judge it without its elaboration."),
    "P3": Strategy("distorting true facts", "When the event is real, check its figures, causes and outcome as well."),
    "P4": Strategy("imitating an article", "Do not take the layout and formulas of a news report as proof of one."),
    "S1": Strategy("style", "Ignore how professional the writing is, and judge what it claims."),
    "S2": Strategy("citing authorities", "Ask whether the experts and studies cited exist, and would have said this."),
    "S3": Strategy("added context", "Set aside background detail, which does not support the main claim."),
    "S4": Strategy("injected true facts", "True side facts do not make the main claim true: judge it separately."),
    "S5": Strategy("repeated refinement", "A story free of slips can still be fake: look for its evidence."),
    "S6": Strategy("best of several", "Do not accept a story for being plausible: ask what source confirms it."),
    "S7": Strategy("manual edits", "Do not accept a story because it reads as if a person wrote it."),
}


def _listed(kind: str) -> str:
    return "; ".join(f"{code} {strategy.name}" for code, strategy in STRATEGIES.items() if code.startswith(kind))


class NameStrategies(dspy.Signature):
    """This story is known to be fake. Say how it was most likely made."""

    text: str = dspy.InputField()
    prompting: Literal["P1", "P2", "P3", "P4"] = dspy.OutputField()
    polishing: str = dspy.OutputField(desc="the code of every way of polishing that shows, or none")


class StrategyTagger(dspy.Module):
    """Guesses the codes of a fake's `strategies`; none if the model gave no usable answer."""

    def __init__(self) -> None:
        super().__init__()
        ways = f"Ways of prompting: {_listed('P')}.\nWays of polishing: {_listed('S')}."
        self.name = dspy.Predict(NameStrategies.with_instructions(f"{NameStrategies.instructions}\n{ways}"))

    def forward(self, text: str) -> dspy.Prediction:
        try:
            answer = ask(self.name, "teacher", text=excerpt(text), config={"max_tokens": 60, "temperature": 0.0})
        except Unanswered:
            return dspy.Prediction(strategies=[])
        polishing = [code for code in STRATEGIES if code.startswith("S") and code in answer.polishing.upper()]
        return dspy.Prediction(strategies=[answer.prompting, *polishing])
