"""How busy compile and evaluate keep 32 slots against a loopback server that answers in 200 ms.

python -m salf.experiments.benchmarks.slots DATA

`overall` is from the first call to the last. `with_work` counts a slot only while some item of the batch in hand is
unfinished and could fill it, so a heat of 16 items, or a single call to the teacher, is not held against the rest.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

from tqdm import tqdm

from salf.data.reading import read_items
from salf.experiments.benchmarks.loopback import LoopbackModel
from salf.experiments.compiling.config import CompileConfig
from salf.experiments.compiling.run import compile_detector
from salf.experiments.evaluation import evaluate
from salf.programs.loading import load

SLOTS = 32


class Batch(tqdm):
    """Stands in for a batch's progress bar, and notes when it began and when each item ended."""

    seen: ClassVar[list[list[float]]] = []

    def __init__(self, **options: Any) -> None:
        super().__init__(disable=True)
        self.moments = [time.monotonic()]
        self.seen.append(self.moments)

    def update(self) -> None:
        self.moments.append(time.monotonic())


def batches_of(command: str, data: Path, out: str, url: str) -> list[list[float]]:
    shared = {"model": "openai/gpt-4o-mini", "api_base": url, "concurrency": SLOTS}
    with patch("salf.models.parallel.tqdm", Batch):
        if command == "compile":
            settings = {"data": data / "gossipcop/train.jsonl.gz", "out": out, "detector": "debate", "rounds": 1}
            compile_detector(CompileConfig.checked({**settings, **shared, "entailment_model": "none"}))
        else:
            evaluate(load(out, **shared), read_items(data / "gossipcop/test.jsonl"), "test")
    return Batch.seen


def measure(name: str, server: LoopbackModel, data: Path, out: str) -> None:
    server.spans.clear()
    # In a process of its own, so that the client does not share the server's interpreter lock.
    with ProcessPoolExecutor(1, get_context("spawn")) as client:
        batches = client.submit(batches_of, name, data, out, server.url).result()
    spans, busy, wanted = server.spans, 0.0, 0.0
    for moments in batches:
        # Items that were answered from memory end at once, and want no slot for longer than that.
        wanted += sum(
            min(SLOTS, len(moments) - done) * (moments[done] - moments[done - 1]) for done in range(1, len(moments))
        )
        busy += sum(end - start for start, end in spans if moments[0] <= start <= moments[-1])
    overall = sum(end - start for start, end in spans) / (SLOTS * (spans[-1][1] - min(spans)[0]))
    print(
        json.dumps({"command": name, "calls": len(spans), "overall": overall, "with_work": busy / wanted}), flush=True
    )


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as out, LoopbackModel(delay=0.2) as server:
        for command in ("compile", "evaluate"):
            measure(command, server, data, out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
