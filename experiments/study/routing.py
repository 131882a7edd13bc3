"""Fits a router on validation items, and scores it against the best single detector on test items."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from salf.data.duplicates import near_duplicate_groups
from salf.data.hygiene import left_out, tidy
from salf.data.ids import with_unique_ids
from salf.data.items import Item, Label
from salf.data.reading import read_items
from salf.data.splits import hold_out
from salf.errors import InputError
from salf.experiments.compiling.learnt import learnt_among
from salf.experiments.folder import Run
from salf.experiments.study.detectors import NamedDetector
from salf.experiments.study.options import RouteConfig
from salf.experiments.study.ratings import Rating
from salf.experiments.study.record import Route, Routing
from salf.experiments.study.stories import column_text
from salf.experiments.study.topics import DEFAULT_TOPICS, ITEMS_PER_TOPIC, discover_topics
from salf.metrics.classification import scores
from salf.metrics.intervals import macro_f1_interval, paired_gain
from salf.programs.router import save_router
from salf.programs.topics import TopicModel

ROUTER_NAME = "topic router"

_TEST_SHARE = 0.4


def read_sides(
    config: RouteConfig, detectors: Sequence[NamedDetector], notices: list[str]
) -> tuple[list[Item], list[Item]]:
    """Validation and test items, with no story on both sides, and none that a detector learnt from."""
    val, tidied = tidy(read_items(config.data, config))
    notices += tidied
    val = _unseen(val, config.data, detectors, notices)
    if config.test:
        test = _unseen([item for item in read_items(config.test, config) if item.text], config.test, detectors, notices)
        val = with_unique_ids(val, taken=[item.id for item in test])
        groups = near_duplicate_groups([*test, *val])
        tested = set(groups[: len(test)])
        overlap = {item.id: item for item, group in zip(val, groups[len(test) :], strict=True) if group in tested}
        notices += left_out(list(overlap.values()), "with a near-duplicate among the test items", "validation item")
        val = [item for item in val if item.id not in overlap]
    else:
        val, test = hold_out(val, _TEST_SHARE, config.seed)
    for name, side, least in (("validation", val, 2 * ITEMS_PER_TOPIC), ("test", test, 2)):
        if len(side) < least or len({item.label for item in side}) < 2:
            raise InputError(f"a router needs {least} {name} items, of both classes; there are {len(side)}: add items")
    return val, test


def _unseen(items: list[Item], file: str, detectors: Sequence[NamedDetector], notices: list[str]) -> list[Item]:
    """Each detector is best on its own training items, so routing by those would seem to gain."""
    learnt = {item.id: item for one in detectors for item in learnt_among(one.folder, items) or ()}
    if 2 * len(learnt) > len(items):
        raise InputError(
            f"the detectors were trained on {len(learnt):,} of the {len(items):,} items in {file}: give others"
        )
    notices += left_out(list(learnt.values()), "that a detector was trained on")
    return [item for item in items if item.id not in learnt]


def fit_topics(val: Sequence[Item], config: RouteConfig) -> tuple[TopicModel, list[str]]:
    """The topic model, and each item's topic as the model would predict it for a text that it had not seen."""
    texts, topics = [item.text for item in val], [column_text(item, config.topic_column) for item in val]
    if config.topics or not any(topics):
        count = min(config.topics or DEFAULT_TOPICS, len(val) // ITEMS_PER_TOPIC)
        topics = discover_topics(texts, count, config.seed)
    if not 2 <= len(set(topics)) <= len(val) // 2:
        raise InputError(
            f"the {len(val)} validation items fall into {len(set(topics))} topics, which leaves nothing to route by: "
            "name another --topic-column, or have topics found with --topics N"
        )
    return TopicModel.fit(texts, [topic or "(blank)" for topic in topics], config.seed)


def choose_routes(
    topics: Sequence[str], of_items: Sequence[str], correct: Mapping[str, Sequence[bool]], best: str, fewest: int
) -> list[Route]:
    """A topic leaves the `best` single detector only for one that leads it there by over a standard error.

    Without that margin, most routes would follow noise.
    """
    routes = []
    for topic in topics:
        own = {
            name: [r for r, of in zip(right, of_items, strict=True) if of == topic] for name, right in correct.items()
        }
        count = len(own[best])
        leader = max(own, key=lambda name: (sum(own[name]), name == best))
        lead = sum(own[leader]) - sum(own[best])
        disagreements = sum(a != b for a, b in zip(own[leader], own[best], strict=True))
        if count < fewest:
            detector, reason = best, "too few items"
        elif lead > math.sqrt(disagreements):
            detector, reason = leader, "clearly best here"
        else:
            detector, reason = best, "none is clearly better"
        accuracies = {name: sum(right) / count if count else None for name, right in own.items()}
        routes.append(Route(topic=topic, items=count, accuracies=accuracies, detector=detector, reason=reason))
    return sorted(routes, key=lambda route: -route.items)


def fit_and_test(
    run: Run,
    detectors: Sequence[NamedDetector],
    topics: tuple[TopicModel, list[str]],
    val: Sequence[Item],
    test: Sequence[Item],
    config: RouteConfig,
) -> tuple[Routing, list[Item], list[Rating]]:
    """Saves the router. Returns its record, the test items with a topic each, and everyone's ratings of them."""
    model, val_topics = topics
    on_val = {one.name: _labels(one.rate(val, run.models)) for one in detectors}
    correct = {name: [v == item.label for v, item in zip(own, val, strict=True)] for name, own in on_val.items()}
    best = max(on_val, key=lambda name: scores([item.label for item in val], on_val[name]).macro_f1)
    routes = choose_routes(model.topics, val_topics, correct, best, config.min_topic_items)
    goes_to = {route.topic: route.detector for route in routes}
    save_router(run.folder, model, goes_to, {one.name: one.folder for one in detectors})

    # The router's verdict is one of its detectors', so it costs no call of its own.
    on_test = {one.name: one.rate(test, run.models) for one in detectors}
    predicted = [model.predict(item.text) for item in test]
    on_test[ROUTER_NAME] = [
        on_test[goes_to[topic]][index]._replace(source=ROUTER_NAME, rater=ROUTER_NAME)
        for index, topic in enumerate(predicted)
    ]
    verdicts = {name: _labels(ratings) for name, ratings in on_test.items()}
    truth, stories = [item.label for item in test], [item.source for item in test]
    stated = ["" if config.topics else column_text(item, config.topic_column) for item in test]
    matches = [topic == guess for topic, guess in zip(stated, predicted, strict=True) if topic]
    routing = Routing(
        routes=routes,
        best_single=best,
        topic_accuracy=sum(matches) / len(matches) if matches else None,
        test_macro_f1={name: macro_f1_interval(truth, own, stories) for name, own in verdicts.items()},
        gain=paired_gain(truth, verdicts[best], verdicts[ROUTER_NAME], stories),
    )
    items = [
        replace(item, columns={**item.columns, config.topic_column: topic or guess})
        for item, topic, guess in zip(test, stated, predicted, strict=True)
    ]
    return routing, items, [rating for ratings in on_test.values() for rating in ratings]


def _labels(ratings: Sequence[Rating]) -> list[Label | None]:
    return [cast(Label | None, rating.verdict) for rating in ratings]
