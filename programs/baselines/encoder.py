"""A pretrained encoder, split into frozen layers whose output is cached and a last layer that is trained."""

import copy
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn
from transformers import AutoConfig, AutoModel, AutoTokenizer

from salf.errors import InputError
from salf.programs.baselines import cache
from salf.programs.baselines.pretrained import loading
from salf.text import excerpt

# These have BERT's layers, which need nothing but the layer below and a mask.
_FAMILIES = ("bert", "camembert", "electra", "roberta", "xlm-roberta")
_BATCH = 16


class Encoded(NamedTuple):
    vectors: torch.Tensor
    """Texts x tokens x width."""
    present: torch.Tensor
    """Texts x tokens; false on padding."""


class FrozenLayers:
    """Every layer but the last. It is no `nn.Module`, so that no network trains, saves or drops out any of it."""

    def __init__(self, name: str) -> None:
        with loading(f'the encoder "{name}"'):
            family = AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
            if family not in _FAMILIES:
                raise InputError(f'the encoder "{name}" is a {family} model: choose one of {", ".join(_FAMILIES)}')
            self.tokenizer = AutoTokenizer.from_pretrained(name, padding_side="right", trust_remote_code=False)
            model = AutoModel.from_pretrained(name, use_safetensors=True, dtype=torch.float32, trust_remote_code=False)
        model.pooler = None  # unused, and random where the checkpoint has none
        self.width: int = model.config.hidden_size
        self.fingerprint = _fingerprint(model)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.last_layer = model.encoder.layer.pop(-1)
        self._model = model.eval().to(self.device)

    def opening(self, text: str, tokens: int) -> str:
        """The part of `text` that is read when `tokens` tokens are."""
        text = excerpt(text, 2 * tokens)
        spans = self.tokenizer(text, truncation=True, max_length=tokens, return_offsets_mapping=True)["offset_mapping"]
        return text[: max(end for _, end in spans)]

    def __call__(self, texts: Sequence[str], tokens: int) -> Encoded:
        """Padding is always to `tokens`: ARG pools over it, so a verdict would otherwise depend on its batch."""
        inputs = self.tokenizer(
            [excerpt(text, 2 * tokens) for text in texts],
            padding="max_length",
            truncation=True,
            max_length=tokens,
            return_tensors="pt",
        ).to(self.device)
        ids, mask = inputs["input_ids"], inputs["attention_mask"]
        keys = [cache.digest(self.fingerprint, *row) for row in zip(ids.tolist(), mask.tolist(), strict=True)]
        found = {key: entry["vectors"] for key in keys if (entry := cache.recall("layers", key))}
        missing = list({key: row for row, key in enumerate(keys) if key not in found}.values())
        for start in range(0, len(missing), _BATCH):
            rows = missing[start : start + _BATCH]
            with torch.no_grad():
                output = self._model(input_ids=ids[rows], attention_mask=mask[rows]).last_hidden_state
            # Half precision halves the cache. Fresh output is rounded too, so a cached run gives the same result.
            for row, vectors in zip(rows, output.half().cpu(), strict=True):
                found[keys[row]] = vectors
                cache.store("layers", keys[row], {"vectors": vectors})
        return Encoded(torch.stack([found[key] for key in keys]).to(self.device, torch.float32), mask.bool())


class Encoder(nn.Module):
    """The frozen layers under a trainable copy of the last one."""

    def __init__(self, frozen: FrozenLayers) -> None:
        super().__init__()
        self.frozen = frozen
        self.layer = copy.deepcopy(frozen.last_layer)

    def forward(self, texts: Sequence[str], tokens: int) -> Encoded:
        vectors, present = self.frozen(texts, tokens)
        bias = torch.where(present, 0.0, -torch.inf)[:, None, None, :]
        return Encoded(self.layer(vectors, bias), present)


def _fingerprint(model: nn.Module) -> str:
    """A name is not enough to key a cache: a folder or a hub repository can get new weights."""
    hasher = hashlib.sha256()
    for weights in model.parameters():
        hasher.update(weights.detach().contiguous().numpy())
    return hasher.hexdigest()
