"""A stress test from its settings to its folder."""

from collections.abc import Callable
from pathlib import Path

from salf.errors import BudgetReached, InputError
from salf.experiments import RESULT_FILE
from salf.experiments.compiling.learnt import describe_learnt, learnt_among
from salf.experiments.folder import Run, open_run
from salf.experiments.stress.config import StressConfig
from salf.experiments.stress.exports import (
    JUDGING_FILE,
    MEANING_FILE,
    REWRITES_FILE,
    hardening_command,
    save_rewrites,
    save_tasks,
)
from salf.experiments.stress.items import gather_items
from salf.experiments.stress.record import StressRecord
from salf.experiments.stress.report import write_report
from salf.experiments.stress.rounds import Rounds
from salf.experiments.stress.rows import result_rows
from salf.experiments.stress.targets import Target, open_target
from salf.experiments.tracking.simple import ChildRun, log_run, tracking_uri
from salf.files import write_atomically
from salf.models.options import Role
from salf.programs.baselines import NAMES as BASELINES

_METRICS = ("macro_f1", "accuracy", "f1_fake", "f1_real", "false_alarm_rate", "evasion", "similarity", "reward_g")


def run_stress(config: StressConfig, tell: Callable[[str], None] = lambda message: None) -> StressRecord:
    """Run the test, or resume it. A budget stop keeps the finished rounds. `tell` gets messages as they arise."""
    items = gather_items(config, for_baselines=any(name in BASELINES for name in config.target))
    targets = [open_target(name, config) for name in config.target]
    for name in (target.name for target in targets if target.kind == "compiled"):
        if learnt := learnt_among(Path(name), items.reported, config.read_words):
            items.notices.append(describe_learnt(name, len(learnt), len(items.reported)))
    config.gate()  # a bad entailment model is refused before anything is written
    with open_run(_with_needed_model(config, targets)) as run:
        for target in targets:
            if target.model and target.model != run.models.endpoints["detector"].model:
                target.models = run.models.with_detector(target.model)
        for message in filter(None, [*items.notices, run.models.describe_caps()]):
            tell(message)
        record = StressRecord(
            run_id=run.run_id,
            config=config.resolved() | config.model_dump(include={"target", "tune_against", "rewrites"}),
            simulated=run.models.simulated,
            counts=items.counts(),
            notices=list(items.notices),
        )
        rounds = Rounds(config, items, targets, run.models.meter, record)
        try:
            rounds.play()
        except BudgetReached as stop:
            record.stopped = "budget"
            record.notices.append(f"Stopped early: {stop}. Raise the cap and repeat the command to go on.")
        record.saved_rewrites = save_rewrites(run.folder, rounds.made, config.encoding)
        record.saved_pairs = save_tasks(run.folder, rounds.made)
        if record.saved_rewrites:
            record.hardening_command = hardening_command(config)
        for message in [*record.notices[len(items.notices) :], *_store(record, run)]:
            tell(message)
        return record


def _with_needed_model(config: StressConfig, targets: list[Target]) -> StressConfig:
    """A replay loads no model unless a target or the arena needs one."""
    if config.is_live or config.arena_items:
        roles: tuple[Role, ...] = ("rewriter", "teacher") if config.is_live else ("similarity",)
        if any(config.endpoint(role).model == "none" for role in roles):
            raise InputError(
                "rewriting and the arena need a model: give another --model than none, or only replay --rewrites"
            )
        return config
    needed = [target.model for target in targets if target.model]
    if config.model not in (None, "none"):
        return config
    return config.model_copy(update={"model": needed[0] if needed else "none"})


def _store(record: StressRecord, run: Run) -> list[str]:
    """Write the record and the report, then log them. Returns notices."""
    meter = run.models.meter
    record.tokens_requested, record.tokens_paid, record.cost = meter.by_role(), dict(meter.paid), run.models.cost
    record.tracking_uri = tracking_uri(run.folder)
    write_atomically(run.folder / RESULT_FILE, record.model_dump_json(indent=1))
    files: list[Path] = [write_report(run.folder)]
    files += [run.folder / name for name in (RESULT_FILE, REWRITES_FILE, JUDGING_FILE, MEANING_FILE)]
    rows = result_rows(record)
    children = [
        ChildRun(
            name=target.name,
            params={"kind": target.kind},
            metrics={
                name: [
                    (row["round"], row[name])
                    for row in rows
                    if row["target"] == target.name and row.get(name) is not None
                ]
                for name in _METRICS
            },
        )
        for target in record.targets
    ]
    tokens = {f"tokens_{role}": float(count) for role, count in record.tokens_requested.items()}
    return log_run(run.folder, run.run_id, "stress", record.config, tokens, files, children)
