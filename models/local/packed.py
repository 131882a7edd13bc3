"""One forward pass over many sequences laid end to end, with no padding.

Only attention needs to know where a sequence ends, so it alone is replaced, through transformers' AttentionInterface.
"""

from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import torch
from transformers import AttentionInterface

from salf.models.local import attention, half
from salf.models.local.attention import Span

_IMPLEMENTATION = "salf_packed"
_PROBE = [11, 23, 37, 41]


class PackedModel:
    def __init__(self, model: Any, memory_shape: tuple[int, int, int]) -> None:
        self.model = model
        self._layers, self._heads, self._dimension = memory_shape
        self.bytes_per_token: int = self.new_memory(1).nbytes
        config = model.config
        window = getattr(config, "sliding_window", None)
        kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * self._layers
        self._windows = [window if kind == "sliding_attention" else None for kind in kinds]

    def new_memory(self, tokens: int) -> Any:
        shape = (self._layers, 2, self._heads, tokens, self._dimension)
        return torch.empty(shape, dtype=self.model.dtype, device=self.model.device)

    def read(self, spans: list[Span]) -> Any:
        """Fill each span's memory, and return the rows of logits that the spans ask for."""
        tokens: list[int] = []
        positions: list[int] = []
        ends: list[int] = []
        for span in spans:
            tokens += span.tokens
            positions += range(span.start, span.end)
            ends += range(len(tokens) - span.logit_rows, len(tokens))
        device, attending = self.model.device, attention.attention_for(spans)
        previous = _current_pass.set((attending, enumerate(self._windows)))
        try:
            output = self.model(
                torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(ends, dtype=torch.long, device=device),
                use_cache=False,
            )
        finally:
            _current_pass.reset(previous)
        attending.finish()
        return output.logits[0].float().cpu()


_current_pass: ContextVar[tuple[attention.Attention, Iterator[tuple[int, int | None]]]] = ContextVar("salf_packed_pass")
"""The pass's attention, and the number and window of each layer still to come."""


def _attention(_: Any, query: Any, key: Any, value: Any, *__: Any, **options: Any) -> tuple[Any, None]:
    if any(options.get(name) is not None for name in ("softcap", "s_aux", "position_bias")):
        raise NotImplementedError("this kind of attention cannot be packed")
    attending, layers = _current_pass.get()
    return attending.attend(*next(layers), query, torch.cat([key, value]), options.get("scaling")), None


def pack(model: Any) -> PackedModel | None:
    """The model reading packed sequences, if that gives the logits of its own forward pass; else it is left alone."""
    config = model.config
    kinds = set(getattr(config, "layer_types", None) or ())
    # These rotary embeddings change with the longest position in the pass, which may be a batch mate's.
    stretches = any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("'dynamic'", "'longrope'"))
    if stretches or not kinds <= {"full_attention", "sliding_attention"} or not model._can_set_attn_implementation():
        return None
    own_attention = config._attn_implementation
    AttentionInterface.register(_IMPLEMENTATION, _attention)
    # An architecture that does not fit can fail in any way; the slower path then serves it.
    try:
        output = model(torch.tensor([_PROBE], device=model.device), use_cache=True)
        expected, layers = output.logits[0, -1].float().cpu(), output.cache.layers
        _, heads, _, dimension = layers[0].keys.shape
        packed = PackedModel(model, (len(layers), heads, dimension))
        model.set_attn_implementation(_IMPLEMENTATION)
        _compare(packed, expected, model.dtype != torch.float32)
    except Exception:
        model.set_attn_implementation(own_attention)
        return None
    in_bfloat16 = half.cpu_multiplies_bfloat16()
    with suppress(Exception), half.half_weights(model, in_bfloat16):
        _compare(packed, expected, in_bfloat16)
    return packed


def _compare(packed: PackedModel, expected: Any, in_bfloat16: bool) -> None:
    memory, mate = packed.new_memory(len(_PROBE)), packed.new_memory(2)
    packed.read([Span(_PROBE[:3], 0, memory, 0)])
    # A mate between two parts of the probe exposes any layer that mixes positions outside attention.
    spans = [Span([5, 7], 0, mate, 0), Span(_PROBE[3:], 3, memory, 1)]
    tolerance = 0.1 if in_bfloat16 else 1e-3
    if not (packed.read(spans)[0] - expected).norm() <= tolerance * expected.norm():
        raise ArithmeticError("the logits differ from the model's own")
