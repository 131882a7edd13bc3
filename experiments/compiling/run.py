"""A compile from start to end: split, optimize, save, test, report and track."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import chain

from salf.data.items import LABELS
from salf.errors import BudgetReached
from salf.experiments import RESULT_FILE
from salf.experiments.compiling.config import CompileConfig
from salf.experiments.compiling.learnt import write_items
from salf.experiments.compiling.material import Sides, one_sided_rewrites, read_sides, starting_detector
from salf.experiments.compiling.record import CompileRecord
from salf.experiments.compiling.report import write_report
from salf.experiments.compiling.testing import TestBench
from salf.experiments.compiling.updating import with_earlier_promise
from salf.experiments.folder import Run, open_run
from salf.experiments.tracking.compile import CompileTracker
from salf.files import write_atomically
from salf.metrics.classification import auc
from salf.optimizers.adversarial import AdversarialTeleprompter, Outcome
from salf.optimizers.contest import Contest, Material
from salf.optimizers.events import Event, Listener, Notice, PromptTried, RewriteMade, RoundFinished
from salf.optimizers.game import Game
from salf.optimizers.settings import GameSettings, require_optimizers
from salf.programs.cascade import Cascade, prompted_part
from salf.programs.detector import Detector
from salf.programs.fidelity.gate import DEFAULT_LENGTH_TOLERANCE, FidelityGate
from salf.programs.prompts import instructions_of, prompts_of
from salf.programs.rewriter import Rewriter
from salf.programs.storage import save


def compile_detector(config: CompileConfig, listener: Listener = lambda event: None) -> CompileRecord:
    """Compile into `config.out`. Repeating it resumes: the run starts again, and replays the answers that it has."""
    began = time.monotonic()
    require_optimizers(config.optimizer)
    config = with_earlier_promise(config)
    sides, student = read_sides(config), starting_detector(config)
    # A bad entailment model is refused before anything is written.
    FidelityGate.for_run(DEFAULT_LENGTH_TOLERANCE, config.entailment_model, simulated=True)
    items = ((item.id, item.text, item.label) for item in (*sides.train, *sides.val, *sides.test))
    with open_run(config, chain(items, instructions_of(student).values())) as run:
        record = new_record(config, sides, run.run_id, run.models.simulated)
        tracker = CompileTracker(run.folder)
        record.tracking_uri = tracker.uri

        def hear(event: Event) -> None:
            if _noted(record, event):
                listener(event)
            if isinstance(event, RoundFinished):
                tracker.update(record)

        if caps := run.models.describe_caps():
            listener(Notice(message=caps))
        tracker.update(record)
        optimize_and_test(config, sides, student, record, hear, lambda outcome: _store(run, config, outcome))
        for notice in run.models.describe_refusals():
            hear(Notice(message=notice))
        meter = run.models.meter
        record.tokens_requested, record.tokens_paid = meter.by_role(), dict(meter.paid)
        record.cost, record.seconds = run.models.cost, time.monotonic() - began
        write_atomically(run.folder / RESULT_FILE, record.model_dump_json(indent=1))
        write_report(run.folder)
        for notice in tracker.finish(record):
            listener(Notice(message=notice))
    return record


def new_record(config: CompileConfig, sides: Sides, run_id: str, simulated: bool) -> CompileRecord:
    originals = {name: Material.of(getattr(sides, name)).originals for name in ("train", "val", "test")}
    counts = {name: Counter(item.label for item in items) for name, items in originals.items()}
    by_length = auc([len(item.text) for item in originals["train"]], [item.is_fake for item in originals["train"]])
    return CompileRecord(
        run_id=run_id,
        config=config.resolved(),
        simulated=simulated,
        counts={name: {label: counted[label] for label in LABELS} for name, counted in counts.items()},
        length_auc=max(by_length, 1 - by_length),
    )


def optimize_and_test(
    config: CompileConfig,
    sides: Sides,
    student: Detector,
    record: CompileRecord,
    hear: Listener,
    store: Callable[[Outcome], None],
) -> None:
    """Everything that calls a model. `store` gets the detector before any test item is looked at."""
    for notice in (*sides.notices, *one_sided_rewrites(Material.of(sides.train).rewrites)):
        hear(Notice(message=notice))
    settings = {name: getattr(config, name) for name in GameSettings.model_fields}
    if config.model == "none":
        outcome = _screen_alone(Game(GameSettings(**settings), hear), student, sides)
    else:
        teleprompter = AdversarialTeleprompter(Rewriter(read_words=config.read_words), listener=hear, **settings)
        teleprompter.compile(student, trainset=sides.train, valset=sides.val)
        assert teleprompter.outcome is not None
        outcome = teleprompter.outcome
        record.winners = prompts_of(prompted_part(outcome.detector)) | prompts_of(outcome.rewriter)
        if isinstance(outcome.detector, Cascade):
            hear(Notice(message=_describe_routes(outcome.detector)))
    store(outcome)
    record.stopped = outcome.stopped
    test = Material.of(sides.test)
    if evidence := prompted_part(outcome.detector).evidence:
        evidence.note_rewrites(test.items)
    bench = TestBench(record, test, outcome.game)
    try:
        if isinstance(outcome.detector, Cascade) and config.model == "none":
            bench.score_screen_alone(outcome.detector)
        else:
            bench.score(outcome, config.test_items)
    except BudgetReached:
        record.stopped = "budget"
    if record.stopped == "budget":
        message = "The cap was reached, and the best detector so far is saved. Repeat with a higher cap to go on."
        hear(Notice(message=message))


def _screen_alone(game: Game, student: Detector, sides: Sides) -> Outcome:
    train, val = Material.of(sides.train), Material.of(sides.val)
    contest = Contest(game, student, Rewriter(), train, val, lambda detector: None)
    contest.finish(with_model=False)
    return Outcome(contest.detector, contest.start, contest.rewriter, [], "rounds", train.items + val.items, game)


def _store(run: Run, config: CompileConfig, outcome: Outcome) -> None:
    write_items(run.folder, outcome.items)
    save(outcome.detector, run.folder, config.model)


def _describe_routes(cascade: Cascade) -> str:
    if not cascade.routes:
        return "On held-out items the model was not shown to improve on the screen, so the screen decides every item."
    stages = {"model": "the judge alone", "debate": "the full debate"}
    return f"Items that the screen is unsure of go to {' or '.join(stages[route.stage] for route in cascade.routes)}."


def _noted(record: CompileRecord, event: Event) -> bool:
    """Add `event` to `record`. False for a notice that was given before."""
    match event:
        case PromptTried():
            record.prompts.append(event)
        case RewriteMade():
            record.rewrites.append(event)
        case RoundFinished():
            record.rounds.append(event)
        case Notice():
            if event.message in record.notices:
                return False
            record.notices.append(event.message)
    return True
