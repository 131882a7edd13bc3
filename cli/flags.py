"""Flags made from the fields of a settings class, so that a flag and a run file's key cannot drift apart."""

import argparse
from annotationlib import Format, get_annotations
from collections.abc import Collection
from typing import Any, get_origin

from pydantic import BaseModel

_METAVARS = {"model": "M", "base": "URL", "env": "NAME", "column": "COLUMN", "cost": "USD", "label": "LABEL"}
_METAVARS |= dict.fromkeys(("out", "from"), "DIR") | dict.fromkeys(
    ("val", "test", "rewrites", "evidence", "rules"), "FILE"
)
_METAVARS |= dict.fromkeys(("tokens", "items", "words", "rounds", "steps", "seed", "seeds", "concurrency"), "N")


def add_settings(parser: Any, kind: type[BaseModel], *, skip: Collection[str] = ()) -> None:
    """One flag for each field that has a description, grouped by the class that declares it, the nearest first.

    Values stay strings, and None when absent: the class converts and checks them.
    """
    titles = {"ModelOptions": "models and budget", "ReadOptions": "reading files", "GameSettings": "search"}
    groups: dict[str, Any] = {}
    for owner in kind.__mro__:
        for name in get_annotations(owner, format=Format.FORWARDREF):
            field = kind.model_fields.get(name)
            if field is None or not field.description or name in skip:
                continue
            skip = {*skip, name}
            if (title := titles.get(owner.__name__)) and title not in groups:
                groups[title] = parser.add_argument_group(title)
            key = field.alias or name
            shown = (
                field.default if isinstance(field.default, str | int | float) and field.annotation is not bool else None
            )
            details: dict[str, Any] = {"metavar": _METAVARS.get(key.rpartition("_")[2], key.rpartition("_")[2].upper())}
            if field.annotation is bool:
                details = {"action": argparse.BooleanOptionalAction if field.default else "store_true"}
            elif get_origin(field.annotation) is list:
                details |= {"nargs": "+", "action": "extend"}
            described = field.description + ("" if shown is None else f" (default: {shown})")
            described += " (needed, here or in the run file)" if field.is_required() else ""
            group = groups[title] if title else parser
            group.add_argument(f"--{key.replace('_', '-')}", default=None, help=described.replace("%", "%%"), **details)


def add_json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON Lines")


def given_settings(args: argparse.Namespace, kind: type[BaseModel]) -> dict[str, Any]:
    """The settings of `kind` that were given as flags."""
    keys = {field.alias or name for name, field in kind.model_fields.items()}
    return {key: value for key, value in vars(args).items() if key in keys and value is not None}
