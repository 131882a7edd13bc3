"""Training, validation and test items, with no story on two sides."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from salf.data.dividing import HELD_OUT_SHARE, Side, by_column, by_groups, pick_groups
from salf.data.duplicates import NEAR_DUPLICATE, near_duplicate_groups
from salf.data.hygiene import by_label, left_out, tidy
from salf.data.items import LABELS, Item
from salf.data.linking import link
from salf.errors import InputError

MIN_PER_CLASS = 10
_MIN_PER_CLASS_ON: dict[Side, int] = {"train": 4, "val": 1, "test": 1}
_WORD_FOR: dict[Side, str] = {"train": "training", "val": "validation", "test": "test"}
_HELD_OUT: tuple[Side, Side] = ("test", "val")
# Texts from one template are all near-duplicates of each other. They can be split only under a stricter measure.
_SIMILARITIES = (NEAR_DUPLICATE, 0.8, 1.0)

Sides = dict[Side, list[Item]]


@dataclass(frozen=True)
class Splits:
    """Ids are unique across all four lists."""

    train: list[Item]
    val: list[Item]
    test: list[Item]
    rewrites: list[Item]
    """Each has, as `source_id`, the id of an item in one of the three lists, and belongs on that item's side."""
    notices: list[str]


def make_splits(
    items: Iterable[Item],
    *,
    val: Iterable[Item] | None = None,
    test: Iterable[Item] | None = None,
    rewrites: Iterable[Item] = (),
    split_by: str | None = None,
    seed: int = 0,
) -> Splits:
    """Tidy `items`, and hold out from them whichever of `val` and `test` is not given.

    Where a story would stand on two sides, the test items keep it, and after them the validation items.
    """
    files, notices = _tidied({"train": items, "val": val, "test": test})
    files, linked, link_notices = link(files, list(rewrites))
    notices += link_notices
    _require(files["train"], MIN_PER_CLASS, "the data")
    for side in _HELD_OUT:
        if side in files:
            _require(files[side], _MIN_PER_CLASS_ON[side], f"the {_WORD_FOR[side]} file")
    if split_by:
        files, column_notices = _split_by_column(files, split_by, seed)
        notices += column_notices
    sides, apart_notices = _split_apart(files, seed)
    ids = {item.id for side in sides.values() for item in side}
    stranded = [rewrite for rewrite in linked if rewrite.source_id not in ids]
    notices += [*apart_notices, *left_out(stranded, "whose original was left out", "rewrite")]
    kept = [rewrite for rewrite in linked if rewrite.source_id in ids]
    return Splits(sides["train"], sides["val"], sides["test"], kept, notices)


def hold_out(items: Sequence[Item], share: float, seed: int = 0) -> tuple[list[Item], list[Item]]:
    """The rest, and about `share` of each class. Near-duplicates, and an item with its rewrites, stay together."""
    for similarity in _SIMILARITIES:
        groups = near_duplicate_groups(items, similarity)
        picked = pick_groups(items, groups, share, seed)
        rest = [item for item, group in zip(items, groups, strict=True) if group not in picked]
        held = [item for item, group in zip(items, groups, strict=True) if group in picked]
        if {item.label for item in rest} == {item.label for item in held}:
            break
    return rest, held


def balanced_sample(items: Sequence[Item], count: int | None, seed: int = 0) -> list[Item]:
    """`count` items (None: all), the classes taking turns until one runs out. A larger count extends a smaller."""
    return classes_in_turn(random.Random(seed).sample(list(items), len(items)))[:count]


def with_both_classes(rewrites: Sequence[Item], originals: Sequence[Item], notice: Callable[[str], None]) -> list[Item]:
    """Test rewrites to score, with the originals of a class that has none: macro-F1 of one class cannot pass .5."""
    present = {item.label for item in rewrites}
    if len(present) != 1:
        return list(rewrites)
    notice(f"Only {rewrites[0].label} test items have rewrites, so they are scored with the other class's originals.")
    return [*rewrites, *(item for item in originals if item.label not in present)]


def classes_in_turn(items: Sequence[Item]) -> list[Item]:
    """`items` with the classes alternating, each in its own order."""
    classes = [[item for item in items if item.label == label] for label in (*LABELS, None)]
    return [item for item in chain.from_iterable(zip_longest(*classes)) if item is not None]


