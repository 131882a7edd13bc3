"""`salf compare`"""

import argparse
from typing import TYPE_CHECKING, Any

from salf.cli.dry_run import add_dry_run, print_estimate
from salf.cli.flags import add_json, add_settings, given_settings
from salf.cli.output import SIMULATED, print_json, print_table, say
from salf.experiments.comparing.config import CompareConfig
from salf.experiments.config import load_config
from salf.wording import counted

if TYPE_CHECKING:
    from salf.experiments.comparing.record import CompareRecord


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        description="Run optimizers on the same program, items, models and token budget, and score them on test items.",
    )
    parser.add_argument("source", metavar="DATA|RUN.toml", help="labelled items, `sample`, or a declared run")
    add_dry_run(parser)
    add_json(parser)
    add_settings(parser, CompareConfig, skip={"data"})
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    config = load_config(CompareConfig, args.source, given_settings(args, CompareConfig), needs_out=not args.dry_run)
    if args.dry_run:
        from salf.experiments.comparing.estimate import estimate_comparison

        subject = f"A comparison of {counted(config.seeds, 'seed')}, scoring included,"
        print_estimate(subject, estimate_comparison(config), args.json)
        return 0
    from salf.experiments.comparing.run import compare
    from salf.programs.storage import DETECTORS_FOLDER

    record = compare(config, say)
    if args.json:
        for entry in record.entries:
            if entry.optimizer in config.optimizers:
                print_json({**entry.model_dump(mode="json"), "simulated": record.simulated})
    else:
        _print_summary(record)
        if (detectors := config.out / DETECTORS_FOLDER).exists():
            print(f"The report is {config.out / 'report.html'}, and the detectors are in {detectors}.")
    return 0


def _print_summary(record: CompareRecord) -> None:
    from salf.experiments.comparing import findings
    from salf.experiments.comparing.report import matrix_table, standings_table
    from salf.experiments.reports.page import show

    if record.simulated:
        print(SIMULATED)
    for table in (standings_table(record), matrix_table(record)) if record.standings else ():
        print_table(table.columns, [[show(cell) for cell in row] for row in table.rows])
        print()
    for line in filter(None, [findings.verdict(record), findings.saving(record), *findings.cautions(record)]):
        print(line)
    cost = f" Cost in all: ${record.cost:.4f}." if record.cost else ""
    print(f"Tokens paid now, scoring included: {record.tokens_paid:,}.{cost}")
