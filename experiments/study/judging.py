"""Has a model rate a study's items, in each mode."""

import base64
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import dspy

from salf.data.items import Item
from salf.data.splits import balanced_sample
from salf.errors import BudgetReached, InputError
from salf.experiments.study.assignment import Packets, assign_balanced
from salf.experiments.study.options import JudgeConfig, Mode
from salf.experiments.study.ratings import Rating
from salf.experiments.study.stories import column_text, image_as_jpeg
from salf.models.parallel import parallel_map
from salf.models.roles import Models
from salf.programs.raters import BatchRater, SingleRater
from salf.programs.strategies import StrategyTagger
from salf.wording import unusable_causes

IMAGE_MODES = ("together", "text-first", "image-first")
# A longer reading list was hardly read at one sitting, and would not fit one call.
_LONGEST_PACKET = 50

_Answer = tuple[str, dspy.Prediction, str]
"""An item's id, the verdict on it, and its packet."""


def choose_work(
    items: Sequence[Item], packets: Packets | None, others: Sequence[Rating], config: JudgeConfig
) -> tuple[list[Item], Packets | None]:
    """The items to judge within the caps, and their packets: the study's, else the other raters', else new ones."""
    uses_packets = "batch" in config.model_modes or config.max_packets
    if uses_packets:
        packets = packets or _reading_lists(others)
    if not (uses_packets and packets):
        kept = {item.id for item in balanced_sample(items, config.max_items, config.seed)}
        items = [item for item in items if item.id in kept]
        if not uses_packets:
            return items, packets
        packets = assign_balanced(items, config.model_copy(update={"uneven": True}), config.seed)
    chosen: Packets = {}
    ids: set[str] = set()
    for name in random.Random(config.seed).sample(list(packets), len(packets))[: config.max_packets]:
        if config.max_items and len(ids | set(packets[name])) > config.max_items:
            break
        chosen[name] = packets[name]
        ids.update(packets[name])
    if not chosen:
        raise InputError(f"--max-items {config.max_items} is less than one packet: raise it")
    return [item for item in items if item.id in ids], dict(sorted(chosen.items()))


def _reading_lists(ratings: Sequence[Rating]) -> Packets | None:
    lists: dict[tuple[str, str], list[str]] = defaultdict(list)
    for rating in ratings:
        lists[rating.source, rating.packet or rating.rater].append(rating.item_id)
    short = {key: ids for key, ids in lists.items() if 1 < len(ids) <= _LONGEST_PACKET}
    if not short:
        return None
    largest = Counter(source for source, _ in short).most_common(1)[0][0]
    # Raters who read the same list would give the model the same call, whose answer is no second opinion.
    names = {tuple(ids): name for (source, name), ids in reversed(short.items()) if source == largest}
    return {name: list(ids) for ids, name in names.items()}


def check_image_modes(items: Sequence[Item], config: JudgeConfig) -> None:
    if not (modes := [mode for mode in config.model_modes if mode in IMAGE_MODES]):
        return
    if not (pictured := [item for item in items if column_text(item, "image")]):
        raise InputError(f"the mode {modes[0]} needs items with an image column, and none of those to judge has one")
    if not Models(config).lm("detector").sees_images:
        model = config.endpoint("detector").model
        raise InputError(f"{model} cannot see images, which the mode {modes[0]} needs: choose another --model")
    for item in pictured:
        image_as_jpeg(item)  # an unreadable one is refused before anything is paid for


def rate(
    mode: Mode, items: Sequence[Item], packets: Packets, config: JudgeConfig, notices: list[str]
) -> tuple[list[Rating], bool]:
    """The ratings that the budget allowed, and whether those are all. Image modes skip items without an image."""
    model = config.endpoint("detector").model
    source = f"{model.rstrip('/').rpartition('/')[2]} {mode}"
    settings = config.model_dump(include={"temperatures", "explanation_tokens", "read_words"})
    answers, is_whole = _by_packet(items, packets, settings) if mode == "batch" else _by_item(items, mode, settings)
    if unusable := unusable_causes(Counter(answer.status for _, answer, _ in answers).items()):
        notices.append(f"Some answers of {source} were unusable, and count as wrong: {unusable}.")
    ratings = [Rating(source, model, item_id, one.label, one.explanation, packet) for item_id, one, packet in answers]
    return ratings, is_whole


def _by_packet(items: Sequence[Item], packets: Packets, settings: dict[str, Any]) -> tuple[list[_Answer], bool]:
    texts, rater = {item.id: item.text for item in items}, BatchRater(**settings)
    done = _within_budget(lambda name: rater(texts=[texts[i] for i in packets[name]]), list(packets), "batch")
    return [
        (item_id, verdict, name)
        for name, answer in done
        for item_id, verdict in zip(packets[name], answer.verdicts, strict=True)
    ], len(done) == len(packets)


def _by_item(items: Sequence[Item], mode: Mode, settings: dict[str, Any]) -> tuple[list[_Answer], bool]:
    assert mode != "batch"
    rater = SingleRater(**settings) if mode == "single" else SingleRater(mode, **settings)
    work = [item for item in items if mode == "single" or column_text(item, "image")]

    def judge(item: Item) -> dspy.Prediction:
        if mode == "single":
            return rater(text=item.text)
        image = dspy.Image(f"data:image/jpeg;base64,{base64.b64encode(image_as_jpeg(item)).decode()}")
        return rater(text=item.text, image=image, title=column_text(item, "title"))

    done = _within_budget(judge, work, mode)
    return [(item.id, answer, "") for item, answer in done], len(done) == len(work)


def tag_strategies(fakes: Sequence[Item]) -> tuple[dict[str, list[str]], bool]:
    """The strategies that a model sees in each fake, and whether the budget reached to all."""
    tagger = StrategyTagger()
    done = _within_budget(lambda item: tagger(text=item.text).strategies, fakes, "strategies")
    return {item.id: codes for item, codes in done}, len(done) == len(fakes)


def _within_budget[T, R](function: Callable[[T], R], work: Sequence[T], description: str) -> list[tuple[T, R]]:
    """What the budget stops is left unrated. It is not a wrong answer."""

    def attempt(piece: T) -> tuple[T, R] | None:
        try:
            return piece, function(piece)
        except BudgetReached:
            return None

    return [done for done in parallel_map(attempt, work, f"Judging ({description})") if done]
