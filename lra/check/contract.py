"""The checks. Each returns what is wrong and its usual cause, or None."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lra.check.subject import MAX_LENGTH, Subject, inputs, mask_of, quickly_compiled
from lra.common.errors import describe

_TOLERANCE = 2e-4  # of the typical output; rounding moves the built-in attentions by under 3e-5
_LENGTHS = [700, MAX_LENGTH, 37]
_X = inputs(len(_LENGTHS), MAX_LENGTH)


@dataclasses.dataclass(frozen=True)
class Verdict:
    check: str
    problem: str | None


def _moved(before: np.ndarray, after: np.ndarray) -> str | None:
    """How far outputs moved, if by more than rounding."""
    if not (np.isfinite(before).all() and np.isfinite(after).all()):
        return "become NaN or infinite"
    typical = np.sqrt(np.mean(before[before != 0] ** 2)) if before.any() else 1
    change = np.abs(after - before).max() / typical
    return f"move by {change:.2g} times their typical size" if change > _TOLERANCE else None


def _finite(tree: Any) -> bool:
    return all(np.isfinite(np.asarray(x, np.float32)).all() for x in jax.tree.leaves(tree))


def padding_content(subject: Subject) -> str | None:
    other = np.where(
        mask_of(_X, _LENGTHS)[..., None], _X, 3 * inputs(len(_X), MAX_LENGTH, seed=1) + 1
    )
    moved = _moved(subject.output(_X, _LENGTHS), subject.output(other, _LENGTHS))
    return moved and (
        f"Outputs at real tokens {moved} when the padding's content changes. Usually `mask` is "
        "not applied to the keys, or a sum, mean, maximum or projection runs over the whole array."
    )


def padding_amount(subject: Subject) -> str | None:
    lengths = [700, 768, 37]
    moved = _moved(subject.output(_X[:, :768], lengths), subject.output(_X, lengths)[:, :768])
    return moved and (
        f"Outputs at real tokens {moved} when more padding follows them. Usually the array's "
        "length (q.shape[2]) is used where self.max_length or mask.sum(axis=1) is meant."
    )


def batch_independence(subject: Subject) -> str | None:
    # The example changes both its company and its place.
    other = 2 * inputs(len(_X), MAX_LENGTH, seed=2)
    other[2] = _X[0]
    elsewhere = subject.output(other, [5, 300, _LENGTHS[0]])[2]
    moved = _moved(subject.output(_X, _LENGTHS)[0], elsewhere)
    return moved and (
        f"An example's outputs {moved} when the rest of the batch changes. Usually a reduction "
        "has no `axis`, a reshape mixes the batch with another axis, or one example's mask "
        "serves all."
    )


def odd_and_tiny_lengths(subject: Subject) -> str | None:
    for length, lengths in ((1, [1]), (3, [3, 2]), (67, [67, 1, 64, 65]), (333, [333])):
        try:
            finite = _finite(subject.gradients(inputs(len(lengths), length), lengths))
        except Exception as error:
            return (
                f"It fails on an array of length {length}: {describe(error)}\nUsually the length "
                "is taken to be a multiple of a block, or to equal max_length. Pad or slice."
            )
        if not finite:
            return (
                f"Outputs or gradients are not finite at real lengths {lengths}. Usually a row "
                "with every key masked is normalised: mask with -1e30, not -inf, and floor sums."
            )
    return None


def gradients(subject: Subject) -> str | None:
    output, of_params, of_x = subject.gradients(_X, _LENGTHS, training=True)
    if not _finite((output, of_params, of_x)):
        return (
            "Outputs or gradients are not finite in training. Usually sqrt, log or a division "
            "meets a zero on padding; jnp.where hides that in the output but not in the gradient."
        )
    unreached = [
        jax.tree_util.keystr(path[:-1], simple=True, separator=".")
        for path, gradient in jax.tree.leaves_with_path(of_params)
        if not gradient.any()
    ]
    if not unreached:
        return None
    return (
        f"No gradient reaches {', '.join(unreached)}. Usually a parameter is unused or behind "
        'argmax or stop_gradient. Leave out an unused projection with `projections = "qv"`.'
    )


def bfloat16(subject: Subject) -> str | None:
    rounded = _X.astype(jnp.bfloat16)
    result = subject.gradients(rounded, _LENGTHS)
    cause = "Usually a long sum, an exp or a position is kept in bfloat16: cast it to float32."
    if not _finite(result):
        return f"Outputs or gradients are not finite in bfloat16. {cause}"
    exact = subject.output(rounded.astype(np.float32), _LENGTHS)
    real = mask_of(_X, _LENGTHS)
    # The median, because rounding may rightly flip a few discrete choices, such as a hash.
    errors = np.linalg.norm((result[0] - exact)[real], axis=1)
    error = np.median(errors) / max(np.median(np.linalg.norm(exact[real], axis=1)), 1e-30)
    return (
        f"Outputs in bfloat16 are {error:.0%} off those in float32. {cause}"
        if error > 0.1
        else None
    )


def deterministic_evaluation(subject: Subject) -> str | None:
    first = subject.output(_X, _LENGTHS)
    # Traced anew, as in another process: NumPy's random numbers are frozen into each trace.
    retraced = quickly_compiled(lambda *arguments: subject.apply(*arguments))
    moved = _moved(first, np.asarray(retraced(subject.weights, _X, mask_of(_X, _LENGTHS))))
    return moved and (
        f"Outputs {moved} from one evaluation to the next. Usually `attend` draws random numbers: "
        "draw them once in `setup`, or from self.random_keys() when self.training."
    )


def causality(subject: Subject) -> str | None:
    before = subject.output(_X, _LENGTHS)
    for cut in (1, 30, 64, 65, 600):
        later = _X.copy()
        later[:, cut:] = 2 * inputs(len(_X), MAX_LENGTH, seed=3)[:, cut:]
        if moved := _moved(before[:, :cut], subject.output(later, _LENGTHS)[:, :cut]):
            return (
                f"The first {cut} outputs {moved} when later tokens change. Usually the causal "
                "mask is off by one, or a normaliser or maximum is taken over all tokens."
            )
    return None


Check = Callable[[Subject], str | None]
SCREENING: tuple[Check, ...] = (padding_content, padding_amount, batch_independence)
CHECKS = (
    *SCREENING,
    odd_and_tiny_lengths,
    gradients,
    bfloat16,
    deterministic_evaluation,
    causality,
)


def verdicts(subject: Subject) -> Iterator[Verdict]:
    for check in CHECKS:
        if check is not causality or subject.layer.is_causal:
            try:
                problem = check(subject)
            except Exception as error:
                problem = describe(error)
            yield Verdict(check.__name__.replace("_", " "), problem)


def screen(subject: Subject) -> list[str]:
    """The failures among the checks that skipping padding and micro-batching rely on."""
    return [problem for check in SCREENING if (problem := check(subject))]
