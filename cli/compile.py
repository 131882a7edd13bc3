"""`salf compile`"""

import argparse
from typing import TYPE_CHECKING, Any

from salf.cli.dry_run import add_dry_run, print_estimate
from salf.cli.flags import add_json, add_settings, given_settings
from salf.cli.output import SIMULATED, print_json, print_table, say
from salf.experiments.compiling.config import CompileConfig
from salf.experiments.config import load_config
from salf.optimizers.events import Event, Notice, PromptTried, RoundFinished
from salf.wording import counted

if TYPE_CHECKING:
    from salf.experiments.compiling.record import CompileRecord

_STOPS = {
    "converged": "neither reward rose any more",
    "rounds": "the last round was played",
    "budget": "the cap was reached",
    "no_valid_rewrites": "too few rewrites passed the fidelity gate, so the detector met none",
}


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "compile",
        description="Turn labelled news into a detector. With no --model, a small model runs in this process, and "
        "the search is smaller than the defaults shown here.",
    )
    parser.add_argument("source", metavar="DATA|RUN.toml", help="labelled items, `sample`, or a declared run")
    add_dry_run(parser)
    add_json(parser)
    add_settings(parser, CompileConfig)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    config = load_config(CompileConfig, args.source, given_settings(args, CompileConfig), needs_out=not args.dry_run)
    if args.dry_run:
        from salf.experiments.compiling.estimate import estimate_compile

        print_estimate(f"A run of {counted(config.rounds, 'whole round')}", estimate_compile(config), args.json)
        return 0
    from salf.experiments.compiling.run import compile_detector

    record = compile_detector(config, _tell)
    if args.json:
        print_json(_summary(record))
    else:
        _print_summary(record, config)
    return 0


def _tell(event: Event) -> None:
    match event:
        case Notice():
            say(event.message)
        case PromptTried(accepted=True, parent=str()):
            say(f"Round {event.round}: a new prompt for {event.role}: {event.why}.")
        case RoundFinished():
            passed = ", ".join(f"{rate:.0%} of {label}" for label, rate in event.pass_rate.items())
            say(
                f"Round {event.round}: Reward_D {event.reward_d:.3f}, Reward_G {event.reward_g:.3f}; "
                f"rewrites of {passed} items passed the gate; {sum(event.tokens.values()):,} tokens so far."
            )


def _summary(record: CompileRecord) -> dict[str, Any]:
    return {
        **record.model_dump(mode="json", include={"stopped", "rounds", "test", "tracking_uri", "cost", "simulated"}),
        "tokens_requested": sum(record.tokens_requested.values()),
        "tokens_paid": sum(record.tokens_paid.values()),
        "tokens_requested_by_role": record.tokens_requested,
        "tokens_paid_by_role": record.tokens_paid,
        "seconds": round(record.seconds, 1),
        "notices": record.notices,
    }


def _print_summary(record: CompileRecord, config: CompileConfig) -> None:
    if record.simulated:
        print(SIMULATED)
    if record.test:
        print_table(
            ["test items", "detector", "n", "macro-F1 (95%)", "paired gain on start", "false alarms", "tokens/item"],
            [
                [
                    score.items,
                    score.program,
                    score.n,
                    f"{score.macro_f1.value:.3f} ({score.macro_f1.low:.2f}-{score.macro_f1.high:.2f})",
                    score.gain and f"{score.gain.value:+z.3f} ({score.gain.low:+z.2f} to {score.gain.high:+z.2f})",
                    score.false_alarm_rate,
                    round(score.tokens_per_item),
                ]
                for score in record.test
            ],
        )
        if len({score.n for score in record.test if score.items == "clean"}) > 1:
            print("The gain is on the items that `start` read (--test-items).")
    if config.model != "none" and record.stopped:
        by_role = ", ".join(f"{role} {tokens:,}" for role, tokens in record.tokens_requested.items())
        print(f"Stopped after {len(record.rounds)} of {config.rounds} rounds: {_STOPS[record.stopped]}.")
        print(
            f"Tokens: {sum(record.tokens_requested.values()):,} requested ({by_role or 'none'}), "
            f"{sum(record.tokens_paid.values()):,} paid now."
            + (f" Cost in all: ${record.cost:.4f}." if record.cost else "")
        )
    print(f"Compiled in {record.seconds:.0f} s. The report is {config.out / 'report.html'}.")
    print(f'Next: salf detect {config.out} --text "..."')
