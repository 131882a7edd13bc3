"""How busy compile and evaluate keep 32 slots against a loopback server that answers in 200 ms.

python -m salf.experiments.benchmarks.slots DATA
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from salf.experiments.benchmarks.loopback import LoopbackModel

SLOTS = 32


def busy_share(spans: list[tuple[float, float]]) -> tuple[float, float]:
    """The share of slots in use from the first call to the last, and during batches that could fill them all.

    A batch is a stretch with some call in flight (gaps under 50 ms aside), and at least as many calls as slots.
    """
    spans = sorted(spans)
    batches = [[spans[0]]]
    reached = spans[0][1]
    for span in spans[1:]:
        if span[0] > reached + 0.05:
            batches.append([])
        batches[-1].append(span)
        reached = max(reached, span[1])

    def share(parts: list[list[tuple[float, float]]]) -> float:
        elapsed = sum(max(end for _, end in part) - part[0][0] for part in parts)
        return sum(end - start for part in parts for start, end in part) / (SLOTS * elapsed)

    return share([spans]), share([batch for batch in batches if len(batch) >= SLOTS])


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as out, LoopbackModel(delay=0.2) as server:
        shared = ["--model", "openai/stand-in", "--api-base", server.url, "--concurrency", str(SLOTS)]
        commands = {
            "compile": [str(data / "gossipcop/train.jsonl.gz"), "--out", out, "--detector", "debate", "--rounds", "1"],
            "evaluate": [out, str(data / "gossipcop/test.jsonl")],
        }
        for name, words in commands.items():
            server.spans.clear()
            subprocess.run([sys.executable, "-m", "salf", name, *words, *shared], check=True, capture_output=True)
            overall, in_batches = busy_share(server.spans)
            row = {"command": name, "calls": len(server.spans), "overall": overall, "in_batches": in_batches}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
