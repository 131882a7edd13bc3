"""Word-level differences between two texts."""

from difflib import SequenceMatcher
from typing import Literal

import regex

Change = Literal["kept", "removed", "added"]

# A word keeps the space before it, so that spaces alone never match. Chinese changes a character at a time.
_PIECE = regex.compile(r"\s*+(?:[\w--\p{Han}]+|\S)|\s+", regex.V1)
# Matching is quadratic at worst unless common words are skipped, which makes short diffs coarser.
_MOST_PIECES_MATCHED_EXACTLY = 2000


def changes(before: str, after: str) -> list[tuple[Change, str]]:
    """Runs of text in order: kept and removed ones spell `before`, kept and added ones `after`."""
    old, new = _PIECE.findall(before), _PIECE.findall(after)
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > _MOST_PIECES_MATCHED_EXACTLY)
    runs: list[tuple[Change, str]] = []
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        runs += [("kept", added)] if tag == "equal" else [("removed", removed), ("added", added)]
    return [run for run in runs if run[1]]
