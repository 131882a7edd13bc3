"""`salf detect`"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from salf.cli.opening import UseOptions, add_use_flags, open_for_use, use_options
from salf.cli.output import print_json, say
from salf.data.items import Item
from salf.errors import InputError
from salf.text import clean
from salf.wording import unusable_causes


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("detect", description="Give a verdict on each item, as a prompt for review.")
    add_use_flags(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="items to judge; - is standard input")
    parser.add_argument("--text", action="append", default=[], help="a text to judge; may be repeated")
    parser.add_argument("--transcripts", action="store_true", help="print debates too (--json always has them)")
    parser.add_argument(
        "--ray", nargs="?", const="", metavar="ADDRESS", help="run on Ray Data, locally or on the cluster at ADDRESS"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    options = use_options(args)
    if not args.files and not args.text and sys.stdin.isatty():
        raise InputError("there is nothing to judge: give a FILE, --text TEXT, or - for standard input")
    items = _items(args, options)
    detector = open_for_use(args.folder, options)
    if args.ray is None:
        from salf.experiments.detection import detect

        rows = detect(detector, items, sys.stdout.flush)
    else:
        from salf.experiments.serving.ray_data import detect_on_ray

        rows = detect_on_ray(args.folder, items, options, args.ray or None)
    statuses: Counter[str] = Counter()
    for row in rows:
        statuses[row["model_status"] or row["status"]] += 1
        if args.json:
            print_json(row)
        else:
            print(_readable(row, args.transcripts))
    if unusable := unusable_causes(statuses.items()):
        say(f"Of {statuses.total():,} items, some had no usable answer: {unusable}.")
    if statuses["budget"]:
        say("The cap was reached. Give a higher --max-tokens or --max-cost to judge the rest.")
    if not args.json:
        say("A verdict goes by wording and plausibility. It is a prompt for review, not a fact-check.")
    return 0


def _items(args: argparse.Namespace, options: UseOptions) -> Iterator[Item]:
    from salf.data.reading import stream_items

    for number, text in enumerate(args.text, 1):
        yield Item(str(number), text)
    for file in args.files or ([] if args.text else ["-"]):
        yield from stream_items(file, options)


def _readable(row: dict[str, Any], transcripts: bool) -> str:
    if row["label"] is None:
        return f"{row['id']}: no verdict ({row['status']})"
    line = f"{row['id']}: reads as {row['label']} (p_fake {row['p_fake']:.2f}, decided by the {row['stage']})"
    details = [row["reason"], *(f"Rule: {rule}" for rule in row["rules"])]
    details += [f"Cites {one['id']}, from {one['document']}: {one['text']}" for one in row["citations"]]
    if row["uncertain"]:
        details.insert(0, f"Uncertain: {'; '.join(row['uncertain'])}.")
    if row["words_read"] is not None and row["words_read"] < row["words"]:
        details.append(f"Read the first {row['words_read']:,} of {row['words']:,} words.")
    if transcripts:
        details += row["transcript"].splitlines()
    return "\n    ".join([line, *(" ".join(clean(detail).split()) for detail in details if detail)])
