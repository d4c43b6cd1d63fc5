"""Linear attention with a state that fades, a chunk at a time, summed over one or two directions.

Weights are formed within a chunk, and other chunks enter through a state. The reverse direction
has the transposed mask, and takes the chunks last to first. A token that writes nothing leaves a
state of zeros as it is, so the reverse starts at the last real token.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lra.models.kernels import device
from lra.models.kernels.diagonal import varying_states
from lra.models.kernels.gates import spread
from lra.models.kernels.precision import product
from lra.models.kernels.shapes import pad_to_multiple
from lra.models.kernels.xla import unfused

Features = Float[Array, "heads head_dim batch length"]

_CHUNK = 32
# With a gate for each feature, keys are divided by a chunk's decay. float32 holds e⁶⁴ with room.
MIN_LOG_DECAY = -64 / _CHUNK
# [direction, j, i]: whether token i has seen token j.
_SEEN = np.stack([np.tri(_CHUNK, dtype=bool).T, np.tri(_CHUNK, dtype=bool)])

# In products: n chunks, r directions, g heads and examples, d and v features, j and i tokens.


def gated_sums(
    q: Features,
    k: Features,
    v: Features,
    log_decay: Float[Array, "directions heads #head_dim batch length"],
) -> Features:
    """Sₜᵀqₜ for Sₜ = diag(αₜ)Sₜ₋₁ + kₜvₜᵀ, where k is zero on padding."""
    shape, dtype = v.shape, v.dtype
    q, k, v = map(_in_chunks, (q, k, v))
    so_far, whole = _running_sums(log_decay)
    faded = q[:, None] * jnp.exp(so_far)
    if log_decay.shape[2] == 1:
        weights = product("ngdj,ngdi->ngji", k, q, dtype) * _decay_between(so_far).sum(axis=1)
    else:
        scores = product("nrgdj,nrgdi->nrgji", k[:, None] * jnp.exp(-so_far), faded, dtype)
        weights = jnp.where(_SEEN[: len(log_decay), None], scores, 0).sum(axis=1)
    lasting = k[:, None] * jnp.exp(whole - so_far)
    added = product("nrgvj,nrgdj->nrgvd", jnp.broadcast_to(v[:, None], faded.shape), lasting, dtype)
    after = varying_states(_in_order(jnp.exp(whole).mT), _in_order(added))
    before = _in_order(jnp.concatenate([jnp.zeros_like(after[:1]), after[:-1]]))
    far = product("nrgvd,nrgdi->nrgvi", before, faded, dtype).sum(axis=1)
    return _from_chunks(product("ngvj,ngji->ngvi", v, weights, dtype) + far, shape)


def delta_sums(
    q: Features,
    k: Features,
    v: Features,
    log_decay: Float[Array, "directions heads 1 batch length"],
    strength: Float[Array, "directions heads 1 batch length"],
) -> Features:
    """Sₜᵀqₜ for Sₜ = αₜ(I - βₜkₜkₜᵀ)Sₜ₋₁ + βₜkₜvₜᵀ, where β is zero on padding.

    That is Sₜ = αₜSₜ₋₁ + kₜuₜᵀ for corrected values u, which within a chunk solve a triangular
    system: the WY form.
    """
    shape, dtype = v.shape, v.dtype
    q, k, v, strength = map(_in_chunks, (q, k, v, strength))
    so_far, whole = _running_sums(log_decay)
    decay = _decay_between(so_far)
    overlaps = product("ngdj,ngdi->ngji", k, k, dtype)[:, None] * decay
    inverse = _unit_triangular_inverse(overlaps * spread(strength, decay.shape))
    solver = spread(strength.mT, decay.shape) * inverse

    def step(state: Array, chunk: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        k, v, solver, so_far, whole = chunk
        held = product("rgvd,rgdj->rgvj", state, k, dtype) * jnp.exp(so_far)
        u = product("rgvj,rgji->rgvi", v - held, solver, dtype)
        added = product("rgvj,rgdj->rgvd", u * jnp.exp(whole - so_far), k, dtype)
        return state * jnp.exp(whole) + added, (state, u)

    faded = q[:, None] * jnp.exp(so_far)
    chunks = *(jnp.broadcast_to(x[:, None], faded.shape) for x in (k, v)), solver, so_far, whole
    start = jnp.zeros((*faded.shape[1:4], shape[1]), solver.dtype)
    before, u = map(_in_order, jax.lax.scan(step, start, tuple(map(_in_order, chunks)))[1])
    weights = product("ngdj,ngdi->ngji", k, q, dtype)[:, None] * decay
    near = product("nrgvj,nrgji->nrgvi", u, weights, dtype)
    far = product("nrgvd,nrgdi->nrgvi", before, faded, dtype)
    return _from_chunks((near + far).sum(axis=1), shape)


def _in_chunks(x: Float[Array, "*rest heads d batch length"]) -> Float[Array, "n *rest g d i"]:
    *rest, heads, features, batch, _ = x.shape
    x = pad_to_multiple(x, _CHUNK, -1).reshape(*x.shape[:-1], -1, _CHUNK)
    return _moved("...hdbni->n...hbdi", x).reshape(-1, *rest, heads * batch, features, _CHUNK)


def _from_chunks(x: Float[Array, "n g d i"], shape: tuple[int, ...]) -> Features:
    heads, features, batch, length = shape
    x = _moved("nhbdi->hdbni", x.reshape(-1, heads, batch, features, _CHUNK))
    return x.reshape(heads, features, batch, -1)[..., :length]


def _moved(spec: str, x: Array) -> Array:
    return unfused(functools.partial(jnp.einsum, spec))(x)


def _in_order(x: Float[Array, "n r *rest"]) -> Float[Array, "n r *rest"]:
    """The chunks as each direction meets them, or back again."""
    return x if x.shape[1] == 1 else jnp.stack([x[:, 0], x[::-1, 1]], axis=1)


def _running_sums(log_decay: Array) -> tuple[Float[Array, "n r g d i"], Float[Array, "n r g d 1"]]:
    """The decay from a chunk's start up to each token, and over the whole chunk."""
    padded = pad_to_multiple(log_decay, _CHUNK, -1)
    seen = _SEEN[: len(padded)].astype(padded.dtype)
    chunks = padded.reshape(len(padded), -1, _CHUNK)
    sums = jnp.matmul(chunks, seen, precision=device.full_precision())
    so_far = _in_chunks(sums.reshape(padded.shape))
    ends = [so_far[:, 0, ..., -1:], so_far[:, -1, ..., :1]]
    return so_far, jnp.stack(ends[: len(padded)], axis=1)


