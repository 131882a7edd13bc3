"""The screen: a small trained model that gives every text calibrated log-odds of being fake."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np

from salf.data.items import Item
from salf.metrics.classification import auc
from salf.programs.screen.blending import Blend, threshold_for
from salf.programs.screen.familiarity import Familiarity
from salf.programs.screen.languages import encoder_for
from salf.programs.screen.material import Material
from salf.programs.screen.meaning import LIBRARIES, Meaning, require_libraries
from salf.programs.screen.ngrams import Ngrams
from salf.programs.screen.passage import passage
from salf.programs.screen.phrases import Phrase, weightiest
from salf.programs.screen.stored import StoredScreen, checked, restore_meaning, store_meaning
from salf.programs.screen.wording import Wording
from salf.text import count_words

_CHUNK = 64
_CHANCE_AUC = 0.55


@dataclass(frozen=True)
class Reading:
    logit: float
    phrases: list[Phrase]
    """What the n-grams weighed most, strongest first."""
    unfamiliar: str | None
    """Why the text is unlike the training data, if it is."""
    words_read: int


@dataclass(eq=False)
class Screen:
    wording: Wording
    alone: Blend
    """Calibrates the n-grams' score by itself."""
    familiarity: Familiarity
    threshold: float = 0.5
    meaning: Meaning | None = None
    held_out: dict[str, float] = field(default_factory=dict, repr=False)
    """By id, the log-odds of each fitted item from models that never saw its story. Not saved."""
    notices: list[str] = field(default_factory=list)

    @classmethod
    def fit(cls, items: Sequence[Item], *, encoder: str = "auto", seed: int = 0) -> Screen:
        """Learn from originals and rewrites. `encoder` is "auto", "none", a hub id or a folder."""
        material = Material.of(items, seed)
        wording, by_wording = Wording.fit(material)
        screen = cls(wording, Blend.fit(material, wording=by_wording), Familiarity.fit(material))
        screen.notices += material.notices
        logits = screen.alone.logits(by_wording)
        if encoder == "auto" and not all(map(find_spec, LIBRARIES)):
            screen.notices.append(
                'PyTorch is not installed, so the screen uses n-grams alone. The "local" extra adds a pretrained '
                "encoder, which is a little more accurate."
            )
        elif encoder != "none":
            name = encoder_for(material.texts) if encoder == "auto" else encoder
            meaning, together = Meaning.fit(material, name, by_wording, logits)
            if meaning.blend.meaning:
                screen.meaning, logits = meaning, together
            else:
                screen.notices.append(f"The encoder {name} added nothing on held-out items, so the screen omits it.")
        if auc(logits, material.is_fake) < _CHANCE_AUC:
            screen.notices.append(
                "The screen is no better than chance on held-out items: check the labels, or add items."
            )
        screen.threshold = threshold_for(logits, material.weights)
        screen.held_out = dict(zip((item.id for item in items), logits.tolist(), strict=True))
        return screen

    def read(self, texts: Iterable[str], *, remember: bool = False) -> list[Reading]:
        """Safe in several threads. With `remember`, new encodings join the disk cache, for texts that will recur."""
        passages, readings = map(passage, texts), []
        while chunk := list(islice(passages, _CHUNK)):
            readings += self._read(chunk, remember)
        return readings

    def _read(self, passages: Sequence[str], remember: bool) -> list[Reading]:
        scored = [self.wording.score(text) for text in passages]
        by_wording = np.array([score for score, _ in scored])
        logits, slopes = self.alone.logits(by_wording), np.full(len(passages), self.alone.wording)
        if self.meaning:
            unsettled = np.flatnonzero(np.abs(logits) < self.meaning.settled)
            by_meaning = self.meaning.scores([passages[index] for index in unsettled.tolist()], remember=remember)
            logits[unsettled] = self.meaning.blend.logits(by_wording[unsettled], np.array(by_meaning))
            slopes[unsettled] = self.meaning.blend.wording
        return [
            Reading(float(logit), weightiest(text, slope * pulls), self.familiarity.doubt(text), count_words(text))
            for text, logit, slope, (_, pulls) in zip(passages, logits, slopes, scored, strict=True)
        ]

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A description that JSON can hold, and plain arrays."""
        arrays = {
            "buckets": self.wording.ngrams.buckets,
            "rarity": self.wording.ngrams.rarity,
            "weights": self.wording.weights,
            "vocabulary": self.familiarity.vocabulary,
        }
        meaning, more_arrays = store_meaning(self.meaning) if self.meaning else (None, {})
        stored = StoredScreen(
            format=2,
            threshold=self.threshold,
            wording_bias=self.wording.bias,
            blend=self.alone,
            fewest_words=self.familiarity.fewest_words,
            least_known=self.familiarity.least_known,
            meaning=meaning,
        )
        return stored.model_dump(), arrays | more_arrays

    @classmethod
    def from_arrays(cls, meta: Mapping[str, Any], arrays: Mapping[str, Any]) -> Screen:
        """Raises InputError if they are not a screen, or if it needs an encoder and PyTorch is not installed."""
        stored = checked(meta, arrays)
        screen = cls(
            Wording(Ngrams(arrays["buckets"], arrays["rarity"]), arrays["weights"], stored.wording_bias),
            stored.blend,
            Familiarity(arrays["vocabulary"], stored.fewest_words, stored.least_known),
            stored.threshold,
        )
        if stored.meaning:
            screen.meaning = restore_meaning(stored.meaning, arrays)
            require_libraries(stored.meaning.encoder)
        return screen

    def __deepcopy__(self, memo: dict[int, Any]) -> Screen:
        """A fitted screen never changes, and optimizers copy detectors often."""
        return self
