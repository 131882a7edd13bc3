"""How each stock optimizer is set up. The sizes are the best of those in docs/search.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dspy

from salf.data.splits import balanced_sample
from salf.optimizers.stock.course import Course, metric, metric_with_feedback

_DEMOS = 2
_CANDIDATES = 4


@dataclass(frozen=True)
class Sizes:
    val_items: int = 64
    """The most held-out items on which a candidate is scored."""
    gepa_batches: float = 4 / 3
    """The examples in one of GEPA's reflections, in units of `batch_items`."""
    mipro_batches: float = 4
    """The examples from which MIPROv2 summarises the data."""


TUNED_SIZES = {"gepa": Sizes(val_items=16)}


class _InOrder:
    """GEPA's minibatches: the class-balanced runs in which examples are marked, one after another."""

    def __init__(self, size: int) -> None:
        self._size, self._drawn = size, -1

    def next_minibatch_ids(self, loader: Any, state: Any) -> list[int]:
        self._drawn += 1
        start = self._drawn % (len(loader) // self._size) * self._size
        return list(range(start, start + self._size))


def gepa(course: Course, sizes: Sizes) -> None:
    from dspy.teleprompt.gepa import InstructionProposer

    size = _count(course, sizes.gepa_batches)
    items = balanced_sample(course.train, None, course.seed)
    in_turns = 2 * min(sum(item.is_fake for item in items), sum(not item.is_fake for item in items))
    dspy.GEPA(
        metric_with_feedback,
        max_metric_calls=len(course.held_out) + course.game.settings.steps * (2 * size + len(course.held_out)),
        reflection_lm=course.teacher(),
        reflection_minibatch_size=None,
        # Its default is a JSON adapter, which small models cannot follow.
        instruction_proposer=InstructionProposer(adapter=course.adapter),
        num_threads=1,
        seed=course.seed,
        gepa_kwargs={"batch_sampler": _InOrder(size)},
    ).compile(course.student, trainset=course.examples(items[: max(size, in_turns)], size), valset=course.held_out)


def mipro(course: Course, sizes: Sizes) -> None:
    size = _count(course, sizes.mipro_batches)
    demos = course.game.settings.examples if course.task.side == "detector" else 0
    dspy.MIPROv2(
        metric,
        prompt_model=course.teacher(),
        max_bootstrapped_demos=demos,
        max_labeled_demos=demos,
        auto=None,
        num_candidates=_CANDIDATES,
        num_threads=1,
        seed=course.seed,
    ).compile(
        course.student,
        trainset=course.examples(balanced_sample(course.train, size, course.seed), 1),
        valset=course.held_out,
        num_trials=_CANDIDATES + 2,
        minibatch=False,
        program_aware_proposer=False,  # two more calls a candidate, to describe a program of one step
        view_data_batch_size=size,
    )


def simba(course: Course, sizes: Sizes) -> None:
    batch = _one_batch(course, marked_together=True)
    optimizer = dspy.SIMBA(
        metric=metric_with_feedback,
        bsize=len(batch),
        num_candidates=_CANDIDATES - 1,
        max_steps=2,
        max_demos=_DEMOS,
        prompt_model=course.teacher(),
        num_threads=1,
    )
    # SIMBA holds nothing out, so its choice is validated here.
    course.validate(optimizer.compile(course.student, trainset=batch, seed=course.seed).program)


def copro(course: Course, sizes: Sizes) -> None:
    optimizer = dspy.COPRO(prompt_model=course.teacher(), metric=metric, breadth=_CANDIDATES, depth=2)
    optimizer.compile(course.student, trainset=course.held_out, eval_kwargs={"num_threads": 1})


def bootstrap(course: Course, sizes: Sizes) -> None:
    dspy.BootstrapFewShotWithRandomSearch(
        metric,
        max_bootstrapped_demos=_DEMOS,
        max_labeled_demos=2 * _DEMOS,
        num_candidate_programs=_CANDIDATES,
        num_threads=1,
    ).compile(course.student, trainset=_one_batch(course, marked_together=False), valset=course.held_out)


def _count(course: Course, batches: float) -> int:
    return min(2 * max(1, round(batches * course.game.settings.batch_items / 2)), len(course.train))


def _one_batch(course: Course, *, marked_together: bool) -> list[dspy.Example]:
    items = balanced_sample(course.train, course.game.settings.batch_items, course.seed)
    return course.examples(items, len(items) if marked_together else 1)


RECIPES: dict[str, Callable[[Course, Sizes], None]] = {
    recipe.__name__: recipe for recipe in (gepa, mipro, simba, copro, bootstrap)
}
