"""A comparison from start to end: optimize, score, report and track."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import dspy
import tomli_w

from salf.data.items import LABELS
from salf.errors import BudgetReached, ModelError
from salf.experiments import RESULT_FILE
from salf.experiments.comparing.caps import WholeCap
from salf.experiments.comparing.config import START, CompareConfig
from salf.experiments.comparing.contestants import Progress, run_optimizer
from salf.experiments.comparing.material import Ground, add_fixed_rewrites, read_ground
from salf.experiments.comparing.record import CompareRecord, Entry
from salf.experiments.comparing.repeating import falls_short, refuse_to_shrink
from salf.experiments.comparing.report import write_report
from salf.experiments.comparing.scoring import CLEAN, Scorer
from salf.experiments.comparing.standings import saving, score_interval, standings
from salf.experiments.folder import CONFIG_FILE, Run, open_run
from salf.experiments.tracking.simple import ChildRun, log_run
from salf.files import write_atomically
from salf.metrics.classification import Floats
from salf.models.roles import Models
from salf.optimizers.contest import DetectorStep
from salf.optimizers.events import Event, Notice
from salf.optimizers.game import Game
from salf.optimizers.settings import require_optimizers
from salf.programs.prompts import examples_of, instructions_of, prompts_of
from salf.programs.storage import DETECTORS_FOLDER, save
from salf.wording import counted

Tell = Callable[[str], None]
Contestants = Mapping[str, DetectorStep | None]
"""By name: a detector step of one's own, or None for the optimizer of that name."""


def compare(config: CompareConfig, tell: Tell = lambda message: None) -> CompareRecord:
    """Compare into `config.out`. Repeating it resumes, with a higher budget, more seeds or more optimizers too."""
    require_optimizers(*config.optimizers)
    ground = read_ground(config)
    refuse_to_shrink(config)
    cap = WholeCap.of(config)
    with open_run(config.model_copy(update={"max_tokens": None}), default_cap=False) as run:
        run.models.meter.max_tokens, run.models.meter.max_cost = cap
        stored = tomllib.loads((run.folder / CONFIG_FILE).read_text(encoding="utf-8"))
        write_atomically(run.folder / CONFIG_FILE, tomli_w.dumps({**stored, "max_tokens": config.max_tokens}))
        runs = f"{counted(config.runs, 'run')} of at most {counted(config.max_tokens, 'token')}."
        tell(" ".join(filter(None, [runs, "Scoring on test items is extra.", cap.describe()])))
        comparison = Comparison(config, ground, run.models, tell, run.run_id)
        record = comparison.play(dict.fromkeys(config.optimizers))
        if not record.finished:
            comparison.notice(f"The cap on the whole run was reached. To go on, repeat with {cap.remedy}.")
        if falls_short(record, run.folder):
            tell(f"Until then, {run.folder} keeps its earlier results, which cover more seeds.")
            return record
        for name, detector in comparison.detectors.items():
            save(detector, run.folder / DETECTORS_FOLDER / name, config.model)
        write_atomically(run.folder / RESULT_FILE, record.model_dump_json(indent=1))
        report = write_report(run.folder)
        if record.finished:
            for notice in _track(run, record, [report, run.folder / RESULT_FILE]):
                tell(notice)
    return record


