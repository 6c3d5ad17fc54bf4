"""Vectors in a context, such as embeddings: how they are stored, and reduced to principal components."""

from typing import Any

import numpy as np
import orjson
from pydantic_core import from_json, to_json

from polyarm.fields import is_packed
from polyarm.stats.arrays import Array
from polyarm.stats.context.stored import as_text, from_text

PACKED = "float32"  # a stored vector is an object with this one key; a context holds no other objects
LARGEST_ENTRY = 1e30  # a vector with a larger entry, or with NaN, counts as null
POWER_ITERATIONS = 4


def vector_of(value: object) -> Array | None:
    """The vector that a field's value is, whether as it was sent or as it is stored."""
    if type(value) is dict:
        return from_text(value[PACKED])
    if type(value) is not list or not value or type(value[0]) is str:
        return None
    try:
        vector = np.array(value, float)
    except OverflowError:  # a whole number with hundreds of digits
        return None
    return vector if np.abs(vector).max() <= LARGEST_ENTRY else None


def stored_context(context: dict[str, Any]) -> str:
    """A context as JSON, with its vectors packed."""
    if list in map(type, context.values()):
        context = {field: _packed(value) if is_packed(value) else value for field, value in context.items()}
    return to_json(context, inf_nan_mode="null").decode()


def sent_context(stored: str) -> dict[str, Any]:
    """A stored context as it was sent, but for its vectors' digits beyond those of a 32-bit float."""
    context = from_json(stored)
    return {field: _unpacked(value) if type(value) is dict else value for field, value in context.items()}


def _packed(numbers: list[float]) -> dict[str, str] | None:
    vector = vector_of(numbers)
    return None if vector is None else {PACKED: as_text(vector)}


def _unpacked(packed: dict[str, str]) -> Any:
    """orjson writes each float with the fewest digits that tell it from other 32-bit floats."""
    return orjson.loads(orjson.dumps(from_text(packed[PACKED]), option=orjson.OPT_SERIALIZE_NUMPY))


def principal_axes(centred: Array, count: int) -> Array:
    """The directions in which the rows vary most, by subspace iteration (Halko and others, 2011)."""
    subspace = np.random.default_rng(0).standard_normal((centred.shape[1], 2 * count))
    for _ in range(POWER_ITERATIONS):
        subspace = np.linalg.qr(centred.T @ (centred @ subspace)).Q
    axes: Array = np.linalg.svd(centred @ subspace, full_matrices=False).Vh[:count] @ subspace.T
    return axes
