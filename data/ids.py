"""Ids that are unique, and the way from a rewrite to its original when they were not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from salf.data.items import Item
from salf.text import excerpt, terms

_REPEAT_MARK = re.compile(r"#\d+$")
# More items than this under one id means that the column holds no ids.
_MAX_NAMESAKES = 20
# The share of terms in common is about 0.3 for a rewrite and its original, and under 0.12 for 95% of other pairs.
_MIN_OVERLAP = 0.12


def with_unique_ids(items: Iterable[Item], taken: Iterable[str] = ()) -> list[Item]:
    """`items`, with the second and later ones of an id renamed: 7, 7#2, 7#3. Ids in `taken` count as first."""
    items = list(items)
    seen = Counter(taken)
    reserved = {*seen, *(item.id for item in items)}
    for index, item in enumerate(items):
        seen[item.id] += 1
        if seen[item.id] > 1:
            while (name := f"{item.id}#{seen[item.id]}") in reserved:
                seen[item.id] += 1
            reserved.add(name)
            items[index] = replace(item, id=name)
    return items


class Originals:
    """Finds the item that a `source_id` names. Where several bore that id, it is the one closest in wording."""

    def __init__(self) -> None:
        self._by_id: defaultdict[str, list[Item]] = defaultdict(list)

    def add(self, item: Item, file_id: str) -> None:
        """Offer `item`, whose id in its own file was `file_id`."""
        for name in {item.id, file_id, _REPEAT_MARK.sub("", file_id)}:
            self._by_id[name].append(item)

    def of(self, rewrite: Item) -> Item | None:
        named = self._by_id.get(rewrite.source_id or "", [])
        if len(named) > _MAX_NAMESAKES:
            return None
        named = [item for item in named if item is not rewrite]
        if not named or (len(named) == 1 and named[0].id == rewrite.source_id):
            return named[0] if named else None
        wording = _wording(rewrite)
        overlaps = [(item, _overlap(wording, _wording(item))) for item in named]
        # The item that was meant may have been left out, so a namesake has to resemble the rewrite.
        likely = [pair for pair in overlaps if pair[0].id == rewrite.source_id or pair[1] >= _MIN_OVERLAP]
        return max(likely, key=lambda pair: (pair[0].source_id is None, pair[1]))[0] if likely else None


def resembles(rewrite: Item, original: Item) -> bool:
    return _overlap(_wording(rewrite), _wording(original)) >= _MIN_OVERLAP


def _wording(item: Item) -> set[str]:
    return set(terms(excerpt(item.text)))


def _overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / (len(first | second) or 1)
