"""The table of verdicts that every analysis reads, and its summary by group."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from salf.data.items import Item
from salf.experiments.study.ratings import Rating
from salf.experiments.study.record import Cell, Group
from salf.experiments.study.stories import Task
from salf.metrics.classification import scores
from salf.metrics.clustered import rate_intervals

FEWEST_SAMPLED_RATERS = 10
"""Fewer raters say too little about how raters vary. Results then hold for those raters, on other such items."""


def verdict_table(items: Mapping[str, Item], ratings: Sequence[Rating], task: Task) -> pd.DataFrame:
    """A row per rating, with its item's `label`, whether it is `correct`, and its two clusters.

    `unit` names what is scored as one rater: a person, or a model on one packet. An item's cluster, `story`,
    includes its rewrites.
    """
    table = pd.DataFrame(ratings, columns=Rating._fields)
    table["verdict"] = table["verdict"].fillna("")
    table["label"] = [items[rating.item_id].label for rating in ratings]
    table["correct"] = (table["verdict"] == ("same" if task == "meaning" else table["label"])).astype(float)
    table["unit"] = [f"{rating.rater}, {rating.packet}" if rating.packet else rating.rater for rating in ratings]
    table["story"] = pd.Series([items[rating.item_id].source for rating in ratings]).factorize()[0]
    sampled = table.groupby("source")["unit"].transform("nunique") >= FEWEST_SAMPLED_RATERS
    # Where raters are too few, their cluster is the story, which leaves exactly the clustering by item.
    table["judge"] = np.where(sampled, codes(table, ["source", "unit"]), len(table) + table["story"])
    return table


def codes(table: pd.DataFrame, keys: list[str]) -> np.ndarray:
    """Each row's group, numbered in order of appearance."""
    return np.asarray(table.groupby(keys, sort=False).ngroup())


def cells(table: pd.DataFrame, keys: list[str]) -> dict[tuple[str, ...], Cell]:
    if table.empty:
        return {}
    numbers = codes(table, keys)
    intervals = rate_intervals(*(np.asarray(x) for x in (table["correct"], numbers, table["story"], table["judge"])))
    names = table[keys].drop_duplicates().itertuples(index=False, name=None)
    return {
        name: Cell(n=int(count), rate=interval)
        for name, count, interval in zip(names, np.bincount(numbers), intervals, strict=True)
    }


def groups(table: pd.DataFrame, task: Task) -> list[Group]:
    """One for each source and each entry of the table's `value` column."""
    overall, by_class = cells(table, ["source", "value"]), cells(table, ["source", "value", "label"])
    labels, verdicts, item_ids = (table[name].to_numpy() for name in ("label", "verdict", "item_id"))
    rows_of = table.groupby(["source", "value"]).indices
    found = []
    for (source, value), cell in overall.items():
        rows = rows_of[source, value]
        group = Group(
            source=source,
            value=value,
            items=len(set(item_ids[rows])),
            overall=cell,
            on_fake=by_class.get((source, value, "fake")),
            on_real=by_class.get((source, value, "real")),
        )
        if task == "verdict" and group.on_fake and group.on_real:
            score = scores(list(labels[rows]), [verdict or None for verdict in verdicts[rows]])
            group.macro_f1, group.f1_fake, group.f1_real = score.macro_f1, score.f1_fake, score.f1_real
        found.append(group)
    return found
