"""Detectors that are not ours, each reduced to a function from texts to one answer per text."""

import importlib
import math
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import dspy
import numpy as np

from salf.data.labels import Labels
from salf.data.options import ReadOptions
from salf.errors import InputError, SalfError
from salf.programs.classifier import TextClassifier
from salf.programs.verdicts import judge_all, unanswered, verdict

Judge = Callable[[Sequence[str]], list[dspy.Prediction]]
_ROUNDING = 1e-6


def from_probability(p_fake: float) -> dspy.Prediction:
    if math.isnan(p_fake):
        return unanswered("unparsable")
    if not -_ROUNDING <= p_fake <= 1 + _ROUNDING:
        raise InputError(f"it answered {p_fake:g}: a probability of fake lies between 0 and 1")
    p_fake = min(max(p_fake, 0.0), 1.0)
    return verdict(label="fake" if p_fake >= 0.5 else "real", p_fake=float(p_fake))


def read_answer(answer: Any, fake_label: str | None) -> dspy.Prediction:
    """A label, a probability of fake, or a record with `label` or `p_fake`. None stands for no answer."""
    if isinstance(answer, Mapping | dspy.Prediction):
        found = read_answer(answer.get("label") if "label" in answer else answer.get("p_fake"), fake_label)
        found.reason = str(answer.get("reason") or "")
        return found
    answer = answer.item() if isinstance(answer, np.generic) else answer
    if answer is None:
        return unanswered("unparsable")
    if isinstance(answer, float) and fake_label is None:
        return from_probability(answer)
    if isinstance(answer, str | int | float):
        if label := Labels(ReadOptions(fake_label=fake_label), None, [answer]).meaning(answer):
            return verdict(label=label)
        if isinstance(answer, str) and not answer.strip()[-1:].isdigit():
            return unanswered("unparsable")
    raise InputError(
        f"it answered {str(answer)[:40]!r}: it must give fake or real, or the probability of fake as a float; "
        "for other labels, end the target with # and the one that means fake, as in #1"
    )


def python_judge(reference: str, fake_label: str | None) -> Judge:
    """`module:name` or `file.py:name`: a DSPy module, or any callable that takes one text."""
    home, _, name = reference.rpartition(":")
    # As `python -m` would; a console script does not look in the working folder.
    if (folder := str(Path(home).resolve().parent if home.endswith(".py") else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        names = runpy.run_path(home) if home.endswith(".py") else vars(importlib.import_module(home))
        first, *rest = name.split(".")
        function = reduce(getattr, rest, names[first])
    except KeyError as error:
        raise InputError(f"{home} has no {error}") from None
    except Exception as error:
        raise InputError(f"it cannot be imported ({type(error).__name__}: {error})") from None
    if not callable(function):
        raise InputError(f"{name} is not callable")
    if isinstance(function, dspy.Module):
        return _isolated(partial(judge_all, function))
    answer = _isolated(function)
    # One at a time: a user's function need not be safe in threads.
    return lambda texts: [read_answer(answer(text), fake_label) for text in texts]


def classifier_judge(name: str, fake_label: str | None) -> Judge:
    """A Hugging Face sequence classifier, from the hub or a folder."""
    from scipy.special import expit, softmax

    classifier = TextClassifier(name)
    classes = classifier.classes
    labels = Labels(ReadOptions(fake_label=fake_label), None, classes)
    fake = [index for index, each in enumerate(classes) if labels.meaning(each) == "fake"]
    if not fake:
        raise InputError(
            f"its classes are {', '.join(classes)}: end the target with # and the one that means fake, "
            f"as in #{classes[-1]}"
        )

    def judge(texts: Sequence[str]) -> list[dspy.Prediction]:
        logits = classifier.logits(texts)
        shares = expit(logits) if len(classes) == 1 else softmax(logits, axis=1)
        return [from_probability(p_fake) for p_fake in shares[:, fake].sum(axis=1).clip(max=1)]

    return judge


def mlflow_judge(uri: str, fake_label: str | None) -> Judge:
    """An MLflow model, given a table with one column of texts, or a list of them if its signature names no column."""
    import mlflow.pyfunc
    import pandas as pd

    try:
        model = mlflow.pyfunc.load_model(uri)
    except Exception as error:
        raise InputError(f"MLflow cannot load it ({str(error).strip().partition(chr(10))[0]})") from None
    predict = _isolated(model.predict)
    schema = model.metadata.get_input_schema()
    column = schema.input_names()[0] if schema and schema.has_input_names() else None

    def judge(texts: Sequence[str]) -> list[dspy.Prediction]:
        answers = predict(pd.DataFrame({column: texts}) if column else list(texts))
        if isinstance(answers, pd.DataFrame):
            answers = answers.iloc[:, 0] if answers.shape[1] == 1 else answers.astype(object).to_dict("records")
        if len(answers) != len(texts):
            raise InputError(f"it gave {len(answers)} answers for {len(texts)} texts")
        return [read_answer(answer, fake_label) for answer in answers]

    return judge


def _isolated(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`function` under DSPy's settings as they are now, so that it keeps its own model inside a run.

    A crash in it is an outage, never a wrong verdict.
    """
    own = {"lm": dspy.settings.lm, "adapter": dspy.settings.adapter, "salf_models": None, "salf_terse": False}

    def call(argument: Any) -> Any:
        try:
            with dspy.context(**own):
                return function(argument)
        except SalfError:
            raise
        except Exception as error:
            raise SalfError(f"it failed with {type(error).__name__}: {error}") from error

    return call