def _tidied(given: Mapping[Side, Iterable[Item] | None]) -> tuple[Sides, list[str]]:
    files: Sides = {}
    notices: list[str] = []
    for side, items in given.items():
        if items is not None:
            kept, found = tidy(items)
            files[side] = [item for item in kept if item.label]
            found += left_out([item for item in kept if not item.label], "with no label")
            notices += [text if side == "train" else f"{_WORD_FOR[side].title()} file: {text}" for text in found]
    return files, notices


def _split_by_column(files: Sides, column: str, seed: int) -> tuple[Sides, list[str]]:
    wanted = [side for side in _HELD_OUT if side not in files]
    if not wanted:
        raise InputError("--split-by has nothing to split when both --val and --test are given: leave one out")
    places, notices = by_column(files["train"], column, wanted, seed)
    divided = _divided(files, places)
    if not any(side in divided for side in wanted):
        raise InputError(f"--split-by {column} holds nothing out: it needs a column with several dates or values")
    for side, side_items in divided.items():
        _require(side_items, _MIN_PER_CLASS_ON[side], f"split by {column!r}, the {_WORD_FOR[side]} side")
    lacking = [_WORD_FOR[side] for side in wanted if side not in divided]
    return divided, [*notices, *(f"{column!r} gives no {word} items, so they are drawn at random." for word in lacking)]


def _split_apart(files: Sides, seed: int) -> tuple[Sides, list[str]]:
    """Draw the sides that `files` lacks, and leave out the items whose story a later side has."""
    wanted = [side for side in _HELD_OUT if side not in files]
    everything = [item for file in files.values() for item in file]
    for similarity in _SIMILARITIES:
        groups = near_duplicate_groups(everything, similarity)
        group_of = {item.id: group for item, group in zip(everything, groups, strict=True)}
        sides, notices = _without_overlap(files, group_of)
        pool = sides["train"]
        sides = _divided(sides, by_groups(pool, [group_of[item.id] for item in pool], wanted, seed))
        if all(_has(sides.get(side, []), least) for side, least in _MIN_PER_CLASS_ON.items()):
            break
    for side, least in _MIN_PER_CLASS_ON.items():
        _require(sides.get(side, []), least, f"with copies and rewrites kept on one side, the {_WORD_FOR[side]} side")
    if similarity != NEAR_DUPLICATE:
        measure = "exact copies" if similarity == 1 else f"texts that are {similarity:.0%} alike"
        notices.append(
            f"The texts are too alike to keep all near-duplicates on one side, so only {measure} were. "
            "Held-out scores will be too high."
        )
    notices += [
        f"Near-duplicates are so common that only {len(sides[side]):,} {_WORD_FOR[side]} items could be held out."
        for side in wanted
        if len(sides[side]) < HELD_OUT_SHARE * len(pool) / 2
    ]
    return sides, notices


def _without_overlap(files: Sides, group_of: Mapping[str, int]) -> tuple[Sides, list[str]]:
    sides = dict(files)
    notices: list[str] = []
    pairs: list[tuple[Side, Side]] = [("train", "test"), ("val", "test"), ("train", "val")]
    for earlier, later in pairs:
        if earlier in sides and later in sides:
            claimed = {group_of[item.id] for item in sides[later]}
            overlap = [item for item in sides[earlier] if group_of[item.id] in claimed]
            sides[earlier] = [item for item in sides[earlier] if group_of[item.id] not in claimed]
            reason = f"with a near-duplicate among the {_WORD_FOR[later]} items"
            notices += left_out(overlap, reason, f"{_WORD_FOR[earlier]} item")
    return sides, notices


def _divided(files: Sides, places: Sequence[Side]) -> Sides:
    """`files`, with each training item moved to its place."""
    sides: Sides = {side: [] if side == "train" else list(file) for side, file in files.items()}
    for item, side in zip(files["train"], places, strict=True):
        sides.setdefault(side, []).append(item)
    return sides


def _has(items: Sequence[Item], least: int) -> bool:
    counts = Counter(item.label for item in items)
    return all(counts[label] >= least for label in LABELS)


def _require(items: Sequence[Item], least: int, what: str) -> None:
    if not _has(items, least):
        lack = "one class only" if len({item.label for item in items}) == 1 else "too few items"
        raise InputError(f"{what} has {lack} ({by_label(items)}): it needs at least {least} of each class")
