"""Each example's result, packed small enough to travel inside its record."""

import base64
import zlib
from typing import NamedTuple, Self

import numpy as np
import pydantic

MAX_EXAMPLES = 2_000_000  # so that a record stays within its 16 MiB


class Results(NamedTuple):
    indices: np.ndarray  # of the examples in their split, ascending
    targets: np.ndarray  # how many each has
    sums: np.ndarray  # of the main metric over those: for accuracy, how many were right


class PerExample(pydantic.BaseModel, extra="forbid"):
    """Each field is float32, deflated, in Base64. Indices are stored as steps, which deflate."""

    index_steps: str
    targets: str
    sums: str

    @classmethod
    def of(cls, indices: np.ndarray, targets: np.ndarray, sums: np.ndarray) -> Self | None:
        if len(indices) > MAX_EXAMPLES:
            return None
        order = np.argsort(indices)
        arrays = np.diff(indices[order], prepend=0), targets[order], sums[order]
        return cls(**dict(zip(cls.model_fields, map(_packed, arrays), strict=True)))

    def results(self) -> Results:
        """Raises ValueError if they are damaged."""
        steps, targets, sums = np.stack([_unpacked(text) for _, text in self])
        return Results(steps.cumsum().astype(int), targets.astype(int), sums)


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.astype("<f4").tobytes())).decode()


def _unpacked(text: str) -> np.ndarray:
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(text), 4 * MAX_EXAMPLES)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    return np.asarray_chkfinite(np.frombuffer(data, "<f4"), float)
