"""Linear layers that keep their weights in 16 bits, in a model that otherwise works in 32.

Writing a token means fetching every weight from memory, so on a CPU half the bytes are nearly twice the speed.
Checkpoints are published in 16 bits, so next to nothing is lost.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class _PackedLinear(torch.nn.Module):
    def __init__(self, linear: Any, in_bfloat16: bool) -> None:
        super().__init__()
        self._width, self._in_bfloat16 = linear.out_features, in_bfloat16
        if in_bfloat16:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.bfloat16(), None)
            self._bias = None if linear.bias is None else linear.bias.bfloat16()
        else:
            self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight, linear.bias)

    def forward(self, rows: Any) -> Any:
        if not rows.numel():
            return rows.new_empty((*rows.shape[:-1], self._width))
        if self._in_bfloat16:
            multiply = torch.ops.mkldnn._linear_pointwise.default
            return multiply(rows.bfloat16(), self._packed, self._bias, "none", [], "").float()
        return torch.ops.quantized.linear_dynamic_fp16.default(rows, self._packed)


def cpu_multiplies_bfloat16() -> bool:
    """In hardware: emulated, it is far slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


@contextmanager
def half_weights(model: Any, in_bfloat16: bool) -> Iterator[None]:
    """Convert the model's linear layers on an x86 CPU, and put them back if the block raises.

    The last layer never multiplies in bfloat16, whose logits come in steps of 1/8: near a small judge's whole spread.
    """
    usable = (
        model.device.type == "cpu"
        and model.dtype == torch.float32
        and torch.backends.quantized.engine in ("x86", "fbgemm")
    )
    linears = [(name, layer) for name, layer in model.named_modules() if usable and type(layer) is torch.nn.Linear]
    last = model.get_output_embeddings()
    try:
        for name, layer in linears:
            model.set_submodule(name, _PackedLinear(layer, in_bfloat16 and layer is not last))
        yield
    except Exception:
        for name, layer in linears:
            model.set_submodule(name, layer)
        raise
