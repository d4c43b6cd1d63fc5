import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from lra.models import ATTENTIONS
from lra.models.core.encoder import Architecture, Classifier, count_parameters
from lra.models.core.layers import rotate_by_position

TOKENS = np.random.default_rng(0).integers(11, size=(2, 2, 20), dtype=np.int32)
LENGTHS = np.array([[20, 7], [9, 1]], np.int32)


def build(attention="softmax", options=None, **shape):
    sizes = {"width": 16, "qkv_width": 8, "mlp_width": 12, "embedding_std": 1}
    sizes |= {"dropout": 0, "attention_dropout": 0}
    architecture = Architecture(vocab_size=11, num_classes=3, max_length=20, **sizes | shape)
    return Classifier(architecture, ATTENTIONS[attention], options)


def logits(model, tokens=TOKENS, lengths=LENGTHS):
    segments = model.shape.segments
    return jax.jit(lambda *a: model(*a))(tokens[:, :segments], lengths[:, :segments])


def by_hand(model, example):
    """One unpadded example through a textbook Transformer, in NumPy."""
    shape = model.shape

    def dense(layer, x):
        return x @ np.asarray(layer.kernel[...]).T + (0 if layer.bias is None else layer.bias[...])

    def norm(layer, x):
        unit = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return unit * layer.scale[...] + layer.bias[...]

    def attention(layer, x):
        heads = []
        for q, k, v in zip(*(np.hsplit(dense(layer.inputs[n], x), 2) for n in "qkv"), strict=True):
            weights = np.exp(q @ k.T / np.sqrt(q.shape[1]))
            heads.append(weights / weights.sum(1, keepdims=True) @ v)
        return dense(layer.output, np.hstack(heads))

    def encode(tokens):
        x = np.asarray(model.embedding[...], np.float64)[tokens]
        if shape.pooling == "cls":
            x = np.vstack([model.cls[...], x])
        angles = np.arange(len(x))[:, None] / 10_000 ** (np.arange(0, 16, 2) / 16)
        waves = np.hstack([np.sin(angles), np.cos(angles)])
        x = x + (waves if model.positions is None else np.asarray(model.positions[:, : len(x)]).T)
        for b in model.blocks:
            if shape.norm == "pre":
                x = x + attention(b.attention, norm(b.attention_norm, x))
                x = x + dense(b.contract, jax.nn.gelu(dense(b.expand, norm(b.mlp_norm, x))))
            else:
                x = norm(b.attention_norm, x + attention(b.attention, x))
                x = norm(b.mlp_norm, x + dense(b.contract, jax.nn.gelu(dense(b.expand, x))))
        x = norm(model.final_norm, x) if shape.norm == "pre" else x
        return x.mean(0) if shape.pooling == "mean" else x[0]

    x, *other = (encode(TOKENS[example, s, : LENGTHS[example, s]]) for s in range(shape.segments))
    for y in other:
        x = np.hstack([x, y, x * y, x - y] if shape.pair_features == "match" else [x, y])
    for layer in list(model.head)[:-1]:
        x = np.maximum(dense(layer, x), 0)
    return dense(model.head[-1], x)


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"norm": "post", "pooling": "cls", "positions": "sinusoidal"},
        {"segments": 2},
        {"segments": 2, "pair_features": "concat", "pooling": "first"},
    ],
)
def test_matches_a_textbook_transformer_that_never_sees_padding(shape):
    model = build(**shape)
    np.testing.assert_allclose(logits(model), [by_hand(model, 0), by_hand(model, 1)], atol=2e-5)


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
    assert model.positions is None
    assert not np.allclose(logits(model)[0], logits(model, TOKENS[..., ::-1])[0], atol=1e-4)


@pytest.mark.parametrize(
    ("attention", "options", "pooling"),
    [("none", {}, "mean"), ("linear", {"causal": True}, "mean"), ("local", {}, "cls")],
)
def test_cls_pooling_gives_way_where_cls_would_be_blind(attention, options, pooling):
    assert build(attention, options, pooling="cls").shape.pooling == pooling


def test_linformer_can_share_its_matrix_between_layers():
    own, tied = (build("linformer", {"rank": 4, "share": share}) for share in ("kv", "layers"))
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
    products = [e for e in products if e.outvars[0].aval.ndim > 1]  # not the sums for biases
    wide = [e for e in products if any(v.aval.dtype != jnp.bfloat16 for v in e.invars)]
    assert len(wide) == 6 < len(products)  # the classifier head's two layers
    summing = [e for e in traced if e.primitive.name in ("exp", "reduce_sum", "dot_general")]
    assert {e.outvars[0].aval.dtype.name for e in summing} <= {"float32", "int32"}
    assert {leaf.dtype.name for leaf in jax.tree.leaves(params)} == {"float32"}
    np.testing.assert_allclose(logits(build(dtype="bfloat16")), logits(build()), atol=0.05)
