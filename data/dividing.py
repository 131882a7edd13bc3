"""Ways to divide items into training, validation and test items."""

import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Literal

from salf.data.columns import cell_text, column_name, listed
from salf.data.dates import moments
from salf.data.items import LABELS, Item, Label
from salf.errors import InputError

Side = Literal["train", "val", "test"]
HELD_OUT_SHARE = 0.15
_SIDE_NAMES: dict[str, Side] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def pick_groups(items: Sequence[Item], groups: Sequence[Hashable], share: float, seed: int) -> set[Hashable]:
    """Whole groups, drawn at random, that hold about `share` of each class, and some of it where they can."""
    members: defaultdict[Hashable, Counter[Label | None]] = defaultdict(Counter)
    for item, group in zip(items, groups, strict=True):
        members[group][item.label] += 1
    totals = {label: _divisible([counts[label] for counts in members.values()]) for label in (*LABELS, None)}
    order = list(members)
    random.Random(seed).shuffle(order)
    picked: set[Hashable] = set()
    held: Counter[Label | None] = Counter()
    for group in order:
        # The change in squared distance from the wanted counts, with a small class weighing as much as a large one.
        change = sum(
            count * (count + 2 * (held[label] - share * totals[label])) / totals[label] ** 2
            for label, count in members[group].items()
        )
        if change <= 0:
            picked.add(group)
            held += members[group]
    for label in totals:
        bearers = [group for group in order if members[group][label]]
        if share > 0 and not held[label] and len(bearers) > 1:
            smallest = min(bearers, key=lambda group: members[group].total())
            picked.add(smallest)
            held += members[smallest]
    return picked


def _divisible(sizes: Sequence[int]) -> int:
    """The items that a share is taken of. If one group held most, the first side drawn would take all the others."""
    return max(1, min(sum(sizes), 2 * (sum(sizes) - max(sizes, default=0))))


def by_groups(items: Sequence[Item], groups: Sequence[Hashable], wanted: Sequence[Side], seed: int) -> list[Side]:
    """The side of each item, with `HELD_OUT_SHARE` on each `wanted` side and no group divided."""
    sides: list[Side] = ["train"] * len(items)
    for side in wanted:
        rest = [index for index, taken in enumerate(sides) if taken == "train"]
        share = HELD_OUT_SHARE * len(items) / max(len(rest), 1)
        picked = pick_groups([items[index] for index in rest], [groups[index] for index in rest], share, seed)
        for index in rest:
            if groups[index] in picked:
                sides[index] = side
    return sides


def by_column(items: Sequence[Item], name: str, wanted: Sequence[Side], seed: int) -> tuple[list[Side], list[str]]:
    """The side of each item by a column of dates, of side names or of anything else, and notices that say which."""
    column = column_name(name)
    present = dict.fromkeys(key for item in items for key in item.columns)
    if column not in present:
        others = f"the other columns are {listed(present)}" if present else "there are only texts, labels and ids"
        raise InputError(f"--split-by {name}: no such column; {others}")
    values = [cell_text(item.columns.get(column)) for item in items]
    if dated := moments(column, set(values) - {""}):
        return _by_time([dated.get(value) for value in values], values, column, wanted)
    values = [value.lower() for value in values]
    if set(values) <= set(_SIDE_NAMES):
        return [_SIDE_NAMES[value] for value in values], [f"Split as the column {column!r} says."]
    sides = by_groups(items, values, wanted, seed)
    held = {side: sorted({value for value, at in zip(values, sides, strict=True) if at == side}) for side in wanted}
    return sides, [f"Held out by {column!r} for {side}: {listed(held[side], 5)}." for side in wanted if held[side]]


def _by_time(
    times: Sequence[float | None], values: Sequence[str], column: str, wanted: Sequence[Side]
) -> tuple[list[Side], list[str]]:
    """The latest items go to the first `wanted` side, and those before to the next. No moment is divided."""
    ordered = sorted((time, index) for index, time in enumerate(times) if time is not None)
    sides: list[Side] = ["train"] * len(times)
    notices = []
    size, end = max(1, round(HELD_OUT_SHARE * len(ordered))), len(ordered)
    if undated := len(times) - len(ordered):
        notices.append(f"Items with no readable {column!r} are used for training: {undated:,}.")
    for side in wanted:
        start = bisect_left(ordered, (ordered[max(end - size, 0)][0], -1))
        for _, index in ordered[start:end]:
            sides[index] = side
        notices.append(f"Held out by {column!r} for {side}: from {listed([values[ordered[start][1]]])}.")
        end = start
    return sides, notices
