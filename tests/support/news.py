"""Generated news whose label shows in its vocabulary."""

import json
import random

from salf.data.items import Item

CUES = {
    "fake": ["miracle", "hoax", "banned", "leaked", "insiders", "rigged", "cure", "exposed"],
    "real": ["committee", "budget", "quarterly", "approved", "survey", "published", "percent", "minutes"],
}
FILLER = [
    first + second
    for first in ["ba", "ko", "mi", "tu", "ren", "sol", "va", "del", "no", "pra", "li", "gor"]
    for second in ["ton", "mer", "lix", "dan", "ver", "sut", "pel", "rom", "kin", "gal", "wex", "fid"]
]


def make_items(count, seed=0, signal=0.85, cues=4, prefix="n"):
    """`count` items, half of them fake. Each cue word is of the item's own class with probability `signal`."""
    rng = random.Random(seed)
    items = []
    for index in range(count):
        label, other = ("fake", "real") if index % 2 else ("real", "fake")
        words = rng.choices(FILLER, k=36) + [
            rng.choice(CUES[label if rng.random() < signal else other]) for _ in range(cues)
        ]
        rng.shuffle(words)
        sentences = ["The " + " ".join(words[start : start + 10]) + "." for start in range(0, len(words), 10)]
        items.append(Item(f"{prefix}{index}", " ".join(sentences), label))
    return items


def write_items(path, items):
    rows = ({"id": i.id, "text": i.text, "label": i.label, "source_id": i.source_id, **i.columns} for i in items)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path
