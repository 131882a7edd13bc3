"""What every optimizer is given alike."""

from dataclasses import dataclass, replace

import dspy

from salf.data.hygiene import text_key
from salf.data.items import Item
from salf.data.reading import read_rewrites
from salf.data.splits import balanced_sample
from salf.errors import InputError
from salf.experiments.comparing.config import CompareConfig
from salf.experiments.compiling.material import one_sided_rewrites, read_sides, starting_detector
from salf.optimizers.attack import balanced_valid, rewrite_items
from salf.optimizers.contest import Material
from salf.optimizers.game import Game
from salf.programs.rewriter import Rewriter
from salf.text import excerpt

_REWRITTEN_BATCHES = 4


@dataclass(frozen=True)
class Ground:
    start: dspy.Module
    rewriter: Rewriter
    train: Material
    val: Material
    test: Material
    """Its rewrites are those of --test-rewrites alone."""
    notices: list[str]

    def training(self) -> list[Item]:
        return [*self.train.originals, *_one_rewrite_each(self.train, 0)]

    def held_out(self, count: int, seed: int) -> list[Item]:
        """Half are rewrites, as in the score. Drawn from one pool, the few rewrites of a large set would be missed."""
        rewrites = _one_rewrite_each(self.val, seed)
        rewrites = balanced_sample(rewrites, max(count // 4 * 2, count - len(self.val.originals)), seed)
        originals = balanced_sample(self.val.originals, count - len(rewrites), seed + 1)
        return balanced_sample([*originals, *rewrites], None, seed)


def read_ground(config: CompareConfig) -> Ground:
    """All bad input is refused here, before a model is called."""
    compile_config = config.as_compile()
    sides = read_sides(compile_config)
    unmet = {text_key(item.text) for file in config.test_rewrites for item in read_rewrites(file, config)}

    def side(items: list[Item], *, is_test: bool) -> Material:
        whole = Material.of(items)
        rewrites = [item for item in whole.rewrites if (text_key(item.text) in unmet) == is_test]
        return Material(*([_as_read(item, config) for item in part] for part in (whole.originals, rewrites)))

    test = side(sides.test, is_test=True)
    if config.test_rewrites and not test.rewrites:
        raise InputError("no row of --test-rewrites has the source_id of a test item: give their originals as --test")
    train, val = side(sides.train, is_test=False), side(sides.val, is_test=False)
    rewriter = Rewriter(read_words=config.read_words)
    notices = [*sides.notices, *one_sided_rewrites(train.rewrites)]
    return Ground(starting_detector(compile_config), rewriter, train, val, test, notices)


def add_fixed_rewrites(ground: Ground, config: CompareConfig, game: Game) -> None:
    """Have the starting rewriter restyle some items, once for all optimizers and on nobody's budget."""
    for side, count in ((ground.train, _REWRITTEN_BATCHES * config.batch_items), (ground.val, 2 * config.val_items)):
        items = balanced_sample(side.originals, count, config.seed)
        side.rewrites.extend(balanced_valid(rewrite_items(game, ground.rewriter, items)))
    if not ground.train.rewrites:
        game.notice("Too few rewrites passed the fidelity gate, so the optimizers met none. Give --rewrites.")


def _one_rewrite_each(side: Material, seed: int) -> list[Item]:
    return list({item.source: item for item in balanced_sample(side.rewrites, None, seed)}.values())


def _as_read(item: Item, config: CompareConfig) -> Item:
    return replace(item, text=excerpt(item.text, config.read_words))
