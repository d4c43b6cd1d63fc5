"""Values and gradients of every attention against its dense float64 definition."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lra
from lra.config.rows import parse_row
from lra.models import ATTENTIONS
from lra.models.kernels import device
from tests.building import BUILT_IN_MODELS
from tests.models import definitions

HEADS, DIM, LENGTHS = 2, 8, (75, 42, 3)

ROWS = [
    "softmax",
    "softmax:causal=true",
    "softmax-dense",
    "softmax-dense:causal=true",
    "local:window=9",
    "local:window=20:causal=true",
    "local:window=16:blocks=true:summary_token=1",
    "linformer:rank=12",
    "linformer:rank=12:share=heads",
    "linformer:rank=12:share=none",
    "performer:features=20",
    "performer:features=20:causal=true",
    "performer:features=20:kernel=relu",
    "reformer:chunk=8",
    "reformer:chunk=16:rounds=1:buckets=200:summary_token=1",
    "bigbird:block=4",
    "bigbird:block=8:window_blocks=1:global_blocks=0:random_blocks=2:summary_token=1",
    "cosformer",
    "cosformer:causal=true",
    "cosformer:reweight=false:activation=elu",
    "linear",
    "linear:causal=true",
    "longformer:window=10",
    "longformer:window=5:dilation=3:global_tokens=4",
    "sparse:stride=8:summary_token=1",
    "sparse:stride=8:split_heads=true",
    "sparse:stride=8:pattern=fixed:summary=2",
    "sparse:stride=8:pattern=fixed:summary=2:split_heads=true",
    "sinkhorn:block=16:summary_token=1",
    "synthesizer",
    "synthesizer:kind=random",
    "synthesizer:kind=factorised",
    "nystromformer:landmarks=8",
    "s4d:state=8:block=projected",
    "none",
]


def make(text):
    row = parse_row(text.removesuffix(":summary_token=1"))
    return row.attention, lra.make_attention(
        row.attention,
        num_heads=HEADS,
        head_dim=DIM,
        max_length=90,
        summary_token=text.endswith("summary_token=1"),
        **row.parts[0][1],
    )


def draw(count):
    shape = (count, len(LENGTHS), HEADS, max(LENGTHS), DIM)
    return np.random.default_rng(0).standard_normal(shape, np.float32)


MASK = np.arange(max(LENGTHS)) < np.array(LENGTHS)[:, None]


def dense(name, layer, params, q, k, v):
    definition = getattr(definitions, name.replace("-", "_"))
    named = nnx.to_pure_dict(params)
    examples = []
    for index, n in enumerate(LENGTHS):
        heads = [
            definition(layer, named, head, *(x[index, head, :n] for x in (q, k, v)))
            for head in range(HEADS)
        ]
        examples.append(jnp.pad(jnp.stack(heads), ((0, 0), (0, max(LENGTHS) - n), (0, 0))))
    return jnp.stack(examples)


def with_gradients(function, cotangent, *arguments):
    def both(*arguments):
        output, pull_back = jax.vjp(function, *arguments)
        return output, pull_back(jnp.asarray(cotangent, output.dtype))

    return jax.device_get(jax.jit(both)(*arguments))


@pytest.mark.parametrize("text", ROWS)
def test_matches_its_definition(text, monkeypatch):
    # Small tiles, so that these short inputs take several, the last of them partly empty.
    monkeypatch.setattr(device, "tile_scores", lambda **_: 2500)
    monkeypatch.setattr(device, "tile_side", lambda: 16)
    name, layer = make(text)
    graph, params, rest = nnx.split(layer, nnx.Param, ...)
    *inputs, cotangent = draw(4)

    def ours(params, q, k, v):
        out = nnx.merge(graph, params, rest).attend(q, k, v, jnp.asarray(MASK))
        return jnp.where(MASK[:, None, :, None], out, 0)

    actual = with_gradients(ours, cotangent, params, *inputs)
    with jax.enable_x64():
        exact = jax.tree.map(lambda x: np.asarray(x, np.float64), (params, *inputs))
        # The definitions read fixed arrays, which are to stay concrete inside `jit`.
        for attribute in ("priority", "directions", "rotations"):
            if hasattr(layer, attribute):
                setattr(layer, attribute, np.asarray(getattr(layer, attribute)[...]))
        expected = with_gradients(lambda *a: dense(name, layer, *a), cotangent, *exact)
    assert expected[0].dtype == np.float64
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4 * max(1, np.abs(wanted).max()))


ATTENTION_NAMES = [name for name in BUILT_IN_MODELS if issubclass(ATTENTIONS[name], lra.Attention)]


def test_every_attention_that_skips_screening_is_defined_here():
    assert {text.partition(":")[0] for text in ROWS} == set(ATTENTION_NAMES)


@pytest.mark.parametrize("activation", ["leaky_relu", "identity"])
def test_cosformer_with_signed_features(activation):
    _, layer = make(f"cosformer:activation={activation}")
    q, k, v = draw(3) + 1.5  # mostly positive, so that no row's sum comes near the floor
    out = jax.jit(layer.attend)(q, k, v, MASK)
    expected = definitions.cosformer(layer, {}, 0, q[0, 0], k[0, 0], v[0, 0])
    np.testing.assert_allclose(out[0, 0], expected, atol=1e-4)


@pytest.mark.parametrize("name", ATTENTION_NAMES)
def test_even_nan_in_the_padding_stays_there(name):
    _, layer = make(next(text for text in ROWS if text.startswith(name)))
    attend, real = jax.jit(layer.attend), MASK[:, None, :, None]
    clean, dirty = (attend(*np.where(real, draw(3), fill), MASK) for fill in (0, np.nan))
    np.testing.assert_array_equal(np.where(real, clean, 0), np.where(real, dirty, 0))


@pytest.mark.parametrize("name", ATTENTION_NAMES)
def test_attend_refuses_lengths_that_it_would_answer_wrongly(name):
    _, layer = make(next(text for text in ROWS if text.startswith(name)))
    q, k, v = map(jnp.asarray, draw(3))
    with pytest.raises(ValueError, match="q has 5, k has 75"):
        layer.attend(q[:, :, :5], k, v, jnp.asarray(MASK))
    long = jnp.tile(q, (1, 1, 2, 1))
    with pytest.raises(ValueError, match="150 tokens are more than max_length=90"):
        layer.attend(long, long, long, jnp.tile(MASK, 2))
