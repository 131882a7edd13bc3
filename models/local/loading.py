"""Reading a model from the hub or a folder: safetensors only, and never the repository's own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from salf.errors import ModelError


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client, safetensors and each model class raise types of their own
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ModelError(
            f"cannot load local/{name}: give the hub id or folder of a chat model with safetensors weights ({reason})"
        ) from error


@contextmanager
def _no_loading_bar() -> Iterator[None]:
    """Hide the bar that would cut through the command's own. Downloads keep theirs."""
    previous = transformers.logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(previous)


def load_config(name: str) -> Any:
    with _explained(name):
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)


def load_tokenizer(name: str) -> Any:
    with _explained(name):
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def load_processor(name: str) -> Any:
    with _explained(name):
        return transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)


def load_model(name: str, sees_images: bool) -> Any:
    """The model on the GPU if there is one, in the number format that is fastest there."""
    kind = transformers.AutoModelForImageTextToText if sees_images else transformers.AutoModelForCausalLM
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    with _explained(name), _no_loading_bar():
        model = kind.from_pretrained(name, dtype=_dtype(device), use_safetensors=True, trust_remote_code=False)
        return model.to(device).eval().requires_grad_(False)


def _dtype(device: Any) -> Any:
    """bfloat16 only where hardware multiplies it: emulated, it is several times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "cpu":
        native = torch.cpu._is_avx512_bf16_supported()
    else:
        native = False
    return torch.bfloat16 if native else torch.float32
