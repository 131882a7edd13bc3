"""`--dry-run`, for the commands that have it."""

import argparse
from typing import TYPE_CHECKING

from salf.cli.output import print_json
from salf.wording import counted

if TYPE_CHECKING:
    from salf.models.rehearsal import Estimate


def add_dry_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="estimate calls, tokens, cost and time; call no model")


def print_estimate(subject: str, estimate: Estimate, as_json: bool) -> None:
    if as_json:
        print_json(estimate.model_dump())
        return
    if not estimate.calls:
        print("This run would call no model, so it costs no tokens.")
        return
    cost = "an unknown price" if estimate.cost is None else f"${estimate.cost:.2f}"
    print(f"{subject} would make about {estimate.calls:,} calls,")
    minutes = counted(max(1, round(estimate.seconds / 60)), "minute")
    print(f"for {estimate.tokens_requested:,} tokens and {cost}, in roughly {minutes}.")
    if estimate.caps:
        print(estimate.caps)
