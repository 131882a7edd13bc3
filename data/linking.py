"""Joining the files of a run: ids that are unique across them, and each rewrite tied to its original."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from salf.data.dividing import Side
from salf.data.hygiene import left_out
from salf.data.ids import Originals, resembles, with_unique_ids
from salf.data.items import Item
from salf.errors import InputError
from salf.wording import counted

_MAX_GENERATIONS = 20
_COMPARED_PAIRS = 200


def link(
    files: Mapping[Side, Sequence[Item]], rewrites: Sequence[Item]
) -> tuple[dict[Side, list[Item]], list[Item], list[str]]:
    """The items of each file, the rewrites (with those found in the training file), and notices.

    Each rewrite returned has the label of one of the items returned, and its id as `source_id`.
    """
    if rewrites and not any(rewrite.source_id for rewrite in rewrites):
        raise InputError("the rewrites name no originals: add a column source_id with the id of each one's original")
    notices = []
    if any(map(_names_other_things, files.values())):
        files = {side: [replace(item, source_id=None) for item in file] for side, file in files.items()}
        notices.append("The column source_id is ignored: its values are ids of items with other stories.")
    originals = Originals()
    taken: set[str] = set()
    items: dict[Side, list[Item]] = {}
    for side, file in files.items():
        items[side] = _renamed(_without_self_references(file), side, taken)
        for item, before in zip(items[side], file, strict=True):
            originals.add(item, before.id)

    linked: list[Item] = []
    for side in items:
        pairs = [(item, _root(item, originals)) for item in items[side]]
        items[side] = []
        for item, root in pairs:
            tied = replace(item, source_id=root.id) if root else item
            # A falsified version of a real article is an item of its own, kept on its original's side.
            is_rewrite = side == "train" and root is not None and root.label == item.label
            (linked if is_rewrite else items[side]).append(tied)

    if linked:
        notices.append(f"Took {counted(len(linked), 'row')} for rewrites, going by the column source_id.")
    orphans, conflicts, empty = [], [], []
    for given, rewrite in zip(rewrites, _renamed(rewrites, "rewrite", taken), strict=True):
        root = _root(rewrite, originals)
        if not rewrite.text.strip():
            empty.append(given)
        elif root is None:
            orphans.append(given)
        elif rewrite.label not in (None, root.label):
            conflicts.append(given)
        else:
            linked.append(replace(rewrite, source_id=root.id, label=root.label))
    notices += [
        *left_out(empty, "with no text", "rewrite"),
        *left_out(orphans, "whose original is missing or was left out", "rewrite"),
        *left_out(conflicts, "labelled otherwise than the original", "rewrite"),
    ]
    return items, linked, notices


def _names_other_things(items: Sequence[Item]) -> bool:
    """Whether `source_id` numbers outlets or the like. Wording alone cannot tell: a rewrite may be a translation."""
    by_id = {item.id: item for item in items}
    pairs = [(item, by_id[item.source]) for item in items if item.source != item.id and item.source in by_id]
    named = {original.id: original for _, original in pairs}.values()
    have_sources_too = 2 * sum(original.source != original.id for original in named) > len(named)
    labels_differ = 5 * sum(item.label != original.label for item, original in pairs) > len(pairs)
    if not have_sources_too and not labels_differ:
        return False
    sample = pairs[:: 1 + len(pairs) // _COMPARED_PAIRS]
    return 2 * sum(resembles(*pair) for pair in sample) < len(sample)


def _without_self_references(items: Sequence[Item]) -> list[Item]:
    """Some files give an original its own id as `source_id`. A rewrite does too, if it shares its original's id."""
    ids = {item.id for item in items}
    return [replace(i, source_id=None) if i.source_id == i.id and f"{i.id}#2" not in ids else i for i in items]


def _renamed(items: Sequence[Item], prefix: str, taken: set[str]) -> list[Item]:
    """`items` under ids that are not yet `taken`, which they then join. Where ids restart, all get the prefix."""
    if any(item.id in taken for item in items):
        items = [replace(item, id=f"{prefix}:{item.id}") for item in items]
    renamed = with_unique_ids(items, taken)
    taken.update(item.id for item in renamed)
    return renamed


def _root(item: Item, originals: Originals) -> Item | None:
    """The original behind `item`, through rewrites of rewrites. None if there is none, or they form a ring."""
    root = item
    for _ in range(_MAX_GENERATIONS):
        parent = originals.of(root)
        if parent is None:
            return None if root is item else root
        root = parent
    return None
