"""A stock optimizer on either side of the game."""

from collections.abc import Sequence

import dspy

from salf.data.items import Item
from salf.optimizers.attack import Attack
from salf.optimizers.contest import DetectorStep
from salf.optimizers.game import Game, Keep
from salf.optimizers.hardening import RewriterStep
from salf.optimizers.small_teacher import class_hints
from salf.optimizers.stock.course import Course
from salf.optimizers.stock.recipes import RECIPES, TUNED_SIZES, Sizes
from salf.optimizers.stock.tasks import Detecting, Rewriting
from salf.text import DEFAULT_READ_WORDS


def stock_steps(name: str, sizes: Sizes | None = None) -> tuple[DetectorStep, RewriterStep]:
    """The detector's step and the rewriter's step for gepa, mipro, simba, copro or bootstrap."""
    recipe, chosen = RECIPES[name], sizes or TUNED_SIZES.get(name, Sizes())

    def optimize(course: Course) -> None:
        try:
            with course.running():
                recipe(course, chosen)
        except dspy.AdapterParseError, dspy.ContextWindowExceededError:
            course.game.notice(f"The teacher gave {name} no usable proposal for the {course.task.side}.")

    def detector_step(game: Game, program: dspy.Module, train: Sequence[Item], val: Sequence[Item], keep: Keep) -> None:
        held_out = val[: game.settings.stock_val_items or chosen.val_items]
        words_read = getattr(program, "read_words", DEFAULT_READ_WORDS)
        hints = class_hints(game, train, words_read) if name == "gepa" else {}
        optimize(Course(game, Detecting(game, hints), program, train, held_out, keep))

    def rewriter_step(
        game: Game,
        rewriter: dspy.Module,
        detector: dspy.Module,
        attacks: Sequence[Attack],
        held_out: Sequence[Attack],
        keep: Keep,
    ) -> None:
        train, held = [one.item for one in attacks], [one.item for one in held_out]
        optimize(Course(game, Rewriting(game, detector), rewriter, train, held, keep))

    return detector_step, rewriter_step
