"""Whether sources differ, and whether fake and real items do: every test that the design supports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from salf.data.items import LABELS
from salf.experiments.study.record import ClusteredEffect, Contrast, Statistics
from salf.experiments.study.verdicts import FEWEST_SAMPLED_RATERS, codes
from salf.metrics import anova
from salf.metrics.clustered import CellRates, cell_rates
from salf.metrics.raters import RaterCounts

_FEWEST_STORIES = 10


def compare(table: pd.DataFrame, raters: Mapping[str, Sequence[RaterCounts]], absent: list[str]) -> Statistics:
    """Adds to `absent` a line for each test that cannot be made."""
    rates = {
        source: np.array([[counts.recall(label) for label in LABELS] for counts in rows], dtype=float)
        for source, rows in raters.items()
    }
    labels = set(table["label"])
    if len(labels) == 1:
        absent.append(
            f"Only {min(labels)} items were judged, so accuracy is recall on them. Precision, F1, the other class's "
            "error rate, the mixed ANOVA and the tests of fake against real need both classes."
        )
    if len(rates) == 1:
        absent.append("The ratings have one source. The ANOVA and the tests between sources need two.")
    if lone := [source for source, rows in rates.items() if len(rows) < 2]:
        absent.append(
            f"One rater is no sample, so plots and tests over raters leave out {_listed(lone)}. "
            "The clustered analysis includes them."
        )
    panels = {source: rows for source, rows in rates.items() if len(rows) >= 2}
    statistics = Statistics(
        anova=_anova(panels, labels, absent) if len(panels) >= 2 else [],
        pairs=anova.pairs_of_sources(panels) + anova.pairs_of_classes(panels),
    )
    if table["story"].nunique() < _FEWEST_STORIES:
        absent.append(f"The clustered analysis needs {_FEWEST_STORIES} different stories.")
    else:
        statistics.clustered, statistics.contrasts = _clustered(table, absent)
    return statistics


def _anova(panels: Mapping[str, anova.Rates], labels: set[str], absent: list[str]) -> list[anova.Effect]:
    if len(labels) == 1:
        return [anova.one_way_anova("source", [np.nansum(rows, axis=1) for rows in panels.values()])]
    complete = {source: rows for source in panels if len(rows := anova.complete(panels[source])) >= 2}
    if missing := [source for source in panels if source not in complete]:
        outcome = "leaves out" if len(complete) >= 2 else "cannot be made without"
        absent.append(f"The mixed ANOVA {outcome} {_listed(missing)}: fewer than two raters there read both classes.")
    if len(complete) < 2:
        return []
    if dropped := sum(len(panels[source]) - len(rows) for source, rows in complete.items()):
        absent.append(f"The mixed ANOVA leaves out the raters who read only one class: {dropped}.")
    return anova.mixed_anova(list(complete.values()))


def _clustered(table: pd.DataFrame, absent: list[str]) -> tuple[list[ClusteredEffect], list[Contrast]]:
    # One story gives a cell no measurable variance, and so would make every difference from it look certain.
    thin = table.groupby(["source", "label"])["story"].transform("nunique") < 2
    if thin.any():
        absent.append(
            f"The clustered analysis leaves out a class of {_listed(table['source'][thin].unique())}: one story."
        )
    table = table[~thin]
    if table.empty:
        return [], []
    keys = ["source", "label"]
    fit = cell_rates(*(np.asarray(x) for x in (table["correct"], codes(table, keys), table["story"], table["judge"])))
    panel_sizes = [size for size in table.groupby("source")["unit"].nunique() if size >= FEWEST_SAMPLED_RATERS]
    fit = replace(fit, clusters=min([fit.clusters, *panel_sizes]))
    names = list(table[keys].drop_duplicates().itertuples(index=False, name=None))
    pick = dict(zip(names, np.eye(len(names)), strict=True))
    sources = list(table["source"].unique())

    gaps = {s: pick[s, "fake"] - pick[s, "real"] for s in sources if (s, "fake") in pick and (s, "real") in pick}
    means = [(pick[s, "fake"] + pick[s, "real"]) / 2 for s in gaps] if gaps else list(pick.values())
    hypotheses = {
        "source": np.diff(means, axis=0) if gaps or table["label"].nunique() == 1 else [],
        "authenticity": [np.mean(list(gaps.values()), axis=0)] if gaps else [],
        "source × authenticity": np.diff(list(gaps.values()), axis=0) if gaps else [],
    }
    effects = []
    for name, rows in hypotheses.items():
        if len(rows):
            f, p = fit.joint_test(np.array(rows)) or (None, None)
            effects.append(ClusteredEffect(name=name, df=len(rows), df_error=fit.clusters - 1, f=f, p=p))

    between: dict[tuple[str, str, str], np.ndarray] = {
        (label, first, second): pick[first, label] - pick[second, label]
        for label in LABELS
        for first, second in combinations([source for source in sources if (source, label) in pick], 2)
    }
    within = {(source, "fake", "real"): gap for source, gap in gaps.items()}
    return effects, _contrasts(fit, between) + _contrasts(fit, within)


def _contrasts(fit: CellRates, family: Mapping[tuple[str, str, str], np.ndarray]) -> list[Contrast]:
    found = []
    for (within, first, second), weights in family.items():
        difference, p = fit.contrast(weights)
        p = anova.bonferroni(p, len(family))
        found.append(Contrast(within=within, first=first, second=second, difference=difference, p=p))
    return found


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 5 else f"{', '.join(names[:4])} and {len(names) - 4} more"
