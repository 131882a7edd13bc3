"""A study's folder: its items, who reads which, and each rater's private link."""

import csv
import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from salf.data.duplicates import near_duplicate_groups
from salf.data.items import Item
from salf.data.options import ReadOptions
from salf.errors import InputError
from salf.experiments.study.as_written import AS_WRITTEN_FILE, find_as_written
from salf.experiments.study.assignment import Packets, assign_balanced, assign_pairs
from salf.experiments.study.options import AssignOptions
from salf.experiments.study.stories import Task, column_text, image_as_jpeg, locate_images, read_stories, task_of
from salf.files import write_atomically

PLAN_FILE = "study.json"
ITEMS_FILE = "items.jsonl"
LINKS_FILE = "links.csv"
RATINGS_FILE = "ratings.jsonl"


class Plan(BaseModel):
    format: Literal[1] = 1
    task: Task
    seed: int
    packets: Packets


@dataclass(frozen=True)
class Study:
    folder: Path
    plan: Plan
    items: dict[str, Item]

    def keys(self) -> dict[str, str]:
        """Each rater's secret. Whoever has it can answer as that rater."""
        with (self.folder / LINKS_FILE).open(newline="", encoding="utf-8") as file:
            return {row["rater"]: row["key"] for row in csv.DictReader(file)}


def is_study(path: str | Path) -> bool:
    return (Path(path) / PLAN_FILE).is_file()


def open_study(folder: Path) -> Study:
    if not is_study(folder):
        raise InputError(f"{folder} holds no study: make one with `salf study assign ITEMS --out {folder}`")
    try:
        plan = Plan.model_validate_json((folder / PLAN_FILE).read_bytes())
    except ValidationError as error:
        raise InputError(f"{folder / PLAN_FILE} is damaged, or was written by a newer salf") from error
    items = locate_images(read_stories([str(folder / ITEMS_FILE)], ReadOptions()), folder)
    study = Study(folder, plan, {item.id: item for item in items})
    if lost := {item_id for packet in plan.packets.values() for item_id in packet} - study.items.keys():
        raise InputError(f"{folder / ITEMS_FILE} has lost item {min(lost)!r}, which a packet holds: put it back")
    return study


def assign(options: AssignOptions, tell: Callable[[str], None] = lambda message: None) -> Study:
    """Deal the items and write the study. Repeating the command keeps the links and the answers."""
    items = locate_images(read_stories([options.data], options, tell), options.images_under())
    task = task_of(items)
    deal = assign_pairs if task == "meaning" else assign_balanced
    plan = Plan(task=task, seed=options.seed, packets=deal(_with_copies_as_one_story(items), options, options.seed))
    folder = options.out
    table, images = _portable(items)
    if is_study(folder):
        study = open_study(folder)
        if study.plan != plan or (folder / ITEMS_FILE).read_bytes() != table.encode():
            raise InputError(f"{folder} holds a different study, whose links may be in use: choose another --out")
        return study
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder: choose another --out")

    folder.mkdir(parents=True, exist_ok=True)
    for name, content in images.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    write_atomically(folder / ITEMS_FILE, table)
    write_atomically(folder / AS_WRITTEN_FILE, json.dumps(find_as_written(options.data, options)))
    (folder / LINKS_FILE).touch(mode=0o600)
    # Not from the seed, which is no secret.
    links = "".join(f"{rater},{secrets.token_hex(16)}\n" for rater in plan.packets)
    (folder / LINKS_FILE).write_text(f"rater,key\n{links}", encoding="utf-8")
    write_atomically(folder / PLAN_FILE, plan.model_dump_json(indent=1))
    return open_study(folder)


def _with_copies_as_one_story(items: Sequence[Item]) -> list[Item]:
    sources: dict[int, str] = {}
    groups = near_duplicate_groups(items, similarity=1)
    return [replace(item, source_id=sources.setdefault(g, item.source)) for item, g in zip(items, groups, strict=True)]


def _portable(items: Sequence[Item]) -> tuple[str, dict[str, bytes]]:
    """The items as JSON Lines, and their images by the new paths that those lines give."""
    lines, images = [], {}
    for number, item in enumerate(items):
        row = {**item.columns, "id": item.id, "text": item.text, "label": item.label, "source_id": item.source_id}
        if column_text(item, "image"):
            row["image"] = name = f"images/{number}.jpg"
            images[name] = image_as_jpeg(item)
        lines.append(json.dumps(row, ensure_ascii=False, default=str) + "\n")
    return "".join(lines), images
