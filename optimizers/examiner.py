"""Gets verdicts during optimization, re-running only the roles that a change affects."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence

import dspy
import numpy as np

from salf.data.items import Item
from salf.errors import Status
from salf.metrics.calibration import Calibration, fit_platt
from salf.metrics.classification import Floats
from salf.models.metered import tallying
from salf.models.parallel import parallel_map
from salf.programs.cascade import Cascade, Stage
from salf.programs.debate import DebateDetector
from salf.programs.verdicts import judge_all, judge_one, terse


class Examiner:
    """Remembers verdicts by prompts and text, and debates by the debaters' prompts: a new judge hears old debates.

    A verdict also has `tokens`: what it would cost afresh.
    """

    def __init__(self) -> None:
        self._verdicts: dict[tuple[str, str, Stage, bool], dspy.Prediction] = {}
        self._debates: dict[tuple[str, str], tuple[str, int]] = {}
        self._answers: dict[tuple[str, ...], dspy.Prediction] = {}

    def answer(self, program: dspy.Module, **inputs: str) -> dspy.Prediction:
        """`program(**inputs)`, asked only once: for the rewriter and the similarity judge."""
        key = (_fingerprint(program), *inputs.values())
        if key not in self._answers:
            self._answers[key] = program(**inputs)
        return self._answers[key]

    def verdicts(
        self, detector: dspy.Module, texts: Sequence[str], *, stage: Stage = "debate", explain: bool = False
    ) -> list[dspy.Prediction]:
        """`stage="model"` asks a debate's judge alone. Reasons are paid for only with `explain`."""
        with terse(not explain):
            if isinstance(detector, Cascade):
                return detector.judge_many(texts, self._consult(detector.debate, explain))
            if not isinstance(detector, dspy.Module) or not detector.predictors():
                return judge_all(detector, texts)
            consult = self._consult(detector, explain)
            distinct = list(dict.fromkeys(texts))
            found = dict(zip(distinct, parallel_map(lambda t: consult(t, stage), distinct, "Judging"), strict=True))
        return [_relabelled(found[text], detector) for text in texts]

    def scores(self, program: dspy.Module, items: Sequence[Item], stage: Stage = "debate") -> Floats:
        """Raw log-odds of fake; NaN where there was no usable answer."""
        verdicts = self.verdicts(program, [item.text for item in items], stage=stage)
        return np.array([np.nan if verdict.score is None else verdict.score for verdict in verdicts])

    def calibrated(self, program: dspy.Module, items: Sequence[Item]) -> dspy.Module:
        """A copy of `program` with its probabilities and threshold fitted on `items`, if it has any to fit."""
        fitted = program.deepcopy()
        if isinstance(getattr(program, "calibration", None), Calibration):
            scores = self.scores(program, items)
            answered = ~np.isnan(scores)
            fitted.calibration = fit_platt(scores[answered], np.array([item.is_fake for item in items])[answered])
        return fitted

    def statuses(self) -> Counter[Status]:
        return Counter(verdict.status for verdict in self._verdicts.values())

    def _consult(self, program: dspy.Module, explain: bool) -> Callable[[str, Stage], dspy.Prediction]:
        is_debate = isinstance(program, DebateDetector)
        prompts, debaters = _fingerprint(program), _fingerprint(program, without="judge")

        def consult(text: str, stage: Stage) -> dspy.Prediction:
            key = (prompts, text, stage if is_debate else "model", explain)
            if key not in self._verdicts:
                frozen = ("", 0) if stage == "model" else self._debates.get((debaters, text))
                given = {"transcript": frozen[0]} if is_debate and frozen else {}
                with tallying() as calls:
                    verdict = judge_one(program, text, **given)
                if is_debate and not frozen and verdict.transcript:
                    self._debates[debaters, text] = (verdict.transcript, sum(calls[:-1]))
                verdict.tokens = sum(calls) + (frozen[1] if frozen else 0)
                self._verdicts[key] = verdict
            return self._verdicts[key]

        return consult


def _relabelled(verdict: dspy.Prediction, program: dspy.Module) -> dspy.Prediction:
    calibration = getattr(program, "calibration", None)
    if verdict.score is None or not isinstance(calibration, Calibration):
        return verdict
    p_fake = float(calibration.p_fake(verdict.score))
    return dspy.Prediction(**{**verdict, "p_fake": p_fake, "label": calibration.label(p_fake)})


def _fingerprint(program: dspy.Module, without: str | None = None) -> str:
    roles = [
        (name, predictor.signature.instructions, [dict(demo) for demo in predictor.demos])
        for name, predictor in program.named_predictors()
        if name != without
    ]
    shape = {name: value for name, value in vars(program).items() if isinstance(value, str | int) and name[0] != "_"}
    return hashlib.sha256(json.dumps([type(program).__name__, shape, roles], default=str).encode()).hexdigest()
