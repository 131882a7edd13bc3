"""A detector for each topic. The detection study of Wang et al. proposes this, and leaves it unbuilt."""

import io
import shutil
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import dspy
import numpy as np
from pydantic import BaseModel, Field

from salf.errors import InputError
from salf.files import write_atomically
from salf.programs.storage import DETECTOR_FILE, detector_home
from salf.programs.topics import TopicModel
from salf.programs.verdicts import judge_all

ROUTER_FILE = "router.json"
_ARRAYS_FILE = "topics.npz"
_DETECTORS_FOLDER = "detectors"


class Router(dspy.Module):
    """Predicts the topic from the text, and returns that topic's detector's verdict with `topic` and `routed_to`."""

    def __init__(self, topics: TopicModel, detectors: Mapping[str, dspy.Module], routes: Mapping[str, str]) -> None:
        super().__init__()
        self.topics = topics
        self.detectors = dict(detectors)
        self.routes = dict(routes)

    def forward(self, text: str) -> dspy.Prediction:
        return self.judge_many([text])[0]

    def judge_many(self, texts: Sequence[str]) -> list[dspy.Prediction]:
        topics = [self.topics.predict(text) for text in texts]
        verdicts: dict[int, dspy.Prediction] = {}
        for name, detector in self.detectors.items():
            if own := [index for index, topic in enumerate(topics) if self.routes[topic] == name]:
                for index, verdict in zip(own, judge_all(detector, [texts[index] for index in own]), strict=True):
                    verdicts[index] = verdict.copy(topic=topics[index], routed_to=name)
        return [verdicts[index] for index in range(len(texts))]


class StoredRouter(BaseModel):
    format: Literal[1] = 1
    detectors: list[str]
    """Names. Each one's files are in the subfolder that its position here numbers."""
    topics: list[str] = Field(min_length=1)
    routes: dict[str, str]


def save_router(folder: Path, topics: TopicModel, routes: Mapping[str, str], homes: Mapping[str, Path]) -> None:
    """Store the router with copies of the detectors that it uses, which `homes` finds by name."""
    stored = StoredRouter(detectors=sorted(set(routes.values())), topics=topics.topics, routes=dict(routes))
    # Gone first and written last, so that a crash never leaves a router that mixes old and new parts.
    (folder / ROUTER_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder / _DETECTORS_FOLDER, ignore_errors=True)
    for number, name in enumerate(stored.detectors):
        home, copy = detector_home(homes[name]), folder / _DETECTORS_FOLDER / str(number)
        copy.mkdir(parents=True)
        for file in (home / DETECTOR_FILE, *home.glob("*.npz")):
            shutil.copyfile(file, copy / file.name)
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **topics.to_arrays())
    write_atomically(folder / _ARRAYS_FILE, packed.getvalue())
    write_atomically(folder / ROUTER_FILE, stored.model_dump_json(indent=1))


def load_router(folder: Path, load_detector: Callable[[Path], dspy.Module]) -> Router:
    try:
        stored = StoredRouter.model_validate_json((folder / ROUTER_FILE).read_bytes())
        if any(stored.routes.get(topic) not in stored.detectors for topic in stored.topics):
            raise ValueError("a topic has no detector")
        with np.load(folder / _ARRAYS_FILE, allow_pickle=False) as arrays:
            topics = TopicModel.from_arrays(stored.topics, arrays)
    except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise InputError(
            f"the router in {folder} is damaged, or from a newer salf: fit it again with `salf study route`"
        ) from error
    places = {name: folder / _DETECTORS_FOLDER / str(number) for number, name in enumerate(stored.detectors)}
    return Router(topics, {name: load_detector(place) for name, place in places.items()}, stored.routes)
