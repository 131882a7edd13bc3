"""The student, examples and metric that a stock optimizer is given, and the best program that it has found.

Every optimizer gets the examiner's memory and concurrency, and can be stopped at any call without losing its best.
"""

import io
import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from statistics import fmean
from typing import Any

import dspy

from salf.data.items import Item
from salf.errors import SalfError, Unanswered
from salf.models.adapter import ArticleFirstAdapter
from salf.models.asking import role_lm
from salf.models.metered import Halt, as_metered, tallying, unstoppable_halts
from salf.models.parallel import parallel_map
from salf.models.replies import is_refusal
from salf.optimizers.game import Game, Keep
from salf.optimizers.small_teacher import SmallTeacherAdapter
from salf.optimizers.stock.tasks import Mark, Task
from salf.programs.prompts import instructions_of
from salf.programs.verdicts import terse
from salf.text import DEFAULT_READ_WORDS, count_words, excerpt

Steps = list[tuple[str, dict[str, Any], dspy.Prediction]]
"""A trace with roles in place of predictors, so that it fits any copy of the program."""

_HOSTED_TEACHER_TOKENS = 1024
_IN_PROCESS_TEACHER_TOKENS = 128


class Student(dspy.Module):
    """Runs `program` on one news item."""

    def __init__(self, program: dspy.Module, course: Course) -> None:
        super().__init__()
        self.program, self.course = program, course

    def forward(self, text: str) -> dspy.Prediction:
        return self.course.answer(self.program, text)


def metric(gold: Any, pred: Any, trace: Any = None) -> float:
    """DSPy passes a trace when it is choosing demos."""
    return float(pred.score if trace is None else pred.is_demo)


def metric_with_feedback(gold: Any, pred: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
    return dspy.Prediction(score=pred.score, feedback=pred.feedback)


class Course:
    def __init__(
        self, game: Game, task: Task, program: dspy.Module, train: Sequence[Item], held: Sequence[Item], keep: Keep
    ) -> None:
        self.game, self.task, self.train = game, task, train
        self.student = Student(program.deepcopy(), self)
        self.adapter = SmallTeacherAdapter() if task.side == "detector" else ArticleFirstAdapter()
        self.seed = game.seed("stock", task.side)
        self.held_out = [task.example(item, item.text) for item in held]
        self._held, self._keep, self._best = held, keep, program
        self._read_words = getattr(program, "read_words", DEFAULT_READ_WORDS)
        self._held_places = {item.text: place for place, item in enumerate(held)}
        self._batches: dict[str, tuple[Sequence[Item], int]] = {}
        self._marks: dict[tuple[str, tuple[str, ...]], list[Mark]] = {}
        self._traces: dict[tuple[str, str], Steps] = {}
        self._streams = sys.stdout, sys.stderr
        self._held_scores = {_state(program): task.scores(program, held)}
        self._to_beat = max(task.chance, fmean(self._held_scores[_state(program)]))

    def __deepcopy__(self, memo: object) -> Course:
        return self

    def examples(self, items: Sequence[Item], batch_size: int) -> list[dspy.Example]:
        """Training examples, each marked within its own run of `batch_size`. They hold only the words that are read."""
        examples = []
        for place, item in enumerate(items):
            text, start = excerpt(item.text, self._read_words), place - place % batch_size
            self._batches[text] = (items[start : start + batch_size], place - start)
            examples.append(self.task.example(item, text))
        return examples

    def teacher(self) -> dspy.BaseLM:
        lm = as_metered(role_lm("teacher"))
        # A small model fills whatever room it is given, slowly.
        room = _IN_PROCESS_TEACHER_TOKENS if lm.in_process else _HOSTED_TEACHER_TOKENS
        room += 2 * max(map(count_words, instructions_of(self._best).values()))
        return lm.copy(max_tokens=room, temperature=1.0, rollout_id=self.seed)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Stock optimizers print to both streams. They get one thread, since batches are judged at once here."""
        with (
            unstoppable_halts(),
            dspy.context(lm=role_lm(self.task.role), adapter=self.adapter),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield

    def answer(self, program: dspy.Module, text: str) -> dspy.Prediction:
        try:
            if text not in self._batches:
                return dspy.Prediction(**Mark(self.validate(program)[self._held_places[text]], "", False)._asdict())
            return self._study(program, *self._batches[text])
        except Exception as error:  # a stock optimizer would score it as zero
            raise Halt(error if isinstance(error, SalfError) else SalfError(f"the program failed: {error!r}")) from None

    def validate(self, program: dspy.Module) -> list[float]:
        """Score `program` on the held-out items, and hand it over if it is the best so far."""
        state = _state(program)
        if state not in self._held_scores:
            with dspy.context(trace=None):
                self._held_scores[state] = self.task.scores(program, self._held)
            score = fmean(self._held_scores[state])
            name = "auc" if self.task.side == "detector" else "reward_g"
            why = f"it scored {score:.3f} on {len(self._held)} held-out items, against {self._to_beat:.3f}"
            with redirect_stdout(self._streams[0]), redirect_stderr(self._streams[1]):
                won = score > self._to_beat and not self._holds_refusal(program)
                self.game.tried(self.task.side, self._best, program, accepted=won, why=why, rewards={name: score})
                if won:
                    self._best, self._to_beat = program.deepcopy(), score
                    self._keep(self._best)
        return self._held_scores[state]

    def _holds_refusal(self, program: dspy.Module) -> bool:
        """Stock optimizers take one for a proposal, and on a few items it can win by luck."""
        return any(map(is_refusal, {*instructions_of(program).values()} - {*instructions_of(self._best).values()}))

    def _study(self, program: dspy.Module, batch: Sequence[Item], place: int) -> dspy.Prediction:
        state, texts = _state(program), tuple(item.text for item in batch)
        if (state, texts) not in self._marks:
            self.game.studied.update(item.source for item in batch)
            parallel_map(lambda item: self._trace(program, state, item), {item.text: item for item in batch}.values())
            with dspy.context(trace=None):
                self._marks[state, texts] = self.task.marks(program, batch)
        if dspy.settings.trace is not None:
            predictors = dict(program.named_predictors())
            steps = self._traces[state, texts[place]]
            dspy.settings.trace.extend((predictors[role], dict(inputs), outputs) for role, inputs, outputs in steps)
        return dspy.Prediction(**self._marks[state, texts][place]._asdict())

    def _trace(self, program: dspy.Module, state: str, item: Item) -> None:
        if (state, item.text) in self._traces:
            return
        trace: list[tuple[dspy.Predict, dict[str, Any], dspy.Prediction]] = []
        with dspy.context(trace=trace):
            with tallying() as calls:
                self.task.run(program, item)
            if not calls:  # the examiner remembered the answer, but keeps no traces
                with terse(), suppress(Unanswered, dspy.AdapterParseError):
                    program(text=item.text)
        roles = {id(predictor): role for role, predictor in program.named_predictors()}
        self._traces[state, item.text] = [
            (roles[id(predictor)], _filled(inputs), dspy.Prediction(**_filled(outputs, predictor.signature.fields)))
            for predictor, inputs, outputs in trace
            if id(predictor) in roles
        ]


def _filled(values: Any, names: Container[str] | None = None) -> dict[str, Any]:
    """Empty fields would only cost the teacher tokens."""
    return {name: value for name, value in values.items() if value not in (None, "") and name in (names or values)}


def _state(program: dspy.Module) -> str:
    return repr([(one.signature.instructions, [dict(demo) for demo in one.demos]) for one in program.predictors()])
