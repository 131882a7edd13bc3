"""Train baselines on a sample of one data set, and score them on its validation and test items.

    python -m salf.experiments.benchmarks.baselines TRAIN TEST --names tfidf endef --settings '{"text_tokens": 64}'

Prints a JSON line for each baseline. A repeated command takes what it can from the cache.
"""

import argparse
import json
import logging
import random
import time
from collections.abc import Sequence
from dataclasses import replace

from salf.data.items import Item, Label
from salf.data.reading import read_items
from salf.data.splits import make_splits
from salf.metrics.classification import scores
from salf.metrics.intervals import macro_f1_interval
from salf.models.options import ModelOptions
from salf.models.roles import Models
from salf.programs.baselines import NAMES
from salf.programs.baselines.settings import BaselineSettings
from salf.programs.baselines.training import Baseline, train_baseline
from salf.text import excerpt


def measure(baseline: Baseline, items: Sequence[Item]) -> dict[str, float]:
    truth = [item.label for item in items]
    verdicts: list[Label] = ["fake" if p >= 0.5 else "real" for p in baseline.p_fake([item.text for item in items])]
    interval = macro_f1_interval(truth, verdicts, [item.source for item in items])
    figures = {**scores(truth, verdicts).model_dump(), "low": interval.low, "high": interval.high}
    return {
        name: round(figures[name], 3) for name in ("n", "macro_f1", "low", "high", "accuracy", "f1_fake", "f1_real")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--val", help="by default, held out from the training file")
    parser.add_argument("--names", nargs="+", choices=NAMES, default=["majority", "tfidf", "endef"])
    parser.add_argument("--items", nargs=3, type=int, metavar=("TRAIN", "VAL", "TEST"), help="caps; 0 skips the test")
    parser.add_argument("--settings", type=BaselineSettings.model_validate_json, help="BaselineSettings, as JSON")
    parser.add_argument("--words", type=int, help="cut every text, to give TF-IDF no more than an encoder reads")
    parser.add_argument("--encoder")
    parser.add_argument("--model", default="none", help="writes the rationales of arg and arg-d")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("salf").setLevel(logging.INFO)

    given_val = read_items(args.val) if args.val else None
    splits = make_splits(read_items(args.train), val=given_val, test=read_items(args.test), seed=args.seed)
    train, val, test = (
        random.Random(args.seed).sample(items, len(items))[:cap]
        for items, cap in zip((splits.train, splits.val, splits.test), args.items or [None] * 3, strict=True)
    )
    if args.words:
        train, val, test = ([replace(i, text=excerpt(i.text, args.words)) for i in side] for side in (train, val, test))
    with Models(ModelOptions(model=args.model)).active():
        for name in args.names:
            start = time.process_time()
            baseline = train_baseline(name, train, val, encoder=args.encoder, seed=args.seed, settings=args.settings)
            sides = {side: measure(baseline, items) for side, items in (("val", val), ("test", test)) if items}
            seconds = round(time.process_time() - start)
            print(json.dumps({"name": name, "train": len(train), **sides, "cpu_seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()
