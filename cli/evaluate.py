"""`salf evaluate`"""

import argparse
from typing import TYPE_CHECKING, Any

from salf.cli.opening import add_use_flags, open_for_use, use_options
from salf.cli.output import print_json, print_table, say
from salf.errors import BudgetReached, InputError
from salf.wording import unusable_causes

if TYPE_CHECKING:
    from salf.experiments.evaluation import Evaluation

_GATE_MISSED = 3


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("evaluate", description="Score a compiled detector on labelled files.")
    add_use_flags(parser)
    parser.add_argument("files", nargs="+", metavar="DATA", help="labelled items")
    parser.add_argument("--fail-under", type=_rate, metavar="F1", help="exit 3 if a file's macro-F1 is lower")
    parser.add_argument("--prevalence", type=_rate, metavar="RATE", help="give precision for this share of fakes")
    parser.add_argument(
        "--at-false-alarms", type=_rate, default=0.05, metavar="RATE", help="give recall at this rate (default: 0.05)"
    )
    parser.add_argument("--stage", choices=("screen", "debate"), help="score one stage of a cascade alone")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from salf.data.reading import read_items
    from salf.experiments.compiling.learnt import describe_learnt, learnt_among
    from salf.experiments.evaluation import evaluate

    options = use_options(args)
    files = [(file, [item for item in read_items(file, options) if item.label]) for file in args.files]
    if empty := [file for file, items in files if not items]:
        raise InputError(f"{empty[0]} has no labelled items to score")
    detector = open_for_use(args.folder, options, args.stage)
    results = []
    try:
        for file, items in files:
            results.append(evaluate(detector, items, file, args.at_false_alarms, args.prevalence))
            learnt = learnt_among(args.folder, items)
            results[-1].trained_on = None if learnt is None else len(learnt)
            if learnt:
                say(f"{file}: {describe_learnt(args.folder, len(learnt), len(items))}")
            if len({item.label for item in items}) == 1:
                say(f"{file} holds only {items[0].label} items, so go by accuracy: macro-F1 cannot pass .5 there.")
            if unusable := unusable_causes(results[-1].statuses.items()):
                say(f"{file}: some answers were unusable: {unusable}.")
            if args.json:
                print_json(results[-1].model_dump())
    except BudgetReached as error:
        say(f"No score for {', '.join(args.files[len(results) :])}: {error}. Give a higher --max-tokens or --max-cost.")
    finally:
        if results and not args.json:
            _print_results(results, args)
    if args.fail_under is None:
        return 0
    low = [result for result in results if result.macro_f1 < args.fail_under]
    for result in low:
        say(f"{result.file}: macro-F1 {result.macro_f1:.3f} is under {args.fail_under:g}.")
    return _GATE_MISSED if low or len(results) < len(files) else 0


def _rate(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number from 0 to 1")


def _print_results(results: list[Evaluation], args: argparse.Namespace) -> None:
    rows = {
        "n": "items",
        "macro_f1": "macro-F1",
        "accuracy": "accuracy",
        "f1_fake": "F1 on fakes",
        "f1_real": "F1 on real items",
        "false_alarm_rate": "false alarms",
        "pr_auc": "PR-AUC",
        "recall_at_false_alarms": f"recall at {100 * args.at_false_alarms:g}% false alarms",
        **({"precision_at_prevalence": f"precision at {100 * args.prevalence:g}% fakes"} if args.prevalence else {}),
        "calibration_error": "calibration error",
        "uncertain": "flagged uncertain",
        "coverage": "coverage",
        **({"trained_on": "items seen in training"} if any(one.trained_on for one in results) else {}),
    }
    table: list[list[object]] = [[title, *(getattr(one, name) for one in results)] for name, title in rows.items()]
    table.insert(2, ["95% interval", *(f"{one.macro_f1_low:.3f}-{one.macro_f1_high:.3f}" for one in results)])
    table.append(["tokens per item", *(round(one.tokens_per_item) for one in results)])
    for title, name in (("decided by", "stages"), ("answers", "statuses")):
        table.append([title, *(", ".join(f"{k} {n:,}" for k, n in getattr(one, name).items()) for one in results)])
    print_table(["", *(one.file for one in results)], table)
