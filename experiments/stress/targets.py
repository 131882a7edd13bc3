"""The detectors under test, behind one interface."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import dspy

from salf.data.splits import balanced_sample
from salf.errors import BudgetReached, InputError, SalfError
from salf.experiments.stress.config import StressConfig
from salf.experiments.stress.foreign import Judge, classifier_judge, from_probability, mlflow_judge, python_judge
from salf.experiments.stress.items import StressItems
from salf.models.options import DEFAULT_MODEL
from salf.models.roles import Models
from salf.optimizers.examiner import Examiner
from salf.programs.baselines import NAMES as BASELINES
from salf.programs.cascade import prompted_part
from salf.programs.debate import DebateDetector
from salf.programs.direct import DirectDetector
from salf.programs.evidence import Evidence
from salf.programs.loading import open_detector
from salf.programs.verdicts import judge_all

Kind = Literal["compiled", "prompted", "debate", "python", "classifier", "mlflow", "baseline"]

_PYTHON = re.compile(r"(?:[\w.]+|.+\.py):[\w.]+")
_THRESHOLD_ITEMS = 64
_MLFLOW = ("models:/", "runs:/")


@dataclass
class Target:
    """Any detector as `judge_many`. It is asked about each text once."""

    name: str
    kind: Kind
    judge: Judge | None = None
    """A baseline has none until it is trained."""
    model: str | None = None
    """The model that it calls, if any."""
    program: dspy.Module | None = None
    """Set if it is one of ours."""
    models: Models | None = None
    """Set if that model is not the run's own."""
    _verdicts: dict[tuple[str, bool], dspy.Prediction] = field(default_factory=dict)

    @property
    def evidence(self) -> Evidence | None:
        """An attack tells it of each rewrite, so that none is judged with its own original as evidence."""
        return getattr(prompted_part(self.program), "evidence", None)

    @contextmanager
    def calling(self) -> Iterator[None]:
        with _naming(self.name), self.models.active() if self.models else nullcontext():
            yield

    def judge_many(self, texts: Sequence[str]) -> list[dspy.Prediction]:
        assert self.judge is not None
        # Only a model says more when it is asked for reasons.
        explained = self.model is not None and not dspy.settings.get("salf_terse")
        if new := [text for text in dict.fromkeys(texts) if (text, explained) not in self._verdicts]:
            with self.calling():
                self._verdicts.update(zip([(text, explained) for text in new], self.judge(new), strict=True))
        return [self._verdicts[text, explained] for text in texts]


def open_target(name: str, config: StressConfig) -> Target:
    """Find and check the detector that `name` stands for. No model is called."""
    with _naming(name):
        if name in BASELINES:
            asks = name in ("arg", "arg-d")
            return Target(name, "baseline", model=_asked_model(config) if asks else None)
        if name == "direct":
            return _ours(name, "prompted", DirectDetector(config.read_words), _asked_model(config))
        if name == "debate":
            return _ours(name, "debate", DebateDetector(read_words=config.read_words), _asked_model(config))
        reference, _, fake_label = (name, "", "") if Path(name).exists() else name.partition("#")
        folder = Path(reference)
        if reference.startswith(_MLFLOW) or (folder / "MLmodel").is_file():
            return Target(name, "mlflow", mlflow_judge(reference, fake_label or None))
        if reference.startswith("hf:") or (folder / "config.json").is_file():
            return Target(name, "classifier", classifier_judge(reference.removeprefix("hf:"), fake_label or None))
        if folder.is_dir():
            detector, bound = open_detector(folder, config, default_cap=False)
            if len(bound) > 1:
                raise InputError("its detectors use different models: give --model")
            return _ours(name, "compiled", detector, bound[0].options.model if bound else None)
        if _PYTHON.fullmatch(reference):
            return Target(name, "python", python_judge(reference, fake_label or None))
        # A mistyped folder must not be sent to a server as a model's name.
        if name != "sim" and not name.startswith("local/") and (folder.is_absolute() or folder.parent.is_dir()):
            raise InputError(
                f"no such folder or detector: give a folder, direct, debate, {', '.join(BASELINES)}, a model's name, "
                "module:name, hf:ID or an MLflow model"
            )
        try:
            Models(config.model_copy(update={"model": name}))
        except InputError as error:
            raise InputError(f"no such folder; taken as a model, {error}") from None
        return _ours(name, "prompted", DirectDetector(config.read_words), name)


def fit(target: Target, config: StressConfig, items: StressItems) -> None:
    """Train a baseline. Given --train, also fit a prompted model's threshold: small ones favour one label heavily."""
    if target.kind == "baseline":
        from salf.programs.baselines.training import train_baseline

        with target.calling():
            baseline = train_baseline(
                target.name, items.train, items.val, encoder=config.encoder, seed=config.seed, settings=config.baselines
            )
        target.judge = lambda texts: [from_probability(p_fake) for p_fake in baseline.p_fake(texts)]
    elif target.kind in ("prompted", "debate") and config.train:
        with target.calling():
            fitted = Examiner().calibrated(target.program, balanced_sample(items.val, _THRESHOLD_ITEMS, config.seed))
        target.judge = partial(judge_all, fitted)


def _ours(name: str, kind: Kind, detector: dspy.Module, model: str | None) -> Target:
    return Target(name, kind, partial(judge_all, detector), model, detector)


def _asked_model(config: StressConfig) -> str:
    if config.model == "none":
        raise InputError("it needs a model: give another --model than none")
    return config.model or DEFAULT_MODEL


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except BudgetReached:
        raise
    except SalfError as error:
        error.args = (f"target {name}: {error}",)
        raise
