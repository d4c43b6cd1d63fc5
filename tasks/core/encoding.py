"""Checks the examples that a user's code gives, and turns them into what a task stores."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from lra.tasks.core import expressions
from lra.tasks.core.dataset import Split
from lra.tasks.core.manifest import NO_TARGET, Contents, pack_targets
from lra.tasks.core.writer import Writer


def write_example(writer: Writer, split: str, example: Any, contents: Contents) -> None:
    """Raises TypeError or ValueError, with the cause, if the example does not fit `contents`."""
    has_targets = contents.objective == "tokens"
    if not isinstance(example, tuple | list) or len(example) != 2:
        raise ValueError(f"expected a pair (tokens, {'targets' if has_targets else 'label'})")
    inputs, answer = example
    sequences = [inputs] if contents.segments == 1 else list(inputs)
    if len(sequences) != contents.segments:
        raise ValueError(f"expected {contents.segments} sequences, got {len(sequences)}")
    documents = [_tokens(sequence, contents) for sequence in sequences]
    stored = [tokens.tobytes() for tokens in documents]
    if has_targets:
        writer.add_with_targets(split, stored[0], _targets(answer, len(documents[0]), contents))
    else:
        writer.add(split, _label(answer, contents), *stored)


def split_of(inputs: Iterable[Any], contents: Contents, max_length: int) -> Split:
    """Unlabelled inputs, served as a task serves its own. Raises ValueError if one does not fit.

    Each is text, an image, or the tokens that a model takes; or a pair of those.
    """
    documents = []
    for number, given in enumerate(inputs):
        try:
            sequences = [given] if contents.segments == 1 or isinstance(given, str) else list(given)
            if len(sequences) != contents.segments:
                raise ValueError("expected a pair of sequences")
            documents += [_as_stored(sequence, contents, max_length) for sequence in sequences]
        except (TypeError, ValueError) as error:
            raise ValueError(f"input {number}: {error}") from None
    if contents.kind == "image" and len({len(document) for document in documents}) > 1:
        raise ValueError("the images are of different sizes")
    if not documents:
        raise ValueError("there are no inputs")
    numbers = np.arange(len(documents)).reshape(-1, contents.segments)
    offsets = np.cumsum([0, *map(len, documents)])
    plain = contents.model_copy(update={"objective": "classification"})
    if contents.kind == "image":  # it may have been scaled down already
        plain.image_side = math.isqrt(len(documents[0]))
    return Split(
        np.concatenate(documents), offsets, np.pad(numbers, ((0, 0), (1, 0))), plain, max_length
    )


def _as_stored(sequence: Any, contents: Contents, max_length: int) -> np.ndarray:
    if isinstance(sequence, str) and contents.kind == "listops":
        sequence = expressions.parse(sequence)
    elif contents.kind == "image":
        sequence = np.ravel(sequence)
    elif contents.token_shift and not isinstance(sequence, str | bytes):
        sequence = _integers(sequence, "tokens").astype(int) - contents.token_shift
    tokens = _tokens(sequence, contents)
    side = contents.image_side or math.isqrt(len(tokens))  # older cells do not state it
    if contents.kind == "image" and len(tokens) not in (side**2, max_length):
        raise ValueError(f"expected {side} x {side} grey levels, got {len(tokens):,}")
    if contents.whole and len(tokens) > max_length:
        raise ValueError(f"{len(tokens):,} tokens, but the model takes {max_length:,} at most")
    return tokens


def _label(answer: Any, contents: Contents) -> int:
    if np.ndim(answer):
        raise ValueError(
            "expected one label; for a target at every token, set token_targets = True"
        )
    label = int(answer) if isinstance(answer, np.bool) else operator.index(answer)
    if not 0 <= label < contents.num_classes:
        raise ValueError(f"the label {label} does not fit num_classes = {contents.num_classes}")
    return label


def _targets(answer: Any, length: int, contents: Contents) -> np.ndarray:
    targets = _integers(answer, "targets")
    if len(targets) != length:
        raise ValueError(
            f"{length:,} tokens but {len(targets):,} targets; give each token one, or {NO_TARGET} "
            "for none (text has a token for each UTF-8 byte)"
        )
    for extreme in (int(targets.min()), int(targets.max())):
        if not NO_TARGET <= extreme < contents.num_classes:
            raise ValueError(
                f"the target {extreme} is neither {NO_TARGET}, for none, nor fits "
                f"num_classes = {contents.num_classes}"
            )
    places = np.flatnonzero(targets.astype(np.int32) != NO_TARGET)
    return pack_targets(places, targets[places], np.zeros_like(places))


def _tokens(sequence: Any, contents: Contents) -> np.ndarray:
    tokens = _integers(sequence.encode() if isinstance(sequence, str) else sequence, "tokens")
    for extreme in (tokens.min(), tokens.max()):
        if not 0 <= int(extreme) < contents.vocab_size - contents.token_shift:
            raise ValueError(f"the token {extreme} does not fit vocab_size = {contents.vocab_size}")
    return tokens.astype(contents.token_type)


def _integers(sequence: Any, what: str) -> np.ndarray:
    array = np.asarray(memoryview(sequence) if isinstance(sequence, bytes) else sequence)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iub":
        raise ValueError(
            f"expected the {what} as a flat, non-empty sequence of integers, "
            f"got {array.dtype}{array.shape}"
        )
    return array
