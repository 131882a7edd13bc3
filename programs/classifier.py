"""A pretrained Hugging Face sequence classifier, run in this process."""

import threading
from collections.abc import Sequence
from itertools import batched
from typing import TYPE_CHECKING

from salf.errors import InputError, require_extra

if TYPE_CHECKING:
    from salf.metrics.classification import Floats

_BATCH = 8


class TextClassifier:
    """From the hub or a folder. It loads safetensors weights only, and runs no code that comes with them."""

    def __init__(self, name: str, most_tokens: int = 512) -> None:
        require_extra("local", "torch", f"the classifier {name}")
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        from salf.programs.baselines.pretrained import loading

        with loading(name):
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self._model, report = AutoModelForSequenceClassification.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
        if report["missing_keys"]:
            raise InputError(f"{name} has no trained classification head, so its answers would be random")
        config = self._model.config
        self.classes: list[str] = [config.id2label[index] for index in range(config.num_labels)]
        # RoBERTa's first two positions are padding.
        positions = getattr(config, "max_position_embeddings", most_tokens + 2) - 2
        self._most_tokens = min(most_tokens, self._tokenizer.model_max_length, positions)
        self._lock = threading.Lock()  # a fast tokenizer cannot be shared between threads

    def logits(self, inputs: Sequence[str] | Sequence[tuple[str, str]]) -> Floats:
        """A row for each text or pair of texts, and a column for each class."""
        import numpy as np
        import torch

        size = _BATCH if self._tokenizer.pad_token else 1
        rows = []
        with self._lock, torch.inference_mode():
            for batch in map(list, batched(inputs, size, strict=False)):
                tokens = self._tokenizer(
                    batch, truncation=True, max_length=self._most_tokens, padding=size > 1, return_tensors="pt"
                )
                rows += self._model(**tokens).logits.tolist()
        return np.array(rows, dtype=float).reshape(len(inputs), len(self.classes))
