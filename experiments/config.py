"""One validated configuration from a run file and flags."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import Field

from salf.data.options import ReadOptions
from salf.errors import InputError
from salf.models.options import ModelOptions

ENDPOINT_KEYS = frozenset(name for name in ModelOptions.model_fields if name.endswith(("api_base", "api_key_env")))


class RunConfig(ModelOptions, ReadOptions):
    FILES: ClassVar[tuple[str, ...]] = ("data",)
    """The settings that name input files. Their content, not their name, is part of a run's identity."""

    out: Path = Field(description="the folder for the results; repeat the command to resume")
    seed: int = Field(default=0, ge=0, lt=2**31, description="seed of every random choice")

    def resolved(self) -> dict[str, Any]:
        """Every setting but the endpoints, with files by their full path, as it is stored and logged."""
        values = self.model_dump(mode="json", by_alias=True, exclude={*ENDPOINT_KEYS}, exclude_none=True)
        return {**_located(values, self.FILES, Path.cwd()), "out": str(self.out.resolve())}


Config = TypeVar("Config", bound=RunConfig)


def load_config(
    kind: type[Config],
    source: str | Path | None,
    flags: Mapping[str, Any],
    key: str = "data",
    *,
    needs_out: bool = True,
) -> Config:
    """`source` is a TOML run file, or else the value of `key`. A flag that is not None overrides the file.

    A run file's relative paths are looked up beside it first, then from the working directory.
    """
    values: dict[str, Any] = {}
    if source is not None and str(source).lower().endswith(".toml"):
        try:
            declared = tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            raise InputError(f"cannot read the run file {source}: {error}") from None
        values = _located(
            {name.replace("-", "_"): value for name, value in declared.items()}, kind.FILES, Path(source).parent
        )
    elif source is not None:
        values[key] = str(source)
    if not needs_out:
        values.setdefault("out", ".")
    return kind.checked({**values, **{name: value for name, value in flags.items() if value is not None}})


def _located(values: dict[str, Any], keys: tuple[str, ...], base: Path) -> dict[str, Any]:
    def locate(value: Any) -> Any:
        if isinstance(value, list):
            return [locate(one) for one in value]
        path = base / Path(value).expanduser() if isinstance(value, str) else None
        return str(path.resolve()) if path and path.exists() else value

    return {name: locate(value) if name in keys else value for name, value in values.items()}
