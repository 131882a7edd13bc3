"""`--from`: what a new compile takes over from an earlier one."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from salf.data.duplicates import near_duplicate_groups
from salf.data.hygiene import text_key
from salf.data.items import LABELS, Item
from salf.data.reading import read_items
from salf.data.splits import MIN_PER_CLASS
from salf.errors import InputError
from salf.experiments.compiling.config import CompileConfig
from salf.experiments.compiling.learnt import ITEMS_FILE
from salf.experiments.folder import CONFIG_FILE
from salf.wording import counted


@dataclass(frozen=True)
class Update:
    known: list[Item]
    """For training only: the earlier items, and new ones on the same stories, since the prompts have seen those."""
    fresh: list[Item]
    notices: list[str]

    @classmethod
    def of(cls, folder: Path, items: Sequence[Item], held_out: Sequence[Item]) -> Update:
        """`held_out` are the user's own validation and test items."""
        if not (folder / ITEMS_FILE).is_file():
            raise InputError(f"--from needs the whole folder of a finished compile, and {folder} has no {ITEMS_FILE}")
        taken = {item.id for item in (*items, *held_out)}
        old, held = _renamed(read_items(folder / ITEMS_FILE), "earlier:", taken), _renamed(held_out, "held:", taken)
        everything = [*old, *items, *held]
        group = dict(zip((item.id for item in everything), near_duplicate_groups(everything), strict=True))
        seen, reserved = ({group[item.id] for item in part} for part in (old, held))
        again = [item for item in items if group[item.id] in seen and item.label]
        fresh = [item for item in items if group[item.id] not in seen]
        if any(sum(item.label == label for item in fresh) < MIN_PER_CLASS for label in LABELS):
            raise InputError(f"--from needs {MIN_PER_CLASS} items of each class that {folder} has not learnt from")
        labels = {text_key(item.text): item.label for item in again}
        relabelled = {item.id: labels.get(text_key(item.text), item.label) for item in old}
        old_texts = {text_key(item.text) for item in old}
        known = [replace(item, label=relabelled.get(item.source, item.label)) for item in old]
        known += _renamed([item for item in again if text_key(item.text) not in old_texts], "again:", taken)
        groups = {item.text: group[item.id] for item in everything}
        kept = [item for item in known if groups[item.text] not in reserved]
        notices = [f"Took {len(kept):,} items and the prompts from {folder.name}."]
        if again:
            notices.append(f"Used {counted(len(again), 'new item')} for training only, as repeats of earlier stories.")
        if len(kept) < len(known):
            notices.append(
                f"Left out {len(known) - len(kept):,} earlier items that your held-out files repeat. The earlier "
                "prompts may have seen them."
            )
        return cls(kept, fresh, notices)


def with_earlier_promise(config: CompileConfig) -> CompileConfig:
    """An update keeps the earlier cap on false alarms, unless it has its own."""
    if not config.earlier or config.max_false_alarms or not (stored := Path(config.earlier, CONFIG_FILE)).is_file():
        return config
    rate = tomllib.loads(stored.read_text(encoding="utf-8")).get("max_false_alarms")
    return config.model_copy(update={"max_false_alarms": rate})


def _renamed(items: Sequence[Item], prefix: str, taken: set[str]) -> list[Item]:
    while any(name.startswith(prefix) for name in taken):
        prefix += ":"
    return [Item(prefix + item.id, item.text, item.label, item.source_id and prefix + item.source_id) for item in items]
