"""A run's folder: who may write to it, and whether it holds the same run."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout

from salf.errors import InputError, ModelError
from salf.experiments import RESULT_FILE
from salf.experiments.config import RunConfig
from salf.files import write_atomically
from salf.models.journal import has_answers
from salf.models.options import ROLES
from salf.models.roles import Models

CONFIG_FILE = "config.toml"
IDENTITY_FILE = "run.json"
_LOCK_FILE = ".lock"
_NOT_IDENTITY = {"out", "max_tokens", "max_cost", "concurrency", "timeout", "prices"}


@dataclass(frozen=True)
class Run:
    folder: Path
    run_id: str
    models: Models


@contextmanager
def open_run(config: RunConfig, material: Iterable[object] = (), *, default_cap: bool = True) -> Iterator[Run]:
    """Claim `config.out`, and activate the models. Check the input first: this creates the folder.

    `material` is what was read. It tells runs apart whose input came from a pipe, a folder or a hub.
    """
    Models(config)  # a bad model name or cap is refused before anything is written
    folder = config.out
    if folder.exists() and not (folder / IDENTITY_FILE).exists() and not _is_empty(folder):
        raise InputError(f"{folder} already holds other files: choose a new or empty folder for --out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK_FILE, blocking=False).acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another run: wait for it, or choose another --out") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    with lock:
        run_id = _claim(folder, {**_identity(config), "content": _digest(material)})
        models = Models(config, folder, default_cap=default_cap)
        try:
            stored = {name: value for name, value in config.resolved().items() if name != "out"}
            write_atomically(folder / CONFIG_FILE, tomli_w.dumps(stored))
            with models.active():
                yield Run(folder, run_id, models)
        except ModelError as error:
            if not models.meter.calls:
                raise
            raise ModelError(f"{str(error).rstrip('.')}. The answers so far are kept, so a repeat resumes.") from None
        finally:
            models.close()


def _is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(entry.name.startswith(".") for entry in folder.iterdir())


def _claim(folder: Path, identity: dict[str, Any]) -> str:
    path = folder / IDENTITY_FILE
    if path.exists():
        try:
            earlier = json.loads(path.read_bytes())
            # A setting that only one release knows is no difference.
            differing = [name for name, value in identity.items() if earlier["identity"].get(name, value) != value]
        except ValueError, KeyError, TypeError:
            raise InputError(f"{path} is not the record of a run: choose a new or empty folder for --out") from None
        if not differing:
            return str(earlier["run_id"])
        # A run that never got an answer, say for a mistyped model name, has nothing to lose.
        if has_answers(folder) or (folder / RESULT_FILE).exists():
            raise InputError(
                f"{folder} holds another run, which differs in {', '.join(differing)}: choose another --out"
            )
    run_id = uuid.uuid4().hex
    write_atomically(path, json.dumps({"format": 1, "run_id": run_id, "identity": identity}, indent=1))
    return run_id


def _identity(config: RunConfig) -> dict[str, Any]:
    stored = config.resolved()
    names = [field.alias or name for name, field in type(config).model_fields.items()]
    free = {*_NOT_IDENTITY, *config.EXTENDABLE}
    identity = {name: stored.get(name) for name in names if name not in free and "api_" not in name}
    identity |= {name: _content(identity[name]) for name in config.FILES if name in identity}
    servers = [config.endpoint(role).api_base for role in ROLES if config.endpoint(role).is_hosted]
    return {
        "command": type(config).__name__,
        **identity,
        "api_base": _digest([servers]),
    }


def _digest(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(part).encode())
    return digest.hexdigest()


def _content(value: Any) -> Any:
    if isinstance(value, list):
        return [_content(one) for one in value]
    if not isinstance(value, str) or not Path(value).is_file():
        return value
    with Path(value).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
