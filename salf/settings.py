"""Validated settings whose errors read as one line."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from salf.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Raises InputError for the first fault. It never quotes a value, which might be a key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        message = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:
            raise InputError(message)
        name = str(fault["loc"][0])
        flag = f"--{name.replace('_', '-')}"
        if fault["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            raise InputError(f"unknown setting {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
        if fault["type"] == "missing":
            raise InputError(f"{name} is missing: give {flag}, or set it in the run file")
        raise InputError(f"{flag}: {message[0].lower()}{message[1:]}")
