"""Stands the simulated model in for real ones, and counts what the real ones would have used."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from dspy.lm15 import Message, Request, Response, Usage
from pydantic import BaseModel

from salf.models.hosted import HostedEngine
from salf.models.metered import InProcessEngine
from salf.models.options import ModelOptions, Role
from salf.models.roles import Models
from salf.models.sim.engine import TOKENS_PER_WORD, SimEngine
from salf.models.sim.prompt import SimPrompt, chance

# The share of its room that a real model fills with free text. The simulated one is much briefer.
_FILLED = {"transcript": 0.85, "argument": 0.85, "weaknesses": 0.7, "changes": 0.7}
# The share of SmolLM2-360M's rewrites that passed the gate. A failed one is never debated.
_SMALL_MODELS_PASS = 0.3
_FILLER = " and so on"
_HOSTED_SECONDS_PER_CALL = 0.6
_HOSTED_TOKENS_WRITTEN_PER_SECOND = 60
_HOSTED_SLOTS_BUSY = 0.5
# For a billion parameters on two processor cores, writing in batches, with most of each prompt in the prefix cache.
_LOCAL_SECONDS_PER_TOKEN = {"read": 0.005, "written": 0.03}


class StandIn:
    sees_images = True

    def __init__(self, real: InProcessEngine | HostedEngine) -> None:
        self.continues_replies = real.continues_replies
        self.is_small = getattr(real, "is_small", False)
        self._sim = SimEngine()
        self._is_real = not isinstance(real, SimEngine)
        self._counter = self._sim if isinstance(real, HostedEngine) else real
        self.used: Counter[str] = Counter()

    def count_tokens(self, request: Request) -> int:
        return self._counter.count_tokens(request)

    def complete(self, request: Request) -> Response:
        asked = request.messages[:-1] if request.messages[-1].role == "assistant" else request.messages
        response = self._sim.complete(replace(request, messages=asked))
        text, written = response.text, response.usage.output_tokens
        field = next(iter((request.config.extensions or {}).get("reply", {})), "")
        if self._is_real and (missing := int(_FILLED.get(field, 0) * request.config.max_tokens) - written) > 0:
            text, written = text + _FILLER * int(missing / TOKENS_PER_WORD / 3), written + missing
        if self.is_small and field == "rewrite" and chance(text) > _SMALL_MODELS_PASS:
            text = SimPrompt.of(request).inputs["text"]  # a copy, which the gate throws out
        usage = Usage(input_tokens=self.count_tokens(request), output_tokens=written)
        self.used.update(calls=1, read=usage.input_tokens, written=written)
        return replace(response, message=Message.assistant(text), usage=usage)


class Estimate(BaseModel):
    calls: int
    tokens_requested: int
    tokens_by_role: dict[str, int]
    cost: float | None
    """US dollars; None if a model has no known price."""
    seconds: float
    """For the model calls alone."""
    caps: str | None


class Rehearsal:
    """Whatever runs on `models` is counted, with no cap."""

    def __init__(self, options: ModelOptions) -> None:
        self.models = Models(options.model_copy(update={"max_tokens": None, "max_cost": None}), default_cap=False)
        self._used: dict[Role, Counter[str]] = {}
        for role, line in self.models.lines().items():
            line.engine = stand_in = StandIn(line.engine)
            self._used[role] = stand_in.used

    @contextmanager
    def repeated(self, times: int) -> Iterator[None]:
        """Count the block's calls as if it ran so many times."""
        before = {role: used.copy() for role, used in self._used.items()}
        yield
        for role, used in self._used.items():
            used.update({kind: count * (times - 1) for kind, count in (used - before[role]).items()})

    def estimate(self, caps: str | None) -> Estimate:
        tokens: dict[str, int] = {
            role: used["read"] + used["written"] for role, used in sorted(self._used.items()) if used
        }
        return Estimate(
            calls=sum(used["calls"] for used in self._used.values()),
            tokens_requested=sum(tokens.values()),
            tokens_by_role=tokens,
            cost=None if self.models.cost is None else sum(map(self._cost, self._used)),
            seconds=sum(map(self._seconds, self._used)),
            caps=caps,
        )

    def _cost(self, role: Role) -> float:
        return self.models.lines()[role].charge(self._used[role]["read"], self._used[role]["written"]).cost

    def _seconds(self, role: Role) -> float:
        """A rough figure: speeds differ several times over between servers and between machines."""
        endpoint, used = self.models.endpoints[role], self._used[role]
        if endpoint.is_hosted:
            waiting = used["calls"] * _HOSTED_SECONDS_PER_CALL + used["written"] / _HOSTED_TOKENS_WRITTEN_PER_SECOND
            return waiting / max(1, _HOSTED_SLOTS_BUSY * self.models.options.concurrency)
        if endpoint.model == "sim":
            return used["calls"] / 500
        return _billions(endpoint.model) * sum(used[kind] * each for kind, each in _LOCAL_SECONDS_PER_TOKEN.items())


def _billions(name: str) -> float:
    size = re.search(r"(\d+(?:\.\d+)?)([MB])\b", name, re.I)
    return float(size[1]) / (1000 if size[2] in "Mm" else 1) if size else 1.0
