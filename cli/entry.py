"""Finds the command, and turns what goes wrong into one line and an exit status."""

import argparse
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from salf import __version__
from salf.errors import InputError, SalfError

COMMANDS = {
    "compile": "turn labelled news into a detector",
    "detect": "give verdicts with a compiled detector",
    "evaluate": "score a compiled detector on labelled files",
    "compare": "run several optimizers on the same program and budget",
    "stress": "measure what rewording costs any detector",
    "study": "compare people and models as judges of news",
    "report": "rebuild a run's HTML page",
    "export": "print a detector's exact messages and parsing rule",
    "ui": "browse a run's prompts and metrics in MLflow",
}
_INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # No abbreviations: a new flag must not change what an old command means.
        super().__init__(**{"allow_abbrev": False, "suggest_on_error": True, **options})

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def build_parser(command: str | None) -> Parser:
    """Only the chosen command's module is imported, which keeps `--help` quick."""
    parser = Parser(prog="salf", description="Compile labelled news into a fake-news detector that survives rewording.")
    parser.add_argument("--version", action="version", version=f"salf {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        if name == command:
            import_module(f"salf.cli.{name}").add_parser(commands)
        else:
            commands.add_parser(name, help=summary)
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    parser = build_parser(words[0])
    args, left = parser.parse_known_args(words)
    # argparse loses the files that follow a flag, if others came before it.
    if left and isinstance(getattr(args, "files", None), list) and all(w == "-" or w[:1] != "-" for w in left):
        args.files = [*args.files, *left]
    elif left:
        # Only the flags, if there are any: the value of a mistaken `--api-key` is a secret.
        flags = [word.partition("=")[0] for word in left if word.startswith("-")]
        raise InputError(f"unrecognized arguments: {' '.join(flags or left)} (see `salf {words[0]} --help`)")
    return args


def _keep_progress_bars_in_process() -> None:
    """tqdm's own lock is a named semaphore, which Python reports as leaked after Ctrl-C."""
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        args = _parse(words or ["--help"])
        _keep_progress_bars_in_process()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            return int(args.run(args))
    except SalfError as error:
        print(f"salf: {error}", file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(f"salf: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("salf: stopped. Repeat the command to resume a run.", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(_INTERRUPTED)  # threads that are inside a model call would hold up, or crash, a normal exit
