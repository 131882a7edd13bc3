"""The models of a run, one per role, under one budget."""

import copy
import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import dspy

from salf.errors import InputError, require_extra
from salf.models.adapter import ArticleFirstAdapter
from salf.models.hosted import HostedEngine
from salf.models.journal import Journal
from salf.models.meter import Meter
from salf.models.metered import InProcessEngine, Line, MeteredLM
from salf.models.options import ROLES, Endpoint, ModelOptions, Role
from salf.models.providers import listed_price
from salf.wording import counted

DEFAULT_COST_CAP = 2.0
DEFAULT_TOKEN_CAP = 5_000_000


class Models:
    """Inside `with models.active():`, every program calls its own role's model.

    With a `journal_folder`, answers are stored there, and replayed instead of paid for again.
    Unless `default_cap` is off, a hosted model with no cap given gets one: in dollars, or tokens if it has no price.
    """

    def __init__(self, options: ModelOptions, journal_folder: Path | None = None, *, default_cap: bool = True) -> None:
        self.options = options
        self.endpoints = {role: options.endpoint(role) for role in ROLES}
        in_use = {endpoint for endpoint in self.endpoints.values() if endpoint.model != "none"}
        engines = {endpoint: _engine(endpoint, options) for endpoint in in_use}
        self.prices = {endpoint.model: _price(endpoint, options) for endpoint in in_use}
        max_tokens, max_cost = self._caps(default_cap)
        self._journal = Journal(journal_folder) if journal_folder else None
        if self._journal and max_tokens and max_tokens < (used := self._journal.most_requested()):
            self._journal.close()
            # Going on would stop short of the earlier result, and replace it with a worse one.
            raise InputError(f"this run has already requested {used:,} tokens: give --max-tokens of at least that")
        self.meter = Meter(max_tokens, max_cost, self._journal.spent() if self._journal else None)
        slots = threading.Semaphore(options.concurrency)
        self._lms: dict[Role, MeteredLM] = {}
        for role, endpoint in self.endpoints.items():
            if endpoint in in_use:
                price = self.prices[endpoint.model] or (0.0, 0.0)
                server = (endpoint.api_base or "") if endpoint.is_hosted else ""
                line = Line(engines[endpoint], role, self.meter, None, self._journal, server, price, slots)
                self._lms[role] = MeteredLM(endpoint.model, line)
        # We cut replies short on purpose, and DSPy would warn of each.
        logging.getLogger("dspy.clients.lm").setLevel(logging.ERROR)

    def __deepcopy__(self, memo: object) -> Models:
        return self

    @property
    def simulated(self) -> bool:
        return "sim" in self.prices

    @property
    def cost(self) -> float | None:
        """Dollars paid over all invocations; None if a model has no known price."""
        return None if None in self.prices.values() else self.meter.cost

    def lm(self, role: Role) -> MeteredLM:
        if role not in self._lms:
            raise InputError(f"this needs a model for the {role} role, but it is 'none': give --model")
        return self._lms[role]

    def lines(self) -> dict[Role, Line]:
        return {role: lm.engine for role, lm in self._lms.items()}

    def with_detector(self, model: str) -> Models:
        """The same run, budget and journal, with another model in the detector's role."""
        # The teacher's rules for sharing the main model's server and key suit any further model.
        further = {"teacher_model": model, "teacher_api_base": None, "teacher_api_key_env": None}
        endpoint = self.options.model_copy(update=further).endpoint("teacher")
        other = Models(self.options.model_copy(update=endpoint._asdict()))
        self.prices.update(other.prices)
        if self.options.max_tokens is None and self.options.max_cost is None:
            self.meter.max_tokens = self.meter.max_tokens or other.meter.max_tokens
            self.meter.max_cost = self.meter.max_cost or other.meter.max_cost
        line = replace(other.lines()["detector"], meter=self.meter, journal=self._journal)
        part = copy.copy(self)
        part._lms = {**self._lms, "detector": MeteredLM(model, line)}
        return part

    def allowing(self, max_tokens: int | None) -> Models:
        """The same models for one part of a run. Its `meter` counts that part alone; the run's caps hold too."""
        part = copy.copy(self)
        part.meter = Meter(max_tokens)
        part._lms = {r: MeteredLM(lm.model, replace(lm.engine, allowance=part.meter)) for r, lm in self._lms.items()}
        return part

    def describe_caps(self) -> str | None:
        caps = [f"{self.meter.max_tokens:,} tokens (--max-tokens)"] if self.meter.max_tokens else []
        caps += [f"${self.meter.max_cost:g} (--max-cost)"] if self.meter.max_cost else []
        return f"Spending is capped at {' and '.join(caps)}." if caps else None

    def describe_refusals(self) -> list[str]:
        """A writer that declines, or cannot read its requests, would otherwise pass for a search that found nothing."""
        writers = ("rewriter", "teacher")
        unread = [
            f"The {role}'s model found {counted(self.meter.too_long[role], 'request')} too long. "
            f"Give another --{role}-model, or lower {'--batch-items or ' * (role == 'teacher')}--read-words."
            for role in writers
            if self.meter.too_long[role]
        ]
        return unread + [
            f"The {role} refused, or left empty, {self.meter.declined[role]:,} of {self.meter.calls[role]:,} requests. "
            f"Give another --{role}-model."
            for role in writers
            if 2 * self.meter.declined[role] > self.meter.calls[role]
        ]

    @contextmanager
    def active(self) -> Iterator[Models]:
        # Threads only slow the simulated model down.
        threads = 1 if set(self.prices) <= {"sim"} else self.options.concurrency
        with dspy.context(
            salf_models=self,
            lm=self._lms.get("detector"),
            adapter=ArticleFirstAdapter(),
            num_threads=threads,
            disable_history=True,
            trace=None,
        ):
            yield self

    def close(self) -> None:
        if self._journal:
            self._journal.close(self.meter.tokens)

    def _caps(self, default_cap: bool) -> tuple[int | None, float | None]:
        max_tokens, max_cost = self.options.max_tokens, self.options.max_cost
        unpriced = sorted(name for name, price in self.prices.items() if price is None)
        if max_cost is not None and unpriced:
            raise InputError(
                f"--max-cost cannot be kept, since {unpriced[0]} has no known price: use --max-tokens, "
                "or give its price under [prices] in a run file"
            )
        if default_cap and max_tokens is None and max_cost is None:
            paid = any(price and any(price) for price in self.prices.values())
            return DEFAULT_TOKEN_CAP if unpriced else None, DEFAULT_COST_CAP if paid else None
        return max_tokens, max_cost


