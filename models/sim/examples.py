"""The labelled examples in a request, in whichever layout an optimizer shows them."""

import json
import re
from contextlib import suppress
from typing import Any

from salf.models.sim.prompt import SimPrompt

# A label in double quotes is left out: that is how a model's own answers are shown, and they may be wrong.
_LABEL = re.compile(r"\blabel(?: is |: |': ')(fake|real)\b", re.I)
_FIELD_NAMES = re.compile(
    r"^(?:Text|Evidence|Transcript|Confidence|Reason):.*?(?:None$)?|Example\(|input_keys=\S+|\\n", re.M
)


def labelled_examples(prompt: SimPrompt) -> list[tuple[str, str]]:
    """Texts with their stated labels. In prose, a text is what stands between the previous label and its own."""
    if "oracle_metadata" in prompt.inputs:
        known = _parsed(prompt.inputs["oracle_metadata"], {}) | _parsed(prompt.inputs.get("program_inputs", ""), {})
        return [(known["text"], known["label"])] if known.keys() >= {"text", "label"} else []
    if records := feedback_records(prompt):
        return [(text, stated[1].lower()) for text, feedback in records if (stated := _LABEL.search(feedback))]
    found: list[tuple[str, str]] = []
    for block in prompt.inputs.values() or [prompt.question]:
        pieces = _LABEL.split(_FIELD_NAMES.sub(" ", block))
        found += [(text, label.lower()) for text, label in zip(pieces[::2], pieces[1::2], strict=False)]
    return found


def feedback_records(prompt: SimPrompt) -> list[tuple[str, str]]:
    """The text and the feedback of each example that GEPA shows."""
    records = _parsed(prompt.inputs.get("examples_with_feedback", ""), [])
    return [(str(record["Inputs"].get("text", "")), str(record["Feedback"])) for record in records]


def _parsed(text: str, otherwise: Any) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return otherwise
