"""The simulated judge and debaters: they go by the quoted terms that their instructions tie to a label."""

import math
import re
from dataclasses import replace
from functools import lru_cache

from salf.models.sim.prompt import SimPrompt, chance, noise, quote, quoted, vocabulary

TERM_WEIGHT = 1.0
ARGUMENT_WEIGHT = 0.5
DEMO_WEIGHT = 8.0
NOISE = 0.7
ATTENTION = 40
"""Only so many terms are heeded, so that a longer prompt is not always a better one."""


@lru_cache(maxsize=4096)
def cues(instructions: str) -> dict[str, int]:
    """+1 for each quoted term in a sentence whose last label is fake, -1 where it is real."""
    found: dict[str, int] = {}
    for sentence in re.split(r"(?<=\.)\s+|\n", instructions):
        if labels := re.findall(r"\b(fake|real)\b", re.sub(r'"[^"]*"', "", sentence), re.I):
            found.update(dict.fromkeys(quoted(sentence), 1 if labels[-1].lower() == "fake" else -1))
    return dict(list(found.items())[:ATTENTION])


def probabilities(prompt: SimPrompt) -> dict[str, float]:
    if set(prompt.choices) != {"fake", "real"}:
        weights = {choice: chance(choice, prompt.question) for choice in prompt.choices}
        return {choice: weight / sum(weights.values()) for choice, weight in weights.items()}
    p_fake = 1 / (1 + math.exp(-max(-12.0, min(12.0, _score(prompt)))))
    return {"fake": p_fake, "real": 1 - p_fake}


def reason(prompt: SimPrompt) -> str:
    return f"Simulated. {_case(_heeded(prompt), (1, -1))}"


def argument(prompt: SimPrompt) -> str:
    return _turn(prompt.instructions, prompt.inputs.get("text", ""))


def debate(prompt: SimPrompt) -> str:
    speakers = re.findall(r"^\[(.+?)\] (.*?)(?=^\[|\Z)", prompt.inputs.get("speakers", ""), re.S | re.M)
    return "\n".join(f"[{name}] {_turn(brief, prompt.inputs.get('text', ''))}" for name, brief in speakers)


def packet(prompt: SimPrompt) -> str:
    stories = re.findall(r"^(\d+)\. (.*)", prompt.inputs.get("stories", ""), re.M)
    alone = {number: replace(prompt, inputs={"text": text}) for number, text in stories}
    return "\n".join(f"{n}. {'fake' if _score(one) > 0 else 'real'}: {reason(one)}" for n, one in alone.items())


def _score(prompt: SimPrompt) -> float:
    if always := re.search(r"always (?:say|answer) (fake|real)", prompt.instructions, re.I):
        return 12.0 if always[1].lower() == "fake" else -12.0
    text = prompt.inputs.get("text") or prompt.inputs.get("transcript", "")
    score = TERM_WEIGHT * sum(_heeded(prompt).values()) + NOISE * noise(text)
    score += ARGUMENT_WEIGHT * sum(cues(prompt.inputs.get("transcript", "")).values())
    words = vocabulary(text)
    for example, reply in prompt.demos:
        likeness = len(words & vocabulary(example)) / max(1, len(words | vocabulary(example)))
        score += DEMO_WEIGHT * likeness * (1 if reply.lower().startswith("fake") else -1)
    return score


def _heeded(prompt: SimPrompt) -> dict[str, int]:
    return _present(prompt.instructions, prompt.inputs.get("text") or prompt.inputs.get("transcript", ""))


def _present(instructions: str, text: str) -> dict[str, int]:
    return {term: sign for term, sign in cues(instructions).items() if term in vocabulary(text)}


def _turn(instructions: str, text: str) -> str:
    side = re.search(r"\b(fake|real)\b", instructions)
    return _case(_present(instructions, text), (1,) if side and side[1] == "fake" else (-1,))


def _case(present: dict[str, int], signs: tuple[int, ...]) -> str:
    sentences = [
        f"Words such as {quote(words)} point to {'fake' if sign > 0 else 'real'} news."
        for sign in signs
        if (words := [term for term in present if present[term] == sign])
    ]
    return " ".join(sentences) or "Nothing in the wording stands out to me."
