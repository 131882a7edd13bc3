"""Counts tokens and money, and holds them under their caps."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from salf.errors import BudgetReached


class Charge(NamedTuple):
    tokens: int = 0
    cost: float = 0.0


class Meter:
    """A call reserves the most that it can use before it starts, so concurrent calls never overrun a cap.

    `requested` counts every call, `paid` only those that reached a model in this process.
    """

    def __init__(self, max_tokens: int | None = None, max_cost: float | None = None, earlier: Charge | None = None):
        self.max_tokens, self.max_cost = max_tokens, max_cost
        self.requested: Counter[str] = Counter()
        self.paid: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        self.declined: Counter[str] = Counter()
        self.too_long: Counter[str] = Counter()
        # What earlier invocations of the run used counts from the start, whether or not it is replayed.
        self._unreplayed, self.cost = earlier or Charge()
        self.refused = False
        """Whether this meter, rather than another that the same calls pass through, has stopped a call."""
        self._in_flight: list[Charge] = []
        self._changed = threading.Condition()

    @property
    def tokens(self) -> int:
        return sum(self.by_role().values())

    def by_role(self) -> dict[str, int]:
        with self._changed:
            return dict(sorted(self.requested.items()))

    @contextmanager
    def reserve(self, most: Charge) -> Iterator[None]:
        """Hold `most` for one call. Waits while calls in flight may yet leave room; raises if there is none."""
        with self._changed:
            while cap := self._cap_passed([most, *self._in_flight]):
                if self._cap_passed([most]):
                    self.refused = True
                    raise BudgetReached(f"the cap of {cap} is reached")
                self._changed.wait()
            self._in_flight.append(most)
        try:
            yield
        finally:
            with self._changed:
                self._in_flight.remove(most)
                self._changed.notify_all()

    def count(self, role: str, used: Charge, *, paid: bool, replayed: bool = False) -> None:
        with self._changed:
            self.calls[role] += 1
            self.requested[role] += used.tokens
            if paid:
                self.paid[role] += used.tokens
                self.cost += used.cost
            if replayed:
                self._unreplayed -= used.tokens

    def require_kept(self) -> None:
        """For reservations that are estimates: nothing may come of a call that passed the cap."""
        if self.max_tokens is not None and self.tokens > self.max_tokens:
            raise BudgetReached(f"the cap of {self.max_tokens:,} tokens is reached")

    def count_declined(self, role: str) -> None:
        with self._changed:
            self.declined[role] += 1

    def count_too_long(self, role: str) -> None:
        with self._changed:
            self.too_long[role] += 1

    def write_off(self, cost: float) -> None:
        """Count money that a server may have billed for an answer that never arrived."""
        with self._changed:
            self.cost += cost

    def _cap_passed(self, charges: list[Charge]) -> str | None:
        tokens, cost = sum(charge.tokens for charge in charges), sum(charge.cost for charge in charges)
        if self.max_tokens is not None and tokens and self.tokens + self._unreplayed + tokens > self.max_tokens:
            return f"{self.max_tokens:,} tokens"
        if self.max_cost is not None and cost and self.cost + cost > self.max_cost:
            return f"${self.max_cost:g}"
        return None
