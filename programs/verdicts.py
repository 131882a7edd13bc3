"""What a detector returns, and how to get many verdicts at once."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import dspy

from salf.data.items import LABELS
from salf.errors import Status, Unanswered
from salf.metrics.calibration import Calibration, logit
from salf.models.parallel import parallel_map
from salf.text import clean, defuse

CLOSE_LOG_ODDS = 0.5
CLOSE_CALL = "close to the threshold"
UNSTATED_CONFIDENCE = 0.85

_BLANK: dict[str, Any] = {
    "label": None,
    "p_fake": None,
    "status": "ok",
    "stage": None,
    "uncertain": (),
    "reason": "",
    "phrases": (),
    "rules": (),
    "citations": (),
    "transcript": "",
    "model_status": None,
    "words_read": None,
    "words": None,
}


def verdict(**fields: Any) -> dspy.Prediction:
    """Every verdict has all the fields that docs/detectors.md lists, and `score`: its log-odds before calibration."""
    return dspy.Prediction(**{**_BLANK, "score": None, **fields})


def decided(score: float, calibration: Calibration, uncertain: Sequence[str] = (), **fields: Any) -> dspy.Prediction:
    p_fake = float(calibration.p_fake(score))
    if abs(calibration.logits(score) - logit(calibration.threshold)) < CLOSE_LOG_ODDS:
        uncertain = [CLOSE_CALL, *uncertain]
    return verdict(label=calibration.label(p_fake), p_fake=p_fake, score=score, uncertain=tuple(uncertain), **fields)


def unanswered(status: Status, **fields: Any) -> dspy.Prediction:
    return verdict(status=status, **fields)


def verdict_row(item_id: str, result: dspy.Prediction) -> dict[str, Any]:
    """A verdict as `salf detect --json` prints it."""
    return {"id": item_id, **{name: result.get(name, blank) for name, blank in _BLANK.items()}}


def terse(on: bool = True) -> AbstractContextManager[None]:
    """Inside, models stop after the label. The prompt and the probability are the same; the reason is not paid for."""
    context: AbstractContextManager[None] = dspy.context(salf_terse=on)
    return context


def judge_all(detector: dspy.Module, texts: Sequence[str]) -> list[dspy.Prediction]:
    """One verdict per text, from one of our detectors or any module from `text` to `label` (and maybe `p_fake`)."""
    if hasattr(detector, "judge_many"):
        return list(detector.judge_many(texts))
    return parallel_map(lambda text: judge_one(detector, text), texts, "Judging")


def judge_one(detector: dspy.Module, text: str, **given: Any) -> dspy.Prediction:
    try:
        answer = detector(text=defuse(clean(text)), **given)
    except Unanswered as error:
        return unanswered(error.status)
    except dspy.ContextWindowExceededError:
        return unanswered("too_long")
    except dspy.AdapterParseError as error:
        return unanswered(getattr(error, "reason", "unparsable"))
    if "stage" in answer and "score" in answer:
        return answer
    label = str(answer.get("label")).strip(" .").lower()
    if label not in LABELS:
        return unanswered("unparsable")
    p_fake = answer.get("p_fake")
    if not isinstance(p_fake, float) or not 0 <= p_fake <= 1:
        p_fake = fake_probability(label, answer.get("probabilities"), answer.get("confidence"))
    told = {name: str(answer.get(name) or "") for name in ("reason", "transcript")}
    return verdict(label=label, p_fake=p_fake, score=float(logit(p_fake)), stage="model", **told)


def fake_probability(label: str, probabilities: dict[str, float] | None, confidence: object) -> float:
    """From log-probabilities; failing that, from the model's stated confidence in its label."""
    if probabilities:
        return probabilities["fake"]
    sure = UNSTATED_CONFIDENCE
    if isinstance(confidence, float) and math.isfinite(confidence) and 0 <= confidence <= 100:
        # Models state percentages too, and a stated certainty is not one.
        sure = min(max(confidence / 100 if confidence > 1 else confidence, 0.51), 0.99)
    return sure if label == "fake" else 1 - sure
