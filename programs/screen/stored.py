"""The stored form of a screen. It may come from anyone, so all of it is checked."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from salf.errors import InputError
from salf.programs.screen.blending import Blend
from salf.programs.screen.heads import Head, KernelHead, LinearHead
from salf.programs.screen.meaning import Meaning
from salf.programs.screen.ngrams import BUCKETS

# Fitted numbers stay far below this, and sums of such numbers cannot overflow.
_LARGEST = 1e9
_NGRAM_ARRAYS = {"buckets": np.int32, "vocabulary": np.uint32, "rarity": np.float32, "weights": np.float32}
_HEAD_ARRAYS = {"encoding_weights": np.float64}
_KERNEL_ARRAYS = {"encoding_mean": np.float32, "encoding_spread": np.float32, "landmarks": np.float16}


class _Checked(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")


class StoredMeaning(_Checked):
    encoder: str = Field(min_length=1, max_length=1000)
    fingerprint: str
    bias: float
    blend: Blend
    # Format 1 has none of these, and meant the defaults.
    layers: list[Annotated[int, Field(ge=1, le=100)]] = Field(default=[2, 4], min_length=1, max_length=8)
    settled: float = Field(default=4.0, ge=0)
    head: Literal["linear", "kernel"] = "linear"


class StoredScreen(_Checked):
    format: Literal[1, 2]
    threshold: float = Field(ge=0, le=1)
    wording_bias: float
    blend: Blend
    fewest_words: int = Field(ge=1)
    least_known: float = Field(ge=0, le=1)
    meaning: StoredMeaning | None


def store_meaning(meaning: Meaning) -> tuple[StoredMeaning, dict[str, Any]]:
    head = meaning.head
    arrays = {"encoding_weights": head.weights}
    if isinstance(head, KernelHead):
        arrays |= {"encoding_mean": head.mean, "encoding_spread": head.spread, "landmarks": head.landmarks.ravel()}
    stored = StoredMeaning(
        encoder=meaning.encoder,
        fingerprint=meaning.fingerprint,
        bias=head.bias,
        blend=meaning.blend,
        layers=list(meaning.layers),
        settled=meaning.settled,
        head="kernel" if isinstance(head, KernelHead) else "linear",
    )
    return stored, arrays


def restore_meaning(stored: StoredMeaning, arrays: Mapping[str, Any]) -> Meaning:
    _check_arrays(arrays, _HEAD_ARRAYS)
    weights = arrays["encoding_weights"]
    head: Head = LinearHead(weights, stored.bias)
    if stored.head == "kernel":
        _check_arrays(arrays, _KERNEL_ARRAYS)
        mean, spread, landmarks = (arrays[name] for name in _KERNEL_ARRAYS)
        if len(spread) != len(mean) or len(landmarks) != len(weights) * len(mean):
            raise _unusable("its arrays differ in length")
        if (spread < 1 / _LARGEST).any():
            raise _unusable("encoding_spread holds impossible values")
        head = KernelHead(weights, stored.bias, mean, spread, landmarks.reshape(len(weights), len(mean)))
    return Meaning(stored.encoder, tuple(stored.layers), stored.fingerprint, head, stored.blend, stored.settled)


def checked(meta: Mapping[str, Any], arrays: Mapping[str, Any]) -> StoredScreen:
    try:
        stored = StoredScreen.model_validate(meta)
    except ValidationError as error:
        first = error.errors()[0]
        raise _unusable(f"{'.'.join(map(str, first['loc']))!r}: {first['msg']}") from error
    _check_arrays(arrays, _NGRAM_ARRAYS)
    buckets = arrays["buckets"]
    if not len(buckets) == len(arrays["rarity"]) == len(arrays["weights"]):
        raise _unusable("its arrays differ in length")
    if ((buckets < 0) | (buckets >= BUCKETS)).any():
        raise _unusable("buckets holds impossible values")
    return stored


def _check_arrays(arrays: Mapping[str, Any], kinds: Mapping[str, Any]) -> None:
    for name, kind in kinds.items():
        array: Any = arrays.get(name)
        if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != kind:
            raise _unusable(f"{name} is missing or of the wrong type")
        sound = (np.abs(array) < np.float32(_LARGEST)) if array.dtype.kind == "f" else (array[1:] > array[:-1])
        if not sound.all():
            raise _unusable(f"{name} holds impossible values")


def _unusable(reason: str) -> InputError:
    return InputError(f"the screen is damaged or was written by another version of salf ({reason}): compile it again")
