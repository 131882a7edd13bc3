"""Fits what is not a prompt: the screen, the routes, probabilities and the threshold."""

from collections.abc import Sequence

import dspy
import numpy as np

from salf.data.items import Item
from salf.metrics.calibration import (
    FALSE_ALARM_CONFIDENCE,
    Calibration,
    false_alarm_threshold,
    logit,
    reals_needed,
    sigmoid,
)
from salf.metrics.classification import Floats
from salf.optimizers.game import Game
from salf.optimizers.routing import fit_routes
from salf.programs.cascade import Cascade
from salf.programs.screen.model import Screen


def with_screen(game: Game, cascade: Cascade, items: Sequence[Item]) -> Cascade:
    """A copy of `cascade` with a screen trained on `items`. It calls no model."""
    fitted: Cascade = cascade.deepcopy()
    fitted.screen = Screen.fit(items, encoder=cascade.encoder, seed=game.settings.seed)
    fitted.calibration = Calibration(threshold=fitted.screen.threshold)
    for notice in fitted.screen.notices:
        game.notice(notice)
    return fitted


def unseen_logits(cascade: Cascade, items: Sequence[Item]) -> Floats:
    """The screen's log-odds: out of fold for the items that it was trained on."""
    assert cascade.screen is not None
    known = cascade.screen.held_out
    fresh = iter(cascade.screen.read([item.text for item in items if item.id not in known], remember=True))
    return np.array([known[item.id] if item.id in known else next(fresh).logit for item in items])


def hardest_first(cascade: Cascade, items: Sequence[Item]) -> list[Item]:
    distance = np.abs(unseen_logits(cascade, items) - logit(cascade.calibration.threshold))
    return [items[index] for index in np.argsort(distance, kind="stable")]


def with_routes(game: Game, cascade: Cascade, items: Sequence[Item]) -> tuple[Cascade, Floats]:
    """A copy of `cascade` with routes fitted on `items`, and its out-of-fold log-odds for them."""
    logits = unseen_logits(cascade, items)
    unstudied = [index for index, item in enumerate(items) if item.source not in game.studied]
    centre = float(logit(cascade.calibration.threshold))
    routing = fit_routes(game, cascade.debate, [items[index] for index in unstudied], logits[unstudied], centre)
    logits[unstudied] = routing.logits
    routed: Cascade = cascade.deepcopy()
    routed.routes = routing.routes
    return routed, logits


def cap_false_alarms(game: Game, detector: dspy.Module, items: Sequence[Item], logits: Floats) -> str | None:
    """Set the threshold from held-out, calibrated `logits`, if a cap was asked for. Returns what can be promised."""
    rate = game.settings.max_false_alarms
    reals = [index for index, item in enumerate(items) if not item.is_fake and not np.isnan(logits[index])]
    if rate is None or not reals:
        return None
    sources = [items[index].source for index in reals]
    threshold, promised = false_alarm_threshold(sigmoid(logits[reals]), rate, sources)
    detector.calibration = detector.calibration.model_copy(update={"threshold": threshold})
    if promised:
        return (
            f"With {FALSE_ALARM_CONFIDENCE:.0%} confidence, at most {100 * rate:g}% of real items like the "
            f"{len(set(sources)):,} held-out ones will be called fake."
        )
    return (
        f"Too few items to promise at most {100 * rate:g}% false alarms: that takes {reals_needed(rate):,} real "
        f"articles, and there are {len(set(sources)):,}. The threshold is set to clear all of them."
    )
