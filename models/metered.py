"""The one path of every model call: replay it if it was answered before, else reserve, call, retry and record."""

import hashlib
import json
import math
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count
from typing import Any, Protocol
from weakref import WeakValueDictionary

import dspy
from dspy._vendor.lm15.serde import request_to_dict
from dspy.clients.errors import error_boundary
from dspy.lm15 import ContextLengthError, Request, Response, Usage
from dspy.utils.callback import _get_active_callbacks

from salf.errors import SalfError, Unanswered
from salf.models.hosted import HostedEngine, Passing
from salf.models.journal import Journal
from salf.models.meter import Charge, Meter
from salf.models.replies import declines

DEFAULT_OUTPUT_TOKENS = 1024
_MARGIN = 1.25
_OVERRUN = (
    "the server used more tokens than a request allowed, so a cap may be passed: set --thinking-tokens to cover it"
)

_rollout: ContextVar[Any] = ContextVar("rollout", default=None)
_tallies: ContextVar[tuple[list[int], ...]] = ContextVar("tallies", default=())
_same_request: WeakValueDictionary[str, Any] = WeakValueDictionary()
_same_request_lock = threading.Lock()


class InProcessEngine(Protocol):
    @property
    def sees_images(self) -> bool: ...

    @property
    def continues_replies(self) -> bool:
        """Whether a request may end with the first words of the reply."""

    def complete(self, request: Request) -> Response: ...

    def count_tokens(self, request: Request) -> int: ...


class Halt(BaseException):
    """Carries a budget stop or an outage past code that would catch an Exception and score it as zero."""

    def __init__(self, cause: SalfError) -> None:
        self.cause = cause


@contextmanager
def unstoppable_halts() -> Iterator[None]:
    """For running stock optimizers: inside, BudgetReached and ModelError travel as Halt, and are raised at the exit."""
    try:
        with dspy.context(salf_halts=True):
            yield
    except Halt as halt:
        raise halt.cause from None


@contextmanager
def tallying() -> Iterator[list[int]]:
    """The tokens of each call made inside, whatever other threads are asking meanwhile."""
    calls: list[int] = []
    token = _tallies.set((*_tallies.get(), calls))
    try:
        yield calls
    finally:
        _tallies.reset(token)


