"""Writing one reply, token by token, from logits that someone else computes."""

import hashlib
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from dspy import lm15

from salf.models.local.chat import ChatFormat, Prompt
from salf.models.local.jobs import Writer
from salf.models.local.repetition import RepetitionGuard

_GLUE_CANDIDATES = 64


@dataclass(frozen=True)
class Choices:
    """Words of which one opens the reply: weighed by their `openings` in the first logits, or by `scores`."""

    words: Sequence[str]
    gap: str
    """A space, where they go on from words that the request has put in the reply."""
    openings: list[list[int]] | None = None
    scores: list[float] | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int
    finish_reason: Literal["stop", "length"]
    logprobs: tuple[lm15.TokenLogprob, ...]


class Sampler:
    """Draws from a stream seeded by the request alone, so batch mates do not change a reply."""

    def __init__(self, config: lm15.Config, prompt: Prompt) -> None:
        self._config = config
        self._random = random.Random(hashlib.sha256(repr((config.seed, prompt.tokens)).encode()).digest())

    def pick(self, logits: Any) -> int:
        config = self._config
        if not config.temperature:
            return int(logits.numpy().argmax())
        weights = (logits.double() / config.temperature).softmax(0)
        if config.top_k or config.top_p is not None:
            ranked = weights.topk(min(config.top_k or len(weights), len(weights))).values
            kept = int((ranked.cumsum(0) < (1 if config.top_p is None else config.top_p)).sum())
            weights[weights < ranked[min(kept, len(ranked) - 1)]] = 0
        total = weights.cumsum(0)
        return int(torch.searchsorted(total, (1 - self._random.random()) * total[-1]))


def write_reply(
    chat: ChatFormat, config: lm15.Config, prompt: Prompt, limit: int, end_tokens: set[int], choices: Choices | None
) -> Writer:
    """Returns a Reply of at most `limit` tokens. A choice counts as one, however it is spelled."""
    sampler, guard = Sampler(config, prompt), RepetitionGuard()
    written: list[int] = []
    logprobs: list[lm15.TokenLogprob] = []
    read: list[int] = []
    # No token is shorter than a byte, so a stop string lies within this many tokens of the end.
    tail = max((len(stop.encode()) for stop in config.stop), default=0) + 1
    # The prompts of our adapter ("reply") never ask for tags, but small models echo those around the inputs.
    ban_tags = "reply" in (config.extensions or {})
    dictated: list[int] = []
    for count in range(1, limit + 1):
        logits = yield read
        if choices and count == 1:
            logprobs.append(_choose(choices, logits, sampler))
            written += (read := chat.encode(choices.gap + logprobs[0].token))
            continue
        if choices and count == 2:
            _end_the_word(chat, written, logits)
        if ban_tags := ban_tags and not chat.decode(written).strip():
            logits[[token for token in chat.tag_openers if token not in end_tokens]] = -torch.inf
        for repeated, penalty in guard.penalties().items():
            logits[repeated] -= penalty
        token = dictated.pop(0) if dictated else sampler.pick(logits)
        if choices and count == 2 and (choices.gap or token in end_tokens) and (field := _closing_field(config)):
            # Without the reply's form, or after examples that show a bare label, a small model would give no reason.
            token, *dictated = chat.encode(f"\n{field}:")
        if token in end_tokens:
            return Reply(chat.decode(written), count, "stop", tuple(logprobs))
        if config.logprobs is not None:
            logprobs.append(_describe(chat, token, logits, config.logprobs))
        guard.add(token)
        written += (read := [token])
        if any(stop in chat.decode(written[-tail:]) for stop in config.stop):
            text = chat.decode(written)
            if cuts := [text.index(stop) for stop in config.stop if stop in text]:
                return Reply(text[: min(cuts)], count, "stop", tuple(logprobs))
    return Reply(chat.decode(written), limit, "length", tuple(logprobs))


def _closing_field(config: lm15.Config) -> str | None:
    """The last of the fields that our adapter asks for after the choice, if it is free text."""
    later = list((config.extensions or {}).get("reply", {}).items())[1:]
    return str(later[-1][0]) if later and later[-1][1].get("type") == "string" else None


def _choose(choices: Choices, logits: Any, sampler: Sampler) -> lm15.TokenLogprob:
    scores = choices.scores or [float(logits[tokens].logsumexp(0)) for tokens in choices.openings or ()]
    logprobs = torch.tensor(scores, dtype=torch.float64).log_softmax(0)
    each = [lm15.TopLogprob(word, logprob) for word, logprob in zip(choices.words, logprobs.tolist(), strict=True)]
    chosen = each[sampler.pick(logprobs)]
    return lm15.TokenLogprob(chosen.token, chosen.logprob, top=tuple(sorted(each, key=lambda top: -top.logprob)))


def _end_the_word(chat: ChatFormat, written: list[int], logits: Any) -> None:
    """Keep "real" from growing into "really", or "No" into "Nothing"."""
    length = len(chat.decode(written))
    likely = logits.topk(min(_GLUE_CANDIDATES, len(logits))).indices.tolist()
    # U+FFFD is the first part of a character that takes several tokens.
    apart = [token for token in likely if not re.match(r"[\w\ufffd]", chat.decode([*written, token])[length:])]
    if apart:
        kept = logits[apart]
        logits.fill_(-torch.inf)[apart] = kept


def _describe(chat: ChatFormat, token: int, logits: Any, alternatives: int) -> lm15.TokenLogprob:
    logprobs = logits.log_softmax(0)
    best = logprobs.topk(min(alternatives, int(logprobs.isfinite().sum()))).indices.tolist()
    top = tuple(lm15.TopLogprob(chat.decode([other]), float(logprobs[other])) for other in best)
    return lm15.TokenLogprob(chat.decode([token]), float(logprobs[token]), top=top)
