"""Dropping the rows that would mislead training, and saying which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import blake2b

from salf.data.columns import listed
from salf.data.ids import with_unique_ids
from salf.data.items import LABELS, Item


def tidy(items: Iterable[Item]) -> tuple[list[Item], list[str]]:
    """`items` without empty, repeated and contradictory ones, and a notice for each kind that was found.

    Of the copies of a text (in any letter case or spacing) the first original stays, unless their labels disagree.
    """
    items = with_unique_ids(items)
    copies: defaultdict[bytes, list[Item]] = defaultdict(list)
    empty: list[Item] = []
    for item in items:
        (copies[text_key(item.text)] if item.text.strip() else empty).append(item)
    repeated: list[Item] = []
    contradictory: list[Item] = []
    kept_as: dict[str, str] = {}
    for same in copies.values():
        if len({item.label for item in same} - {None}) > 1:
            contradictory += same
        elif len(same) > 1:
            first, *others = sorted(same, key=lambda item: (item.label is None, item.source_id is not None))
            repeated += others
            kept_as.update((item.id, first.id) for item in others)
    dropped = {item.id for item in (*empty, *repeated, *contradictory)}
    kept = [
        replace(item, source_id=kept_as[item.source_id]) if item.source_id in kept_as else item
        for item in items
        if item.id not in dropped
    ]
    return kept, [
        *left_out(empty, "with no text"),
        *left_out(repeated, "with the same text as another"),
        *left_out(contradictory, "with a text that is labelled both fake and real"),
    ]


def text_key(text: str) -> bytes:
    """The same for texts that differ only in letter case or spacing."""
    return blake2b(" ".join(text.casefold().split()).encode(errors="replace"), digest_size=16).digest()


def left_out(items: Sequence[Item], reason: str, noun: str = "item") -> list[str]:
    """The notice that `items` were left out, counted by label; none if there are none."""
    if not items:
        return []
    plural = "s" if len(items) > 1 else ""
    ids = listed((item.id for item in items), most=3)
    return [f"Left out {len(items):,} {noun}{plural} {reason} ({by_label(items)}): id{plural} {ids}."]


def by_label(items: Sequence[Item]) -> str:
    counts = [f"{sum(item.label == label for item in items):,} {label}" for label in LABELS]
    unlabelled = sum(item.label is None for item in items)
    return ", ".join([*counts, f"{unlabelled:,} unlabelled"] if unlabelled else counts)
