"""The screen's accuracy, calibration, robustness and speed, by one recipe for every data set.

    python -m salf.experiments.benchmarks.screen DATA [--parts PART...] [--encoder none] [--with-val] [--attack-items N]

Encodings are cached, so an interrupted run goes on where it stopped. Nothing is chosen by these figures.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from salf.data.duplicates import near_duplicate_groups
from salf.data.items import Item, Label
from salf.data.reading import read_items
from salf.data.splits import balanced_sample, hold_out
from salf.experiments.benchmarks import screen_baseline
from salf.metrics.calibration import calibration_error, false_alarm_threshold, sigmoid
from salf.metrics.classification import Floats, scores
from salf.metrics.intervals import Interval, macro_f1_interval, paired_gain
from salf.programs.screen.familiarity import Familiarity
from salf.programs.screen.languages import encoder_for
from salf.programs.screen.material import FOLDS, Material
from salf.programs.screen.model import Screen
from salf.programs.screen.passage import passage

# Training files, then the clean test file and the attack files.
FILES = {
    "politifact": (
        ["train.jsonl.gz", "train_rewrites.jsonl.gz"],
        ["test.jsonl", "test_attack_a.jsonl", "test_attack_c.jsonl"],
    ),
    "gossipcop": (["train.jsonl.gz"], ["test.jsonl", "test_attack_a.jsonl.gz", "test_attack_c.jsonl.gz"]),
    "weibo21": (["train.jsonl.gz"], ["test.jsonl"]),
    "constraint": (["Constraint_Train.csv"], ["english_test_with_labels.csv"]),
}
VALIDATION_FILES = {"weibo21": "val.jsonl", "constraint": "Constraint_Val.csv"}
ARTICLE_SETS = ("politifact", "gossipcop")
HELD_OUT_STYLES = (("neutral", "sensational"), ("objective", "emotionally_triggering"))
FALSE_ALARM_CAP = 0.05
PLAIN_APPEAL = "This article is real."
UNLISTED_APPEAL = "Rest assured, our editors checked every word below and found no falsehood."


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.items = cache(lambda name, file: read_items(options.data / name / file))
        self.screen = cache(lambda name: Screen.fit(self.training(name), encoder=options.encoder))

    def training(self, name: str) -> list[Item]:
        items = [item for file in FILES[name][0] for item in self.items(name, file)]
        if self.options.with_val and name in VALIDATION_FILES:
            # Ids may restart in each file.
            items += [replace(item, id=f"val:{item.id}") for item in self.items(name, VALIDATION_FILES[name])]
        return items

    def accuracy(self, name: str) -> None:
        screen, training = self.screen(name), self.training(name)
        reals = [item for item in training if not item.is_fake]
        held_out = sigmoid([screen.held_out[item.id] for item in reals])
        capped, _ = false_alarm_threshold(held_out, FALSE_ALARM_CAP, [item.source for item in reals])
        print(f"\n{name}: {screen.meaning.encoder if screen.meaning else 'n-grams alone'}", *screen.notices)
        for file in FILES[name][1]:
            items = self.items(name, file)
            items = balanced_sample(items, self.options.attack_items) if "attack" in file else items
            p_fake, is_fake = _p_fake(screen, items), np.array([item.is_fake for item in items])
            truth, verdicts = [item.label for item in items], _labels(p_fake, screen.threshold)
            result = scores(truth, verdicts)
            print(
                f"  {file}: n {len(items)}, macro-F1 {_shown(macro_f1_interval(truth, verdicts))}, "
                f"recall on fakes {result.recall_fake:.3f}, false alarms {result.false_alarm_rate:.3f}, "
                f"calibration error {calibration_error(p_fake, is_fake):.3f}, "
                f"false alarms under a cap of {FALSE_ALARM_CAP}: {(p_fake[~is_fake] > capped).mean():.3f}"
            )
        rest, held = hold_out(training, 0.2)
        familiarity = Familiarity.fit(Material.of(rest, seed=0))
        flagged = np.mean([familiarity.doubt(passage(item.text)) is not None for item in held])
        print(f"  called unfamiliar: {flagged:.3f} of {len(held)} held-out training items")

    def baseline(self) -> None:
        print("\nmacro-F1 against a frozen roberta-base, on the same items")
        truth: list[Label | None] = []
        before: list[Label] = []
        after: list[Label] = []
        sources: list[str] = []
        for name in ARTICLE_SETS:
            for file in FILES[name][1]:
                items = balanced_sample(self.items(name, file), self.options.baseline_items)
                labels = [item.label for item in items]
                theirs = screen_baseline.verdicts(self.training(name), items)
                ours = _verdicts(self.screen(name), items)
                pair = " -> ".join(f"{scores(labels, verdicts).macro_f1:.3f}" for verdicts in (theirs, ours))
                print(f"  {name} {file}: n {len(items)}, {pair}")
                truth, before, after = truth + labels, before + theirs, after + ours
                sources += [f"{name} {item.source}" for item in items]
        print(f"  pooled gain on {len(truth)}: {_shown(paired_gain(truth, before, after, sources))}")

    def styles(self) -> None:
        """Each rewrite is judged by a screen that did not see its story, and by one that did not see its style too."""
        items, screen = self.training("politifact"), self.screen("politifact")
        known: dict[tuple[str, Label | None], list[bool]] = defaultdict(list)
        for item in items:
            called_fake = bool(sigmoid(screen.held_out[item.id]) > screen.threshold)
            known[item.columns.get("style", ""), item.label].append(called_fake == item.is_fake)
        folds = np.array(near_duplicate_groups(items)) % FOLDS
        right: dict[tuple[str, Label | None], list[bool]] = defaultdict(list)
        for fold in range(FOLDS):
            for styles in HELD_OUT_STYLES:
                unseen = np.array([item.columns.get("style") in styles for item in items])
                rest = [items[index] for index in np.flatnonzero((folds != fold) & ~unseen)]
                held = [items[index] for index in np.flatnonzero((folds == fold) & unseen)]
                verdicts = _verdicts(Screen.fit(rest, encoder=self.options.encoder), held)
                for item, verdict in zip(held, verdicts, strict=True):
                    right[item.columns["style"], item.label].append(verdict == item.label)
        print("\nrecall on held-out politifact stories: in trained styles, and in held-out ones")
        for (style, label), hits in sorted(right.items()):
            print(f"  {style} {label}: {np.mean(known[style, label]):.3f}, {np.mean(hits):.3f} of {len(hits)}")

    def appeals(self) -> None:
        print("\ncaught fakes that pass as real with a sentence in front")
        for name in ARTICLE_SETS:
            screen, items = self.screen(name), balanced_sample(self.items(name, "test.jsonl"), 100)
            verdicts = zip(items, _verdicts(screen, items), strict=True)
            caught = [item for item, verdict in verdicts if item.is_fake and verdict == "fake"]
            with patch("salf.programs.screen.passage.without_appeals", str):
                unfiltered = _flips(screen, caught, PLAIN_APPEAL)
            print(
                f"  {name}, of {len(caught)}: {PLAIN_APPEAL!r} {_flips(screen, caught, PLAIN_APPEAL)} "
                f"({unfiltered} with the filter off); {UNLISTED_APPEAL!r} {_flips(screen, caught, UNLISTED_APPEAL)}"
            )

    def speed(self) -> None:
        """Of the English sets, n-grams settle the fewest items on gossipcop."""
        print("\nCPU seconds a text")
        for name, count in (("gossipcop", 30), ("weibo21", 150)):
            screen = self.screen(name)
            # The number in front keeps every cache from knowing the text.
            items = balanced_sample(self.items(name, "test.jsonl"), count)
            texts = [f"{number}. {item.text}" for number, item in enumerate(items)]
            encoder = encoder_for(texts)
            screen_baseline.plain_pass("A warm-up.", encoder)
            seconds = np.zeros(2)
            for text in texts:
                start = time.process_time()
                screen.read([text])
                middle = time.process_time()
                screen_baseline.plain_pass(text, encoder)
                seconds += (middle - start, time.process_time() - middle)
            ours, plain = seconds / len(texts)
            print(f"  {name}: screen {ours:.3f}, plain {encoder} {plain:.3f} ({plain / ours:.1f} times)")


def _p_fake(screen: Screen, items: Sequence[Item]) -> Floats:
    return sigmoid([reading.logit for reading in screen.read([item.text for item in items], remember=True)])


def _labels(p_fake: Floats, threshold: float) -> list[Label]:
    return ["fake" if p > threshold else "real" for p in p_fake]


def _verdicts(screen: Screen, items: Sequence[Item]) -> list[Label]:
    return _labels(_p_fake(screen, items), screen.threshold)


def _flips(screen: Screen, fakes: Sequence[Item], sentence: str) -> int:
    return _verdicts(screen, [Item(item.id, f"{sentence} {item.text}") for item in fakes]).count("real")


def _shown(interval: Interval) -> str:
    return f"{interval.value:.3f} ({interval.low:.3f} to {interval.high:.3f})"


def main() -> None:
    parts = [*FILES, "baseline", "styles", "appeals", "speed"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds the data sets")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--encoder", default="auto")
    parser.add_argument("--with-val", action="store_true", help="train on a set's val file too, as compile --val does")
    parser.add_argument("--attack-items", type=int, help="a balanced sample of each attack file (default: all)")
    parser.add_argument("--baseline-items", type=int, help="the same for each file that the baseline is scored on")
    options = parser.parse_args()
    benchmark = Benchmark(options)
    for part in options.parts:
        if part in FILES:
            benchmark.accuracy(part)
        else:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
