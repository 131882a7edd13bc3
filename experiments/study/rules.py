"""Starting rules for `salf compile --rules`, from the fakes that were missed."""

import random
from collections.abc import Mapping, Sequence

import pandas as pd

from salf.data.items import Item
from salf.experiments.study.breakdowns import Values
from salf.experiments.study.phrases import count_phrases, distinct, excess, telling
from salf.experiments.study.record import Indicators
from salf.programs.strategies import STRATEGIES

RULES_FILE = "rules.txt"

_FEWEST_ITEMS = 3
_MOST_TEXTS = 600
_MOST_STRATEGIES = 3
_STRATEGY_LEAD = 2
"""In standard errors, over the other fakes."""
_PHRASES_PER_RULE = 6
# Thousands of phrases are tried, so chance alone would pass a usual threshold of 2.
_STANDARD_ERRORS = 3
# "Not fake" goes with missed fakes, but it is the verdict and no reason for it.
_VERDICT_WORDS = frozenset(("fake", "real", "misinformation", "answer", "verdict"))


def starting_rules(
    table: pd.DataFrame, items: Mapping[str, Item], strategies: Values, indicators: Sequence[Indicators], seed: int
) -> list[str]:
    """One line each. A fake is missed when more than half of its usable verdicts say real."""
    answered = table[(table["label"] == "fake") & (table["verdict"] != "")]
    missed = answered.groupby("item_id")["correct"].mean() < 0.5
    if missed.sum() < _FEWEST_ITEMS:
        return []
    reals = [item for item in items.values() if not item.is_fake]
    # Where only fakes were rewritten, their wording would teach that a model's style means fake.
    rewrites_count = any(item.source_id for item in reals)
    fakes = [item for item_id in missed.index[missed] if not (item := items[item_id]).source_id or rewrites_count]
    rules = [
        *_strategy_rules(missed, strategies),
        *_wording_rules([item.text for item in fakes], [item.text for item in reals], seed),
        *_reasoning_rules(indicators),
    ]
    return [" ".join(rule.split()) for rule in rules]


def _strategy_rules(missed: pd.Series, strategies: Values) -> list[str]:
    uses = [(name, was_missed) for item_id, was_missed in missed.items() for name in strategies.get(item_id, ())]
    shares = pd.DataFrame(uses, columns=["name", "missed"]).groupby("name")["missed"].agg(["mean", "sum", "size"])
    shares["lead"] = [
        excess(own, size, missed.sum() - own, len(missed) - size)
        for own, size in zip(shares["sum"], shares["size"], strict=True)
    ]
    worst = shares[(shares["sum"] >= _FEWEST_ITEMS) & (shares["lead"] >= _STRATEGY_LEAD)]
    rules = []
    for name in worst.sort_values("mean", ascending=False, kind="stable").index[:_MOST_STRATEGIES]:
        known = STRATEGIES.get(name.split()[0])
        rules.append(known.rule if known else f"Look closely for fakes of this kind: {name.replace('_', ' ')}.")
    return rules


def _wording_rules(missed: list[str], reals: list[str], seed: int) -> list[str]:
    """Set against real items, not caught fakes: what missed fakes share with real news would raise false alarms."""
    missed, reals = (random.Random(seed).sample(texts, min(len(texts), _MOST_TEXTS)) for texts in (missed, reals))
    ranked = telling(count_phrases(missed), len(missed), count_phrases(reals), len(reals), _STANDARD_ERRORS)
    if not ranked:
        return []
    return [f"Be more suspicious of wording that is common in fakes and rare in real news: {_quoted(ranked)}."]


def _reasoning_rules(indicators: Sequence[Indicators]) -> list[str]:
    scored = sorted(
        (-excess(phrase.missed, found.missed, phrase.caught, found.caught), phrase.text)
        for found in indicators
        for phrase in found.phrases
        if _VERDICT_WORDS.isdisjoint(phrase.text.split())
    )
    ranked = [text for score, text in scored if -score >= _STANDARD_ERRORS]
    if not ranked:
        return []
    return [f"Reasons like these have let fakes pass, so do not call an item real on them alone: {_quoted(ranked)}."]


def _quoted(ranked: Sequence[str]) -> str:
    return ", ".join(f'"{phrase}"' for phrase in distinct(ranked, _PHRASES_PER_RULE))
