"""A speed ratio means something only if the peers compute our function."""

import jax
import numpy as np
import pytest
from flax import nnx

from benchmarks import layers
from benchmarks.peers import plain_jax
from benchmarks.peers.spec import VOCABULARY, Spec, random_batch, random_weights
from lra.models.core.layers import sinusoids
from lra.models.kernels.xla import quickly_compiled
from tests.building import Built


def torch_logits(spec, weights, tokens):
    import torch

    from benchmarks.peers import eager_torch

    return eager_torch.logits(spec, jax.tree.map(torch.tensor, weights), torch.tensor(tokens))


@pytest.mark.parametrize(
    "peer",
    [
        jax.jit(plain_jax.logits, static_argnums=0),
        pytest.param(torch_logits, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(("attention", "cls"), [("softmax", True), ("linear", False)])
def test_same_logits_from_the_same_weights(peer, attention, cls):
    spec = Spec(attention, 20, layers=2, heads=2, width=8, mlp_width=12, dropout=0.1, cls=cls)
    weights, (tokens, _) = random_weights(spec), random_batch(spec, 3)
    style = {"pooling": "cls", "positions": "sinusoidal"} if cls else {}
    sizes = {"width": 8, "qkv_width": 8, "mlp_width": 12, "embedding_std": 1}
    sizes |= {"vocab_size": VOCABULARY, "num_classes": 2, "max_length": 20}
    model = Built(attention, **sizes, **style).model
    if cls:
        weights["positions"] = sinusoids(8, 21).T
    for path, variable in nnx.to_flat_state(nnx.state(model)):
        name = ".".join(map(str, path)).removeprefix("encoder.").replace("mixer", "attention")
        name = name.replace("head.norm", "final_norm").replace("head.layers", "head")
        name = name.replace("attention.output", "attention.inputs.o")
        if ".inputs." in name:
            name = name.replace("attention.inputs.", "").removesuffix(".kernel")
        variable[...] = weights[name].T if name == "positions" else weights[name]
    ours = jax.jit(lambda *a: model(*a))(tokens[:, None], np.full((3, 1), 20))[:, 0]
    np.testing.assert_allclose(ours, peer(spec, weights, tokens), atol=1e-5)


@pytest.mark.parametrize("name", layers.FORMS)
def test_each_usual_form_of_a_layer_gives_our_output(name):
    x, outputs = np.random.default_rng(0).standard_normal((128, 8), np.float32), []
    for form in ("lra", *layers.FORMS[name]):
        function, params = layers.forward(name, form, *x.shape)
        # Scaled up, so that small initial values such as MEGA's bias count too.
        params = jax.tree.map(lambda p: np.where(abs(p).max() < 0.1, 30 * p, p), params)
        outputs.append(quickly_compiled(function)(params, x))
    for output in outputs[1:]:
        np.testing.assert_allclose(output, outputs[0], atol=2e-4, equal_nan=False)
