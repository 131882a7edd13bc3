"""`salf export`"""

import argparse
import json
from pathlib import Path
from typing import Any

from salf.cli.output import say
from salf.errors import InputError


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("export", description="Print a detector's exact messages and parsing rule, as JSON.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of a compile")
    parser.add_argument(
        "--mlflow-model",
        type=Path,
        metavar="PATH",
        help="instead, write the whole detector to this new folder, for `mlflow models serve -m PATH`",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if args.mlflow_model:
        _write_model(args.folder, args.mlflow_model)
        return 0
    from salf.experiments.serving.export import export_detector

    export = export_detector(args.folder)
    print(json.dumps(export, ensure_ascii=False, indent=2))
    for lack in export["lacks"]:
        say(f"Not in this export: {lack}")
    return 0


def _write_model(folder: Path, destination: Path) -> None:
    from salf.experiments.serving.mlflow_model import save_mlflow_model
    from salf.programs.storage import detector_home, read_detector

    if destination.exists():
        raise InputError(f"{destination} exists: give --mlflow-model a new folder")
    read_detector(folder)  # refuses a damaged one
    save_mlflow_model(detector_home(folder), destination)
    print(destination)
