"""Our detector step: reflect on a cluster of errors, propose small edits, and race them on held-out items."""

from collections.abc import Sequence

import dspy
import numpy as np

from salf.data.items import LABELS, Item
from salf.data.splits import balanced_sample
from salf.optimizers.game import Game, Keep
from salf.optimizers.racing import race
from salf.optimizers.reflection import copied_from, propose_rules
from salf.programs.prompts import deciding_role, instructions_of, join_rules, split_rules, with_instructions

MAX_RULES = 10
ERRORS_PER_CLASS = 6
PATIENCE = 3


def search_rules(game: Game, program: dspy.Module, train: Sequence[Item], val: Sequence[Item], keep: Keep) -> None:
    """Up to `steps` edits of the deciding role, until a plateau; then one of another role, a new one each round."""
    deciding = deciding_role(program)
    stalls = 0
    for step in range(game.settings.steps):
        better = _edit(game, program, deciding, train, val, step)
        stalls = 0 if better else stalls + 1
        if better:
            keep(program := better)
        if stalls == PATIENCE:
            break
    others = [role for role in instructions_of(program) if role != deciding]
    if others and (better := _edit(game, program, others[game.round % len(others)], train, val, -1)):
        keep(better)


def _edit(
    game: Game, program: dspy.Module, role: str, train: Sequence[Item], val: Sequence[Item], step: int
) -> dspy.Module | None:
    errors = _worst(game, program, balanced_sample(train, game.settings.batch_items, game.seed("batch", step)))
    game.studied.update(item.source for item in errors)
    current = instructions_of(program)[role]
    base, rules = split_rules(current)
    loss = f"Judged worst: {', '.join(f'{item.id} ({item.label})' for item in errors)}"

    def edited(added: list[str]) -> dspy.Module:
        # At the cap, the oldest rules make way; the race shows whether they were still needed.
        return with_instructions(program, {role: join_rules(base, [*rules, *added][-MAX_RULES:])})

    proposed = []
    for rule in propose_rules(current, errors, game.seed("reflect", step)):
        if copied := copied_from(rule, errors):
            why = f"it copies {copied!r} from a training item"
            game.tried("detector", program, edited([rule]), accepted=False, why=why, loss=loss, gradient=rule)
        else:
            proposed.append(rule)
    edits = [proposed, *([rule] for rule in proposed)] if len(proposed) > 1 else [[rule] for rule in proposed]
    entries = race(game.examiner, program, [edited(added) for added in edits], val)
    for added, entry in zip(edits, entries, strict=True):
        details = {"why": entry.why, "rewards": entry.rewards(), "loss": loss, "gradient": "\n".join(added)}
        game.tried("detector", program, entry.program, accepted=entry.won, **details)
    return next((entry.program for entry in entries if entry.won), None)


def _worst(game: Game, program: dspy.Module, batch: Sequence[Item]) -> list[Item]:
    """The fakes that look most real and the real items that look most fake, to a debate's judge alone."""
    scores = np.nan_to_num(game.examiner.scores(program, batch, stage="model"))
    ranked = [
        batch[index]
        for index in np.argsort([s if i.is_fake else -s for s, i in zip(scores, batch, strict=True)], kind="stable")
    ]
    classes = [[item for item in ranked if item.label == label][:ERRORS_PER_CLASS] for label in LABELS]
    return [item for pair in zip(*classes, strict=False) for item in pair]
