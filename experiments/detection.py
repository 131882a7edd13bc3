"""Verdicts on a stream of any length, in constant memory."""

import threading
from collections.abc import Callable, Iterable, Iterator
from queue import Queue
from typing import Any

import dspy

from salf.data.items import Item
from salf.programs.verdicts import judge_all, verdict_row

BATCH_ITEMS = 512


def detect(
    detector: dspy.Module, items: Iterable[Item], after_batch: Callable[[], None] = lambda: None
) -> Iterator[dict[str, Any]]:
    """One row per item, in order. Past a cap, the items that need a model get the status `budget`."""
    for batch in _batches(items):
        with dspy.context(salf_budget_is_status=True):
            verdicts = judge_all(detector, [item.text for item in batch])
        yield from (verdict_row(item.id, verdict) for item, verdict in zip(batch, verdicts, strict=True))
        after_batch()


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Whatever has arrived, so that a slow pipe is answered as it is written. A bad row comes after those before it."""
    arrived: Queue[Item | Exception | None] = Queue(BATCH_ITEMS)

    def read() -> None:
        try:
            for item in items:
                arrived.put(item)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    batch: list[Item] = []
    while isinstance(entry := arrived.get(), Item):
        batch.append(entry)
        if len(batch) == BATCH_ITEMS or arrived.empty():
            yield batch
            batch = []
    if batch:
        yield batch
    if entry is not None:
        raise entry
