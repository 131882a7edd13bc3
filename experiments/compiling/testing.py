"""Scores the test items, once, when nothing can change any more."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import dspy

from salf.data.items import LABELS, Item
from salf.data.splits import balanced_sample, with_both_classes
from salf.experiments.compiling.record import CompileRecord, Mistake, TestScore
from salf.metrics.classification import scores
from salf.metrics.intervals import macro_f1_interval, paired_gain
from salf.optimizers.adversarial import Outcome
from salf.optimizers.attack import announce, balanced_valid, note_rewrites, rewrite_items
from salf.optimizers.contest import Material
from salf.optimizers.game import Game
from salf.programs.cascade import Cascade
from salf.programs.fidelity.gate import FidelityGate
from salf.programs.rewriter import UNMET_STYLE, Rewriter
from salf.text import excerpt

MISTAKES_PER_CLASS = 8
_FEWEST_REWRITES = 4


class TestBench:
    """Adds scores to the record one by one, the cheapest first, so that a budget stop keeps what it can."""

    __test__ = False

    def __init__(self, record: CompileRecord, test: Material, game: Game) -> None:
        self._record, self._test, self._game = record, test, game

    def score_screen_alone(self, cascade: Cascade) -> None:
        for view, items in (("clean", self._test.originals), ("rewritten", self._scorable(self._test.rewrites))):
            if items:
                self._note_mistakes(items, self._score("result", view, cascade, items))

    def score(self, outcome: Outcome, most_items: int) -> None:
        """A cascade is scored on every test item; what a model must read in full, on `most_items` of them."""
        seed = outcome.game.settings.seed
        sample = balanced_sample(self._test.originals, most_items, seed)
        self._score_view(outcome, "clean", self._test.originals, sample)
        made = self._rewrite(outcome, sample)
        rewritten = [*made, *self._test.rewrites]
        if len(rewritten) < _FEWEST_REWRITES:
            outcome.game.notice("Too few rewrites of the test items passed the fidelity gate to score them.")
            return
        rewritten = self._scorable(rewritten)
        self._score_view(outcome, "rewritten", rewritten, balanced_sample(rewritten, most_items, seed))

    def _scorable(self, rewrites: list[Item]) -> list[Item]:
        return with_both_classes(rewrites, self._test.originals, self._game.notice)

    def _rewrite(self, outcome: Outcome, items: list[Item]) -> list[Item]:
        """Half by the optimized rewriter, half by one that the detector never met."""
        half = len(items) // 4 * 2
        unmet = Rewriter(UNMET_STYLE, outcome.rewriter.read_words)
        # One gate for every optimizer, so that their scores can be set side by side.
        game = replace(outcome.game, gate=FidelityGate(entailment_model=outcome.game.gate.entailment_model))
        made = []
        for rewriter, part in ((unmet, items[:half]), (outcome.rewriter, items[half:])):
            attacks = rewrite_items(game, rewriter, part)
            announce(game, attacks, held_out=True)
            note_rewrites(outcome.detector, attacks)
            made += balanced_valid(attacks)
        return made

    def _score_view(self, outcome: Outcome, view: str, items: list[Item], sample: list[Item]) -> None:
        detector = outcome.detector
        if isinstance(detector, Cascade):
            screen = detector.deepcopy()
            screen.routes = []
            self._score("screen", view, screen, items)
        else:
            items = sample
        verdicts = self._score("result", view, detector, items)
        result = self._record.test[-1]
        self._note_mistakes(items, verdicts)
        after = {item.id: verdict.label for item, verdict in zip(items, verdicts, strict=True)}
        before = [verdict.label for verdict in self._score("start", view, outcome.start, sample)]
        truth, sources = [item.label for item in sample], [item.source for item in sample]
        result.gain = paired_gain(truth, before, [after[item.id] for item in sample], sources)
        if isinstance(detector, Cascade):
            debated = self._score("debate", view, detector.debate, sample)
            # Where the screen was wrong by itself, what the debate said of the item is still worth reading.
            transcripts = {item.id: verdict.transcript for item, verdict in zip(sample, debated, strict=True)}
            for mistake in self._record.mistakes:
                mistake.transcript = mistake.transcript or transcripts.get(mistake.id, "")

    def _score(self, name: str, view: str, detector: dspy.Module, items: Sequence[Item]) -> list[dspy.Prediction]:
        texts = [item.text for item in items]
        if isinstance(detector, Cascade) and detector.screen:
            detector.screen.read(texts, remember=True)  # so that a second compile encodes nothing
        verdicts = self._game.examiner.verdicts(detector, texts, explain=name == "result")
        truth, labels = [item.label for item in items], [verdict.label for verdict in verdicts]
        found = scores(truth, labels)
        self._record.test.append(
            TestScore.model_validate(
                {
                    **found.model_dump(),
                    "program": name,
                    "items": view,
                    "macro_f1": macro_f1_interval(truth, labels, [item.source for item in items]),
                    "statuses": Counter(verdict.model_status or verdict.status for verdict in verdicts),
                    "tokens_per_item": fmean(verdict.get("tokens", 0) for verdict in verdicts),
                }
            )
        )
        return verdicts

    def _note_mistakes(self, items: Sequence[Item], verdicts: Sequence[dspy.Prediction]) -> None:
        noted = {mistake.id for mistake in self._record.mistakes}
        judged = [(item, verdict) for item, verdict in zip(items, verdicts, strict=True) if item.id not in noted]
        for label in LABELS:
            wrong = [(item, verdict) for item, verdict in judged if item.label == label != verdict.label]
            self._record.mistakes += [
                Mistake(
                    id=item.id,
                    label=label,
                    verdict=verdict.label,
                    status=verdict.status,
                    p_fake=verdict.p_fake,
                    source_id=item.source_id,
                    synthetic=item.source_id is not None,
                    text=excerpt(item.text),
                    reason=verdict.reason,
                    transcript=verdict.transcript,
                )
                for item, verdict in wrong[:MISTAKES_PER_CLASS]
            ]
