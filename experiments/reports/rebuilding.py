"""Rebuilds the page of any finished run from what its folder stores."""

from importlib import import_module
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from salf.errors import InputError
from salf.experiments import RESULT_FILE

_PACKAGES = {"compile": "compiling", "compare": "comparing", "stress": "stress", "study": "study"}


class _Header(BaseModel):
    format: Literal[1]
    kind: Literal["compile", "compare", "stress", "study"]


def rebuild_report(folder: Path) -> tuple[str, Path]:
    """The run's kind and its page."""
    result = folder / RESULT_FILE
    if not result.is_file():
        raise InputError(f"{folder} holds no finished run: give the --out folder of compile, compare, stress or study")
    try:
        kind = _Header.model_validate_json(result.read_bytes()).kind
        return kind, import_module(f"salf.experiments.{_PACKAGES[kind]}.report").write_report(folder)
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f"{result} is damaged, or from another version of salf ({cause})") from None
