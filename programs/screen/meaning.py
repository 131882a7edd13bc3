"""The screen's second opinion, from a pretrained encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from salf.errors import InputError, require_extra
from salf.programs.screen.blending import Blend, log_loss
from salf.programs.screen.heads import Head, KernelHead, LinearHead
from salf.programs.screen.languages import layers_for
from salf.programs.screen.material import Material
from salf.programs.screen.ngrams import Floats

if TYPE_CHECKING:
    from salf.programs.screen.encoder import Encoder

LIBRARIES = ("torch", "transformers")
SETTLED = 4.0
"""Log-odds (98%) beyond which n-grams always decide alone."""
_MOST_LAYERS_A_TEXT = 5.4
"""On average. That is under half of a plain pass, so a deeper encoder is asked about fewer texts."""
_KERNEL_MUST_SAVE = 0.02
"""Of the log loss. A kernel head makes the detector larger."""


@dataclass(frozen=True)
class Meaning:
    encoder: str
    layers: tuple[int, ...]
    fingerprint: str
    head: Head
    blend: Blend
    """Of the n-grams' score and the head's."""
    settled: float
    """The n-grams' log-odds beyond which the encoder does not run."""

    @classmethod
    def fit(cls, material: Material, name: str, by_wording: Floats, alone: Floats) -> tuple[Meaning, Floats]:
        """Takes the n-grams' held-out scores and log-odds, and returns those log-odds with the encoder's help."""
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        layers = layers_for(name)
        encoder = _encoder(name, layers)
        vectors = encoder.encode(material.texts, remember=True)
        asked = _MOST_LAYERS_A_TEXT / max(layers)
        settled = min(SETTLED, float(np.quantile(np.abs(alone), asked))) if asked < 1 else SETTLED

        def with_head(head: Head, by_meaning: Floats) -> tuple[Meaning, Floats]:
            blend = Blend.fit(material, wording=by_wording, meaning=by_meaning)
            logits = np.where(np.abs(alone) < settled, blend.logits(by_wording, by_meaning), alone)
            return cls(name, layers, encoder.fingerprint, head, blend, settled), logits

        plain, curved = (with_head(*kind.fit(vectors, material)) for kind in (LinearHead, KernelHead))
        pays = log_loss(curved[1], material) < (1 - _KERNEL_MUST_SAVE) * log_loss(plain[1], material)
        return curved if pays else plain

    def scores(self, texts: Sequence[str], *, remember: bool = False) -> list[float]:
        if not texts:
            return []
        encoder = _encoder(self.encoder, self.layers)
        if encoder.fingerprint != self.fingerprint or encoder.width != self.head.width:
            raise InputError(
                f"the encoder {self.encoder!r} has other weights than this detector was compiled with: compile it again"
            )
        return [self.head.score(vector) for vector in encoder.encode(texts, remember=remember)]


def require_libraries(name: str) -> None:
    for module in LIBRARIES:
        require_extra("local", module, f"a screen that uses the encoder {name!r}")


def _encoder(name: str, layers: tuple[int, ...]) -> Encoder:
    require_libraries(name)
    from salf.programs.screen.encoder import load_encoder

    return load_encoder(name, layers)
