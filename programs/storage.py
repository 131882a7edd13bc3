"""A detector on disk: JSON and plain arrays. It holds no code, no key and no endpoint."""

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any, Literal

import dspy
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from salf.errors import InputError
from salf.files import write_atomically
from salf.metrics.calibration import Calibration
from salf.models.replies import opening_of, with_opening
from salf.programs.cascade import Cascade, Route, prompted_part
from salf.programs.debate import DEFAULT_TURN_TOKENS, DebateDetector, DebateMode
from salf.programs.detector import Detector, PromptedDetector
from salf.programs.direct import DirectDetector
from salf.programs.evidence import Document, Evidence
from salf.programs.screen.model import Screen

FORMAT = 2
DETECTOR_FOLDER = "detector"
DETECTORS_FOLDER = "detectors"
"""Where a comparison keeps one folder for each run."""
DETECTOR_FILE = "detector.json"


class StoredRole(BaseModel):
    instructions: str
    demos: list[dict[str, str | float | None]] = []


class StoredPrompts(BaseModel):
    kind: Literal["debate", "direct"]
    read_words: int = Field(gt=0, le=100_000)
    mode: DebateMode = "one-call"
    judge_reads_article: bool = True
    turn_tokens: int = Field(default=DEFAULT_TURN_TOKENS, gt=0, le=4096)
    reply_opening: str = ""
    """The words that a local judge goes on from. Format 1 had none, and its threshold holds only without them."""
    calibration: Calibration
    roles: dict[str, StoredRole]
    evidence: list[Document] = []


class StoredCascade(BaseModel):
    encoder: str
    calibration: Calibration
    routes: list[Route]
    screen: dict[str, Any]
    arrays: str = Field(pattern=r"^screen-[0-9a-f]+\.npz$")


class StoredDetector(BaseModel):
    format: Literal[1, 2] = 2
    model: str | None
    """The name of the model that it was compiled on."""
    prompts: StoredPrompts
    cascade: StoredCascade | None = None


def save(detector: Detector, folder: str | Path, model: str | None = None) -> Path:
    """Write `detector` under `folder`. A crash at any point leaves the earlier detector or this one, whole."""
    prompts = _store_prompts(prompted_part(detector))
    home = Path(folder) / DETECTOR_FOLDER
    home.mkdir(parents=True, exist_ok=True)
    cascade = None
    if isinstance(detector, Cascade):
        if detector.screen is None:
            raise InputError("this cascade has no screen yet: compile it first")
        description, arrays = detector.screen.to_arrays()
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **arrays)
        # Named by content, so the old JSON keeps its arrays until the new JSON replaces it.
        name = f"screen-{hashlib.sha256(packed.getvalue()).hexdigest()[:16]}.npz"
        write_atomically(home / name, packed.getvalue())
        cascade = StoredCascade(
            encoder=detector.encoder,
            calibration=detector.calibration,
            routes=detector.routes,
            screen=description,
            arrays=name,
        )
    model = model or detector.compiled_on or getattr(dspy.settings.lm, "model", None)
    stored = StoredDetector(model=model, prompts=prompts, cascade=cascade)
    write_atomically(home / DETECTOR_FILE, stored.model_dump_json(indent=1))
    for stale in home.glob("screen-*.npz"):
        if cascade is None or stale.name != cascade.arrays:
            stale.unlink()
    return home


def detector_home(folder: str | Path) -> Path:
    """The folder that holds the detector's files: `folder` itself, or the one inside a run's folder."""
    for home in (Path(folder) / DETECTOR_FOLDER, Path(folder)):
        if (home / DETECTOR_FILE).is_file():
            return home
    if (Path(folder) / "router.json").is_file():
        raise InputError(f"{folder} holds a router, but this takes one compiled detector")
    if several := sorted(Path(folder).glob(f"{DETECTORS_FOLDER}/*/{DETECTOR_FOLDER}")):
        raise InputError(f"{folder} holds several detectors: name one, such as {several[0].parent}")
    raise InputError(f"{folder} holds no compiled detector: give the --out folder of `salf compile`")


def read_detector(folder: str | Path) -> tuple[Detector, str | None]:
    """The detector, bound to no model, and the name of the model that it was compiled on."""
    home = detector_home(folder)
    try:
        content = json.loads((home / DETECTOR_FILE).read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"the detector in {folder} was written by a newer salf: upgrade to open it")
        stored = StoredDetector.model_validate(content)
        detector = _build(stored, home)
        detector.compiled_on = stored.model
        return detector, stored.model
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"the detector in {folder} is damaged: {where}: {error.errors()[0]['msg']}") from None
    except (ValueError, KeyError, TypeError, EOFError, FileNotFoundError, zipfile.BadZipFile) as error:
        raise InputError(f"the detector in {folder} is damaged: {error!r}") from None


def _store_prompts(program: dspy.Module) -> StoredPrompts:
    if type(program) not in (DebateDetector, DirectDetector):
        raise InputError(f"only salf's own detectors are saved this way; use {type(program).__name__}.save('x.json')")
    roles = {
        name: StoredRole(
            instructions=predictor.signature.instructions,
            demos=[{key: demo[key] for key in predictor.signature.fields if key in demo} for demo in predictor.demos],
        )
        for name, predictor in program.named_predictors()
    }
    is_debate = isinstance(program, DebateDetector)
    return StoredPrompts(
        kind="debate" if is_debate else "direct",
        read_words=program.read_words,
        reply_opening=opening_of(program.judge.signature),
        calibration=program.calibration,
        roles=roles,
        evidence=program.evidence.documents if program.evidence else [],
        **{name: getattr(program, name) for name in ("mode", "judge_reads_article", "turn_tokens") if is_debate},
    )


def _build(stored: StoredDetector, home: Path) -> Detector:
    prompts = stored.prompts
    evidence = Evidence(prompts.evidence) if prompts.evidence else None
    program: PromptedDetector
    if prompts.kind == "direct":
        program = DirectDetector(prompts.read_words, evidence)
    else:
        program = DebateDetector(
            prompts.mode, prompts.judge_reads_article, prompts.read_words, prompts.turn_tokens, evidence
        )
    program.calibration = prompts.calibration
    program.judge.signature = with_opening(program.judge.signature, prompts.reply_opening)
    for name, predictor in program.named_predictors():
        predictor.signature = predictor.signature.with_instructions(prompts.roles[name].instructions)
        predictor.demos = [dspy.Example(**demo) for demo in prompts.roles[name].demos]
    if stored.cascade is None:
        return program
    if not isinstance(program, DebateDetector):
        raise ValueError("a cascade needs a debate")
    cascade = Cascade(program, stored.cascade.encoder)
    cascade.calibration, cascade.routes = stored.cascade.calibration, stored.cascade.routes
    with np.load(home / stored.cascade.arrays, allow_pickle=False) as arrays:
        cascade.screen = Screen.from_arrays(stored.cascade.screen, dict(arrays))
    return cascade
