"""The language of ListOps: its tokens, its written form, and the value of an expression."""

from collections.abc import Sequence

import numpy as np

from lra.tasks.core.manifest import Contents

# The position in this tuple is the token id, in every process and every release.
WORDS = ("", *"0123456789", "[MIN", "[MAX", "[MED", "[SM", "]")
ZERO, MIN, MAX, MED, SM, CLOSE = map(WORDS.index, ("0", "[MIN", "[MAX", "[MED", "[SM", "]"))
MAX_DEPTH = 100

_IDS = {word: token for token, word in enumerate(WORDS)}
_DEPTH_CHANGE = np.array([word.startswith("[") - (word == "]") for word in WORDS], np.int8)


def listops_contents(source: str) -> Contents:
    return Contents(source=source, kind="listops", vocab_size=len(WORDS), num_classes=10)


def parse(text: str) -> bytes:
    """The tokens of one expression. Raises ValueError, with the cause, if it is not one."""
    words = text.upper().replace("(", " ").replace(")", " ").split()
    try:
        tokens = bytes(map(_IDS.__getitem__, words))
    except KeyError as error:
        known = " ".join(WORDS[MIN:])
        raise ValueError(f"unknown token {error.args[0][:40]!r}; expected 0-9 {known}") from None
    if not tokens:
        raise ValueError("the expression is empty")
    depth = _DEPTH_CHANGE.take(np.frombuffer(tokens, np.uint8)).cumsum()
    if depth[-1] != 0 or (depth[:-1] <= 0).any():
        raise ValueError("the square brackets do not enclose exactly one expression")
    if depth.max() > MAX_DEPTH:
        raise ValueError(f"the expression is nested more than {MAX_DEPTH} deep")
    for operator in range(MIN, CLOSE):
        if bytes([operator, CLOSE]) in tokens:
            raise ValueError(f"{WORDS[operator]} has no arguments")
    return tokens


def official_form(tokens: bytes) -> str:
    """An expression as the release writes it: `( ( ( [MAX 4 ) 2 ) ] )`."""
    pieces: list[str] = []
    open_operators: list[int] = []
    for token in tokens:
        if MIN <= token < CLOSE:
            open_operators.append(len(pieces))
            pieces.append(f"( {WORDS[token]}")
            continue
        pieces.append(WORDS[token])
        if token == CLOSE:
            open_operators.pop()
            pieces.append(")")
        if open_operators:  # one more argument, so one more pair of round brackets
            pieces[open_operators[-1]] = "( " + pieces[open_operators[-1]]
            pieces.append(")")
    return " ".join(pieces)


def evaluate(expressions: Sequence[bytes]) -> np.ndarray:
    """The values of well-formed expressions, from their tokens alone, deepest brackets first."""
    tokens = np.frombuffer(b"".join(expressions), np.uint8)
    change = _DEPTH_CHANGE.take(tokens)
    depth_before = change.cumsum(dtype=np.int8) - change
    # At one depth, what remains is each operator's arguments and then its closing bracket.
    order = np.argsort(depth_before, kind="stable")
    layers = np.split(tokens[order], np.bincount(depth_before).cumsum()[:-1])
    values = layers.pop() - ZERO
    for layer in reversed(layers):
        is_operator = (layer >= MIN) & (layer < CLOSE)
        results = _apply(layer[is_operator], values)
        values = layer - ZERO
        values[is_operator] = results
    return values


def _apply(operators: np.ndarray, arguments: np.ndarray) -> np.ndarray:
    """Apply each operator to its run of digits, which a closing bracket ends."""
    closes = arguments == CLOSE - ZERO
    owner = closes.cumsum() - closes
    cells = np.minimum(arguments, 10).astype(np.intp) * len(operators) + owner
    tally = np.bincount(cells, minlength=11 * len(operators)).reshape(11, -1)[:10]
    at_most = tally.cumsum(axis=0, dtype=np.int32)
    last = at_most[-1] - 1
    # The minimum, the maximum and the median are all the mean of two ranks.
    low = np.select([operators == MIN, operators == MAX], [0, last], last // 2)
    high = np.where(operators == MED, (last + 1) // 2, low)
    by_rank = ((at_most <= low).sum(axis=0) + (at_most <= high).sum(axis=0)) // 2
    return np.where(operators == SM, np.arange(10) @ tally % 10, by_rank)