@dataclass
class Line:
    """One role's connection to its model. DSPy sees it as an engine."""

    engine: InProcessEngine | HostedEngine
    role: str = "detector"
    meter: Meter = field(default_factory=Meter)
    allowance: Meter | None = None
    """A further cap for a part of the run. It treats stored and fresh answers alike."""
    journal: Journal | None = None
    server: str = ""
    price: tuple[float, float] = (0.0, 0.0)
    slots: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(1024))
    overrun: int = 0
    """The most by which the server has exceeded a request's limit. Later calls reserve that too."""
    reading_share: float = 1 / 3
    """What `allowance` reserves of a hosted prompt's upper bound. It rises with what the server reports.

    The bound is about four times too high, and would stop an optimizer with long requests far short of its budget.
    """

    def __deepcopy__(self, memo: object) -> Line:
        return self

    def complete(self, request: Request) -> Response:
        try:
            return self.answer(request, _rollout.get())
        except Unanswered as error:
            self.meter.count_too_long(self.role)
            raise ContextLengthError(str(error)) from None
        except SalfError as error:
            raise Halt(error) from None

    def answer(self, request: Request, rollout_id: Any = None) -> Response:
        if not request.config.max_tokens:
            request = replace(request, config=replace(request.config, max_tokens=DEFAULT_OUTPUT_TOKENS))
        if rollout_id is not None and request.config.seed is None and not isinstance(self.engine, HostedEngine):
            request = replace(request, config=replace(request.config, seed=int(_digest(rollout_id)[:7], 16)))
        key = _digest([self.server, request_to_dict(request), rollout_id])
        with _same_request_lock:
            same_request = _same_request.setdefault(key, threading.Lock())
        with same_request, ExitStack() as held:
            if self.allowance:
                share = self.reading_share if isinstance(self.engine, HostedEngine) else 1.0
                held.enter_context(self.allowance.reserve(Charge(self._most(request, share).tokens)))
            if self.journal and (found := self.journal.find(key)):
                response, tokens, replayed = found
                with self.meter.reserve(Charge(0 if replayed else tokens)):
                    self._count(Charge(tokens), paid=False, replayed=replayed)
            else:
                response = self._pay(request, key, rollout_id)
            if self.allowance and isinstance(self.engine, HostedEngine):
                seen = _MARGIN * response.usage.input_tokens / max(1, self.engine.count_tokens(request))
                self.reading_share = min(1.0, max(self.reading_share, seen))
                self.allowance.require_kept()
        if declines(response):
            self.meter.count_declined(self.role)
        return response

    def _pay(self, request: Request, key: str, rollout_id: Any) -> Response:
        for attempt in count():
            with (
                self.slots,
                self.meter.reserve(most := self._most(request)),
                self.journal.calling(most.cost) if self.journal else nullcontext(),
            ):
                try:
                    response = self._with_usage(request, self._attempt(request, attempt, rollout_id))
                except Passing as failure:
                    wait = failure.wait
                    if failure.maybe_billed:
                        self.meter.write_off(most.cost)
                        if self.journal:
                            self.journal.write_off(most.cost)
                else:
                    used = self.charge(response.usage.input_tokens, response.usage.output_tokens)
                    self._count(used, paid=True)
                    if used.tokens > most.tokens:
                        self.overrun = max(self.overrun, used.tokens - request.config.max_tokens)
                        warnings.warn(_OVERRUN, stacklevel=1)
                    if self.journal:
                        self.journal.store(key, response, used)
                    return response
            time.sleep(wait)
        raise AssertionError("unreachable")

    def _attempt(self, request: Request, number: int, rollout_id: Any) -> Response:
        if isinstance(self.engine, HostedEngine):
            return self.engine.attempt(request, number, rollout_id)
        try:
            return self.engine.complete(request)
        except ContextLengthError:
            raise Unanswered("too_long") from None

    def _with_usage(self, request: Request, response: Response) -> Response:
        """A server that reports no usage must not slip under the caps: estimate three bytes to a token."""
        if response.usage.input_tokens and response.usage.output_tokens is not None:
            return response
        sent = str(request.system or "") + "".join(message.text or "" for message in request.messages)
        written = min(len((response.text or "").encode(errors="replace")) // 3, request.config.max_tokens)
        return replace(response, usage=Usage(input_tokens=len(sent.encode()) // 3, output_tokens=written))

    def _most(self, request: Request, reading_share: float = 1.0) -> Charge:
        reading = math.ceil(reading_share * self.engine.count_tokens(request))
        thinking = self.engine.thinking_tokens if isinstance(self.engine, HostedEngine) else 0
        return self.charge(reading, request.config.max_tokens + thinking + self.overrun)

    def charge(self, reading: int, writing: int) -> Charge:
        return Charge(reading + writing, (reading * self.price[0] + writing * self.price[1]) / 1e6)

    def _count(self, used: Charge, *, paid: bool, replayed: bool = False) -> None:
        self.meter.count(self.role, used, paid=paid, replayed=replayed)
        for tally in _tallies.get():
            tally.append(used.tokens)
        if self.allowance:
            self.allowance.count(self.role, used, paid=paid)


class MeteredLM(dspy.LM):
    """An ordinary `dspy.LM` whose calls go through a Line."""

    def __init__(self, name: str, line: Line) -> None:
        super().__init__(name, engine=line, cache=False, num_retries=0)

    @property
    def sees_images(self) -> bool:
        return bool(self.engine.engine.sees_images)

    @property
    def continues_replies(self) -> bool:
        return bool(self.engine.engine.continues_replies)

    @property
    def is_small(self) -> bool:
        """Known only of a local model."""
        return bool(getattr(self.engine.engine, "is_small", False))

    @property
    def in_process(self) -> bool:
        return not isinstance(self.engine.engine, HostedEngine)

    def __call__(self, prompt: Any = None, *, rollout_id: Any = None, **options: Any) -> Any:
        # DSPy shows an engine no rollout id, and wraps whatever Exception it raises.
        token = _rollout.set(self.kwargs.get("rollout_id") if rollout_id is None else rollout_id)
        try:
            if isinstance(prompt, Request) and not options and _is_text(prompt) and not self._is_observed():
                # DSPy's own checks and accounts would take a tenth of the call's processor time, for nobody.
                with error_boundary(self.model, unexpected=True):
                    return self.engine.complete(prompt)
            return super().__call__(prompt, **{**options, "cache": False})
        except Halt as halt:
            if dspy.settings.get("salf_halts"):
                raise
            raise halt.cause from None
        finally:
            _rollout.reset(token)

    def _is_observed(self) -> bool:
        watchers = (dspy.settings.usage_tracker, dspy.settings.send_stream, _get_active_callbacks(self))
        return not dspy.settings.disable_history or any(watchers)


def as_metered(lm: dspy.BaseLM) -> MeteredLM:
    """Give a user's own `dspy.LM` our handling of refused settings and outages, and a token count."""
    return lm if isinstance(lm, MeteredLM) else _wrap(lm)


@lru_cache(maxsize=32)
def _wrap(lm: dspy.BaseLM) -> MeteredLM:
    return MeteredLM(lm.model, Line(HostedEngine(lm, cache=True)))


def _is_text(request: Request) -> bool:
    return all(part.type == "text" for message in request.messages for part in message.parts)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
