"""Every analysis that a study's items and ratings can support."""

from collections.abc import Sequence

import pandas as pd

from salf.data.items import Item
from salf.experiments.study import panels
from salf.experiments.study.assignment import Packets
from salf.experiments.study.breakdowns import Values, breakdown, breakdown_by_column
from salf.experiments.study.comparison import compare
from salf.experiments.study.indicators import find_indicators
from salf.experiments.study.options import AnalysisOptions
from salf.experiments.study.ratings import Rating
from salf.experiments.study.record import Analysis, Breakdown
from salf.experiments.study.rules import starting_rules
from salf.experiments.study.stories import column_text, task_of
from salf.experiments.study.strategies import count_together, strategies_in
from salf.experiments.study.topics import DEFAULT_TOPICS, ITEMS_PER_TOPIC, discover_topics
from salf.experiments.study.verdicts import verdict_table


def analyse(
    items: Sequence[Item],
    ratings: Sequence[Rating],
    options: AnalysisOptions,
    seed: int = 0,
    *,
    packets: Packets | None = None,
    tags: Values | None = None,
) -> Analysis:
    """`tags` are strategies that a model gave the fakes; they take the place of a strategy column."""
    task = task_of(items)
    by_id = {item.id: item for item in items}
    table = verdict_table(by_id, ratings, task)
    rated_ids = set(table["item_id"])
    rated = [item for item in items if item.id in rated_ids]
    votes = panels.votes_by_item(table, task)
    found = Analysis(
        task=task,
        positive=options.positive,
        sources=panels.summarise_sources(table, votes, task),
        raters=panels.rater_rows(table, packets),
        between_sources=panels.agreement_between_sources(votes),
        breakdowns=[breakdown_by_column(table, rated, task, column) for column in dict.fromkeys(options.by)],
    )
    if task == "meaning":
        return found

    found.statistics = compare(table, panels.comparable_rows(found.raters), found.absent)
    strategies = {
        item.id: strategies_in(item.columns.get(options.strategy_column) if tags is None else tags.get(item.id))
        for item in rated
    }
    standard = [
        *_topics_and_strategies(table, rated, strategies, options, seed, tags is not None, found.absent),
        *_images(table, rated, found.absent),
    ]
    found.breakdowns += [one for one in standard if one.column not in options.by]
    found.strategy_counts = count_together({item.id: strategies[item.id] for item in rated if item.is_fake})
    if any(strategies.values()) and not found.strategy_counts:
        found.absent.append("The heat map of strategies used together needs a fake with two strategies.")
    found.indicators = find_indicators(table, seed, found.absent)
    found.rules = starting_rules(table, by_id, strategies, found.indicators, seed)
    return found


def _topics_and_strategies(
    table: pd.DataFrame,
    items: Sequence[Item],
    strategies: Values,
    options: AnalysisOptions,
    seed: int,
    tagged: bool,
    absent: list[str],
) -> list[Breakdown]:
    # The detection study keeps stories with images out of these tables, since an image moves accuracy too.
    plain = [item for item in items if not column_text(item, "image")]
    scope = ""
    if len(items) > len(plain) >= len(items) / 2:
        items, scope = plain, f" Only the {len(plain):,} stories without an image are counted."
    found = []

    topics = {item.id: [topic] for item in items if (topic := column_text(item, options.topic_column))}
    count = min(options.topics or DEFAULT_TOPICS, len(items) // ITEMS_PER_TOPIC)
    if topics and not options.topics:
        blank = (
            f" Left out for having no topic: {len(items) - len(topics):,} items." if len(topics) < len(items) else ""
        )
        found.append(breakdown(table, _sorted(topics), "verdict", options.topic_column, (scope + blank).strip()))
    elif count >= 2:
        names = discover_topics([item.text for item in items], count, seed)
        topics = {item.id: [name] for item, name in zip(items, names, strict=True)}
        note = f"Topics were found by clustering the texts, and are named by their key phrases.{scope}"
        found.append(breakdown(table, _sorted(topics), "verdict", "discovered topic", note))
    else:
        absent.append(f"Accuracy by topic needs a topic column, or {2 * ITEMS_PER_TOPIC} items to find topics in.")

    if used := {item.id: strategies[item.id] for item in items if strategies[item.id]}:
        origin = "Model-labelled: a model guessed these strategies from the text. " if tagged else ""
        note = f"{origin}An item counts under each of its strategies.{scope}"
        column = "strategy (model-labelled)" if tagged else options.strategy_column
        found.append(breakdown(table, used, "verdict", column, note))
        found[-1].groups.sort(key=lambda group: group.value)
    elif tagged:
        absent.append("Accuracy by strategy is absent because the model named no strategy for any fake.")
    else:
        absent.append("Accuracy by strategy needs a strategy column, or --tag-strategies to have a model guess them.")
    return found


def _images(table: pd.DataFrame, items: Sequence[Item], absent: list[str]) -> list[Breakdown]:
    pictured = {item.id for item in items if column_text(item, "image")}
    origins = {item.id: [origin] for item in items if (origin := column_text(item, "image_origin"))}
    found = []
    if 0 < len(pictured) < len(items):
        presence = {item.id: ["with an image" if item.id in pictured else "text only"] for item in items}
        found.append(breakdown(table, presence, "verdict", "image"))
    else:
        absent.append(
            f"Accuracy with and without an image needs both kinds; {'every' if pictured else 'no'} item has one."
        )
    if origins:
        found.append(breakdown(table, _sorted(origins), "verdict", "image_origin"))
    elif pictured:
        absent.append("Accuracy by the image's origin needs an image_origin column.")
    return found


def _sorted(values: Values) -> Values:
    return dict(sorted(values.items(), key=lambda entry: list(entry[1])))
