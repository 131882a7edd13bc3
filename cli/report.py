"""`salf report`"""

import argparse
from pathlib import Path
from typing import Any

from salf.cli.output import say


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("report", description="Rebuild a run's HTML page and bring MLflow up to date.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of a run")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from salf.experiments.reports.rebuilding import rebuild_report
    from salf.experiments.tracking.catching_up import catch_up

    kind, page = rebuild_report(args.folder)
    print(page, flush=True)
    for notice in catch_up(args.folder, kind):
        say(notice)
    return 0
