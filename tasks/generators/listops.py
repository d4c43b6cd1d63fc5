"""Draws ListOps trees from the official distribution, a whole layer of many trees at a time."""

from collections.abc import Generator
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from lra.common.errors import InputError
from lra.tasks.core.expressions import CLOSE, MAX, MED, MIN, ZERO, evaluate

OPERATOR_LAYERS = 9  # the nodes at depth 10 are all digits
OPERATOR_CHANCE = 0.25
MIN_ARGUMENTS, MAX_ARGUMENTS = 2, 10
_TREES_PER_DRAW = 1024  # few enough that a layer stays in the processor's cache
_MAX_FRUITLESS_DRAWS = 50


class _Layer(NamedTuple):
    """The operators at one depth."""

    tree: np.ndarray
    arity: np.ndarray
    nested: np.ndarray  # for each of their arguments, in order: is it an operator?


def distinct_expressions(
    seed: int, min_tokens: int, max_tokens: int, seen: set[bytes]
) -> Generator[tuple[bytes, int], None, None]:
    """An endless stream of (tokens, value) that are not in `seen`, and are then added to it."""
    rng = np.random.default_rng(seed)
    fruitless = 0
    while fruitless < _MAX_FRUITLESS_DRAWS:
        fruitless += 1
        layers = _draw_shapes(rng, min_tokens, max_tokens)
        if not len(layers[0].tree):
            continue
        expressions, values = _fill(rng, layers)
        if not np.array_equal(evaluate(expressions), values):
            raise RuntimeError("The ListOps generator and the evaluator disagree.")
        for expression, value in zip(expressions, values.tolist(), strict=True):
            if (key := sha256(expression).digest()) not in seen:
                seen.add(key)
                fruitless = 0
                yield expression, value
    raise InputError(
        f"Distinct ListOps expressions of {min_tokens} to {max_tokens} tokens are too rare: "
        f"found {len(seen):,}. Widen the range, or ask for fewer examples."
    )


def _draw_shapes(rng: np.random.Generator, min_tokens: int, max_tokens: int) -> list[_Layer]:
    """Trees of an accepted length. The root is an operator, as a lone digit is always too short."""
    tree = np.arange(_TREES_PER_DRAW)
    length = np.ones(_TREES_PER_DRAW)
    layers = []
    for depth in range(1, OPERATOR_LAYERS + 1):
        arity = rng.integers(MIN_ARGUMENTS, MAX_ARGUMENTS + 1, len(tree))
        length += np.bincount(tree, arity + 1, _TREES_PER_DRAW)  # arguments and closing bracket
        parents = np.repeat(tree, arity)
        growing = (length <= max_tokens) & (depth < OPERATOR_LAYERS)
        nested = (rng.random(len(parents), np.float32) < OPERATOR_CHANCE) & growing[parents]
        layers.append(_Layer(tree, arity, nested))
        tree = parents[nested]
    accepted = (min_tokens <= length) & (length <= max_tokens)
    return [
        _Layer(tree[keep], arity[keep], nested[np.repeat(keep, arity)])
        for tree, arity, nested in layers
        for keep in [accepted[tree]]
    ]


def _fill(rng: np.random.Generator, layers: list[_Layer]) -> tuple[list[bytes], np.ndarray]:
    """Choose digits and operators from the leaves up, then lay the tokens out from the roots."""
    values = sizes = np.zeros(0, int)
    filled = []
    for layer in reversed([layer for layer in layers if len(layer.tree)]):
        first = layer.arity.cumsum() - layer.arity
        nested = np.flatnonzero(layer.nested)
        arguments = rng.integers(0, 10, len(layer.nested), np.int32)
        arguments[nested] = values
        widths = np.ones(len(arguments), int)
        widths[nested] = sizes
        operators = rng.integers(MIN, CLOSE, len(first))
        values = _results(operators, arguments, first, layer.arity)
        sizes = np.add.reduceat(widths, first) + 2
        filled.append((layer.arity, first, nested, operators, arguments, widths))

    ends = sizes.cumsum()
    tokens = np.full(ends[-1], CLOSE, np.uint8)
    starts = ends - sizes
    for arity, first, nested, operators, arguments, widths in reversed(filled):
        tokens[starts] = operators
        before = widths.cumsum() - widths
        places = before + np.repeat(starts + 1 - before[first], arity)
        tokens[places] = arguments + ZERO  # the next layer overwrites the nested ones
        starts = places[nested]
    return [piece.tobytes() for piece in np.split(tokens, ends[:-1])], values


def _results(
    operators: np.ndarray, arguments: np.ndarray, first: np.ndarray, arity: np.ndarray
) -> np.ndarray:
    base = np.repeat(np.arange(0, 10 * len(first), 10, dtype=np.int32), arity)
    ordered = np.sort(base + arguments) - base
    median = (ordered[first + (arity - 1) // 2] + ordered[first + arity // 2]) // 2
    return np.select(
        [operators == MIN, operators == MAX, operators == MED],
        [ordered[first], ordered[first + arity - 1], median],
        np.add.reduceat(arguments, first) % 10,
    )
