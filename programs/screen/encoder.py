"""Some layers of a frozen, pretrained encoder. Importing this module imports PyTorch."""

import hashlib
import sys
import threading
import time
from collections.abc import Sequence
from functools import lru_cache
from itertools import batched
from typing import Any

import numpy as np
import torch
import transformers
from tqdm import tqdm

from salf.errors import InputError
from salf.models.local.loading import no_loading_bar
from salf.programs.screen import encodings
from salf.programs.screen.ngrams import Floats

READ_TOKENS = 192
_MOST_CHARACTERS = 4000
_STORE_EVERY = 50
_SECONDS_BETWEEN_LINES = 30
_LOADING = threading.Lock()


class Encoder:
    def __init__(self, name: str, layers: tuple[int, ...], tokenizer: Any, model: Any) -> None:
        self._name, self._tokenizer, self._model = name, tokenizer, model
        self._layers = [min(layer, model.config.num_hidden_layers) for layer in layers]
        self._lock = threading.Lock()
        # A compile reads its validation texts again and again.
        self._recent = lru_cache(maxsize=2048)(self._run)
        self.width = len(self._run("A trial, which fails here if the model is no text encoder."))
        self.fingerprint = self._fingerprint(layers)

    def encode(self, texts: Sequence[str], *, remember: bool = False) -> Floats:
        """A row for each text. The disk cache is always read, and is written only with `remember`."""
        openings = [text[:_MOST_CHARACTERS] for text in texts]
        keys = [self.key(text) for text in openings]
        vectors = encodings.recall(keys, self.width)
        missing = [(key, text) for key, text in dict(zip(keys, openings, strict=True)).items() if key not in vectors]
        if remember:
            vectors |= self._encode_and_store(missing)
        else:
            vectors |= {key: self._recent(text) for key, text in missing}
        return np.array([vectors[key] for key in keys], dtype=np.float32).reshape(len(keys), self.width)

    def key(self, text: str) -> bytes:
        return hashlib.sha256(f"{self.fingerprint}{text[:_MOST_CHARACTERS]}".encode()).digest()

    def _encode_and_store(self, missing: Sequence[tuple[bytes, str]]) -> dict[bytes, Floats]:
        vectors: dict[bytes, Floats] = {}
        description, last_line = f"Encoding with {self._name}", time.monotonic()
        with tqdm(total=len(missing), desc=description, unit="text", disable=None, leave=False, delay=1) as bar:
            for chunk in batched(missing, _STORE_EVERY, strict=False):
                fresh = {}
                for key, text in chunk:
                    fresh[key] = self._recent(text)
                    bar.update()
                encodings.store(fresh)  # as it goes, so that an interrupted compile loses little
                vectors |= fresh
                if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                    print(f"{description}: {len(vectors):,} of {len(missing):,} texts", file=sys.stderr)
                    last_line = time.monotonic()
        return vectors

    def _run(self, text: str) -> Floats:
        """One text at a time: no work goes into padding, and no result depends on the rest of a batch."""
        with self._lock, torch.inference_mode():
            most = min(READ_TOKENS, self._tokenizer.model_max_length)
            inputs = self._tokenizer(
                text or ".", truncation=True, max_length=most, split_special_tokens=True, return_tensors="pt"
            )
            states = self._model(**inputs, output_hidden_states=True).hidden_states
            return np.concatenate([states[layer][0].mean(dim=0).numpy() for layer in self._layers])

    def _fingerprint(self, layers: tuple[int, ...]) -> str:
        """Tells one set of weights from another, by a sample of each tensor, under any name and on any machine."""
        samples = sorted(
            tensor.detach().flatten()[:: max(tensor.numel() // 257, 1)].numpy().tobytes()
            for name, tensor in self._model.named_parameters()
            if not name.startswith("pooler.")
        )
        return hashlib.sha256(f"{layers} {READ_TOKENS} {len(self._tokenizer)}".encode() + b"".join(samples)).hexdigest()


def load_encoder(name: str, layers: tuple[int, ...]) -> Encoder:
    """From a hub id or a folder: safetensors only, and never the repository's own code."""
    with _LOADING:
        return _load(name, layers)


@lru_cache(maxsize=3)
def _load(name: str, layers: tuple[int, ...]) -> Encoder:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # it would list the upper layers, which are left out on purpose
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        config.num_hidden_layers = min(config.num_hidden_layers, max(layers))
        with no_loading_bar():
            model, report = transformers.AutoModel.from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                attn_implementation="eager",  # a config could otherwise name a kernel to download
                output_loading_info=True,
            )
        if absent := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise ValueError(f"its weights lack {absent[0]}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        return Encoder(name, layers, tokenizer, model.eval())
    except Exception as error:  # the hub client, safetensors and each model class raise types of their own
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"cannot load the encoder {name!r} ({reason}). It must be the hub id or folder of a text encoder with "
            "safetensors weights; compile with --encoder none to do without one"
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
