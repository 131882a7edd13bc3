"""`salf study`"""

import argparse
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from salf.cli.flags import add_json, add_settings, given_settings
from salf.cli.output import SIMULATED, print_json, print_table, say
from salf.errors import InputError
from salf.experiments.config import load_config
from salf.experiments.study.options import AnalyzeConfig, AssignOptions, JudgeConfig, RouteConfig, StudyConfig

if TYPE_CHECKING:
    from salf.experiments.study.record import Group, StudyRecord

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MOST_ROWS_PRINTED = 40


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("study", description="Find where people and models fail as judges of news.")
    steps = parser.add_subparsers(metavar="STEP", required=True)

    def add_step(name: str, summary: str) -> Any:
        step = steps.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        step.set_defaults(run=run, step=name)
        add_json(step)
        return step

    assign = add_step("assign", "deal items into balanced packets, one for each rater")
    assign.add_argument("data", metavar="ITEMS", help="labelled items; with an `original` column, for the meaning task")
    add_settings(assign, AssignOptions)

    serve = add_step("serve", "serve the rating page, and print each rater's link")
    serve.add_argument("folder", type=Path, metavar="STUDY", help="the --out folder of `salf study assign`")
    serve.add_argument("--port", type=int, default=8700, help="0 takes any free one (default: 8700)")
    serve.add_argument("--host", default=_LOOPBACK[0], help="address to listen on (default: this machine only)")
    serve.add_argument("--url", help="address to print in the links, if raters come through a proxy")

    judge = add_step("judge", "have a model or compiled detectors rate the items, and analyse their verdicts")
    judge.add_argument("source", metavar="ITEMS|STUDY|RUN.toml")
    add_settings(judge, JudgeConfig, skip={"rewriter_model"})

    analyze = add_step("analyze", "analyse ratings by rater, topic, strategy, image or any column")
    analyze.add_argument("source", metavar="ITEMS|STUDY|RUN.toml")
    analyze.add_argument(
        "files", nargs="*", metavar="RATINGS", help="tables of ratings, or folders of studies and runs"
    )
    add_settings(analyze, AnalyzeConfig, skip={"rewriter_model"})

    route = add_step("route", "choose a detector for each topic, and test the result")
    route.add_argument("source", metavar="VALIDATION|RUN.toml", help="labelled items that no detector was trained on")
    add_settings(route, RouteConfig, skip={"rewriter_model", "teacher_model"})


def run(args: argparse.Namespace) -> int:
    {"assign": _assign, "serve": _serve, "judge": _judge, "analyze": _analyze, "route": _route}[args.step](args)
    return 0


def _assign(args: argparse.Namespace) -> None:
    options = AssignOptions.checked(given_settings(args, AssignOptions))
    from salf.experiments.study.plan import assign

    study = assign(options, say)
    packets = study.plan.packets
    if args.json:
        for rater, item_ids in packets.items():
            print_json({"rater": rater, "items": item_ids})
        return
    reads = Counter(item_id for item_ids in packets.values() for item_id in item_ids)
    print(f"{len(packets)} packets of up to {max(map(len, packets.values()))} items, for the {study.plan.task} task.")
    for label in ("fake", "real"):
        if counts := [reads[item.id] for item in study.items.values() if item.label == label]:
            times = " to ".join(map(str, sorted({min(counts), max(counts)})))
            print(f"Readings of each of the {len(counts)} {label} items: {times}.")
    print(f"Next: salf study serve {options.out}")


def _serve(args: argparse.Namespace) -> None:
    from salf.experiments.study.answers import AnswerStore
    from salf.experiments.study.plan import open_study
    from salf.experiments.study.server import links, listening, rating_app

    if not 0 <= args.port <= 65535:
        raise InputError("--port must be between 0 and 65535")
    study = open_study(args.folder)
    with (
        AnswerStore(study) as answers,
        listening(rating_app(study, answers), args.host, args.port) as (server, address),
    ):
        done = answers.progress()
        for rater, link in links(study, args.url or address).items():
            total = len(study.plan.packets[rater])
            if args.json:
                print_json({"rater": rater, "link": link, "answered": done[rater], "items": total})
            else:
                print(f"{rater}  {link}  {done[rater]} of {total} answered")
        print(end="", flush=True)
        if args.host not in _LOOPBACK:
            say("Other machines can reach this page, over plain HTTP: put an HTTPS proxy in front of it.")
        say(f"Serving at {address}. Send each rater their own link. Ctrl-C stops; every answer is already saved.")
        with suppress(KeyboardInterrupt):
            server.run()
    say(f"Next: salf study analyze {args.folder} --out DIR")


def _judge(args: argparse.Namespace) -> None:
    config = load_config(JudgeConfig, args.source, given_settings(args, JudgeConfig))
    from salf.experiments.study.runs import judge

    _show(judge(config), config, args.json)


def _analyze(args: argparse.Namespace) -> None:
    flags = {**given_settings(args, AnalyzeConfig), "ratings": args.files or None}
    config = load_config(AnalyzeConfig, args.source, flags)
    from salf.experiments.study.runs import analyze

    _show(analyze(config), config, args.json)


def _route(args: argparse.Namespace) -> None:
    config = load_config(RouteConfig, args.source, given_settings(args, RouteConfig))
    from salf.experiments.study.runs import route

    _show(route(config), config, args.json)


def _show(record: StudyRecord, config: StudyConfig, as_json: bool) -> None:
    from salf.experiments.study.report import summary

    for notice in [*([SIMULATED] if record.simulated else []), *record.notices]:
        say(notice)
    found = record.analysis
    if as_json:
        shared = record.model_dump(include={"stopped", "simulated", "tokens_requested", "tokens_paid", "tracking_uri"})
        if record.routing:
            shared |= record.routing.model_dump(include={"best_single", "gain"})
        for source in found.sources:
            kept = {"meaning_survived": source.overall.rate.value} if found.task == "meaning" else {}
            by = {
                one.column: {group.value: _scores(group) for group in one.groups if group.source == source.source}
                for one in found.breakdowns
            }
            print_json({"source": source.source, **source.figures(), **kept, **shared, "by": by})
        return
    measure = "meaning kept" if found.task == "meaning" else "accuracy"
    if found.sources:
        print_table(
            ["source", "raters", "verdicts", f"{measure} (95%)", "on fakes", "on reals", "coverage"],
            [
                [
                    *(source.source, source.raters, source.overall.n),
                    f"{source.overall.rate.value:.3f} ({source.overall.rate.low:.2f}-{source.overall.rate.high:.2f})",
                    *(cell and cell.rate.value for cell in (source.on_fake, source.on_real)),
                    source.coverage,
                ]
                for source in found.sources
            ],
        )
    for one in found.breakdowns:
        if one.column in config.by and 0 < len(one.groups) <= _MOST_ROWS_PRINTED:
            print()
            print_table(
                [one.column, "source", "verdicts", measure, "macro-F1", "F1 fake", "F1 real"],
                [[group.value, group.source, *_scores(group).values()] for group in one.groups],
            )
    print(summary(record))
    print(f"The report is {config.out / 'report.html'}.")
    if record.routing:
        print(f'Next: salf detect {config.out} --text "..."')
    elif found.rules:
        print(f"Starting rules from the missed fakes: salf compile DATA --out DIR --rules {config.out / 'rules.txt'}")


def _scores(group: Group) -> dict[str, float | None]:
    f1s = {"macro_f1": group.macro_f1, "f1_fake": group.f1_fake, "f1_real": group.f1_real}
    return {"n": group.overall.n, "accuracy": group.overall.rate.value, **f1s}
