"""What can go wrong. An outage, an unusable answer and a wrong answer are three different outcomes."""

from importlib.util import find_spec
from typing import Literal

Status = Literal["ok", "unparsable", "refused", "filtered", "cut_off", "too_long", "empty", "budget"]


class SalfError(Exception):
    """A failure whose message says what was wrong and what to do next."""

    exit_code = 1


class InputError(SalfError):
    """Bad usage or input."""

    exit_code = 2


class ModelError(SalfError):
    """The model cannot be reached or refuses every call. Never scored as an answer."""


class BudgetReached(SalfError):
    """The next call would not fit under the token or cost cap."""


class Unanswered(SalfError):
    """One call gave no usable answer. It concerns one item and ends no batch."""

    def __init__(self, status: Status) -> None:
        super().__init__(f"the model gave no usable answer ({status})")
        self.status = status


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Refuse `purpose` unless `module`, which the named extra brings, is installed."""
    if find_spec(module) is None:
        raise InputError(f'{purpose} needs {module}: install the "{extra}" extra, with pip install ".[{extra}]"')
