"""How every optimizer asks a small local teacher. Asked as a large one is, it rambles or repeats the request."""

from collections.abc import Sequence
from typing import Any

import dspy

from salf.data.items import Item, Label
from salf.models.adapter import ArticleFirstAdapter
from salf.models.asking import role_lm
from salf.models.metered import as_metered
from salf.optimizers.game import Game
from salf.optimizers.telling_words import telling_words

TASK = (
    "Write a new instruction for the assistant. "
    "In two short sentences, say what the real texts above are about, and what the fake ones are about."
)
OPENING = "Real news is about"
TEMPERATURE = 0.7
_HINTED_WORDS = 4
_INSTRUCTION_FIELDS = ("current_instruction", "basic_instruction")
"""GEPA's and MIPROv2's."""


def class_hints(game: Game, train: Sequence[Item], words_read: int) -> dict[Label, str]:
    """Feedback on what each class is about. Left to itself, a small teacher retells single items."""
    if not as_metered(role_lm("teacher")).is_small:
        return {}
    source = game.open_to_counting(train)
    telling = telling_words(source, words_read, _HINTED_WORDS)
    # Worded as the reply is opened, or the teacher passes over it.
    hints = {label: f"{label.title()} news is about {', '.join(words)}." for label, words in telling.items() if words}
    if hints:
        game.studied.update(item.source for item in source)
    return hints


class SmallTeacherAdapter(ArticleFirstAdapter):
    """Gives a stock optimizer's request for a new instruction that task, and has the reply keep the old instruction."""

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: type[dspy.Signature],
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        name = next((name for name in _INSTRUCTION_FIELDS if name in inputs), None)
        if name and len(signature.output_fields) == 1 and as_metered(lm).is_small:
            # It would copy an earlier answer, if shown one.
            old = inputs[name].partition(f" {OPENING}")[0]
            signature, inputs = signature.with_instructions(TASK), {**inputs, name: old}
            lm_kwargs = {**lm_kwargs, "opening": f"{old} {OPENING}", "temperature": TEMPERATURE}
        return super().__call__(lm, lm_kwargs, signature, demos, inputs)
