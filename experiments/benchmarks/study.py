"""The speed of `salf study analyze`, and the detectors that the Weibo21 router chooses between.

python experiments/benchmarks/study.py speed DATA OUT
python experiments/benchmarks/study.py detectors DATA OUT
"""

import argparse
import random
import resource
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from salf.data.reading import read_items, read_rows
from salf.files import write_json_lines

_SPECIALISTS = {
    "society": ("社会生活", "灾难事故", "教育考试"),
    "state": ("政治", "军事", "财经商业"),
    "culture": ("文体娱乐", "医药健康", "科技"),
}
_VERDICTS = 50_000
_PACKET = 20


def speed(data: Path, out: Path) -> None:
    """A costly case: long articles whose topics must be found, thousands of raters, and a long explanation each.

    The verdicts are random. The time is the whole command's, MLflow included.
    """
    rng = random.Random(0)
    items = [item for name in ("originals", "rewrites") for item in read_items(data / f"llmfake/{name}.jsonl.gz")]
    reasons = [row["explanation"] for row in read_rows(data / "llmfake/verdicts.jsonl.gz") if row.get("explanation")]
    stories = ({"id": i.id, "text": i.text, "label": i.label, "strategy": i.columns["strategy"]} for i in items)
    ratings = (
        {
            "source": f"group {rater % 3}",
            "rater": rater,
            "item_id": item.id,
            "verdict": rng.choice(["fake", "real"]),
            "explanation": rng.choice(reasons),
        }
        for rater in range(_VERDICTS // _PACKET)
        for item in rng.sample(items, _PACKET)
    )
    files = [_write(out / "items.jsonl", stories), _write(out / "ratings.jsonl", ratings)]
    started = time.perf_counter()
    _salf("study", "analyze", *files, "--out", out / "run")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{time.perf_counter() - started:.1f} s elapsed, {used.ru_utime + used.ru_stime:.1f} s of CPU")


def detectors(data: Path, out: Path) -> None:
    """N-gram screens from the training file: one for each group of topics, and one for all of them."""
    rows = list(read_rows(data / "weibo21/train.jsonl.gz"))
    subsets = {name: [row for row in rows if row["topic"] in topics] for name, topics in _SPECIALISTS.items()}
    for name, subset in {**subsets, "all": rows}.items():
        file = _write(out / f"{name}.jsonl", subset)
        _salf("compile", file, "--out", out / name, "--model", "none", "--encoder", "none")


def _salf(*words: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "salf", *words], check=True)


def _write(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json_lines(path, rows)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["speed", "detectors"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    {"speed": speed, "detectors": detectors}[args.job](args.data, args.out)
