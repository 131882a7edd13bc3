"""`salf ui`"""

import argparse
from pathlib import Path
from typing import Any

from salf.cli.output import say


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("ui", description="Browse a run's prompts and metrics in MLflow's UI.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of a run")
    parser.add_argument("--port", type=int, help="the port on 127.0.0.1 (default: 5000, or another if that is taken)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from salf.experiments.tracking.ui import HOST, become_server, free_port, prepare_ui

    port = free_port(args.port)
    place = prepare_ui(args.folder)
    say("Starting MLflow's UI, which takes a few seconds. Ctrl-C stops it.")
    print(f"http://{HOST}:{port}/#/experiments/1/runs", flush=True)
    become_server(place, port)
