"""From single runs to means over seeds, with paired intervals."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from salf.experiments.comparing.config import START
from salf.experiments.comparing.record import Curve, Entry, Saving, Standing
from salf.metrics.classification import Floats, macro_f1
from salf.metrics.intervals import Interval, resampled_totals

_NOT_STOCK = ("salf", "paper", START)


def score_interval(runs: Sequence[Floats], less: Sequence[Floats] | None = None) -> Interval:
    """The mean score of `runs`, or its lead over `less`. A run is one seed's tallies by article, view and outcome.

    The bootstrap over articles and Student's interval over seeds add in squares. Resampling a few seeds would not do:
    it gives intervals that are far too narrow.
    """
    from scipy.stats import t

    by_article = np.stack([np.stack(side, axis=1) for side in (runs, less) if side is not None], axis=1)

    def by_seed(totals: Floats) -> Floats:
        scores = macro_f1(totals).mean(axis=-1)
        own: Floats = scores[..., 0, :]
        return own if less is None else own - scores[..., 1, :]

    observed = by_seed(by_article.sum(axis=0))
    resampled = resampled_totals(by_article.reshape(len(by_article), -1)).reshape(-1, *by_article.shape[1:])
    articles = Interval.around(observed.mean(), by_seed(resampled).mean(axis=-1))
    articles = articles.allowing_for_luck(len(by_article)) if less is None else articles
    seeds = t.ppf(0.975, len(runs) - 1) * observed.std(ddof=1) / np.sqrt(len(runs)) if len(runs) > 1 else 0.0
    value = articles.value
    low, high = value - np.hypot(value - articles.low, seeds), value + np.hypot(articles.high - value, seeds)
    return Interval(value=value, low=max(low, 0.0 if less is None else -1.0), high=min(high, 1.0))


def standings(entries: Sequence[Entry], tallies: Mapping[tuple[str, int], Floats]) -> list[Standing]:
    """`entries` hold every optimizer at the same seeds, and `tallies` the start's as well."""
    names = list(dict.fromkeys(entry.optimizer for entry in entries))
    seeds = sorted({entry.seed for entry in entries})
    runs = {name: [tallies[name, seed] for seed in seeds] for name in (*names, START)}
    found = []
    for name in names:
        own = [entry for entry in entries if entry.optimizer == name]
        found.append(
            Standing(
                optimizer=name,
                score=score_interval(runs[name]),
                gain=score_interval(runs[name], runs[START]),
                lead=None if name == names[0] else score_interval(runs[names[0]], runs[name]),
                tokens=round(fmean(entry.tokens_requested for entry in own)),
                updates=fmean(entry.updates for entry in own),
                below_start=sum(entry.gain.high < 0 for entry in own),
                curve=mean_curve([entry.curve for entry in own]),
            )
        )
    return found


def score_at(curve: Curve, tokens: float) -> float:
    return [score for spent, score in curve if spent <= tokens][-1]


def mean_curve(curves: Sequence[Curve]) -> Curve:
    changes = sorted({tokens for curve in curves for tokens, _ in curve})
    return [(tokens, fmean(score_at(curve, tokens) for curve in curves)) for tokens in changes]


def tokens_to_reach(curve: Curve, score: float) -> int | None:
    return next((tokens for tokens, reached in curve if reached >= score - 1e-9), None)


def saving(table: Sequence[Standing]) -> Saving | None:
    """Ours against the best stock optimizer. None without both, or if no stock optimizer ended above the start."""
    ours = next((one for one in table if one.optimizer == "salf"), None)
    rivals = [one for one in table if one.optimizer not in _NOT_STOCK and one.gain.value > 0]
    if ours is None or not rivals:
        return None
    rival = max(rivals, key=lambda one: one.score.value)
    final = rival.curve[-1][1]
    return Saving(
        rival=rival.optimizer,
        score=final,
        rival_tokens=tokens_to_reach(rival.curve, final) or 0,
        tokens=tokens_to_reach(ours.curve, final),
    )
