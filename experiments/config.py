"""One validated configuration from a run file and flags."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from salf.data.options import ReadOptions
from salf.errors import InputError
from salf.models.options import ModelOptions

ENDPOINT_KEYS = frozenset(name for name in ModelOptions.model_fields if name.endswith(("api_base", "api_key_env")))


class RunConfig(ModelOptions, ReadOptions):
    FILES: ClassVar[tuple[str, ...]] = ("data",)
    """The settings that name input files. Their content, not their name, is part of a run's identity."""
    EXTENDABLE: ClassVar[tuple[str, ...]] = ()
    """The settings that a repeat in the same folder may change, besides its caps."""

    out: Path = Field(description="the folder for the results; repeat the command to resume")
    seed: int = Field(default=0, ge=0, lt=2**31, description="seed of every random choice")

    own_server: bool = False
    """Marks a stored config whose endpoint was left out, so that repeating it cannot reach a public provider."""

    @field_validator("*", mode="before")
    @classmethod
    def _paths_as_text(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [str(one) if isinstance(one, Path) else one for one in value]
        return str(value) if isinstance(value, Path) else value

    @model_validator(mode="after")
    def _has_its_server(self) -> Self:
        if self.own_server and not self._names_a_server():
            raise ValueError("this run used a server whose address is not stored: give --api-base again")
        return self

    def _names_a_server(self) -> bool:
        return bool(self.api_base or self.rewriter_api_base or self.teacher_api_base)

    def resolved(self) -> dict[str, Any]:
        """Every setting but the endpoints, with files by their full path, as it is stored and logged."""
        values = self.model_dump(mode="json", by_alias=True, exclude={*ENDPOINT_KEYS}, exclude_none=True)
        values["own_server"] = self._names_a_server()
        return {**_located(values, self.FILES, Path.cwd()), "out": str(self.out.resolve())}


def load_config[Config: RunConfig](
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
        if not isinstance(value, str):
            return value
        path = Path(value).expanduser() if value.startswith("~/") else base / value
        return str(path.resolve()) if path.is_file() or path.is_dir() else value

    return {name: locate(value) if name in keys else value for name, value in values.items()}
