"""Linear layers that keep their weights in 16 bits and multiply in 32.

Writing a token means fetching every weight from memory, so on a CPU half the bytes are nearly twice the speed.
Checkpoints are published in 16 bits, so next to nothing is lost.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class _HalfLinear(torch.nn.Module):
    def __init__(self, linear: Any) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight, linear.bias)
        self._multiply = torch.ops.quantized.linear_dynamic_fp16.default
        self._width = linear.out_features

    def forward(self, rows: Any) -> Any:
        if not rows.numel():
            return rows.new_empty((*rows.shape[:-1], self._width))
        return self._multiply(rows, self._packed)


@contextmanager
def half_weights(model: Any) -> Iterator[None]:
    """Convert the model's linear layers where FBGEMM can run them, and put them back if the block raises."""
    usable = (
        model.device.type == "cpu"
        and model.dtype == torch.float32
        and torch.backends.quantized.engine in ("x86", "fbgemm")
    )
    linears = [(name, layer) for name, layer in model.named_modules() if usable and type(layer) is torch.nn.Linear]
    try:
        for name, layer in linears:
            model.set_submodule(name, _HalfLinear(layer))
        yield
    except Exception:
        for name, layer in linears:
            model.set_submodule(name, layer)
        raise
