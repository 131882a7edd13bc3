"""Time and peak memory of the everyday commands, beside a plain scikit-learn pipeline.

python -m salf.experiments.benchmarks.commands everyday DATA
python -m salf.experiments.benchmarks.commands scale
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from salf.experiments.benchmarks.reading import write_files

_PEER = """
import sys, pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
items = pd.read_json(sys.argv[1], lines=True)
make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), LogisticRegression()).fit(items.text, items.label)
"""
_API = """
import sys, time, salf
detector, texts = salf.load(sys.argv[1]), [item.text for item in salf.read_items(sys.argv[2])]
began = time.perf_counter()
[detector(text=text) for text in texts]
print(f"Python API: {1000 * (time.perf_counter() - began) / len(texts):.1f} ms a verdict", file=sys.stderr)
"""


def timed(name: str, *words: object, quiet: bool = True) -> None:
    began = time.perf_counter()
    command = [sys.executable, *map(str, words)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL if quiet else None)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    row = {"seconds": round(seconds, 2), "cpu": round(cpu, 2), "megabytes": usage.ru_maxrss // 1024}
    print(json.dumps({"job": name, "exit": status, **row}), flush=True)


def everyday(data: Path, out: Path) -> None:
    salf, train, test = ("-m", "salf"), data / "politifact/train.jsonl.gz", data / "gossipcop/test.jsonl"
    timed("--help", *salf, "--help")
    timed("compile --dry-run", *salf, "compile", train, "--model", "sim", "--dry-run")
    for name in ("compile sim", "the same again"):
        timed(name, *salf, "compile", train, "--model", "sim", "--encoder", "none", "--out", out)
    timed("detect one text", *salf, "detect", out, "--text", "Insiders say the town clock reads your mind.")
    timed("detect a file", *salf, "detect", out, test, "--json")
    timed("evaluate", *salf, "evaluate", out, test)
    timed("report", *salf, "report", out)
    timed("export", *salf, "export", out)
    timed("Python API", "-c", _API, out, test, quiet=False)


def scale(scratch: Path) -> None:
    for count in (10_000, 100_000):
        write_files(scratch / str(count), count, words=50)
        file, out = scratch / f"{count}.jsonl", scratch / f"run{count}"
        timed(f"compile {count}", "-m", "salf", "compile", file, "--model", "none", "--encoder", "none", "--out", out)
        timed(f"scikit-learn fit {count}", "-c", _PEER, file)
        timed(f"detect {count}", "-m", "salf", "detect", scratch / "run10000", file, "--json")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        if sys.argv[1] == "scale":
            scale(Path(folder))
        else:
            everyday(Path(sys.argv[2]), Path(folder, "run"))
