"""The files that a stress test leaves for `salf compile` and `salf study`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from salf.data.options import ReadOptions
from salf.experiments.stress.config import StressConfig
from salf.files import write_json_lines
from salf.optimizers.attack import Attack, balanced_valid

REWRITES_FILE = "rewrites.jsonl"
JUDGING_FILE = "judging.jsonl"
MEANING_FILE = "meaning.jsonl"


def save_rewrites(folder: Path, made: Sequence[Sequence[Attack]], encoding: str | None) -> int:
    """Every attack's valid rewrites, as many of each class. Returns their number.

    They take the data's `encoding`, since a compile reads all its files with one.
    """
    items = balanced_valid(list({(one.item.id, one.text): one for attacks in made for one in attacks}.values()))
    rows = (
        {"id": item.id, "text": item.text, "label": item.label, "source_id": item.source_id, "synthetic": True}
        for item in items
    )
    write_json_lines(folder / REWRITES_FILE, rows, encoding)
    return len(items)


def save_tasks(folder: Path, made: Sequence[Sequence[Attack]]) -> int:
    """The two tasks for people, from each item's last valid rewrite. Returns the number of pairs."""
    judging, meaning = [], []
    for one in {one.item.id: one for attacks in made for one in attacks if one.valid}.values():
        label = one.item.label
        rewrite = {
            "id": one.as_item().id,
            "text": one.text,
            "label": label,
            "source_id": one.item.id,
            "synthetic": True,
        }
        judging.append(
            {"id": one.item.id, "text": one.original, "label": label, "version": "original", "synthetic": False}
        )
        judging.append({**rewrite, "version": "rewrite"})
        meaning.append({**rewrite, "original": one.original})
    write_json_lines(folder / JUDGING_FILE, judging)
    write_json_lines(folder / MEANING_FILE, meaning)
    return len(meaning)


def hardening_command(config: StressConfig) -> str:
    words = ["salf", "compile", config.data, "--rewrites", str(config.out / REWRITES_FILE)]
    # Addresses are never stored, and without its address the model's name would mean another server.
    for name in [*([] if config.api_base else ["model"]), *ReadOptions.model_fields]:
        if value := getattr(config, name):
            words += [f"--{name.replace('_', '-')}", value]
    return shlex.join([*words, "--out", beside(config.out, "hardened")])


def beside(folder: Path, suffix: str) -> str:
    """A name for a new folder next to `folder`."""
    return f"{folder.resolve() if folder.name in ('', '..') else folder}-{suffix}"
