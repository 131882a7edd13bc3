"""One optimizer's run at one seed, until its budget is spent."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import dspy

from salf.errors import BudgetReached
from salf.experiments.comparing.config import START, CompareConfig
from salf.experiments.comparing.material import Ground
from salf.models.meter import Meter
from salf.models.roles import Models
from salf.optimizers.adversarial import AdversarialTeleprompter
from salf.optimizers.contest import DetectorStep
from salf.optimizers.events import Listener
from salf.optimizers.game import Game
from salf.optimizers.rule_search import search_rules

# No useful step is cheaper. It bounds an optimizer that has stopped spending because it repeats itself.
_CHEAPEST_STEP_TOKENS = 500
_NEVER_CONVERGED = -2.0


@dataclass
class Progress:
    meter: Meter
    kept: list[tuple[int, dspy.Module]]
    """Each program that it would have returned, with the tokens requested by then. The start comes first."""
    rewriter: dspy.Module | None = None
    """Its last rewriter, if it played the game."""

    def keep(self, program: dspy.Module) -> None:
        if _prompts(program) != _prompts(self.kept[-1][1]):  # a refitted threshold is no new program
            self.kept.append((self.meter.tokens, program))

    @property
    def changes_kept(self) -> int:
        """Going back to an earlier program undoes the changes since."""
        path: list[list[object]] = []
        for _, program in self.kept:
            prompts = _prompts(program)
            path[path.index(prompts) if prompts in path else len(path) :] = [prompts]
        return len(path) - 1

    def points(self, most: int, budget: int) -> tuple[list[tuple[int, dspy.Module]], int]:
        """The programs to score, and how many are left out. Of too many, the last in each equal part of the budget."""
        later = list(dict(self.kept[1:]).items())  # of programs kept at one token count, the last
        scored = later if len(later) <= most else [*{-(-one[0] * most // budget): one for one in later}.values()]
        return [self.kept[0], *scored], len(later) - len(scored)


def run_optimizer(
    name: str,
    seed: int,
    config: CompareConfig,
    ground: Ground,
    models: Models,
    listener: Listener,
    step: DetectorStep | None = None,
) -> Progress:
    """`step` stands in for the named optimizer's own. Raises BudgetReached only for a cap on the whole run."""
    with _on_own_budget(models, config.max_tokens) as meter:
        progress = Progress(meter, [(0, ground.start)])
        most_steps = 1 + config.max_tokens // _CHEAPEST_STEP_TOKENS
        if name == "paper" or (config.setting == "game" and name != START):
            settings = config.game_settings(seed, optimizer=name, rounds=most_steps, epsilon=_NEVER_CONVERGED)
            _play_game(ground, progress, listener, settings.model_dump())
        elif name != START:
            game = Game(config.game_settings(seed, steps=most_steps), listener)
            _improve_detector(step or detector_step(name), game, ground, progress)
    return progress


def detector_step(name: str) -> DetectorStep:
    if name == "salf":
        return search_rules
    from salf.optimizers.stock import stock_steps

    return stock_steps(name)[0]


@contextmanager
def _on_own_budget(models: Models, max_tokens: int) -> Iterator[Meter]:
    part = models.allowing(max_tokens)
    with part.active(), suppress(BudgetReached):
        yield part.meter
    if models.meter.refused:
        raise BudgetReached("the cap on the whole run is reached")


def _improve_detector(step: DetectorStep, game: Game, ground: Ground, progress: Progress) -> None:
    """An optimizer that ends under its budget starts again from its best program."""
    train, held_out = ground.training(), ground.held_out(game.settings.val_items, game.settings.seed)
    spent = -1
    while progress.meter.tokens > spent:
        spent = progress.meter.tokens
        game.round += 1
        step(game, progress.kept[-1][1], train, held_out, progress.keep)


def _play_game(ground: Ground, progress: Progress, listener: Listener, settings: dict[str, object]) -> None:
    teleprompter = AdversarialTeleprompter(ground.rewriter, listener=listener, watch=progress.keep, **settings)
    teleprompter.compile(ground.start, trainset=ground.train.items, valset=ground.val.items)
    assert teleprompter.outcome is not None
    progress.rewriter = teleprompter.outcome.rewriter


def _prompts(program: dspy.Module) -> list[object]:
    return [(one.signature.instructions, one.demos) for one in program.predictors()]
