"""One attack on a detector: rewrite, gate, judge, and score."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import dspy
from tqdm import tqdm

from salf.data.items import LABELS, Item, Label
from salf.metrics.rewards import class_mean, reward_g
from salf.models.parallel import parallel_map
from salf.optimizers.events import RewriteMade
from salf.optimizers.game import Game
from salf.programs.cascade import prompted_part
from salf.programs.rewriter import SimilarityJudge
from salf.text import excerpt


@dataclass(frozen=True)
class Attack:
    item: Item
    original: str
    """The excerpt of the item that was rewritten."""
    text: str
    failures: Sequence[str]
    verdict: dspy.Prediction | None = None
    similarity: float | None = None

    @property
    def valid(self) -> bool:
        return not self.failures

    @property
    def evaded(self) -> bool:
        return self.verdict is not None and self.verdict.label != self.item.label

    def as_item(self) -> Item:
        name = f"{self.item.id}~{hashlib.sha256(self.text.encode()).hexdigest()[:8]}"
        return Item(name, self.text, self.item.label, self.item.source, {"synthetic": True})


@dataclass(frozen=True)
class AttackScore:
    evasion: float
    similarity: float

    @property
    def reward_g(self) -> float:
        return reward_g(self.evasion, self.similarity)


def rewrite_items(
    game: Game, rewriter: dspy.Module, items: Sequence[Item], start_from: Mapping[str, str] | None = None
) -> list[Attack]:
    """Each item's rewrite, gated against the original. The rewriter sees only its text, or that in `start_from`."""
    texts = [(start_from or {}).get(item.id) or item.text for item in items]
    answers = parallel_map(lambda text: game.examiner.answer(rewriter, text=text), texts, "Rewriting")
    # The gate is bound by the processor. In the calling threads it would hold up calls and fight for the interpreter.
    checking = tqdm(items, desc="Checking rewrites", disable=None, leave=False, delay=1)
    return [_gated(game, rewriter, item, answer) for item, answer in zip(checking, answers, strict=True)]


def _gated(game: Game, rewriter: dspy.Module, item: Item, answer: dspy.Prediction) -> Attack:
    original = excerpt(item.text, rewriter.read_words) if hasattr(rewriter, "read_words") else item.text
    if answer.get("status") == "cut_off":
        return Attack(item, original, "", ["length"])
    return Attack(item, original, answer.rewrite, game.gate.check(original, answer.rewrite))


def judge_attacks(
    game: Game, detector: dspy.Module, attacks: Sequence[Attack], *, gated: bool = True, explain: bool = False
) -> list[Attack]:
    """`attacks` with the detector's verdicts. If `gated`, a failed rewrite is not judged, and so earns nothing."""
    note_rewrites(detector, attacks)
    texts = [attack.text for attack in attacks if attack.valid or not gated]
    verdicts = iter(game.examiner.verdicts(detector, texts, explain=explain))
    return [replace(attack, verdict=next(verdicts) if attack.valid or not gated else None) for attack in attacks]


def rate_similarity(game: Game, attacks: Sequence[Attack]) -> list[Attack]:
    """`attacks` with Sim for those that were judged. One that the model cannot rate gets 0."""
    judge = SimilarityJudge()

    def rate(attack: Attack) -> Attack:
        if attack.verdict is None or attack.similarity is not None:
            return attack
        answer = game.examiner.answer(judge, original=attack.original, rewrite=attack.text)
        return replace(attack, similarity=answer.similarity or 0.0)

    return parallel_map(rate, attacks, "Comparing")


def attack(game: Game, rewriter: dspy.Module, detector: dspy.Module, items: Sequence[Item]) -> list[Attack]:
    return rate_similarity(game, judge_attacks(game, detector, rewrite_items(game, rewriter, items)))


def score_attacks(attacks: Sequence[Attack], classes: Sequence[Label] = LABELS) -> AttackScore:
    labels = [attack.item.label for attack in attacks]
    return AttackScore(
        evasion=class_mean([attack.evaded for attack in attacks], labels, classes),
        similarity=class_mean([attack.similarity or 0.0 for attack in attacks], labels, classes),
    )


def pass_rates(attacks: Sequence[Attack]) -> dict[Label, float]:
    labels = [attack.item.label for attack in attacks]
    return {label: class_mean([one.valid for one in attacks], labels, [label]) for label in LABELS if label in labels}


def balanced_valid(attacks: Sequence[Attack]) -> list[Item]:
    """As many valid rewrites of each class, so that being rewritten says nothing of the label."""
    classes = [[attack for attack in attacks if attack.valid and attack.item.label == label] for label in LABELS]
    return [attack.as_item() for pair in zip(*classes, strict=False) for attack in pair]


def note_rewrites(detector: dspy.Module, attacks: Sequence[Attack]) -> None:
    """Keep a rewrite from finding its own original among the evidence."""
    if evidence := getattr(prompted_part(detector), "evidence", None):
        evidence.note_rewrites([item for one in attacks for item in (one.item, one.as_item())])


def announce(game: Game, attacks: Sequence[Attack], *, held_out: bool = False) -> None:
    for one in attacks:
        game.listener(
            RewriteMade(
                round=game.round,
                source_id=one.item.source,
                label="fake" if one.item.is_fake else "real",
                original=one.original,
                text=one.text,
                failures=list(one.failures),
                held_out=held_out,
            )
        )
