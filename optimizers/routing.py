"""Decides which items a cascade sends past its screen. A stage gets items only where it was shown to help."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from salf.data.items import Item
from salf.metrics.calibration import fit_logistic
from salf.metrics.classification import Floats
from salf.optimizers.game import Game
from salf.programs.cascade import Route, Stage
from salf.programs.debate import DebateDetector
from salf.programs.detector import REASON_TOKENS

FEWEST_ITEMS = 12
MOST_ITEMS = 1024
_FOLDS = 5
_RIDGE = 0.5


@dataclass(frozen=True)
class Routing:
    routes: list[Route]
    logits: Floats
    """The cascade's out-of-fold log-odds for each item."""
    tokens: Floats
    width: int = 0


def fit_routes(game: Game, debate: DebateDetector, items: Sequence[Item], logits: Floats, centre: float) -> Routing:
    """`logits` are the screen's for `items`, which it has not seen; `centre` is its threshold in log-odds.

    The model is tried on the items nearest the threshold, and on twice as many for as long as it helps on them all.
    """
    order = np.argsort(np.abs(logits - centre), kind="stable")
    routing = Routing([], logits[order], np.zeros(len(items)))
    size, most = game.settings.val_items, min(len(items), MOST_ITEMS)
    while most >= FEWEST_ITEMS:
        size = min(size, most)
        routing = Routing([], logits[order], np.zeros(len(items)))
        for stage in ("model", "debate"):
            band = [items[index] for index in order[:size]]
            routing = _with_stage(game, debate, stage, band, logits[order][:size], centre, routing)
        if routing.width < size or size == most:
            break
        size *= 2
    back = np.argsort(order)
    return Routing(routing.routes, routing.logits[back], routing.tokens[back])


def _with_stage(
    game: Game, debate: DebateDetector, stage: Stage, band: list[Item], screen: Floats, centre: float, before: Routing
) -> Routing:
    """`before`, with `stage` taking over the inner part of `band` where it beats what is there by most."""
    verdicts = game.examiner.verdicts(debate, [item.text for item in band], stage=stage)
    opinions = np.array([np.nan if verdict.score is None else verdict.score for verdict in verdicts])
    costs = np.array([verdict.tokens + REASON_TOKENS for verdict in verdicts])
    is_fake = np.array([item.is_fake for item in band])
    sources = {source: number for number, source in enumerate(dict.fromkeys(item.source for item in band))}
    folds = np.array([sources[item.source] % _FOLDS for item in band])
    best, best_gain = before, 0.0
    for width in sorted({len(band) * quarters // 4 for quarters in (1, 2, 3, 4)}):
        used = np.flatnonzero(~np.isnan(opinions[:width]))
        tokens = np.concatenate([costs[:width], before.tokens[width:]])
        if len(used) < FEWEST_ITEMS or tokens.mean() > game.settings.verdict_tokens:
            continue
        data = screen[used], opinions[used], is_fake[used]
        combined = _out_of_fold(*data, folds[used])
        # Beating a mere shift of the screen shows that the gain is the model's doing.
        rivals = [before.logits[used], _out_of_fold(screen[used], np.zeros(len(used)), is_fake[used], folds[used])]
        gains = [_log_loss(rival, is_fake[used]) - _log_loss(combined, is_fake[used]) for rival in rivals]
        right = [((values > centre) == is_fake[used]).sum() for values in (combined, rivals[0])]
        sure = all(gain.mean() > gain.std() / np.sqrt(len(used)) for gain in gains)
        if sure and right[0] > right[1] and gains[0].sum() > best_gain:
            reach = abs(screen[width - 1] - centre)
            weight, shift = _combiner(*data)
            route = Route(stage=stage, low=centre - reach, high=centre + reach, weight=weight, shift=shift)
            logits = before.logits.copy()
            logits[used] = combined
            outer = before.routes if before.width > width else []
            best, best_gain = Routing([route, *outer], logits, tokens, max(width, before.width)), gains[0].sum()
    return best


def _combiner(screen: Floats, opinions: Floats, is_fake: NDArray[np.bool_]) -> tuple[float, float]:
    """The weight (never negative) and shift with which the model's log-odds are added to the screen's."""
    mean, spread = opinions.mean(), max(float(opinions.std()), 1e-3)
    slope, intercept = fit_logistic((opinions - mean) / spread, is_fake.astype(float), screen, _RIDGE)
    weight = max(float(slope), 0.0) / spread
    return weight, float(intercept - weight * mean)


def _out_of_fold(screen: Floats, opinions: Floats, is_fake: NDArray[np.bool_], folds: NDArray[np.int_]) -> Floats:
    combined = screen.copy()
    for fold in np.unique(folds):
        held = folds == fold
        if not held.all():
            weight, shift = _combiner(screen[~held], opinions[~held], is_fake[~held])
            combined[held] += weight * opinions[held] + shift
    return combined


def _log_loss(logits: Floats, is_fake: NDArray[np.bool_]) -> Floats:
    return np.asarray(np.logaddexp(0, np.where(is_fake, -logits, logits)))
