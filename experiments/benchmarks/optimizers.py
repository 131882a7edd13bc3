"""Tokens that our optimizer needs to match the best stock one, under the simulated model.

Run as: python -m salf.experiments.benchmarks.optimizers DATA [--tuning]
With --tuning, variants of ours, GEPA and MIPROv2 are scored on splits of the training files, and no test file is read.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from salf.experiments.comparing import findings
from salf.experiments.comparing.config import CompareConfig
from salf.experiments.comparing.material import read_ground
from salf.experiments.comparing.record import CompareRecord
from salf.experiments.comparing.report import standings_table
from salf.experiments.comparing.run import Comparison, Contestants
from salf.experiments.comparing.standings import score_at
from salf.experiments.config import load_config
from salf.experiments.reports.page import show
from salf.models.roles import Models
from salf.optimizers.rule_search import Tactics, search_rules
from salf.optimizers.stock import stock_steps
from salf.optimizers.stock.recipes import Sizes

SETS = ("politifact", "gossipcop", "weibo21")
RUN_FILE = Path(__file__).parent.parent / "compare-sim.toml"
TUNING_SEEDS = range(6)
"""Each has a split of its own: one of politifact's scores on 53 items, whose luck would decide."""
_OURS: list[dict[str, Any]] = [
    {},
    {"counted_words": ()},
    {"counted_words": (4,)},
    {"counted_words": (16,)},
    {"clear_lead": 99, "tolerated_lag": 99},
]
_GEPA = [(16, 4 / 3), (32, 4 / 3), (64, 4 / 3), (32, 1 / 6)]
_MIPRO = [(64, 4), (32, 1)]


def variants() -> Contestants:
    sizes = [("gepa", Sizes(val, gepa_batches=batches)) for val, batches in _GEPA]
    sizes += [("mipro", Sizes(val, mipro_batches=batches)) for val, batches in _MIPRO]
    ours = {f"salf {change}": partial(search_rules, tactics=Tactics(**change)) for change in _OURS}
    return {**ours, **{f"{name} {size}": stock_steps(name, size)[0] for name, size in sizes}}


def run_set(folder: Path, tuning_seed: int | None = None) -> CompareRecord:
    files = {"data": str(folder / "train.jsonl.gz"), "test": str(folder / "test.jsonl")}
    config = load_config(CompareConfig, RUN_FILE, files, needs_out=False)
    tuning = tuning_seed is not None
    if tuning:
        config = config.model_copy(update={"seed": tuning_seed, "seeds": 1, "test": None})
    with Models(config.model_copy(update={"max_tokens": None})).active() as models:
        comparison = Comparison(config, read_ground(config), models, lambda message: None)
        return comparison.play(variants() if tuning else dict.fromkeys(config.optimizers))


def print_targets(name: str, record: CompareRecord) -> None:
    table = standings_table(record)
    print(f"\n{name}: {record.test_counts}")
    for row in (table.columns, *table.rows):
        print(" | ".join(map(show, row)))
    print(*filter(None, [findings.verdict(record), findings.saving(record), *findings.cautions(record)]), sep="\n")


def print_tuning(records: list[CompareRecord]) -> None:
    print("Mean score at an eighth, a quarter, a half and all of the budget")
    budget = records[0].config["max_tokens"]
    for same in zip(*(record.standings for record in records), strict=True):
        means = [fmean(score_at(one.curve, budget * share) for one in same) for share in (0.125, 0.25, 0.5, 1)]
        print(*map(show, means), same[0].optimizer, sep=" | ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(SETS)}")
    parser.add_argument("--tuning", action="store_true")
    args = parser.parse_args()
    print("Simulated model: these figures are no evidence of accuracy.")
    if args.tuning:
        print_tuning([run_set(args.data / name, seed) for name in SETS for seed in TUNING_SEEDS])
    else:
        for name in SETS:
            print_targets(name, run_set(args.data / name))


if __name__ == "__main__":
    main()
