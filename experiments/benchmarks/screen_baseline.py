"""The baseline that the screen must beat: a frozen roberta-base, mean-pooled, under logistic regression."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from salf.data.items import Item, Label
from salf.programs.screen import encodings
from salf.programs.screen.languages import ENGLISH
from salf.programs.screen.ngrams import Floats
from salf.programs.screen.passage import passage

_TOKENS = 192
_WIDTH = 768


def verdicts(train: Sequence[Item], items: Sequence[Item]) -> list[Label]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / 0.003, max_iter=1000))
    return list(model.fit(_encoded(train), [item.label for item in train]).predict(_encoded(items)).tolist())


def plain_pass(text: str, encoder: str = ENGLISH) -> Floats:
    import torch

    tokenizer, model = _load(encoder)
    with torch.inference_mode():
        inputs = tokenizer(text[:4000], truncation=True, max_length=_TOKENS, return_tensors="pt")
        return np.asarray(model(**inputs).last_hidden_state[0].mean(dim=0).numpy())


def key(text: str) -> bytes:
    return hashlib.sha256(f"plain {ENGLISH} {_TOKENS} {text}".encode()).digest()


def _encoded(items: Sequence[Item]) -> Floats:
    """Of the same cleaned passages that the screen reads, and cached beside its encodings."""
    texts = [passage(item.text) for item in items]
    vectors = encodings.recall([key(text) for text in texts], _WIDTH)
    for text in texts:
        if key(text) not in vectors:
            vectors[key(text)] = plain_pass(text)
            encodings.store({key(text): vectors[key(text)]})
    return np.array([vectors[key(text)] for text in texts])


@cache
def _load(encoder: str) -> tuple[Any, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    model = transformers.AutoModel.from_pretrained(encoder, use_safetensors=True, add_pooling_layer=False)
    return transformers.AutoTokenizer.from_pretrained(encoder), model.eval()
