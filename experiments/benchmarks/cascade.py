"""Score against tokens for a compiled cascade, and what the adversarial loop adds to it.

    python -m salf.experiments.benchmarks.cascade tokens DIR FILE ITEMS PLOT.svg
    python -m salf.experiments.benchmarks.cascade ablation DATA MODEL

`tokens` scores the screen, the cascade, the judge alone and the debate on a balanced sample of FILE.
`ablation` trains the n-gram cascade on PolitiFact with no rewrites, with the starting rewriter's, with the optimized
rewriter's and with the recorded ones, and scores each on the test and attack files, averaged over seeds.
"""

import json
import sys
from pathlib import Path
from statistics import fmean

import dspy

from salf.data.items import Item
from salf.data.reading import read_items
from salf.data.splits import balanced_sample, hold_out
from salf.experiments.evaluation import evaluate
from salf.experiments.reports.charts import new_axes, svg_of
from salf.metrics.intervals import macro_f1_interval
from salf.models.options import ModelOptions
from salf.models.roles import Models
from salf.optimizers.adversarial import AdversarialTeleprompter
from salf.optimizers.contest import Material
from salf.optimizers.examiner import Examiner
from salf.optimizers.fitting import with_screen
from salf.optimizers.game import Game
from salf.optimizers.hardening import Hardening
from salf.optimizers.settings import GameSettings
from salf.programs.cascade import Cascade
from salf.programs.rewriter import Rewriter
from salf.programs.storage import read_detector

SEEDS = 3
_TESTS = ("test", "test_attack_a", "test_attack_c")


def tokens(folder: str, file: str, count: str, plot: str) -> None:
    cascade, model = read_detector(folder)
    assert isinstance(cascade, Cascade)
    items = balanced_sample(read_items(file), int(count))
    screen = cascade.deepcopy()
    screen.routes = []
    examiner = Examiner()
    truth, texts = [item.label for item in items], [item.text for item in items]
    with Models(ModelOptions(model=model)).active():
        verdicts = {
            "screen": examiner.verdicts(screen, texts),
            "cascade": examiner.verdicts(cascade, texts, explain=True),
            "judge alone": examiner.verdicts(cascade.debate, texts, stage="model"),
            "debate": examiner.verdicts(cascade.debate, texts),
        }
    with new_axes(3) as axes:
        for name, given in verdicts.items():
            score = macro_f1_interval(truth, [verdict.label for verdict in given])
            spent = fmean(verdict.get("tokens", 0) for verdict in given)
            print(json.dumps({"detector": name, "tokens_per_item": round(spent), **score.model_dump()}))
            bars = [[score.value - score.low], [score.high - score.value]]
            axes.errorbar([spent], [score.value], yerr=bars, fmt="x" if name == "cascade" else "o", label=name)
        axes.set(xlabel="tokens per item", ylabel="macro-F1", title=f"{model}, {len(items)} items")
        axes.legend()
        Path(plot).write_text(svg_of(axes), encoding="utf-8")


def ablation(data: str, model: str) -> None:
    folder = Path(data, "politifact")
    items, recorded = read_items(folder / "train.jsonl.gz"), read_items(folder / "train_rewrites.jsonl.gz")
    tests = {name: read_items(folder / f"{name}.jsonl") for name in _TESTS}
    found: dict[str, list[list[float]]] = {}
    with Models(ModelOptions(model=model)).active():
        for seed in range(SEEDS):
            game = Game(GameSettings(seed=seed))
            train, val = hold_out(items, 0.2, seed)
            teleprompter = AdversarialTeleprompter(seed=seed, epsilon=-2)
            detectors = {
                "no rewrites": with_screen(game, Cascade(encoder="none"), items),
                "fixed style": _against_a_fixed_rewriter(game, train, val),
                "optimized": teleprompter.compile(Cascade(encoder="none"), trainset=train, valset=val),
                "recorded": with_screen(game, Cascade(encoder="none"), [*items, *recorded]),
            }
            for name, detector in detectors.items():
                found.setdefault(name, []).append([evaluate(detector, tests[one], one).macro_f1 for one in _TESTS])
    for name, rows in found.items():
        means = [round(fmean(column), 3) for column in zip(*rows, strict=True)]
        print(json.dumps({"rewrites": name, **dict(zip(_TESTS, means, strict=True))}))


def _against_a_fixed_rewriter(game: Game, train: list[Item], val: list[Item]) -> dspy.Module:
    contest = Hardening(game, Cascade(encoder="none"), Rewriter(), Material.of(train), Material.of(val), lambda _: None)
    contest.rewriter_step = lambda *given: None
    contest.prepare()
    while game.round < game.settings.rounds:
        game.round += 1
        contest.play_round()
    contest.finish(with_model=True)
    return contest.detector


if __name__ == "__main__":
    if sys.argv[1] == "tokens":
        tokens(*sys.argv[2:])
    else:
        ablation(*sys.argv[2:])
