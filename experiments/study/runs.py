"""The three runs of a study, each ending in an analysis: of given ratings, of models' ratings, and of a router."""

import json
from collections.abc import Sequence
from pathlib import Path

from salf.data.items import Item
from salf.errors import BudgetReached, InputError
from salf.experiments import RESULT_FILE
from salf.experiments.compiling.learnt import describe_learnt, learnt_among
from salf.experiments.folder import IDENTITY_FILE, Run, open_run
from salf.experiments.study import judging, routing
from salf.experiments.study.analysis import analyse
from salf.experiments.study.assignment import Packets
from salf.experiments.study.breakdowns import check_columns
from salf.experiments.study.detectors import open_detectors
from salf.experiments.study.options import AnalyzeConfig, JudgeConfig, RouteConfig, StudyConfig
from salf.experiments.study.outputs import store, write_ratings, write_tags
from salf.experiments.study.plan import RATINGS_FILE, is_study, open_study
from salf.experiments.study.ratings import Rating, any_simulated, read_ratings
from salf.experiments.study.record import StudyRecord
from salf.experiments.study.stories import locate_images, read_stories, task_of
from salf.models.journal import has_answers
from salf.programs.router import ROUTER_FILE


def analyze(config: AnalyzeConfig) -> StudyRecord:
    items, packets = _read_items(config)
    sources = config.ratings or ([config.data] if is_study(config.data) else [])
    if not sources:
        raise InputError("there are no ratings to analyse: give their files after the items")
    notices: list[str] = []
    ratings = read_ratings(sources, {item.id: None for item in items}, task_of(items), config, notices)
    simulated = any_simulated(sources)
    _make_way(config.out)
    with open_run(config) as run:
        record = _new_record(run, config, notices)
        record.simulated |= simulated
        _analyse_into(record, items, ratings, packets, config)
        return store(record, run)


def judge(config: JudgeConfig) -> StudyRecord:
    """Models rate the items, and are analysed beside the other ratings: those given, and a study's own."""
    items, packets = _read_items(config)
    if task_of(items) == "meaning":
        raise InputError("these items have an `original` column: the meaning task is for people, on `salf study serve`")
    answers = Path(config.data) / RATINGS_FILE
    sources = config.ratings or ([config.data] if packets and answers.is_file() and answers.stat().st_size else [])
    notices: list[str] = []
    ratings = read_ratings(sources, {item.id: None for item in items}, "verdict", config, notices)
    work, packets = judging.choose_work(items, packets, ratings, config)
    if set(config.model_modes) & set(judging.IMAGE_MODES) and not is_study(config.data):
        work = locate_images(work, config.images_under())
    judging.check_image_modes(work, config)
    detectors = open_detectors(config.detectors, config)
    for detector in detectors:
        if learnt := learnt_among(detector.folder, work):
            notices.append(describe_learnt(detector.name, len(learnt), len(work)))
    simulated = any_simulated(sources)
    with open_run(config) as run:
        record = _new_record(run, config, notices)
        record.simulated |= simulated or any(detector.model == "sim" for detector in detectors)
        given: list[Rating] = []
        for mode in config.model_modes:
            rated, is_whole = judging.rate(mode, work, packets or {}, config, record.notices)
            given += rated
            record.stopped = record.stopped if is_whole else "budget"
        for detector in detectors:
            try:
                given += detector.rate(work, run.models)
            except BudgetReached:
                record.stopped = "budget"
        write_ratings(run.folder, given)
        # Ratings of an earlier run under the same name would count each verdict twice.
        fresh = {rating.source for rating in given}
        _analyse_into(record, items, [r for r in ratings if r.source not in fresh] + given, packets, config)
        return store(record, run)


def route(config: RouteConfig) -> StudyRecord:
    notices: list[str] = []
    detectors = open_detectors(config.detectors, config)
    if len(detectors) < 2 or any((one.folder / ROUTER_FILE).exists() for one in detectors):
        raise InputError("--detectors takes two or more different compiled detectors, and no router")
    if any(one.folder.is_relative_to(config.out.resolve()) for one in detectors):
        raise InputError(f"{config.out} holds one of the detectors: choose another --out")
    val, test = routing.read_sides(config, detectors, notices)
    check_columns(test, config.by)
    topics = routing.fit_topics(val, config)
    with open_run(config) as run:
        record = _new_record(run, config, notices)
        record.simulated |= any(detector.model == "sim" for detector in detectors)
        try:
            record.routing, items, ratings = routing.fit_and_test(run, detectors, topics, val, test, config)
        except BudgetReached:
            record.stopped = "budget"
        else:
            write_ratings(run.folder, ratings)
            record.analysis = analyse(items, ratings, config.model_copy(update={"topics": None}), config.seed)
            # Rules drawn from test items would spoil them for testing whatever is compiled from those rules.
            record.analysis.rules = []
        return store(record, run)


def _read_items(config: AnalyzeConfig) -> tuple[list[Item], Packets | None]:
    """From files, or from a study's folder, which has packets too."""
    packets = None
    if not is_study(config.data):
        items = read_stories([config.data, *config.item_files], config)
    elif config.item_files:
        raise InputError("--item-files cannot add to a study's folder: give the files of items instead")
    else:
        study = open_study(Path(config.data))
        items, packets = list(study.items.values()), study.plan.packets
    check_columns(items, config.by)
    return items, packets


def _make_way(folder: Path) -> None:
    """An analysis that called no model cost nothing, so one with more ratings or other options may replace it."""
    identity = folder / IDENTITY_FILE
    if identity.is_file() and json.dumps(AnalyzeConfig.__name__) in identity.read_text() and not has_answers(folder):
        (folder / RESULT_FILE).unlink(missing_ok=True)


def _new_record(run: Run, config: StudyConfig, notices: list[str]) -> StudyRecord:
    return StudyRecord(run_id=run.run_id, config=config.resolved(), simulated=run.models.simulated, notices=notices)


def _analyse_into(
    record: StudyRecord,
    items: Sequence[Item],
    ratings: Sequence[Rating],
    packets: Packets | None,
    config: AnalyzeConfig,
) -> None:
    tags = None
    if config.tag_strategies:
        rated = {rating.item_id for rating in ratings}
        tags, is_whole = judging.tag_strategies([item for item in items if item.is_fake and item.id in rated])
        record.stopped = record.stopped if is_whole else "budget"
        write_tags(config.out, tags)
    if ratings:
        record.analysis = analyse(items, ratings, config, config.seed, packets=packets, tags=tags)
