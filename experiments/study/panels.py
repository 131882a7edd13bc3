"""Each source of ratings and each of its raters: counts, majority votes and agreement."""

from itertools import combinations

import pandas as pd

from salf.experiments.study.assignment import Packets
from salf.experiments.study.record import RaterRow, Source, SourceAgreement
from salf.experiments.study.stories import CHOICES, Task
from salf.experiments.study.verdicts import cells, groups
from salf.metrics.raters import RaterCounts, agreement


def votes_by_item(table: pd.DataFrame, task: Task) -> pd.DataFrame:
    """A row per source and item: the votes for each choice, their `lead`, and whether the majority is `correct`."""
    first, second = CHOICES[task]
    votes = (
        table.assign(yes=table["verdict"] == first, no=table["verdict"] == second)
        .groupby(["source", "item_id"], sort=False, as_index=False)
        .agg(yes=("yes", "sum"), no=("no", "sum"), right=("correct", "sum"), story=("story", "first"))
    )
    won = 2 * votes["right"] > votes["yes"] + votes["no"]
    return votes.assign(lead=votes["yes"] - votes["no"], correct=won.astype(float), judge=votes["story"])


def summarise_sources(table: pd.DataFrame, votes: pd.DataFrame, task: Task) -> list[Source]:
    majorities = cells(votes[votes["lead"] != 0], ["source"])
    sources = []
    for group in groups(table.assign(value=""), task):
        own, own_votes = table[table["source"] == group.source], votes[votes["source"] == group.source]
        sources.append(
            Source(
                **dict(group),
                raters=own["rater"].nunique(),
                coverage=float((own["verdict"] != "").mean()),
                majority=majorities.get((group.source,)),
                ties=int((own_votes["lead"] == 0).sum()),
                agreement=agreement(own_votes["yes"], own_votes["no"]),
            )
        )
    return sources


def agreement_between_sources(votes: pd.DataFrame) -> list[SourceAgreement]:
    """Of their majority verdicts, on the items that both decided."""
    leads = votes.pivot(index="item_id", columns="source", values="lead")
    found = []
    for first, second in combinations(votes["source"].unique(), 2):
        both = leads[[first, second]].to_numpy()
        if shared := agreement((both > 0).sum(axis=1), (both < 0).sum(axis=1)):
            found.append(SourceAgreement(first=first, second=second, agreement=shared))
    return found


def rater_rows(table: pd.DataFrame, packets: Packets | None) -> list[RaterRow]:
    """A row per rater. A source with one rater, such as a model in single mode, also gets a row per packet.

    That is how the detection study sets a model beside people. Without `packets`, the reading lists of the source
    with the most raters serve.
    """
    rows = _counted(table, replayed=False)
    units = table.groupby("source", sort=False)["unit"].nunique()
    if packets is None:
        packets = table[table["source"] == units.idxmax()].groupby("unit")["item_id"].agg(list).to_dict()
    seats = pd.DataFrame([(name, i) for name, ids in packets.items() for i in ids], columns=["seat", "item_id"])
    sizes = {name: len(ids) for name, ids in packets.items()}
    for source in units.index[units == 1]:
        seated = seats.merge(table[table["source"] == source], on="item_id")
        whole = seated[seated.groupby("seat")["seat"].transform("size") == seated["seat"].map(sizes)]
        if whole["seat"].nunique() >= 2:
            rows += _counted(whole.assign(unit=whole["unit"] + ", on " + whole["seat"]), replayed=True)
    return rows


def comparable_rows(rows: list[RaterRow]) -> dict[str, list[RaterCounts]]:
    """By source, the rows that stand for its raters in plots and tests."""
    replayed = {row.source for row in rows if row.replayed}
    by_source: dict[str, list[RaterCounts]] = {row.source: [] for row in rows}
    for row in rows:
        if row.replayed == (row.source in replayed):
            by_source[row.source].append(row.counts)
    return by_source


def _counted(table: pd.DataFrame, *, replayed: bool) -> list[RaterRow]:
    fake, correct = table["label"] == "fake", table["correct"] == 1
    flags = pd.DataFrame({"a": fake, "b": ~fake, "c": fake & correct, "d": ~fake & correct})
    sums = flags.groupby([table["source"], table["unit"]], sort=False).sum()
    return [
        RaterRow(source=source, name=name, counts=RaterCounts(*map(int, counts)), replayed=replayed)
        for (source, name), *counts in sums.itertuples(name=None)
    ]
