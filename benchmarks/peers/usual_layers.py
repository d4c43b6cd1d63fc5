"""The recurrent mixers in their usual JAX forms, in both directions.

Each takes our layer's parameters by name, and one example as [length, width].
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import gelu, sigmoid, silu

HEADS = 2
_CHUNK = 64
_WAYS = np.s_[:], np.s_[::-1]


def _dense(p: Any, x: Array) -> Array:
    return x @ p["kernel"].T + p.get("bias", 0)


def _scanned_system(p: Any, x: Array, decay: Array, gain: Array) -> Array:
    b = jax.lax.complex(*jnp.split(p["to_state"]["kernel"], 2)) * gain[:, None]
    c = p["from_state"]["kernel"].reshape(x.shape[1], 2, 2, -1)
    steps = jnp.broadcast_to(decay, (len(x), len(decay))), x @ b.T

    def join(first: tuple, second: tuple) -> tuple:
        return first[0] * second[0], second[0] * first[1] + second[1]

    states = [jax.lax.associative_scan(join, steps, reverse=way)[1] for way in (False, True)]
    c = (c[:, :, 0] - 1j * c[:, :, 1]).reshape(len(c), -1)
    return gelu((jnp.concatenate(states, axis=1) @ c.T).real + p["skip"] * x)


def s5(p: Any, x: Array) -> Array:
    a = jnp.minimum(p["real"], -1e-4) + 1j * p["frequency"]
    decay = jnp.exp(a * jnp.exp(p["log_step"]))
    y = _scanned_system(p, x, decay, 2 * (decay - 1) / a)
    return y * sigmoid(_dense(p["gate"], y))


def lru(p: Any, x: Array) -> Array:
    decay = jnp.exp(-jnp.exp(p["log_decay"]) + 1j * jnp.exp(p["log_phase"]))
    return jax.nn.glu(_dense(p["output"], _scanned_system(p, x, decay, jnp.exp(p["log_gain"]))))


def mega(p: Any, x: Array) -> Array:
    length, alpha = len(x), sigmoid(p["weight_logit"])
    powers = jnp.exp(
        jnp.log(1 - alpha * sigmoid(p["damping_logit"]))[..., None] * np.arange(length)
    )
    weights = alpha * p["expansion"] * p["readout"] / np.sqrt(alpha.shape[2])
    earlier, later = jnp.einsum("wdn,wdnl->dlw", weights, powers)
    kernel = jnp.concatenate([earlier, jnp.zeros_like(later[:1]), later[:0:-1]])
    spectrum = jnp.fft.rfft(x, 2 * length, axis=0) * jnp.fft.rfft(kernel, axis=0)
    m = silu(jnp.fft.irfft(spectrum, axis=0)[:length] + p["skip"] * x)

    q, k = silu(_dense(p["shared"], m)) * p["scale"][:, None] + p["shift"][:, None]
    pairs = q.shape[1] // 2
    turns = np.exp(1j * np.outer(np.arange(length), 10_000 ** (-np.arange(pairs) / pairs)))
    rotated = jax.lax.complex(*jnp.split(p["relative"], 2, axis=1))[:, None] * turns
    a, b = jnp.concatenate([rotated.real, rotated.imag], axis=2)
    attended = jax.nn.softmax(q @ k.T / np.sqrt(2 * pairs) + a @ b.T) @ silu(_dense(p["values"], x))
    gated = _dense(p["output"], silu(_dense(p["reset"], m)) * attended)
    return sigmoid(_dense(p["update"], m)) * (silu(_dense(p["direct"], m) + gated) - x)


def _by_token(q: Array, k: Array, v: Array, log_decay: Array, beta: Array | None = None) -> Array:
    """One head in one direction. With `beta`, under the delta rule."""

    def step(state: Array, token: tuple) -> tuple[Array, Array]:
        q, k, v, log_decay, beta = token
        state *= jnp.exp(log_decay)[:, None]
        state += jnp.outer(k, v if beta is None else beta * (v - k @ state))
        return state, q @ state

    return jax.lax.scan(step, jnp.zeros((k.shape[1], v.shape[1])), (q, k, v, log_decay, beta))[1]


def _by_chunk(q: Array, k: Array, v: Array, log_decay: Array, beta: Array | None = None) -> Array:
    q, k, v, log_decay, beta = jax.tree.map(
        lambda x: x.reshape(-1, _CHUNK, x.shape[1]), (q, k, v, log_decay, beta)
    )
    total, seen, held = jnp.cumsum(log_decay, axis=1), np.tri(_CHUNK, dtype=bool), None
    if beta is None:
        weights = jnp.tril((q * jnp.exp(total)) @ (k * jnp.exp(-total)).mT)
    else:
        between = jnp.exp(jnp.where(seen, total - total.mT, -jnp.inf))
        weights, system = q @ k.mT * between, (beta * k) @ k.mT * between
        sides = beta * jnp.concatenate([v, k * jnp.exp(total)], axis=2)
        solved = jax.scipy.linalg.solve_triangular(system, sides, lower=True, unit_diagonal=True)
        v, held = jnp.split(solved, 2, axis=2)

    def step(state: Array, chunk: tuple) -> tuple[Array, Array]:
        q, k, v, total, weights, held = chunk
        v = v if held is None else v - held @ state
        after = jnp.exp(total[-1])[:, None] * state + (k * jnp.exp(total[-1] - total)).T @ v
        return after, (q * jnp.exp(total)) @ state + weights @ v

    start = jnp.zeros((k.shape[2], v.shape[2]))
    return jax.lax.scan(step, start, (q, k, v, total, weights, held))[1].reshape(-1, v.shape[2])


def _in_heads(form: Callable, p: Any, x: Array, qkv: list[Array], *gates: Array) -> Array:
    heads = 0
    for index, way in enumerate(_WAYS):
        own = [gate.reshape(len(x), 2, HEADS, -1)[:, index] for gate in gates]
        heads += jax.vmap(form, 1, 1)(*(each[way] for each in (*qkv, *own)))[way]
    heads, p = heads / np.sqrt(heads.shape[2]), p["output"]
    normed = p["scale"] * heads * jax.lax.rsqrt((heads**2).mean(axis=2, keepdims=True) + 1e-5)
    return _dense(p["dense"], normed.reshape(len(x), -1) * silu(_dense(p["gate"], x)))


def _three(x: Array) -> list[Array]:
    return [each.reshape(len(x), HEADS, -1) for each in jnp.split(x, 3, axis=1)]


def gla(form: Callable, p: Any, x: Array) -> Array:
    log_decay = jax.nn.log_sigmoid(_dense(p["forget_up"], _dense(p["forget_down"], x))) / 16
    return _in_heads(form, p, x, _three(_dense(p["qkv"], x)), log_decay)


def deltanet(form: Callable, p: Any, x: Array) -> Array:
    taps, forget = p["convolution"]["taps"], p["forget"]
    padded = jnp.pad(_dense(p["qkv"], x), ((len(taps) // 2, (len(taps) - 1) // 2), (0, 0)))
    q, k, v = _three(silu(sum(tap * padded[at : at + len(x)] for at, tap in enumerate(taps))))
    q, k = (y * jax.lax.rsqrt((y**2).sum(axis=2, keepdims=True) + 1e-6) for y in (q, k))
    steps = jax.nn.softplus(_dense(forget["dense"], x) + forget["offset"])
    gates = -jnp.exp(forget["log_rate"]) * steps, sigmoid(_dense(p["write"], x))
    return _in_heads(form, p, x, [q, k, v], *gates)


FORMS: dict[str, dict[str, Callable[[Any, Array], Array]]] = {
    "s5": {"associative scan": s5},
    "lru": {"associative scan": lru},
    "mega": {"FFT and dense scores": mega},
    "gla": {"token by token": partial(gla, _by_token), "in chunks": partial(gla, _by_chunk)},
    "deltanet": {
        "token by token": partial(deltanet, _by_token),
        "in chunks": partial(deltanet, _by_chunk),
    },
}
