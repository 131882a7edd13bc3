"""The screen's second opinion, from a pretrained encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from salf.errors import InputError, require_extra
from salf.programs.screen.material import Material
from salf.programs.screen.ngrams import Floats, Integers

if TYPE_CHECKING:
    from salf.programs.screen.encoder import Encoder

LIBRARIES = ("torch", "transformers")


@dataclass(frozen=True)
class Meaning:
    """Ridge regression on a text's encoding."""

    encoder: str
    fingerprint: str
    weights: Floats
    bias: float

    @classmethod
    def fit(cls, material: Material, name: str) -> tuple["Meaning", Floats]:
        """The model, and each text's score from a model that was fitted without its story."""
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        encoder = _encoder(name)
        vectors = encoder.encode(material.texts, remember=True)
        held_out = np.zeros(len(vectors))
        for rest, held in material.splits():
            weights, bias = _ridge(vectors, material, rest)
            held_out[held] = vectors[held] @ weights + bias
        return cls(name, encoder.fingerprint, *_ridge(vectors, material, np.arange(len(vectors)))), held_out

    def scores(self, texts: Sequence[str], *, remember: bool = False) -> list[float]:
        if not texts:
            return []
        encoder = _encoder(self.encoder)
        if encoder.fingerprint != self.fingerprint or encoder.width != len(self.weights):
            raise InputError(
                f"the encoder {self.encoder!r} has other weights than this detector was compiled with: compile it again"
            )
        return [float(vector @ self.weights) + self.bias for vector in encoder.encode(texts, remember=remember)]


def require_libraries(name: str) -> None:
    for module in LIBRARIES:
        require_extra("local", module, f"a screen that uses the encoder {name!r}")


def _encoder(name: str) -> "Encoder":
    require_libraries(name)
    from salf.programs.screen.encoder import load_encoder

    return load_encoder(name)


def _ridge(vectors: Floats, material: Material, rows: Integers) -> tuple[Floats, float]:
    """Fitted on standardized encodings, and returned as weights for raw ones."""
    from sklearn.linear_model import Ridge

    features = vectors[rows]
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-4
    features -= mean
    features /= spread
    targets = np.where(material.is_fake[rows], 1, -1).astype(np.float32)
    ridge = Ridge(alpha=features.shape[1], copy_X=False).fit(features, targets, material.weights[rows])
    weights = ridge.coef_.astype(np.float64) / spread
    return weights, float(ridge.intercept_ - mean @ weights)
