"""Asks the teacher for a few general rules that tell the fake items it is shown from the real ones."""

import re
from collections.abc import Sequence
from typing import Any

import dspy

from salf.data.items import Item
from salf.errors import Unanswered
from salf.models.adapter import SYSTEM
from salf.models.asking import ask, role_lm
from salf.models.metered import as_metered
from salf.models.replies import is_refusal
from salf.optimizers import small_teacher
from salf.programs.signatures import Classify
from salf.text import count_words, excerpt, terms

MAX_RULE_WORDS = 40
RULES_PER_REFLECTION = 3
_COPIED_RUN = 6
_ECHOED_RUN = 5
_ECHOED_SHARE = 0.8
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)]|rule \d*:)\s*", re.I)
_INNER_CAPITAL = re.compile(r"(?<=[a-z,] )[\"“']?([A-Z][a-z]+)")
_REPLY = "the rules, one short sentence per line"


class ProposeRules(dspy.Signature):
    """A detector follows the prompt above. Compare the items, and write up to three new rules that tell the fake
    ones from the real ones. A rule must hold for other news too, however it is worded: name no person or event."""

    items: str = dspy.InputField()
    prompt: str = dspy.InputField()
    rules: str = dspy.OutputField(desc=_REPLY)


_propose = dspy.Predict(ProposeRules)
_propose_simply = dspy.Predict(ProposeRules.with_instructions(small_teacher.TASK))


def propose_rules(instructions: str, examples: Sequence[Item], words: int, seed: int) -> list[str]:
    """The teacher reads `words` words of each example, and fewer examples if they overflow its context."""
    shown = "\n\n".join(f"{excerpt(item.text, words)}\nLabel: {item.label}" for item in examples)
    config: dict[str, Any] = {"max_tokens": 160, "temperature": 0.7, "rollout_id": seed}
    propose = _propose
    if as_metered(role_lm("teacher")).is_small:
        propose, config["opening"] = _propose_simply, small_teacher.OPENING
    try:
        answer = ask(propose, "teacher", items=shown, prompt=instructions, config=config)
    except Unanswered as error:
        if error.status == "too_long" and len(examples) > 2:
            return propose_rules(instructions, examples[: max(2, len(examples) // 2)], words, seed)
        return []
    lines = [" ".join(_BULLET.sub("", line).split()) for line in answer.rules.splitlines()]
    whole = lines[:-1] if answer.cut_off and len(lines) > 1 else lines
    rules = [excerpt(line, MAX_RULE_WORDS) for line in whole if count_words(line) > 2 and not line.endswith(":")]
    new = [rule for rule in dict.fromkeys(rules) if rule not in instructions and not is_refusal(rule)]
    return [rule for rule in new if not _is_echo(rule)][:RULES_PER_REFLECTION]


def _is_echo(rule: str) -> bool:
    """Small teachers repeat the request, or a bare verdict. On a few held-out items such a line can win by luck."""
    request = f"{ProposeRules.instructions} {Classify.instructions}"
    words, asked = terms(rule), set(terms(f"{SYSTEM} {request} rules label labels"))
    return sum(word in asked for word in words) >= _ECHOED_SHARE * len(words) or bool(
        _shared_run(rule, f"{ProposeRules.instructions} Reply with only {_REPLY}", _ECHOED_RUN)
    )


def copied_from(rule: str, items: Sequence[Item], words_read: int) -> str | None:
    """The name or phrase that `rule` takes from `items`. Such a rule memorises them instead of generalising."""
    text = "\n".join(excerpt(item.text, words_read) for item in items)
    for name in _INNER_CAPITAL.findall(rule):
        if re.search(rf"\b{name}\b", text) and not re.search(rf"\b{name.lower()}\b", text):
            return str(name)
    return _shared_run(rule, text, _COPIED_RUN)


def _shared_run(rule: str, text: str, length: int) -> str | None:
    words, source = terms(rule), f" {' '.join(terms(text))} "
    runs = (" ".join(words[start : start + length]) for start in range(len(words) - length + 1))
    return next((run for run in runs if f" {run} " in source), None)
