import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lra
from lra.models.core.encoder import Part, count_parameters
from lra.models.core.layers import rotate_by_position
from lra.models.kernels.convolution import convolve
from tests.building import Built

TOKENS = np.random.default_rng(0).integers(11, size=(2, 2, 20), dtype=np.int32)
LENGTHS = np.array([[20, 7], [9, 1]], np.int32)


def build(row="softmax", **shape):
    sizes = {"width": 16, "qkv_width": 8, "mlp_width": 12, "embedding_std": 1}
    sizes |= {"dropout": 0, "attention_dropout": 0}
    return Built(row, vocab_size=11, max_length=20, **sizes | shape).model


def logits(model, tokens=TOKENS, lengths=LENGTHS):
    segments = 1 + model.head.is_pair
    return jax.jit(lambda *a: model(*a))(tokens[:, :segments], lengths[:, :segments])[:, 0]


def dense(layer, x):
    return x @ np.asarray(layer.kernel[...]).T + (0 if layer.bias is None else layer.bias[...])


def norm(layer, x):
    unit = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
    return unit * layer.scale[...] + layer.bias[...]


def features_by_hand(model, tokens, kind="tokens"):
    """One unpadded sequence through a textbook Transformer, in NumPy."""
    encoder, shape = model.encoder, model.encoder.settings

    def attention(block, x):
        heads, inputs = [], block.mixer.inputs
        for q, k, v in zip(*(np.hsplit(dense(inputs[n], x), 2) for n in "qkv"), strict=True):
            weights = np.exp(q @ k.T / np.sqrt(q.shape[1]))
            heads.append(weights / weights.sum(1, keepdims=True) @ v)
        return dense(block.mixer.output, np.hstack(heads))

    def convolution(block, x):
        taps = np.asarray(block.convolution.taps[...])
        padded = np.pad(x, ((len(taps) // 2,) * 2, (0, 0)))
        return np.array([(padded[i : i + len(taps)] * taps).sum(0) for i in range(len(x))])

    def mlp(block, x):
        gate = dense(block.gate, x) if shape.mlp == "gated" else 1
        return dense(block.contract, jax.nn.gelu(dense(block.expand, x)) * gate)

    table = np.asarray(encoder.embedding[...], np.float64)
    if kind == "image":
        x = np.outer((tokens - 128) / 64, table[0]) + table[1]
    else:
        x = table[tokens // 3] + table[4 + tokens % 3] if encoder.fields else table[tokens]
    if shape.pooling == "cls":
        x = np.vstack([encoder.cls[...], x])
    angles = np.arange(len(x))[:, None] / 10_000 ** (np.arange(0, 16, 2) / 16)
    if shape.positions == "sinusoidal":
        x = x + np.hstack([np.sin(angles), np.cos(angles)])
    elif shape.positions == "learned":
        x = x + np.asarray(encoder.positions[:, : len(x)]).T
    branches = {"convolution": convolution, "mixer": attention, "mlp": mlp}
    wanted = {"convolution": shape.convolution, "mixer": True, "mlp": shape.mlp != "none"}
    for block in encoder.blocks:
        for name in filter(wanted.get, branches):
            layer, branch = getattr(block, f"{name}_norm"), branches[name]
            pre = shape.norm == "pre"
            x = x + branch(block, norm(layer, x)) if pre else norm(layer, x + branch(block, x))
    return norm(model.head.norm, x) if shape.norm == "pre" else x


def by_hand(model, example, kind):
    shape, pooled = model.encoder.settings, []
    for segment in range(1 + model.head.is_pair):
        x = features_by_hand(model, TOKENS[example, segment, : LENGTHS[example, segment]], kind)
        pooled.append({"mean": x.mean(0), "max": x.max(0), "last": x[-1]}.get(shape.pooling, x[0]))
    x, *other = pooled
    for y in other:
        x = np.hstack([x, y, x * y, x - y] if shape.pair_features == "match" else [x, y])
    for layer in list(model.head.layers)[:-1]:
        x = np.maximum(dense(layer, x), 0)
    return dense(model.head.layers[-1], x)


@pytest.mark.parametrize(
    "shape",
    [
        {"initializer": "pytorch", "attention_bias": True},
        {"norm": "post", "pooling": "cls", "positions": "sinusoidal"},
        {"segments": 2, "convolution": 5, "mlp": "gated", "pooling": "max", "positions": "none"},
        {"segments": 2, "pair_features": "concat", "pooling": "first"},
        {"kind": "image", "pixels": "linear", "mlp": "none", "pooling": "last"},
    ],
)
def test_matches_a_textbook_transformer_that_never_sees_padding(shape):
    model = build(**shape)
    expected = [by_hand(model, example, shape.get("kind")) for example in (0, 1)]
    np.testing.assert_allclose(logits(model), expected, atol=2e-5)


def test_the_token_head_reads_the_places_asked_for():
    model = build(objective="tokens", fields=(4, 3), pooling="cls")
    places = np.array([[0, 19], [3, 8]])
    actual = jax.jit(lambda *a: model(*a))(TOKENS[:, :1], LENGTHS[:, :1], None, places)
    for row, (length, _) in enumerate(LENGTHS):
        x = features_by_hand(model, TOKENS[row, 0, :length])[places[row]]
        np.testing.assert_allclose(actual[row], dense(model.head.layers[0], x), atol=2e-5)


@pytest.mark.parametrize("earlier", [1, 3])
def test_the_convolution_and_its_gradient(earlier):
    x, taps = (jax.random.normal(jax.random.key(0), shape) for shape in ((3, 2, 9), (4, 3)))

    def with_matrices(x, taps):
        shifts = np.stack([np.eye(9, k=tap - earlier) for tap in range(4)])
        return jnp.einsum("tw,tij,wbj->wbi", taps, shifts, x)

    def both(function):
        return jax.jit(jax.value_and_grad(lambda *a: jnp.sin(function(*a)).sum(), (0, 1)))(x, taps)

    actual, expected = both(lambda *a: convolve(*a, earlier)), both(with_matrices)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), actual, expected)


@pytest.mark.parametrize(
    ("initializer", "bound"), [("xavier", (6 / (64 + 256)) ** 0.5), ("pytorch", 64**-0.5)]
)
def test_uniform_initialisers(initializer, bound):
    block = build(width=64, qkv_width=256, mlp_width=256, initializer=initializer).encoder.blocks[0]
    for layer in (block.expand, block.mixer.inputs["q"]):
        assert 0.99 * bound < np.abs(layer.kernel[...]).max() <= bound
        assert np.std(layer.kernel[...]) == pytest.approx(bound / 3**0.5, rel=0.02)
    assert np.any(block.expand.bias[...]) == (initializer == "pytorch")


def test_a_hybrid_takes_its_mixers_in_turn_and_ties_each_to_its_own_first():
    blocks = build("linformer:share=layers:rank=4+local:window=3", layers=4).encoder.blocks
    found = [(type(block.mixer).__name__, block.mixer.layer_index) for block in blocks]
    assert found == [("Linformer", 0), ("Local", 1), ("Linformer", 2), ("Local", 3)]
    assert blocks[2].mixer.matrices[0] is blocks[0].mixer.matrices[0]


def test_a_mixer_can_do_without_the_mlp_and_an_attention_can_have_an_option_called_mix():
    class Whole(lra.Mixer):
        followed_by_mlp = False

        def mix(self, x, mask):
            return x

    class Blend(lra.Attention):
        mix: float = 0.5

        def attend(self, q, k, v, mask):
            return self.mix * v + q * k

    model = build([Part(Whole), Part(Blend, {"mix": 2})])
    assert [hasattr(block, "expand") for block in model.encoder.blocks] == [False, True]
    assert np.isfinite(logits(model)).all()


@pytest.mark.parametrize("global_cls", [True, False])
def test_cls_sees_past_a_window_only_if_it_is_global(global_cls):
    model = build("local:window=2", layers=1, pooling="cls", global_cls=global_cls)
    changed = TOKENS.copy()
    changed[..., 10:] = 0
    assert np.allclose(logits(model)[0], logits(model, changed)[0]) != global_cls


def test_a_token_of_value_zero_is_no_padding():
    model, black = build(), TOKENS.copy()
    black[..., 5:] = 0
    assert not np.allclose(logits(model, black), logits(model, black, np.minimum(LENGTHS, 5)))


def test_rotary_scores_depend_on_distance_alone():
    q, k = np.random.default_rng(0).standard_normal((2, 1, 1, 1, 9), np.float32)
    q, k = (rotate_by_position(jnp.tile(x, (1, 1, 30, 1)))[0, 0] for x in (q, k))
    scores = np.asarray(q @ k.T)
    np.testing.assert_allclose(scores[1:, 1:], scores[:-1, :-1], atol=1e-5)
    assert np.ptp(scores[0]) > 0.5


def test_rotary_positions_make_order_matter():
    model = build(positions="rotary")
    assert model.encoder.positions is None
    assert not np.allclose(logits(model)[0], logits(model, TOKENS[..., ::-1])[0], atol=1e-4)


@pytest.mark.parametrize(
    ("row", "wanted", "used"),
    [
        ("none", "cls", "mean"),
        ("none", "last", "mean"),
        ("conv", "first", "mean"),
        ("none", "max", "max"),
        ("linear:causal=true", "cls", "mean"),
        ("linear:causal=true", "last", "last"),
        ("none+local", "cls", "cls"),
    ],
)
def test_pooling_gives_way_where_the_token_read_would_be_blind(row, wanted, used):
    assert build(row, pooling=wanted).head.pooling == used


def test_linformer_can_share_its_matrix_between_layers():
    own, tied = (build(f"linformer:rank=4:share={share}") for share in ("kv", "layers"))
    assert count_parameters(own) - count_parameters(tied) == 20 * 4


def test_attentions_start_from_the_same_encoder():
    first, second = (nnx.state(build(name), nnx.Param) for name in ("softmax", "performer"))
    assert jax.tree.all(jax.tree.map(np.array_equal, first, second))


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def test_bfloat16_narrows_the_products_and_nothing_else():
    graph, params = nnx.split(build(dtype="bfloat16"))

    def loss(params):
        return nnx.merge(graph, params)(
            jnp.asarray(TOKENS[:, :1]), jnp.asarray(LENGTHS[:, :1])
        ).sum()

    traced = list(equations(jax.make_jaxpr(jax.grad(loss))(params).jaxpr))
    products = [e for e in traced if e.primitive.name == "dot_general"]
    # Not the sums for biases and norms, which have a vector for an operand.
    products = [e for e in products if min(v.aval.ndim for v in e.invars) > 1]
    wide = [e for e in products if any(v.aval.dtype != jnp.bfloat16 for v in e.invars)]
    assert len(wide) == 6 < len(products)  # the classifier head's two layers
    summing = [e for e in traced if e.primitive.name in ("exp", "reduce_sum", "dot_general")]
    assert {e.outvars[0].aval.dtype.name for e in summing} <= {"float32", "int32"}
    assert {leaf.dtype.name for leaf in jax.tree.leaves(params)} == {"float32"}
    np.testing.assert_allclose(logits(build(dtype="bfloat16")), logits(build()), atol=0.05)
