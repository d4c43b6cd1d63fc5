"""What an attention costs and what it looks at. Nothing here passes or fails."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.extend import core

from lra.check.subject import MAX_LENGTH, WIDTH, Subject, inputs, quickly_compiled
from lra.models import ATTENTIONS, Attention
from lra.models.core.encoder import Architecture, Classifier, count_parameters
from lra.training.session import compiled_bytes

GROWTH_LENGTHS = (1024, 4096, 16384)


@dataclasses.dataclass(frozen=True)
class Cost:
    """Of one layer's forward and backward pass on one example."""

    length: int
    memory_bytes: int
    flops: int


def cost(attention: type[Attention], options: Mapping[str, Any], length: int) -> Cost:
    subject = Subject(attention, options, max_length=length)
    x = jax.ShapeDtypeStruct((1, length, WIDTH), jnp.float32)
    mask = jax.ShapeDtypeStruct((1, length), bool)
    traced = quickly_compiled(subject.output_and_gradients).trace(subject.weights, x, mask, None)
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
        else:
            total += max(inner) * settings.get("length", 1) if inner else size
    return total


def parameter_counts(attention: type[Attention], options: Mapping[str, Any]) -> tuple[int, int]:
    """Those of the compact Text model at 4,000 bytes with this attention, and with softmax."""
    shape = Architecture(vocab_size=257, num_classes=2, max_length=4000)
    own, base = (
        count_parameters(nnx.eval_shape(lambda c=cls, o=given: Classifier(shape, c, o)))
        for cls, given in ((attention, options), (ATTENTIONS["softmax"], {}))
    )
    return own, base


def influence(subject: Subject, rows: int = 16, columns: int = 64) -> np.ndarray:
    """[rows, columns]: for evenly spread outputs, the largest gradient in each span of inputs."""
    x, mask = inputs(1, MAX_LENGTH), jnp.ones((1, MAX_LENGTH), bool)
    direction = inputs(1, 1, seed=1)

    def gradients(x: jax.Array) -> jax.Array:
        _, pull_back = jax.vjp(lambda x: subject.apply(subject.weights, x, mask), x)

        def of_output(position: jax.Array) -> jax.Array:
            (gradient,) = pull_back((jnp.arange(MAX_LENGTH) == position)[None, :, None] * direction)
            return jnp.linalg.norm(gradient[0], axis=1).reshape(columns, -1).max(axis=1)

        return jax.lax.map(of_output, (2 * jnp.arange(rows) + 1) * MAX_LENGTH // (2 * rows))

    return np.asarray(quickly_compiled(gradients)(x))
