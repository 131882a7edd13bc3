"""How every optimizer asks a small local teacher. Asked as a large one is, it rambles or repeats the request."""

from typing import Any

import dspy

from salf.models.adapter import ArticleFirstAdapter
from salf.models.metered import as_metered

TASK = (
    "Write a new instruction for the assistant. "
    "In two short sentences, say what the real texts above are about, and what the fake ones are about."
)
OPENING = "Real news is about"
TEMPERATURE = 0.7
_INSTRUCTION_FIELDS = ("current_instruction", "basic_instruction")
"""GEPA's and MIPROv2's."""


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
