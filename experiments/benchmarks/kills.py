"""Kills a compile, MLflow and all, at random moments, and compares the resumed result with an unbroken run's.

    python -m salf.experiments.benchmarks.kills [KILLS]

Each run is killed five times, at moments drawn evenly over the time that it has shown it needs, then left to finish.
"""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from salf.experiments.benchmarks.loopback import LoopbackModel

KILLS_PER_RUN = 5
IN_FLIGHT = 4
_SIZES = "--encoder none --entailment-model none --rounds 2 --batch-items 8 --val-items 8 --test-items 8 --steps 1"
_TABLES = ("runs", "metrics", "params", "registered_models", "model_versions", "logged_models")


def start(folder: Path, server: LoopbackModel) -> subprocess.Popen[bytes]:
    words = f"compile sample {_SIZES} --model openai/stand-in --api-base {server.url} --concurrency {IN_FLIGHT}"
    command = [sys.executable, "-m", "salf", *words.split(), "--out", str(folder)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)


def outcome(folder: Path) -> tuple[dict[str, bytes], list[int]]:
    (database,) = folder.rglob("mlflow.db")
    with closing(sqlite3.connect(database)) as db:
        rows = [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in _TABLES]
    return {path.name: path.read_bytes() for path in (folder / "detector").iterdir()}, rows


def main(kills: int) -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch, LoopbackModel(delay=0.02) as server:
        began = time.monotonic()
        start(Path(scratch, "whole"), server).wait()
        span, calls, expected = time.monotonic() - began, len(server.answered), outcome(Path(scratch, "whole"))
        number = 0
        while kills > 0:
            number += 1
            folder, landed = Path(scratch, f"run{number}"), 0
            server.answered.clear()
            for moment in sorted(rng.uniform(0, span) for _ in range(KILLS_PER_RUN)):
                process = start(folder, server)
                try:
                    process.wait(moment * 0.7)  # a resumed run is quicker
                    break
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                    landed += 1
            code = start(folder, server).wait()
            kills -= landed
            detector, rows = outcome(folder)
            row = {"kills": landed, "exit": code, "same_detector": detector == expected[0]}
            row |= {"same_mlflow_rows": rows == expected[1], "calls_paid_again": len(server.answered) - calls}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
