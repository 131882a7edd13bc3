"""`salf stress`"""

import argparse
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from salf.cli.flags import add_json, add_settings, given_settings
from salf.cli.output import print_json, print_table, say
from salf.experiments.config import load_config
from salf.experiments.stress.config import StressConfig

if TYPE_CHECKING:
    from salf.experiments.stress.record import StressRecord


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "stress", description="Measure what rewording costs any detector, with a tuned rewriter or recorded rewrites."
    )
    parser.add_argument("source", metavar="DATA|RUN.toml", help="labelled items, `sample`, or a declared run")
    add_json(parser)
    add_settings(parser, StressConfig, skip={"data"})
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    config = load_config(StressConfig, args.source, given_settings(args, StressConfig))
    from salf.experiments.stress.rows import result_rows
    from salf.experiments.stress.running import run_stress

    # A user's own target may print.
    with redirect_stdout(sys.stderr):
        record = run_stress(config, say)
    if args.json:
        for row in result_rows(record):
            print_json(row)
    else:
        _print_summary(record, config)
    return 0


def _print_summary(record: StressRecord, config: StressConfig) -> None:
    from salf.experiments.reports.page import REPORT_FILE
    from salf.experiments.stress.findings import answer, cautions
    from salf.experiments.stress.tables import overview

    if record.targets:
        table = overview(record)
        print_table(table.columns, table.rows)
    print(answer(record), *cautions(record), sep="\n")
    if requested := sum(record.tokens_requested.values()):
        cost = f" Cost in all: ${record.cost:.4f}." if record.cost else ""
        print(f"Tokens: {requested:,} requested, {sum(record.tokens_paid.values()):,} paid now.{cost}")
    print(f"The report is {config.out / REPORT_FILE}.")
    if record.hardening_command:
        print(f"To harden a detector on these rewrites (and then test it on other items):\n{record.hardening_command}")
