"""`lra.PatternAttention` against the dense formula, with the examples' masks written out."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lra
from lra.check.profile import cost
from lra.check.stack import Stack
from lra.config.loading import load_plugin
from lra.models import ATTENTIONS
from lra.models.core.encoder import Part
from lra.models.core.functional import Pure

HEADS, DIM = 2, 8


@pytest.fixture
def examples():
    return load_plugin(Path(__file__).parents[2] / "examples/patterns.py")


def dense(q, k, v, mask, seen, bias=0.0, xp=np):
    visible = seen & mask[:, None, None, :]
    scores = xp.where(visible, q @ k.mT / DIM**0.5 + bias, -1e9)
    weights = xp.exp(scores) * visible  # the inputs are small enough to need no shift
    return weights @ v / xp.maximum(weights.sum(-1, keepdims=True), 1e-9)


def inputs(length, batch=2):
    q, k, v = np.random.default_rng(0).standard_normal((3, batch, HEADS, length, DIM), np.float32)
    return q, k, v, np.arange(length) < np.array([length, length * 2 // 3])[:batch, None]


def layer(cls, max_length, **options):
    return cls(num_heads=HEADS, head_dim=DIM, max_length=max_length, **options)


def assert_equal_on_real_tokens(found, wanted, mask, atol=2e-5):
    real = mask[:, None, :, None]
    np.testing.assert_allclose(np.float64(found) * real, wanted * real, atol=atol)


I, J = np.indices((301, 301))  # noqa: E741
SLOPES = np.array([2.0**-4, 2.0**-8])[:, None, None]


@pytest.mark.parametrize(
    ("name", "options", "seen", "bias"),
    [
        ("AlibiWindow", {"window": 20}, abs(I - J) <= 20, -SLOPES * abs(I - J)),
        ("AlibiWindow", {"causal": True}, (I - J <= 64) & (J <= I), -SLOPES * (I - J)),
        ("ETC", {"radius": 9, "global_tokens": 5}, (abs(I - J) <= 9) | (I < 5) | (J < 5), 0),
        ("Axial", {}, I // 20 == J // 20, 0),
        ("Axial", {"layer_index": 1}, (I - J) % 20 == 0, 0),
        ("Axial", {"layer_index": 1, "summary_token": True}, ((I - J) % 20 == 0) | (I == 0), 0),
    ],
)
def test_the_examples(examples, name, options, seen, bias):
    given = inputs(301)
    found = jax.jit(layer(getattr(examples, name), 400, **options).attend)(*given)
    assert_equal_on_real_tokens(found, dense(*given, seen, bias), given[3])


class Learned(lra.PatternAttention):
    """A random pattern in which some queries see nothing, with a learned bias by distance."""

    def setup(self, rngs):
        blocks = np.random.default_rng(1).random((15, 15)) < np.linspace(0, 0.9, 15)[:, None]
        self.pattern = nnx.Variable(jnp.asarray(blocks))
        self.table = nnx.Param(jax.random.normal(rngs.params(), (HEADS, 11)))

    def sees(self, i, j):
        return self.pattern[...][i // 10, j // 10]

    def bias(self, head, i, j):
        return self.table[...][head, jnp.clip(j - i, -5, 5) + 5]


def test_gradients_reach_a_learned_bias():
    (*qkv, mask), (i, j) = inputs(150), np.indices((150, 150))
    pure = Pure(layer(Learned, 150))

    def tiled(m, *qkv):
        return m.attend(*qkv, jnp.asarray(mask))

    def plain(m, *qkv):
        return dense(*qkv, mask, m.sees(i, j), m.bias(np.arange(HEADS)[:, None, None], i, j), jnp)

    def gradients(attend):
        def loss(weights, params, qkv):
            out = pure.call(weights._replace(params=params), lambda m: attend(m, *qkv))
            return jnp.sin(out * mask[:, None, :, None]).sum()

        return jax.jit(jax.grad(loss, (1, 2)))(pure.initial, pure.initial.params, qkv)

    found, wanted = gradients(tiled), gradients(plain)
    assert abs(wanted[0]["table"][...]).min() > 1e-3
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, wanted)


def test_positions_stay_exact_in_bfloat16(examples):
    """bfloat16 cannot tell position 1,000 from 1,003."""
    *qkv, mask = inputs(1100, batch=1)
    qkv = [jnp.asarray(x, jnp.bfloat16) for x in qkv]
    i, j = np.indices((1100, 1100))
    found = jax.jit(layer(examples.AlibiWindow, 1100, window=3).attend)(*qkv, mask)
    wanted = dense(*map(np.float64, qkv), mask, abs(i - j) <= 3, -SLOPES * abs(i - j))
    assert found.dtype == jnp.bfloat16
    assert_equal_on_real_tokens(found, wanted, mask, atol=0.04)


def test_hidden_blocks_cost_nothing(examples):
    def flops(cls, layers=1):
        return cost(Stack([Part(cls)] * layers), 4096).flops / layers

    local, full = flops(ATTENTIONS["local"]), flops(ATTENTIONS["softmax"])
    assert flops(examples.AlibiWindow) < 1.25 * local
    assert flops(examples.ETC) < full / 6
    assert flops(examples.Axial, layers=2) < local


def test_a_predicate_that_is_no_predicate_is_refused():
    class Distance(lra.PatternAttention):
        def sees(self, i, j):
            return i - j

    with pytest.raises(TypeError, match="must return booleans"):
        layer(Distance, 8)
