"""What an optimizer tells its listeners. It knows nothing of where the news goes."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel

from salf.data.items import Label

Side = Literal["detector", "rewriter"]
StopReason = Literal["converged", "rounds", "budget", "no_valid_rewrites"]


class PromptTried(BaseModel):
    """One text for one role: a starting prompt (round 0, no parent) or a proposal."""

    round: int
    side: Side
    role: str
    text: str
    parent: str | None = None
    """The text that it was derived from."""
    accepted: bool
    why: str = ""
    loss: str = ""
    gradient: str = ""
    rewards: dict[str, float] = {}
    tokens: int = 0
    """Tokens requested by the whole run up to here."""


class RewriteMade(BaseModel):
    round: int
    source_id: str
    label: Label
    original: str
    text: str
    failures: list[str]
    """The checks of the fidelity gate that it failed."""
    held_out: bool = False
    synthetic: Literal[True] = True


class RoundFinished(BaseModel):
    """Rewards are on held-out items, except under the paper's algorithm, which holds nothing out."""

    round: int
    reward_d: float
    reward_g: float
    reward_d_fakes_only: float
    reward_g_fakes_only: float
    evasion: float
    similarity: float
    macro_f1: float | None
    pass_rate: dict[Label, float]
    tokens: dict[str, int]
    """Tokens requested by the whole run up to here, by role."""


class Notice(BaseModel):
    """Something that the user should be told."""

    message: str


Event = PromptTried | RewriteMade | RoundFinished | Notice
Listener = Callable[[Event], None]
