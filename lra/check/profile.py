"""What an attention costs and what it looks at. Nothing here passes or fails."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jaxtyping import Array, Float, Int

from lra.check.stack import Stack
from lra.common.settings import Settings
from lra.models import ATTENTIONS
from lra.models.core.encoder import Part
from lra.models.kernels.xla import compiled_bytes, quickly_compiled
from lra.training.objectives import TEXT_INPUTS, objective_for

GROWTH_LENGTHS = (1024, 4096, 16384)


@dataclasses.dataclass(frozen=True)
class Cost:
    """Of one layer's forward and backward pass on one example."""

    length: int
    memory_bytes: int
    flops: int


def cost(stack: Stack, length: int) -> Cost:
    stack = stack.with_settings(max_length=length, layers=len(stack.parts))
    x = jax.ShapeDtypeStruct((1, length, stack.settings.width), jnp.float32)
    mask = jax.ShapeDtypeStruct((1, length), bool)
    traced = quickly_compiled(stack.output_and_gradients).trace(stack.weights, x, mask, None)
    return Cost(length, compiled_bytes(traced.lower().compile()), count_flops(traced.jaxpr.jaxpr))


def count_flops(jaxpr: core.Jaxpr) -> int:
    """Products, convolutions and FFTs by their formulas, and one for each element of the rest.

    XLA's own estimate counts a loop's body once, which makes every blocked kernel look linear.
    """
    total = 0
    for equation in jaxpr.eqns:
        name, settings = equation.primitive.name, equation.params
        shapes = [getattr(v.aval, "shape", ()) for v in (*equation.invars, *equation.outvars)]
        size = math.prod(shapes[-1]) if shapes else 0
        inner = [count_flops(part) for part in core.jaxprs_in_params(settings)]
        if name == "dot_general":
            total += 2 * size * math.prod(shapes[0][i] for i in settings["dimension_numbers"][0][0])
        elif name == "conv_general_dilated":
            outputs = shapes[1][settings["dimension_numbers"].rhs_spec[0]]
            total += 2 * size * math.prod(shapes[1]) // outputs
        elif name == "fft":
            points = math.prod(settings["fft_lengths"])
            total += round(2.5 * max(size, math.prod(shapes[0])) * math.log2(points))
        elif name.startswith("scatter"):
            total += math.prod(shapes[2])
        elif name == "while":  # at most as often as the largest number in its condition
            tested = [v for each in settings["cond_jaxpr"].eqns for v in each.invars]
            numbers = [v.val for v in tested if isinstance(v, core.Literal)]
            total += max(inner) * max([1, *(int(n) for n in numbers if np.isfinite(n))])
        else:
            total += max(inner) * settings.get("length", 1) if inner else size
    return total


def parameter_counts(parts: Sequence[Part]) -> tuple[int, int]:
    """Those of the compact Text model at 4,000 bytes with these mixers, and with softmax."""
    settings, objective = Settings(max_length=4000), objective_for(TEXT_INPUTS)
    base = [Part(ATTENTIONS["softmax"])]
    return objective.model(settings, parts).size, objective.model(settings, base).size


def influence(stack: Stack, rows: int = 16, columns: int = 64) -> np.ndarray:
    """[rows, columns]: for evenly spread outputs, the largest gradient in each span of inputs."""
    stack = stack.with_settings(layers=len(stack.parts))
    length = stack.length // columns * columns
    x, mask = stack.inputs(1, length), jnp.ones((1, length), bool)
    queries = (2 * jnp.arange(rows) + 1) * length // (2 * rows)

    def gradients(x: jax.Array) -> jax.Array:
        return gradient_norms(lambda x: stack.apply(stack.weights, x, mask).sum(axis=0), x, queries)

    return np.asarray(quickly_compiled(gradients)(x)).reshape(rows, columns, -1).max(axis=2)


def gradient_norms(
    function: Callable[[Array], Array],
    x: Float[Array, "*rest length features"],
    queries: Int[Array, " queries"],
) -> Float[Array, "queries *rest length"]:
    """The size of the gradient by each input token of a random direction of each output token."""
    output, pull_back = jax.vjp(function, x)
    *_, length, features = output.shape
    directions = np.random.default_rng(0).standard_normal((len(queries), features), np.float32)

    def of_output(query: tuple[Array, Array]) -> Array:
        cotangent = (jnp.arange(length) == query[0])[:, None] * query[1]
        (gradient,) = pull_back(jnp.broadcast_to(cotangent, output.shape).astype(output.dtype))
        return jnp.linalg.norm(gradient.astype(jnp.float32), axis=-1)

    return jax.lax.map(of_output, (queries, directions))
