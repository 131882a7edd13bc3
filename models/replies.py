"""Reads what a model wrote, in whichever usual form it chose."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import dspy
import json_repair
from dspy.adapters.utils import parse_value
from dspy.lm15 import Response, TokenLogprob

_THINKING = re.compile(r"\A\s*<think(?:ing)?>.*?(?:</think(?:ing)?>|\Z)", re.S)
_FENCE = re.compile(r"\A```\w*\n|\n?```\Z|\[\[ ## completed ## \]\]")
_REFUSAL = re.compile(
    r"\W*(?:(?:i['’]?m |i am )?sorry|i apologi[sz]e|as an ai\b[^.\n]*\bi\b|i(?: am|['’]m) (?:unable|not able)"
    r"|i (?:can ?not|can['’]t|won['’]t|will not)|很?抱歉|对不起|我(?:无法|不能))",
    re.I,
)
_HEDGE = re.compile(r"\b(?:not|no|never|neither|whether|if|unclear|unsure|cannot)\b|n['’]t\b|\?", re.I)
_NUMBER = re.compile(r"[\s*_\"'(]*(-?(?:\d+\.?\d*|\.\d+))\s*(%?)")


def choices_of(signature: type[dspy.Signature]) -> tuple[str, ...]:
    """The words that a reply must open with, if the first output is a Literal of words."""
    annotation = next(iter(signature.output_fields.values())).annotation
    options = get_args(annotation) if get_origin(annotation) is Literal else ()
    return options if all(isinstance(option, str) for option in options) else ()


def opening_of(signature: type[dspy.Signature]) -> str:
    """The words that lead up to the choice, if its description gives them, as "The text is ..." does."""
    extra: Any = next(iter(signature.output_fields.values())).json_schema_extra
    description = str(extra.get("desc", ""))
    return description.removesuffix(" ...") if choices_of(signature) and description.endswith(" ...") else ""


def with_opening(signature: type[dspy.Signature], opening: str) -> type[dspy.Signature]:
    name = next(iter(signature.output_fields))
    changed: type[dspy.Signature] = signature.with_updated_fields(name, desc=f"{opening} ..." if opening else name)
    return changed


def is_refusal(reply: str) -> bool:
    return bool(_REFUSAL.match(reply))


def declines(response: Response) -> bool:
    """Whether the model refused, was filtered, or wrote nothing."""
    text = (response.text or "").strip()
    return not text or response.finish_reason == "content_filter" or is_refusal(text)


def read_fields(signature: type[dspy.Signature], reply: str, forced: str | None = None) -> dict[str, Any] | None:
    """The signature's outputs, or None if a required one cannot be read.

    `forced` is the choice that an in-process engine made from its logits, which stands whatever follows it.
    """
    reply = _FENCE.sub("", _THINKING.sub("", reply).strip()).strip()
    if echoed := re.match(rf"<({'|'.join(signature.input_fields)})>(.*?)(?:</\1>|\Z)", reply, re.S):
        # Models wrap a rewrite in the tags that its original came in.
        reply = reply if any(f"<{name}>" in reply for name in signature.output_fields) else echoed[2].strip()
    outputs = signature.output_fields
    texts = _split(list(outputs), reply)
    has_choices = bool(choices_of(signature))
    if not has_choices and list(texts.values()) == [reply]:
        # Small models ignore the form and just answer.
        texts = dict.fromkeys(outputs, reply)
    if has_choices:
        first, *others = outputs
        chosen = forced or _choice(texts.get(first, ""), choices_of(signature))
        if chosen is None:
            return None
        if others and outputs[others[-1]].annotation is str:
            # Prose after the choice is the explanation, if none is marked as such.
            texts.setdefault(
                others[-1], re.sub(rf"\A\W*{re.escape(chosen)}\b\W*", "", texts.get(first, ""), flags=re.I)
            )
        texts[first] = chosen
    fields = {}
    for name, field in outputs.items():
        value = _value(texts[name], field.annotation) if texts.get(name) else None
        if value is None:
            if not field.is_required():
                value = field.get_default(call_default_factory=True)
            elif has_choices and field.annotation is str:
                value = ""
            else:
                return None
        fields[name] = value
    return fields


def choice_probabilities(
    tokens: Sequence[TokenLogprob], choices: Sequence[str], chosen: str
) -> dict[str, float] | None:
    """Each choice's probability, at the token where the reply names the chosen one."""

    def choice_of(token: str) -> str | None:
        word = token.strip(" \n*_\"'>").lower()
        matches = [choice for choice in choices if word == choice.lower()]
        matches = matches or [choice for choice in choices if word and choice.lower().startswith(word)]
        return matches[0] if len(matches) == 1 else None

    for token in tokens:
        if choice_of(token.token) != chosen:
            continue
        seen = {option.token: math.exp(min(option.logprob, 0.0)) for option in (*token.top, token)}
        # A choice outside the list is no likelier than the least of the list, or than all that is left.
        floor = max(min(*seen.values(), 1 - sum(seen.values())), 1e-9)
        mass = {choice: sum(p for text, p in seen.items() if choice_of(text) == choice) or floor for choice in choices}
        return {choice: p / sum(mass.values()) for choice, p in mass.items()}
    return None


def _split(names: list[str], reply: str) -> dict[str, str]:
    """Text by field name. What comes before any name belongs to the first field."""
    if reply.startswith("{") and isinstance(parsed := json_repair.loads(reply), dict) and parsed.keys() & set(names):
        return {name: str(parsed[name]) for name in names if parsed.get(name) is not None}
    any_name = "|".join(re.escape(name).replace("_", "[_ ]") for name in names)
    line_start = r"(?:^|(?<=[.,;|] ))" if len(names) > 1 else r"\A"
    marker = rf"<({any_name})>|\[\[ ## ({any_name}) ## \]\]|{line_start}[ *#-]*({any_name})\**:\**"
    opening, *rest = re.split(marker, reply, flags=re.I | re.M)
    spelled = {name.lower().replace("_", " "): name for name in names}
    texts: dict[str, str] = {}
    for start in range(0, len(rest), 4):
        name = spelled[next(filter(None, rest[start : start + 3])).lower().replace("_", " ")]
        texts.setdefault(name, re.split(f"</{name}>", rest[start + 3], flags=re.I)[0].strip())
    if opening.strip():
        texts.setdefault(names[0], opening.strip())
    return texts


def _value(text: str, annotation: Any) -> Any:
    options = get_args(annotation)
    if get_origin(annotation) is Literal and all(isinstance(option, str) for option in options):
        return _choice(text, options)
    if annotation is float or set(options) == {float, type(None)}:
        number = _NUMBER.match(text)
        return float(number[1]) / (100 if number[2] else 1) if number else None
    with suppress(ValueError, TypeError):
        return parse_value(text, annotation)
    return None


def _choice(text: str, choices: Sequence[str]) -> str | None:
    """The choice that opens the text, or else the only one in a first sentence that does not hedge or deny it."""
    any_choice = "|".join(map(re.escape, choices))
    for choice in sorted(choices, key=len, reverse=True):
        if re.match(rf"[\W_]*{re.escape(choice)}(?![^\W_]|\?|\W*(?:or|/)\W*(?:{any_choice})\b)", text, re.I):
            return choice
    sentence = re.split(r"(?<=[.!?])\s|\n", text, maxsplit=1)[0]
    named = [choice for choice in choices if re.search(rf"\b{re.escape(choice)}\b", sentence, re.I)]
    return named[0] if len(named) == 1 and not _HEDGE.search(sentence) and not is_refusal(sentence) else None
