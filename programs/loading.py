"""Opens a compiled detector and connects it to a model."""

import warnings
from pathlib import Path
from typing import Any

import dspy

from salf.errors import InputError
from salf.models.options import DEFAULT_MODEL, Endpoint, ModelOptions
from salf.models.roles import Models
from salf.programs.cascade import Cascade
from salf.programs.detector import Detector
from salf.programs.storage import read_detector


class OtherModelWarning(UserWarning):
    """The detector's prompts and threshold were fitted on another model than the one it now runs on."""


def load(folder: str | Path, **options: Any) -> dspy.Module:
    """The detector in `folder`: `load(folder)(text=...)` gives a verdict. Takes the fields of ModelOptions.

    A local or simulated model that it was compiled on is used again. A hosted one must be asked for, by `model=`,
    `api_base=` or `dspy.configure(lm=...)`: a file never decides where a key or money goes.
    """
    return open_detector(folder, ModelOptions.checked(options), default_cap=False)[0]


def open_detector(
    folder: str | Path, options: ModelOptions, *, default_cap: bool = True, stage: str | None = None
) -> tuple[dspy.Module, list[Models]]:
    """The detector or router in `folder`, and the models that it is bound to (none, if it calls none).

    `stage` picks the `screen` or the `debate` of a cascade, to use alone.
    """
    bound: dict[str, Models] = {}

    def open_one(home: str | Path) -> Detector:
        detector, compiled_on = read_detector(home)
        if stage:
            detector = _stage_of(detector, stage, compiled_on)
        if name := _model_for(detector, compiled_on, options):
            if name not in bound:
                if bound and (options.max_tokens or options.max_cost):
                    raise InputError("these detectors use different models, which cannot share a cap: give --model")
                bound[name] = Models(options.model_copy(update={"model": name}), default_cap=default_cap)
            detector.models = bound[name]
        return detector

    if (Path(folder) / "router.json").is_file():
        from salf.programs.router import load_router

        return load_router(Path(folder), open_one), list(bound.values())
    return open_one(folder), list(bound.values())


def _stage_of(detector: Detector, stage: str, compiled_on: str | None) -> Detector:
    if not isinstance(detector, Cascade) or (stage == "debate" and compiled_on == "none"):
        raise InputError(f"this detector has no separate {stage} stage")
    detector.routes = []
    return detector.debate if stage == "debate" else detector


def _model_for(detector: Detector, compiled_on: str | None, options: ModelOptions) -> str | None:
    """The model to bind; None if the detector calls none, or DSPy's configured one will do."""
    if isinstance(detector, Cascade) and (not detector.routes or options.model == "none"):
        detector.routes = []
        return None
    name = options.model or compiled_on or DEFAULT_MODEL
    if name == "none":
        raise InputError("this detector has no screen, so it needs a model: give another --model than none")
    # Another provider's name would choose which key is sent, and may ignore the server that was given.
    asked_for = options.model or (options.api_base and Endpoint(name).provider == "openai")
    if not asked_for and (Endpoint(name).is_hosted or not compiled_on):
        if dspy.settings.lm is not None:
            if options.max_tokens or options.max_cost:
                raise InputError("a cap holds only for a model that salf connects to itself: give model= as well")
            _warn_if_other(dspy.settings.lm.model, compiled_on)
            return None
        if compiled_on:
            raise InputError(
                f"this detector was compiled on {name!r}; to let it call that model, give --model {name} "
                "(and --api-base, if it ran on a server of your own)"
            )
    _warn_if_other(name, compiled_on)
    return name


def _warn_if_other(name: str, compiled_on: str | None) -> None:
    if compiled_on and name != compiled_on:
        message = f"this detector was compiled on {compiled_on}, so its probabilities may be off on {name}"
        warnings.warn(message, OtherModelWarning, stacklevel=2)
