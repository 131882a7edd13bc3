"""Reading a model from the hub or a folder: safetensors only, and never the repository's own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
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
def no_loading_bar() -> Iterator[None]:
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
    kind = transformers.AutoModelForImageTextToText if sees_images else transformers.AutoModelForCausalLM
    device, dtype = placement()
    with _explained(name), no_loading_bar():
        model = kind.from_pretrained(name, dtype=dtype, use_safetensors=True, trust_remote_code=False)
        model = model.to(device).eval().requires_grad_(False)
        if dtype != torch.float32:
            _keep_logits_exact(model.get_output_embeddings())
        return model


def _keep_logits_exact(last_layer: Any) -> None:
    """Rounded to bfloat16, a small judge's verdicts tie and swap. The weight is copied, as it may be shared."""
    last_layer.weight = torch.nn.Parameter(last_layer.weight.float(), requires_grad=False)
    last_layer.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())


def placement() -> tuple[Any, Any]:
    """The GPU if there is one, in bfloat16 where its hardware multiplies that."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.device("cuda"), torch.bfloat16 if native else torch.float32
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu"), torch.float32


def spare_bytes(device: Any) -> int:
    """What the running batch, and likewise the prefix cache, may take once the weights are loaded."""
    if device.type == "cuda":
        # A pass also holds a padded copy of the batch, at most twice its size.
        return int(torch.cuda.mem_get_info(device)[0]) // 6
    # Capped, since in a container the total is the host's.
    return min(int(psutil.virtual_memory().total) // 6, 4 * 2**30)
