"""Accuracy by topic, strategy, image and any other column."""

from collections.abc import Mapping, Sequence

import pandas as pd

from salf.data.items import LABELS, Item
from salf.errors import InputError
from salf.experiments.study.record import Breakdown
from salf.experiments.study.stories import Task, column_text
from salf.experiments.study.verdicts import groups

Values = Mapping[str, Sequence[str]]
"""By item id. An item counts under each of its values, and nowhere if it has none."""

_MOST_NUMBERS_LISTED = 12
_BLANK = "(blank)"


def breakdown(table: pd.DataFrame, values: Values, task: Task, column: str, note: str = "") -> Breakdown:
    pairs = pd.DataFrame([(i, value) for i, own in values.items() for value in own], columns=["item_id", "value"])
    return _summarised(pairs.merge(table, on="item_id"), table, task, column, note)


def breakdown_by_column(table: pd.DataFrame, items: Sequence[Item], task: Task, column: str) -> Breakdown:
    if column == "rater":
        return _summarised(table.assign(value=table["rater"]), table, task, column, "")
    values = _values(items, column)
    pairs = pd.DataFrame([(i, value) for i, own in values.items() for value in own], columns=["item_id", "value"])
    rows = pairs.merge(table, on="item_id")
    found = _summarised(rows, table, task, column, "")
    if task == "verdict":
        _score_lone_rewrites(found, rows, {item.id for item in items if item.source_id and item.source_id != item.id})
    return found


def check_columns(items: Sequence[Item], columns: Sequence[str]) -> None:
    known = {"label", "rater", *(name for item in items for name in item.columns)}
    if unknown := [column for column in columns if column not in known]:
        raise InputError(f"--by: the items have no column {unknown[0]!r}; choose from {', '.join(sorted(known))}")


def _summarised(rows: pd.DataFrame, table: pd.DataFrame, task: Task, column: str, note: str) -> Breakdown:
    found = groups(rows, task) if len(rows) else []
    value_rank = {value: rank for rank, value in enumerate(rows["value"].unique())}
    source_rank = {source: rank for rank, source in enumerate(table["source"].unique())}
    found.sort(key=lambda group: (value_rank[group.value], source_rank[group.source]))
    return Breakdown(column=column, title=f"By {column.replace('_', ' ')}", note=note, groups=found)


def _values(items: Sequence[Item], column: str) -> Values:
    """In the items' order, so that originals come before their rewrites; many numbers are cut into quarters."""
    if column == "label":
        return {item.id: [str(item.label)] for item in items}
    texts = pd.Series({item.id: column_text(item, column) for item in items})
    numbers = pd.to_numeric(texts[texts != ""], errors="coerce")
    if numbers.notna().all() and numbers.nunique() > _MOST_NUMBERS_LISTED:
        quarters = numbers.groupby(pd.qcut(numbers, 4, duplicates="drop"), observed=True)
        ranges = {i: [f"{part.min():g} to {part.max():g}"] for _, part in quarters for i in part.index}
        return ranges | {item.id: [_BLANK] for item in items if item.id not in ranges}
    lists = {item.id: value for item in items if isinstance(value := item.columns.get(column), list)}
    return {i: sorted(set(map(str, lists.get(i, [text or _BLANK])))) or [_BLANK] for i, text in texts.items()}


def _score_lone_rewrites(found: Breakdown, rows: pd.DataFrame, rewrite_ids: set[str]) -> None:
    """Where a value holds rewrites of one class only, take its F1s against the other class's originals.

    That is the SALF paper's before-and-after table, in which only the fakes are rewritten.
    """
    is_rewrite = rows["item_id"].isin(rewrite_ids)
    kinds = rows.assign(is_rewrite=is_rewrite).groupby("value", sort=False)
    lone = kinds["label"].first()[kinds["is_rewrite"].all() & (kinds["label"].nunique() == 1)]
    originals = {label: rows[~is_rewrite & (rows["label"] != label)] for label in LABELS}
    parts = [
        part
        for value, label in lone.items()
        for part in (rows[rows["value"] == value], originals[label].assign(value=value))
    ]
    mixed = {(group.source, group.value): group for group in groups(pd.concat(parts), "verdict")} if parts else {}
    for index, group in enumerate(found.groups):
        if (scored := mixed.get((group.source, group.value))) and scored.macro_f1 is not None:
            found.groups[index] = scored
            found.note = "Rewrites of one class alone are scored together with the originals of the other class."
