"""The hash of a data set's tokens, targets and splits, whatever files they came from."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lra.tasks.core.manifest import Contents


def document_digest(document: bytes | np.ndarray) -> bytes:
    return hashlib.sha256(memoryview(document)).digest()[:16]


class Example(NamedTuple):
    digest: bytes  # of its inputs alone, so that copies are found whatever their answers
    label: int
    documents: tuple[int, ...]  # the numbers of its inputs, then that of its targets if it has any


def inputs_digest(digests: Sequence[bytes], inputs: Iterable[int]) -> bytes:
    return document_digest(b"".join(digests[number] for number in inputs))


def fingerprint(
    contents: Contents, splits: Sequence[Sequence[Example]], digests: Sequence[bytes]
) -> str:
    """`digests` are those of the documents, by number."""
    shape = (contents.kind, contents.vocab_size, contents.num_classes, tuple(map(len, splits)))
    total = hashlib.sha256(repr(shape).encode())
    if contents.objective != "classification":
        total.update(repr((contents.objective, contents.fields, contents.max_targets)).encode())
    for examples in splits:
        for example in examples:
            total.update(example.digest + example.label.to_bytes(4, "little"))
            for targets in example.documents[contents.segments :]:
                total.update(digests[targets])
    return total.hexdigest()[:16]