def active_models() -> Models | None:
    models: Models | None = dspy.settings.get("salf_models")
    return models


def unless_a_run_is_active(models: Models | None) -> AbstractContextManager[Any]:
    """Activate a loaded detector's own models. A run's come first, so that its budget holds."""
    return models.active() if models and not active_models() else nullcontext()


def language_model(model: str | None = None, **options: Any) -> MeteredLM:
    """A `dspy.LM` for any of our model names, for `dspy.configure(lm=...)`. Takes the fields of ModelOptions."""
    return Models(ModelOptions.checked({"model": model, **options}), default_cap=False).lm("detector")


def _engine(endpoint: Endpoint, options: ModelOptions) -> InProcessEngine | HostedEngine:
    if endpoint.is_hosted:
        return HostedEngine.connect(endpoint, options)
    if endpoint.model == "sim":
        from salf.models.sim.engine import SimEngine

        return SimEngine()
    require_extra("local", "torch", f"the model {endpoint.model} (or choose another with --model)")
    from salf.models.local.engine import local_engine

    return local_engine(endpoint.model.removeprefix("local/"))


def _price(endpoint: Endpoint, options: ModelOptions) -> tuple[float, float] | None:
    if endpoint.model in options.prices:
        return options.prices[endpoint.model]
    return listed_price(endpoint.model) if endpoint.is_hosted else (0.0, 0.0)
