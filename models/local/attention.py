"""Attention over sequences laid end to end: each sees its own past, and nothing of its neighbours."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

_FEW_TOKENS = 16


@dataclass(frozen=True)
class Span:
    """Tokens to read, after the `start` tokens whose keys and values `memory` already holds."""

    tokens: list[int]
    start: int
    memory: Any
    """Shaped [layer, key or value, head, position, dimension]."""
    logit_rows: int
    """How many of the last tokens need the logits of what follows them."""

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


class Attention(Protocol):
    """Serves one forward pass."""

    def attend(self, layer: int, window: int | None, query: Any, fresh: Any, scale: float | None) -> Any:
        """`query` is [1, head, token, dimension], and `fresh` the keys and values of those tokens, stacked.

        Returns [1, token, head, dimension].
        """

    def finish(self) -> None:
        """Leave the keys and values of the tokens just read in their spans' memory."""


def attention_for(spans: list[Span]) -> Attention:
    return OneByOne(spans) if spans[0].memory.device.type == "cpu" else Padded(spans)


class OneByOne:
    """Copies and pads nothing, which suits a CPU: there the arithmetic is the cost."""

    def __init__(self, spans: list[Span]) -> None:
        self._spans = spans
        self._lengths = [len(span.tokens) for span in spans]
        self._masks: dict[tuple[int, int, int | None], Any] = {}

    def attend(self, layer: int, window: int | None, query: Any, fresh: Any, scale: float | None) -> Any:
        heads, shared_heads = query.shape[1], fresh.shape[1]
        outputs = []
        for span, asked, new in zip(
            self._spans, query.split(self._lengths, 2), fresh.split(self._lengths, 2), strict=True
        ):
            length = len(span.tokens)
            first = max(0, span.start + 1 - window) if window else 0
            memory = span.memory[layer]
            memory[:, :, span.start : span.end] = new
            keys, values = memory[:, :, first : span.end].chunk(2)
            # For a few tokens, fetching keys is the cost: heads that share them become rows of one query.
            group = heads // shared_heads if length <= _FEW_TOKENS else 1
            rows = asked.reshape(1, heads // group, group * length, -1)
            causal = group == 1 and span.start == 0 and not window
            mask = None if causal or length == 1 else self._mask(length, span.end - first, window, rows)
            output = scaled_dot_product_attention(
                rows, keys, values, mask, is_causal=causal, scale=scale, enable_gqa=True
            )
            outputs.append(output.reshape(1, heads, length, -1))
        return torch.cat(outputs, 2).transpose(1, 2).contiguous()

    def finish(self) -> None:
        """They were written in place."""

    def _mask(self, queries: int, keys: int, window: int | None, rows: Any) -> Any:
        if (queries, keys, window) not in self._masks:
            hidden = rows.new_full((queries, keys), -torch.inf)
            mask = hidden.triu(keys - queries + 1)
            if window:
                mask += hidden.tril(keys - queries - window)
            self._masks[queries, keys, window] = mask.repeat(rows.shape[2] // queries, 1)
        return self._masks[queries, keys, window]


class Padded:
    """One call for all spans of about one size, which suits a GPU: there the number of calls is the cost."""

    def __init__(self, spans: list[Span]) -> None:
        alike: dict[tuple[int, int], list[tuple[Span, int]]] = defaultdict(list)
        offsets = accumulate((len(span.tokens) for span in spans), initial=0)
        for span, offset in zip(spans, offsets, strict=False):
            # Padding at most doubles the keys, and at most quadruples more than a few queries.
            alike[span.end.bit_length(), max(len(span.tokens), _FEW_TOKENS).bit_length() // 2].append((span, offset))
        self._batches = [_Batch(members) for members in alike.values()]

    def attend(self, layer: int, window: int | None, query: Any, fresh: Any, scale: float | None) -> Any:
        by_token = query[0].transpose(0, 1)
        output = by_token.new_empty(by_token.shape)
        # Not cuDNN's, which plans anew for each shape, and the shapes change with every pass.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            for batch in self._batches:
                output[batch.tokens] = batch.attend(layer, window, by_token, fresh, scale)
        return output[None]

    def finish(self) -> None:
        for batch in self._batches:
            batch.write_back()


class _Batch:
    """A short span is padded by repeating its last token, so padding writes only what is written anyway."""

    def __init__(self, members: list[tuple[Span, int]]) -> None:
        self._spans = [span for span, _ in members]
        sample = self._spans[0].memory
        places = [(offset, span.start, len(span.tokens) - 1) for span, offset in members]
        offsets, starts, lasts = torch.tensor(places, device=sample.device).T[..., None]
        steps = torch.arange(max(len(span.tokens) for span in self._spans), device=sample.device).minimum(lasts)
        self.tokens, self._positions = offsets + steps, starts + steps
        self._members = torch.arange(len(members), device=sample.device)[:, None]
        self._masks: dict[int | None, Any] = {}
        room = -(-max(span.end for span in self._spans) // 16) * 16  # or PyTorch pads the mask at every call
        self._memory = sample.new_zeros((*sample.shape[:3], len(members), room, sample.shape[-1]))
        for member, span in enumerate(self._spans):
            self._memory[..., member, : span.start, :] = span.memory[..., : span.start, :]

    def attend(self, layer: int, window: int | None, query: Any, fresh: Any, scale: float | None) -> Any:
        memory = self._memory[layer]
        memory[:, :, self._members, self._positions] = fresh[:, :, self.tokens]
        keys, values = memory.transpose(1, 2)
        asked = query[self.tokens].transpose(1, 2)
        # Heads that share keys become rows of one query: the fast kernel takes no mask with grouped heads.
        rows = asked.reshape(*keys.shape[:2], -1, keys.shape[-1])
        output = scaled_dot_product_attention(rows, keys, values, self._mask(window, rows), scale=scale)
        return output.reshape(asked.shape).transpose(1, 2)

    def write_back(self) -> None:
        for member, span in enumerate(self._spans):
            span.memory[..., span.start : span.end, :] = self._memory[..., member, span.start : span.end, :]

    def _mask(self, window: int | None, rows: Any) -> Any:
        if window not in self._masks:
            positions = self._positions.repeat(1, rows.shape[2] // self._positions.shape[1])[:, None, :, None]
            keys = torch.arange(self._memory.shape[-2], device=rows.device)
            hidden = (keys > positions) | (keys <= positions - window) if window else keys > positions
            self._masks[window] = rows.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return self._masks[window]
