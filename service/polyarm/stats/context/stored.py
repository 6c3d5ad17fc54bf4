"""Arrays, kept compactly in JSON."""

from base64 import b64decode, b64encode
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from polyarm.stats.arrays import Array


def as_text(numbers: Any) -> str:
    """Numbers as 32-bit floats in base64, which takes a quarter of the room that they take in JSON."""
    return b64encode(np.asarray(numbers, "<f4").tobytes()).decode()


def from_text(text: str) -> Array:
    return np.frombuffer(b64decode(text), "<f4")


def _load(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    shape, text = value
    return from_text(text).reshape(shape)


type StoredArray = Annotated[
    Array, PlainValidator(_load), PlainSerializer(lambda array: (array.shape, as_text(array)))
]
