"""The items that a detector learnt from, as kept in its run's folder."""

from collections.abc import Sequence
from pathlib import Path

from salf.data.hygiene import text_key
from salf.data.items import Item
from salf.data.reading import read_rows
from salf.files import write_json_lines
from salf.text import DEFAULT_READ_WORDS, excerpt

ITEMS_FILE = "items.jsonl.gz"


def write_items(folder: Path, items: Sequence[Item]) -> None:
    rows = (
        {"id": item.id, "text": item.text, "label": item.label}
        | ({"source_id": item.source_id, "synthetic": True} if item.source_id else {})
        for item in items
    )
    write_json_lines(folder / ITEMS_FILE, rows)


def learnt_among(folder: Path, items: Sequence[Item], words: int = DEFAULT_READ_WORDS) -> list[Item] | None:
    """The `items` that have the first `words` words of one that was learnt. None without the run's folder."""
    if not (folder / ITEMS_FILE).is_file():
        return None
    # Cutting every training text would take longer than scoring a small file.
    starts = {_start(item.text) for item in items}
    texts = (row["text"] for row in read_rows(folder / ITEMS_FILE))
    learnt = {text_key(excerpt(text, words)) for text in texts if _start(text) in starts}
    return [item for item in items if text_key(excerpt(item.text, words)) in learnt]


def describe_learnt(detector: str | Path, learnt: int, items: int) -> str:
    return f"{detector} was trained on {learnt:,} of these {items:,} items, so its scores are too high."


def _start(text: str) -> str:
    return text[:12].casefold()
