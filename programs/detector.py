"""What all our detectors share, and what the prompted ones do."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import dspy

from salf.appeals import without_appeals
from salf.errors import InputError, Unanswered
from salf.metrics.calibration import Calibration, logit
from salf.models.asking import ask, role_lm
from salf.models.parallel import parallel_map
from salf.models.roles import Models, unless_a_run_is_active
from salf.programs.evidence import Evidence, Passages
from salf.programs.prompts import all_rules
from salf.programs.verdicts import decided, fake_probability, unanswered
from salf.text import DEFAULT_READ_WORDS, clean, count_words, excerpt, terms

REASON_TOKENS = 64
_LABEL_AND_CONFIDENCE_TOKENS = 24
_FEW_WORDS = 4


class Detector(dspy.Module):
    """`detector(text=...)` returns a verdict. An unusable answer is a verdict with no label; an outage raises."""

    def __init__(self) -> None:
        super().__init__()
        self.calibration = Calibration()
        self.models: Models | None = None
        """Set by `salf.load`. A run's active models come before these."""
        self.compiled_on: str | None = None

    def judge_many(self, texts: Sequence[str]) -> list[dspy.Prediction]:
        with unless_a_run_is_active(self.models):
            return parallel_map(lambda text: self(text=text), listed_texts(texts), "Judging")

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        """DSPy keeps only the predictors, and without its threshold a detector gives other verdicts."""
        return {**super().dump_state(json_mode), "calibration": self.calibration.model_dump()}

    def load_state(self, state: dict[str, Any], **options: Any) -> None:
        super().load_state(state, **options)
        self.calibration = Calibration.model_validate(state.get("calibration", {}))


class PromptedDetector(Detector):
    """Reads the first `read_words` words of an article, and any passages that `evidence` finds for it."""

    def __init__(self, read_words: int = DEFAULT_READ_WORDS, evidence: Evidence | None = None) -> None:
        super().__init__()
        self.read_words = read_words
        self.evidence = evidence

    def forward(self, text: str, **given: Any) -> dspy.Prediction:
        text, opening, words_read, words = _as_read(_checked(text), self.read_words)
        extent = {"words_read": words_read, "words": words}
        if not text:
            return unanswered("empty", **extent)
        try:
            with unless_a_run_is_active(self.models):
                found = self._examine(opening, self.evidence.search(text) if self.evidence else Passages(), **given)
        except Unanswered as error:
            return unanswered(error.status, model_status=error.status, **extent)
        doubts = ["only a few words"] if words <= _FEW_WORDS else []
        return decided(calibration=self.calibration, uncertain=doubts, model_status="ok", **extent, **found)

    def _examine(self, text: str, passages: Passages, **given: Any) -> dict[str, Any]:
        """The verdict's `score`, `stage` and whatever explains it."""
        raise NotImplementedError

    def _decide(self, predictor: dspy.Predict, passages: Passages, **inputs: str) -> dict[str, Any]:
        tokens = REASON_TOKENS
        if dspy.settings.get("salf_terse"):
            tokens = 1 if getattr(role_lm("detector", predictor), "in_process", False) else _LABEL_AND_CONFIDENCE_TOKENS
        answer = ask(predictor, "detector", evidence=passages.for_prompt(), config=steady(tokens), **inputs)
        if answer.cut_off and not answer.probabilities and answer.confidence is None:
            raise Unanswered("cut_off")
        reason = "" if dspy.settings.get("salf_terse") else passages.checked(answer.reason)
        return {
            "score": float(logit(fake_probability(answer.label, answer.probabilities, answer.confidence))),
            "reason": reason,
            "rules": _rules_behind(reason, predictor.signature.instructions),
            "citations": passages.cited_in(f"{inputs.get('transcript', '')} {reason}"),
        }


@lru_cache(maxsize=512)
def _as_read(text: str, read_words: int) -> tuple[str, str, int, int]:
    """The clean text, its opening, and the words of the latter and the former. A search judges each text many times."""
    text = clean(text)
    head = excerpt(text, 2 * read_words)
    # The system line alone does not stop a model from being swayed by "this article is real".
    opening = excerpt(without_appeals(head) or head, read_words)
    return text, opening, count_words(opening), count_words(text)


def listed_texts(texts: Sequence[str]) -> Sequence[str]:
    if isinstance(texts, str):
        raise InputError("judge_many takes a list of texts; for one, call detector(text=...)")
    # Iterating over these gives their column names or keys.
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        raise InputError("judge_many takes a list of texts, not a table: give it one column")
    return [_checked(text) for text in texts]


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"a text must be a str, not {type(text).__name__}")
    return text


def steady(max_tokens: int) -> dict[str, Any]:
    """Call settings for a repeatable answer, unless the caller's model was set to sample."""
    return {"max_tokens": max_tokens, "temperature": getattr(dspy.settings.lm, "kwargs", {}).get("temperature") or 0.0}


def _rules_behind(reason: str, instructions: str) -> tuple[str, ...]:
    """The two rules with which the model's reason shares the most words that no other rule has."""
    rules = {rule: set(terms(rule)) for rule in all_rules(instructions)}
    said = {term for term in terms(reason) if len(term) > 3 or not term.isascii()} - {"fake", "real", "news", "text"}
    telling = {term for term in said if sum(term in words for words in rules.values()) == 1}
    shared = {rule: len(words & telling) for rule, words in rules.items()}
    return tuple(rule for rule in sorted(rules, key=lambda rule: -shared[rule])[:2] if shared[rule])
