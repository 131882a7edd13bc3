"""The stored form of a screen. It may come from anyone, so all of it is checked."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from salf.errors import InputError
from salf.programs.screen.blending import Blend
from salf.programs.screen.ngrams import BUCKETS

# Fitted numbers stay far below this, and sums of such numbers cannot overflow.
_LARGEST = 1e9


class _Checked(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")


class StoredMeaning(_Checked):
    encoder: str = Field(min_length=1, max_length=1000)
    fingerprint: str
    bias: float
    blend: Blend


class StoredScreen(_Checked):
    format: Literal[1]
    threshold: float = Field(ge=0, le=1)
    wording_bias: float
    blend: Blend
    fewest_words: int = Field(ge=1)
    least_known: float = Field(ge=0, le=1)
    meaning: StoredMeaning | None


def checked(meta: Mapping[str, Any], arrays: Mapping[str, Any]) -> StoredScreen:
    try:
        stored = StoredScreen.model_validate(meta)
    except ValidationError as error:
        first = error.errors()[0]
        raise _unusable(f"{'.'.join(map(str, first['loc']))!r}: {first['msg']}") from error
    kinds = {"buckets": np.int32, "vocabulary": np.uint32, "rarity": np.float32, "weights": np.float32}
    for name, kind in (kinds | {"encoding_weights": np.float64} if stored.meaning else kinds).items():
        array: Any = arrays.get(name)
        if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != kind:
            raise _unusable(f"{name} is missing or of the wrong type")
        sound = (np.abs(array) < _LARGEST) if array.dtype.kind == "f" else (array[1:] > array[:-1])
        if not sound.all():
            raise _unusable(f"{name} holds impossible values")
    buckets = arrays["buckets"]
    if not len(buckets) == len(arrays["rarity"]) == len(arrays["weights"]):
        raise _unusable("its arrays differ in length")
    if ((buckets < 0) | (buckets >= BUCKETS)).any():
        raise _unusable("buckets holds impossible values")
    return stored


def _unusable(reason: str) -> InputError:
    return InputError(f"the screen is damaged or was written by another version of salf ({reason}): compile it again")