def _decay_between(so_far: Float[Array, "n r g 1 i"]) -> Float[Array, "n r g j i"]:
    seen = _SEEN[: so_far.shape[1], None]
    shape = (*so_far.shape[:3], _CHUNK, _CHUNK)
    return jnp.exp(jnp.where(seen, spread(so_far, shape) - spread(so_far.mT, shape), -jnp.inf))


@jax.custom_vjp
def _unit_triangular_inverse(a: Float[Array, "*rest j i"]) -> Float[Array, "*rest j i"]:
    """Of `a`, upper or lower, with ones for its diagonal, by joining blocks of doubling size.

    The shorter product (I - A)(I + A²)(I + A⁴)... loses every digit when keys are alike.
    """
    j, i = np.indices((_CHUNK, _CHUNK))
    joins = np.stack([(j ^ i) >> level == 1 for level in range(_CHUNK.bit_length() - 1)])

    def join(inverse: Array, between: Array) -> tuple[Array, None]:
        return inverse - inverse @ jnp.where(between, a, 0) @ inverse, None

    of_pairs = jnp.eye(_CHUNK, dtype=a.dtype) - jnp.where(joins[0], a, 0)
    return jax.lax.scan(join, of_pairs, jnp.asarray(joins[1:]))[0]


def _inverse_backward(inverse: Array, cotangent: Array) -> tuple[Array]:
    return (jnp.where(np.eye(_CHUNK, dtype=bool), 0, -inverse.mT @ cotangent @ inverse.mT),)


_unit_triangular_inverse.defvjp(lambda a: (_unit_triangular_inverse(a),) * 2, _inverse_backward)
