"""Time and memory of reading, streaming and splitting, at 10,000 and 100,000 generated items.

Run as: python -m salf.experiments.benchmarks.reading [--words N] [--sizes N ...]
"""

import argparse
import csv
import json
import multiprocessing
import random
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from salf.data.items import LABELS
from salf.data.reading import read_items, stream_items
from salf.data.splits import make_splits


def generated_rows(count: int, words: int) -> Iterator[dict[str, str]]:
    """Texts of made-up words with Zipf's frequencies. Every tenth nearly duplicates the one before."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdefghijklmnoprstuvw", k=rng.randint(2, 8))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    text = ""
    for number in range(count):
        text = f"{text} again" if number % 10 == 9 else " ".join(rng.choices(vocabulary, cum_weights=weights, k=words))
        yield {"id": str(number), "text": text, "label": LABELS[number // 10 % 2]}


def write_files(stem: Path, count: int, words: int) -> None:
    with stem.with_suffix(".csv").open("w", newline="") as table, stem.with_suffix(".jsonl").open("w") as lines:
        writer = csv.DictWriter(table, ["id", "text", "label"])
        writer.writeheader()
        for row in generated_rows(count, words):
            writer.writerow(row)
            print(json.dumps(row), file=lines)


def measure(job: str, path: Path) -> tuple[float, float]:
    """CPU seconds, and the peak megabytes of the whole process."""
    start = time.process_time()
    if job == "stream":
        sum(1 for _ in stream_items(path))
    elif job == "read":
        read_items(path)
    else:
        make_splits(read_items(path))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=200)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    args = parser.parse_args()
    jobs = [("stream", ".jsonl"), ("read", ".jsonl"), ("read", ".csv"), ("read and split", ".jsonl")]
    # A process for each job, so that each has its own peak.
    processes = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with TemporaryDirectory() as folder, processes:
        for count in args.sizes:
            write_files(Path(folder, "news"), count, args.words)
            for job, suffix in jobs:
                path = Path(folder, f"news{suffix}")
                seconds, peak = processes.submit(measure, job, path).result()
                size = path.stat().st_size / 1e6
                print(
                    f"{count:>9,} items, {size:4.0f} MB {suffix:6} {job:14} {seconds:6.1f} s {peak:6.0f} MB", flush=True
                )


if __name__ == "__main__":
    main()
