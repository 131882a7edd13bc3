"""What the simulated model can see of a request."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

from dspy.lm15 import Message, Request

from salf.text import terms

_BLOCK = re.compile(r"<(\w+)>\n(.*?)\n</\1>", re.S)
_QUOTED = re.compile(r'"([^"\s]{2,24})"')


@dataclass(frozen=True)
class SimPrompt:
    question: str
    """The last message, whole."""
    inputs: dict[str, str]
    instructions: str
    demos: list[tuple[str, str]]
    """The text and the reply of each earlier exchange."""
    reply: dict[str, dict[str, Any]]
    choices: list[str]
    seed: int | None

    @classmethod
    def of(cls, request: Request) -> SimPrompt:
        *earlier, question = [_text(message) for message in request.messages]
        hints = request.config.extensions or {}
        return cls(
            question=question,
            inputs=dict(_BLOCK.findall(question)),
            instructions=_BLOCK.sub("", question).strip(),
            demos=[
                (dict(_BLOCK.findall(asked)).get("text", ""), reply)
                for asked, reply in zip(earlier[::2], earlier[1::2], strict=False)
            ],
            reply=dict(hints.get("reply", {})),
            choices=list(hints.get("choices", ())),
            seed=request.config.seed,
        )


def quoted(text: str) -> list[str]:
    return list(dict.fromkeys(term.lower() for term in _QUOTED.findall(text)))


def quote(words: list[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)


@lru_cache(maxsize=8192)
def vocabulary(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def chance(*about: object) -> float:
    """A number in (0, 1) that depends on its arguments alone."""
    return (int.from_bytes(hashlib.blake2b(repr(about).encode(), digest_size=6).digest()) + 0.5) / 2**48


def noise(*about: object) -> float:
    return NormalDist().inv_cdf(chance(*about))


def _text(message: Message) -> str:
    return "".join(part.text for part in message.parts if part.type == "text")
