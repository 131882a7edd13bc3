"""Which items are reported on, which tune the rewriter, and which train the baselines. No story serves twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from salf.data.duplicates import near_duplicate_groups
from salf.data.hygiene import by_label, tidy
from salf.data.items import LABELS, Item, Label
from salf.data.linking import link
from salf.data.reading import read_items, read_rewrites
from salf.data.splits import balanced_sample, hold_out
from salf.errors import InputError
from salf.experiments.stress.config import LIVE_ITEMS, StressConfig
from salf.text import excerpt

STUDIED_PER_ROUND = 8
_TUNING_SHARE = 0.35
_VALIDATION_SHARE = 0.2


@dataclass
class StressItems:
    reported: list[Item] = field(default_factory=list)
    tuning: list[Item] = field(default_factory=list)
    train: list[Item] = field(default_factory=list)
    val: list[Item] = field(default_factory=list)
    recorded: list[list[Item]] = field(default_factory=list)
    """By file, the rewrites of the reported items."""
    notices: list[str] = field(default_factory=list)

    def counts(self) -> dict[str, dict[Label, int]]:
        uses = {"reported": self.reported, "tuning": self.tuning, "training": [*self.train, *self.val]}
        return {
            use: {label: sum(item.label == label for item in items) for label in LABELS}
            for use, items in uses.items()
            if items
        }


def gather_items(config: StressConfig, *, for_baselines: bool) -> StressItems:
    found = StressItems()
    items, found.notices = tidy(read_items(config.data, config))
    _require_both_classes(items, 1, config.data)
    found.recorded = [_read_rewrites(file, items, config, found.notices) for file in config.rewrites]
    if for_baselines or config.train:
        items = _set_training_aside(items, config, found)
    if config.is_live:
        _choose_live_items(items, config, found)
        return found
    rewritten = {rewrite.source_id for file in found.recorded for rewrite in file}
    paired = [item for item in items if item.id in rewritten]
    # Where one class was never rewritten, as in the paper, its originals are still needed for the F1 scores.
    paired += [item for item in items if item.label not in {each.label for each in paired}]
    if len(paired) < len(items):
        found.notices.append(f"Left out {len(items) - len(paired):,} items that no file has a rewrite of.")
    found.reported = balanced_sample(paired, config.max_items, config.seed) if config.max_items else paired
    ids = {item.id for item in found.reported}
    found.recorded = [[rewrite for rewrite in file if rewrite.source_id in ids] for file in found.recorded]
    for name, file in zip(config.rewrites, found.recorded, strict=True):
        if not file:
            raise InputError(f"{name} rewrites none of the reported items: raise --max-items, or give --train")
    return found


def _read_rewrites(file: str, items: Sequence[Item], config: StressConfig, notices: list[str]) -> list[Item]:
    read = read_rewrites(file, config)
    try:
        _, linked, link_notices = link({"test": items}, read)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if not linked:
        raise InputError(f"{file}: no source_id in it is the id of an item in {config.data} with the same label")
    notices += [f"{file}: {notice}" for notice in link_notices]
    return linked


def _set_training_aside(items: list[Item], config: StressConfig, found: StressItems) -> list[Item]:
    if config.train:
        training, notices = tidy(read_items(config.train, config))
        found.notices += [f"Training file: {notice}" for notice in notices]
        _require_both_classes(training, 2, config.train)
        groups = near_duplicate_groups([*(replace(i, id=f"train:{i.id}", source_id=None) for i in training), *items])
        trained = set(groups[: len(training)])
        if seen := sum(group in trained for group in groups[len(training) :]):
            found.notices.append(
                f"{seen:,} of the {len(items):,} items nearly duplicate a training item, which flatters the baselines."
            )
    else:
        _require_both_classes(items, 6, f"{config.data}, half of which must train the baselines,")
        training, items = hold_out(items, 0.5, config.seed)
        found.notices.append(
            f"With no --train, {len(training):,} of the items train the baselines; all targets are tested on the rest."
        )
    if config.val:
        found.train, found.val = training, tidy(read_items(config.val, config))[0]
    else:
        found.train, found.val = hold_out(training, _VALIDATION_SHARE, config.seed)
    return items


def _choose_live_items(items: list[Item], config: StressConfig, found: StressItems) -> None:
    if config.rounds > 1:
        _require_both_classes(items, 3, f"{config.data}, part of which must tune the rewriter (or give --rounds 1),")
        wanted = config.tune_items + STUDIED_PER_ROUND * (config.rounds - 1)
        items, tuning = hold_out(items, _TUNING_SHARE, config.seed)
        found.tuning = balanced_sample(tuning, wanted, config.seed)
    # Every target reads the excerpt that gets rewritten, so that no loss comes from shortening.
    sample = balanced_sample(items, config.max_items or LIVE_ITEMS, config.seed)
    found.reported = [replace(item, text=excerpt(item.text, config.read_words)) for item in sample]


def _require_both_classes(items: Sequence[Item], least: int, what: str) -> None:
    if any(sum(item.label == label for item in items) < least for label in LABELS):
        raise InputError(f"{what} needs at least {least} of each class, but has {by_label(items)}")
