"""Results that are slow to compute, kept on disk under a digest of everything they depend on."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load, save

from salf.cache import cache_folder
from salf.files import write_atomically

# Part of every path. Raise it when a change to the code changes what a key stands for.
FORMAT = 1


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def recall(kind: str, key: str) -> dict[str, torch.Tensor] | None:
    """What was stored, or None if there is nothing or it is damaged."""
    try:
        return dict(load(_path(kind, key).read_bytes()))
    except FileNotFoundError, SafetensorError:
        return None


def store(kind: str, key: str, tensors: Mapping[str, torch.Tensor]) -> None:
    path = _path(kind, key)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):  # runs share the cache, and may compute the same entry at once
        write_atomically(path, save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))


def _path(kind: str, key: str) -> Path:
    return cache_folder(f"baselines-{FORMAT}") / kind / f"{key}.safetensors"
