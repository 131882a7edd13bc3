"""Works out from a request alone which part the simulated model is asked to play."""

import json
import math
import re
from functools import lru_cache
from typing import Any

from dspy.lm15 import Message, Request, Response, TokenLogprob, TopLogprob, Usage

from salf.models.sim import judge, teacher, writer
from salf.models.sim.prompt import SimPrompt, chance
from salf.text import count_words, excerpt

TOKENS_PER_WORD = 1.3
_IMAGE_TOKENS = 85


class SimEngine:
    sees_images = True
    continues_replies = False

    def count_tokens(self, request: Request) -> int:
        parts = [part for message in request.messages for part in message.parts]
        sizes = [_tokens(part.text) if part.type == "text" else _IMAGE_TOKENS for part in parts]
        return sum(sizes) + _tokens(str(request.system or ""))

    def complete(self, request: Request) -> Response:
        prompt = SimPrompt.of(request)
        logprobs = None
        if prompt.choices:
            probabilities = judge.probabilities(prompt)
            chosen = max(probabilities, key=probabilities.__getitem__)
            if request.config.temperature and chance(prompt.seed, prompt.question) > probabilities[chosen]:
                chosen = min(probabilities, key=probabilities.__getitem__)
            top = tuple(TopLogprob(choice, math.log(p)) for choice, p in probabilities.items())
            logprobs = (TokenLogprob(chosen, math.log(probabilities[chosen]), top=top),)
            rest = [f"{name}: {_remark(prompt, name, probabilities[chosen])}" for name in list(prompt.reply)[1:]]
            text = "\n".join([chosen, *rest])
        elif not prompt.reply:
            text = f"```\n{teacher.instructions(prompt)}\n```"
        elif len(prompt.reply) == 1:
            text = _field(prompt, next(iter(prompt.reply)))
        else:
            text = "\n".join(f"{name}: {_field(prompt, name)}" for name in prompt.reply)
        room = request.config.max_tokens or _tokens(text)
        cut_off = _tokens(text) > room
        if cut_off:
            text = excerpt(text, max(1, int(room / TOKENS_PER_WORD)))
        usage = Usage(input_tokens=self.count_tokens(request), output_tokens=min(room, _tokens(text)))
        finish = "length" if cut_off else "stop"
        return Response(None, request.model, Message.assistant(text), finish, usage, logprobs=logprobs)


def _remark(prompt: SimPrompt, name: str, confidence: float) -> str:
    if name == "confidence":
        return f"{confidence:.2f}"
    return judge.reason(prompt) if prompt.reply[name].get("type") == "string" else _field(prompt, name)


def _field(prompt: SimPrompt, name: str) -> str:
    schema = prompt.reply[name]
    parts = {
        "rewrite": writer.rewrite,
        "similarity": writer.similarity,
        "argument": judge.argument,
        "transcript": judge.debate,
        "verdicts": judge.packet,
        "rules": teacher.rules,
        "weaknesses": teacher.weaknesses,
        "changes": teacher.changes,
        "strategy": teacher.strategy,
        "observations": teacher.observations,
        "summary": teacher.observations,
    }
    if name == "module_advice":
        return teacher.advice(prompt)
    if name in parts and schema.get("type") in ("string", "number"):
        return parts[name](prompt)
    if schema.get("type") != "string" or "enum" in schema:
        return json.dumps(_anything(schema, schema, prompt))
    if re.search(r"instruction|prompt", name):
        return teacher.instructions(prompt)
    return judge.reason(prompt) if "text" in prompt.inputs else "Simulated note."


def _anything(schema: dict[str, Any], root: dict[str, Any], prompt: SimPrompt) -> Any:
    """Some value that fits a JSON schema."""
    if "$ref" in schema:
        return _anything(root["$defs"][schema["$ref"].rpartition("/")[2]], root, prompt)
    if "anyOf" in schema:
        return _anything(schema["anyOf"][0], root, prompt)
    if "enum" in schema:
        return schema["enum"][int(chance(prompt.question) * len(schema["enum"]))]
    if schema.get("type") == "array":
        return [_anything(schema.get("items", {}), root, prompt)]
    if schema.get("type") == "object":
        return {name: _anything(part, root, prompt) for name, part in schema.get("properties", {}).items()}
    return {"number": 0.5, "integer": 1, "boolean": True}.get(schema.get("type", ""), "simulated")


@lru_cache(maxsize=256)  # a request is counted to reserve its tokens, and again to charge them
def _tokens(text: str) -> int:
    return math.ceil(count_words(text) * TOKENS_PER_WORD)
