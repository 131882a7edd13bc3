"""The default detector: a screen settles the clear items, and a model reads those where that was shown to pay."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import dspy
from pydantic import BaseModel, ConfigDict

from salf.data.items import LABELS, Label
from salf.errors import InputError
from salf.models.parallel import parallel_map
from salf.models.roles import unless_a_run_is_active
from salf.programs.debate import DebateDetector
from salf.programs.detector import Detector, listed_texts
from salf.programs.screen.model import Reading, Screen
from salf.programs.verdicts import decided, unanswered
from salf.text import clean, count_words

Stage = Literal["model", "debate"]
Consult = Callable[[str, Stage], dspy.Prediction]


class Route(BaseModel):
    """Items whose screen log-odds lie in [low, high] go to `stage`, whose score then moves those log-odds."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    stage: Stage
    low: float
    high: float
    weight: float
    shift: float

    def combine(self, screen_logit: float, model_score: float) -> float:
        return screen_logit + self.weight * model_score + self.shift


class Cascade(Detector):
    """The `model` stage is the debate's judge alone, in one call. The first route that covers an item takes it.

    A new cascade has no screen: AdversarialTeleprompter trains it, with the named `encoder`.
    """

    def __init__(self, debate: DebateDetector | None = None, encoder: str = "auto") -> None:
        super().__init__()
        self.debate = debate or DebateDetector()
        self.encoder = encoder
        self.screen: Screen | None = None
        self.routes: list[Route] = []

    def forward(self, text: str) -> dspy.Prediction:
        return self.judge_many([text])[0]

    def judge_many(self, texts: Sequence[str], consult: Consult | None = None) -> list[dspy.Prediction]:
        """`consult` stands in for the debate, for a caller that remembers what it already said."""
        if self.screen is None:
            raise InputError("this cascade has no screen yet: compile it first")
        texts = [clean(text) for text in listed_texts(texts)]
        readings = self.screen.read(texts)
        pairs = zip(texts, readings, strict=True)
        ask = consult or (lambda text, stage: self.debate(text=text, transcript=None if stage == "debate" else ""))
        if not self.routes:
            return [self._conclude(*pair, ask) for pair in pairs]
        with unless_a_run_is_active(self.models):
            return parallel_map(lambda pair: self._conclude(*pair, ask), pairs, "Judging")

    def save(self, *arguments: Any, **options: Any) -> None:
        raise InputError("DSPy's save would lose the screen: use salf.save(detector, folder)")

    def _conclude(self, text: str, reading: Reading, consult: Consult) -> dspy.Prediction:
        fields: dict[str, Any] = {"words_read": reading.words_read, "words": count_words(text)}
        if not text:
            return unanswered("empty", **fields)
        score = reading.logit
        doubts = [reading.unfamiliar] if reading.unfamiliar else []
        fields |= {"stage": "screen", "phrases": _phrases(reading), "reason": _reason(reading)}
        if route := next((route for route in self.routes if route.low <= score <= route.high), None):
            opinion = consult(text, route.stage)
            fields |= {"model_status": opinion.status, "tokens": opinion.get("tokens", 0)}
            if opinion.label is None:
                doubts.append(f"the model gave no usable answer ({opinion.status})")
            else:
                score = route.combine(score, opinion.score)
                fields |= {name: opinion[name] for name in ("stage", "rules", "citations", "transcript")}
                fields["reason"] = f"{opinion.reason} {fields['reason']}".strip()
        verdict = decided(score, self.calibration, doubts, **fields)
        if verdict.stage == "screen" and not _pointing_to(verdict.label, reading):
            rest = f"No phrase stands out as typical of {verdict.label} items: the verdict rests on the whole text."
            verdict.reason = f"{rest} {verdict.reason}".strip()
        return verdict


def prompted_part(detector: dspy.Module) -> dspy.Module:
    """The part of a detector whose instructions are optimized."""
    return detector.debate if isinstance(detector, Cascade) else detector


def with_prompted_part(detector: dspy.Module, part: dspy.Module) -> dspy.Module:
    if not isinstance(detector, Cascade):
        return part
    changed = detector.deepcopy()
    changed.debate = part
    return changed


def _phrases(reading: Reading) -> tuple[dict[str, Any], ...]:
    return tuple({"text": text, "weight": round(weight, 3)} for text, weight in reading.phrases)


def _pointing_to(label: Label, reading: Reading) -> list[str]:
    return [text for text, weight in reading.phrases if (weight > 0) == (label == "fake")]


def _reason(reading: Reading) -> str:
    sentences = []
    for label in LABELS:
        if phrases := [f'"{text}"' for text in _pointing_to(label, reading)]:
            sentences.append(f"Wording such as {', '.join(phrases)} is typical of {label} items in the training data.")
    return " ".join(sentences)