class Comparison:
    def __init__(self, config: CompareConfig, ground: Ground, models: Models, tell: Tell, run_id: str = "") -> None:
        self._config, self._ground, self._models, self._tell = config, ground, models, tell
        self._record = CompareRecord(run_id=run_id, config=config.resolved(), simulated=models.simulated)
        self._game = Game(config.game_settings(config.seed), self._hear)
        self._tallies: dict[tuple[str, int], Floats] = {}
        self.detectors: dict[str, dspy.Module] = {}
        """Each run's final program with its fitted threshold, by optimizer and seed, as in `gepa-0`."""

    def play(self, contestants: Contestants) -> CompareRecord:
        """Seed by seed, so that a stop at --max-cost leaves whole seeds, on which all can be compared."""
        config, record = self._config, self._record
        for notice in self._ground.notices:
            self._game.notice(notice)
        with suppress(BudgetReached):
            scorer = self.prepare()
            record.test_counts = {view: len(items) for view, items in scorer.views.items()}
            record.of_rarer_class = min(sum(item.label == label for item in scorer.views[CLEAN]) for label in LABELS)
            for seed in range(config.seed, config.seed + config.seeds):
                record.entries += self.play_seed(scorer, contestants, seed)
            record.finished = True
        for notice in self._models.describe_refusals():
            self._game.notice(notice)
        if record.entries:
            record.standings = standings(record.entries, self._tallies)
            record.saving = saving(record.standings)
        record.tokens_paid, record.cost = self._models.meter.paid.total(), self._models.cost
        return record

    def notice(self, message: str) -> None:
        self._game.notice(message)

    def prepare(self) -> Scorer:
        """The work that all seeds share."""
        if self._config.setting == "detector" and not self._config.rewrites:
            add_fixed_rewrites(self._ground, self._config, self._game)
        self._require_answers()
        return Scorer(self._ground, self._config, self._game)

    def _require_answers(self) -> None:
        """Without one usable verdict, every budget would be spent on a tie at zero."""
        held_out = self._ground.held_out(self._config.val_items, self._config.seed)
        verdicts = self._game.examiner.verdicts(self._ground.start, [item.text for item in held_out])
        if "ok" not in (causes := {verdict.status for verdict in verdicts}):
            raise ModelError(
                f"{self._config.model} gave no usable verdict on {len(verdicts)} held-out items "
                f"({', '.join(sorted(causes))}): give another --model, with a new --out"
            )

    def play_seed(self, scorer: Scorer, contestants: Contestants, seed: int) -> list[Entry]:
        config, ground = self._config, self._ground
        self._tallies[START, seed] = scorer.marks(ground.start, seed).tallies
        held_out = [item.text for item in ground.held_out(config.val_items, seed)]
        self._record.validation_tokens = sum(one.tokens for one in self._game.examiner.verdicts(ground.start, held_out))
        runs = {
            name: run_optimizer(name, seed, config, ground, self._models, self._hear, step)
            for name, step in {**contestants, START: None}.items()
        }
        rewriters = {name: progress.rewriter for name, progress in runs.items() if progress.rewriter}
        if config.setting == "game" or not config.rewrites:
            rewriters[START] = ground.rewriter
        attacks = {name: items for name, rewriter in rewriters.items() if (items := scorer.rewrites_by(rewriter))}
        entries = []
        for name, progress in runs.items():
            entries.append(entry := self._entry(scorer, name, seed, progress))
            entry.against |= {by: scorer.macro_f1(progress.kept[-1][1], seed, items) for by, items in attacks.items()}
            if name != START:
                self._tell(f"Seed {seed}, {name}: {entry.score:.3f} for {entry.tokens_requested:,} tokens.")
        self.detectors |= {f"{name}-{seed}": scorer.fitted(one.kept[-1][1], seed) for name, one in runs.items()}
        return entries

    def _entry(self, scorer: Scorer, name: str, seed: int, progress: Progress) -> Entry:
        final, spent, rewriter = progress.kept[-1][1], progress.meter.tokens, progress.rewriter
        marks = scorer.marks(final, seed)
        self._tallies[name, seed] = marks.tallies
        points, unscored = progress.points(self._config.curve_points, self._config.max_tokens)
        curve = [(tokens, scorer.marks(program, seed).score) for tokens, program in points]
        return Entry(
            optimizer=name,
            seed=seed,
            start_score=curve[0][1],
            score=marks.score,
            gain=score_interval([marks.tallies], [self._tallies[START, seed]]),
            tokens_requested=spent,
            tokens_by_role=progress.meter.by_role(),
            updates=progress.changes_kept,
            curve=curve if curve[-1][0] == spent else [*curve, (spent, marks.score)],
            unscored=unscored,
            against=marks.by_view,
            prompts=instructions_of(final),
            demos=sum(len(predictor.demos) for predictor in final.predictors()),
            examples=examples_of(final),
            rewriter_prompts=instructions_of(rewriter) if rewriter else {},
            kept_starting_rewriter=bool(rewriter and prompts_of(rewriter) == prompts_of(self._ground.rewriter)),
            unusable=scorer.unusable(final),
        )

    def _hear(self, event: Event) -> None:
        if isinstance(event, Notice) and event.message not in self._record.notices:
            self._record.notices.append(event.message)
            self._tell(event.message)


def _track(run: Run, record: CompareRecord, artifacts: list[Path]) -> list[str]:
    children = [
        ChildRun(
            name=f"{entry.optimizer} seed {entry.seed}",
            params={"optimizer": entry.optimizer, "seed": entry.seed},
            metrics={
                **entry.model_dump(include={"score", "start_score", "tokens_requested", "updates"}),
                "curve": entry.curve,
            },
        )
        for entry in record.entries
        if entry.optimizer in record.config["optimizers"]
    ]
    metrics = {f"score_{one.optimizer}": one.score.value for one in record.standings}
    return log_run(run.folder, run.run_id, "compare", record.config, metrics, artifacts, children)
