"""Edits that need no teacher, so that only their race costs tokens: counted words, and examples."""

import zlib
from collections.abc import Sequence

import dspy

from salf.data.items import Item
from salf.data.splits import balanced_sample
from salf.optimizers.game import Game
from salf.optimizers.racing import FIRST_HEAT, placements, race
from salf.optimizers.telling_words import OPENING, WORDS_PER_RULE, counted_rules
from salf.programs.prompts import deciding_role, instructions_of, split_rules, with_examples, with_rules
from salf.text import DEFAULT_READ_WORDS, excerpt

EXAMPLE_WORDS = 20
WEAK_AUC = 0.6
"""Examples make every verdict dearer, so only a judge below this is offered them."""


def try_free_edits(
    game: Game,
    program: dspy.Module,
    train: Sequence[Item],
    val: Sequence[Item],
    most_rules: int,
    clear_lead: float,
    attempt: int = 0,
    most_words: int = WORDS_PER_RULE,
) -> dspy.Module | None:
    """The edit that beats `program` on `val`, if one does."""
    role = deciding_role(program)
    words, instructions = getattr(program, "read_words", DEFAULT_READ_WORDS), instructions_of(program)[role]
    counted = _half(train, game.settings.seed) if game.spares_items else train
    edits: dict[str, tuple[dspy.Module, Sequence[Item]]] = {}
    # Once only: further words are weaker, and crowd out the teacher's rules.
    rules = [] if attempt or OPENING in instructions else counted_rules(counted, words, most_words)
    if rules and len(split_rules(instructions)[1]) + len(rules) <= most_rules:
        edits["Name the words that tell the training items apart."] = with_rules(program, rules), counted
    takes_examples = game.settings.examples > 0 and _takes_examples(program, role)
    if not edits and not takes_examples:
        return None
    # Each attempt looks at more items, since a weak judge can do well on the first few by luck.
    heat = FIRST_HEAT << attempt
    is_weak = placements(game.examiner, program, val[:heat]).mean() < WEAK_AUC
    if is_weak and takes_examples:
        picked = balanced_sample(train, game.settings.examples, game.seed("examples", attempt))
        # Which class comes last sways a small model more than which items are shown.
        picked = picked[::-1] if attempt % 2 else picked
        shown = [dspy.Example(text=excerpt(item.text, min(words, EXAMPLE_WORDS)), label=item.label) for item in picked]
        edits["Show training items of each class."] = with_examples(program, role, shown), picked
    # A judge near chance has little to lose, so an early lead need not be so clear.
    candidates = [edit for edit, _ in edits.values()]
    entries = race(game.examiner, program, candidates, val, 1, 1 if is_weak else clear_lead, first_heat=heat)
    for (change, (_, source)), entry in zip(edits.items(), entries, strict=True):
        details = {"accepted": entry.won, "why": entry.why, "rewards": entry.rewards()}
        game.tried("detector", program, entry.program, gradient=change, **details)
        if entry.won:
            game.studied.update(item.source for item in source)
    return next((entry.program for entry in entries if entry.won), None)


def _half(items: Sequence[Item], seed: int) -> list[Item]:
    """The same articles in every round, each with its rewrites."""
    return [item for item in items if zlib.crc32(f"{seed} {item.source}".encode()) & 16]


def _takes_examples(program: dspy.Module, role: str) -> bool:
    signature = dict(program.named_predictors())[role].signature
    return "text" in signature.input_fields and "label" in signature.output_fields
