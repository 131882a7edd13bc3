"""What the adversarial loop adds to the n-gram cascade, on PolitiFact.

    python -m salf.experiments.benchmarks.loop DATA MODEL

The cascade is trained with no rewrites, with the starting rewriter's, with the optimized rewriter's and with the
recorded ones. Each of five folds leaves out a fifth of the training stories and is scored on their recorded rewrites,
and on the test and attack files.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import dspy

from salf.data.duplicates import near_duplicate_groups
from salf.data.items import Item, Label
from salf.data.reading import read_items
from salf.data.splits import hold_out
from salf.experiments.evaluation import evaluate
from salf.metrics.classification import scores
from salf.metrics.intervals import paired_gain
from salf.models.options import ModelOptions
from salf.models.roles import Models
from salf.optimizers.adversarial import AdversarialTeleprompter
from salf.optimizers.contest import Material
from salf.optimizers.events import Event, PromptTried
from salf.optimizers.fitting import with_screen
from salf.optimizers.game import Game
from salf.optimizers.hardening import Hardening
from salf.optimizers.settings import GameSettings
from salf.programs.cascade import Cascade
from salf.programs.rewriter import Rewriter
from salf.programs.screen.material import FOLDS
from salf.programs.verdicts import judge_all

_TESTS = ("test", "test_attack_a", "test_attack_c")


def detectors(items: list[Item], recorded: list[Item], seed: int) -> dict[str, dspy.Module]:
    game = Game(GameSettings(seed=seed))
    train, val = hold_out(items, 0.2, seed)
    teleprompter = AdversarialTeleprompter(seed=seed, epsilon=-2, listener=_print_rewriter_update)
    return {
        "none": with_screen(game, Cascade(encoder="none"), items),
        "fixed style": _against_a_fixed_rewriter(game, train, val),
        "optimized": teleprompter.compile(Cascade(encoder="none"), trainset=train, valset=val),
        "recorded": with_screen(game, Cascade(encoder="none"), [*items, *recorded]),
    }


def _print_rewriter_update(event: Event) -> None:
    if isinstance(event, PromptTried) and event.side == "rewriter" and event.round:
        print(json.dumps({"round": event.round, "rewriter_update_kept": event.accepted}))


def _against_a_fixed_rewriter(game: Game, train: list[Item], val: list[Item]) -> dspy.Module:
    contest = Hardening(game, Cascade(encoder="none"), Rewriter(), Material.of(train), Material.of(val), lambda _: None)
    contest.rewriter_step = lambda *given: None
    contest.prepare()
    while game.round < game.settings.rounds:
        game.round += 1
        contest.play_round()
    contest.finish(with_model=True)
    return contest.detector


def main(data: str, model: str) -> None:
    folder = Path(data, "politifact")
    items, recorded = read_items(folder / "train.jsonl.gz"), read_items(folder / "train_rewrites.jsonl.gz")
    tests = {name: read_items(folder / f"{name}.jsonl") for name in _TESTS}
    fold_of = {item.id: story % FOLDS for item, story in zip(items, near_duplicate_groups(items), strict=True)}
    judged: list[Item] = []
    verdicts: dict[str, list[Label | None]] = defaultdict(list)
    on_files: dict[tuple[str, str], list[float]] = defaultdict(list)
    with Models(ModelOptions(model=model)).active():
        for fold in range(FOLDS):
            originals, rewrites = ([one for one in part if fold_of[one.source] != fold] for part in (items, recorded))
            judged += (held := [one for one in recorded if fold_of[one.source] == fold])
            for name, detector in detectors(originals, rewrites, fold).items():
                verdicts[name] += [verdict.label for verdict in judge_all(detector, [one.text for one in held])]
                for file in _TESTS:
                    on_files[name, file].append(evaluate(detector, tests[file], file).macro_f1)
    truth, sources = [one.label for one in judged], [one.source for one in judged]
    for name, given in verdicts.items():
        gain = paired_gain(truth, verdicts["none"], given, sources).model_dump()
        means = {file: fmean(on_files[name, file]) for file in _TESTS}
        print(json.dumps({"rewrites": name, "held_out": scores(truth, given).macro_f1, "gain": gain, **means}))


if __name__ == "__main__":
    main(*sys.argv[1:])
