"""A task that cannot be solved without mixing.

One token of 32, in one of four places, carries one of four classes. The token after it has to name
the class, and is itself noise, so that on its own it can only guess.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from lra.models import ATTENTIONS
from lra.models.core.encoder import Part
from tests.building import BUILT_IN_MODELS, Built, slow_but_for

LENGTH, CLASSES, STEPS, BATCH = 32, 4, 600, 16
# Small enough that no pattern covers the sequence.
OPTIONS = {
    "local": {"window": 4},
    "longformer": {"window": 4},
    "linformer": {"rank": 8},
    "performer": {"features": 16},
    "reformer": {"chunk": 8},
    "bigbird": {"block": 2, "global_blocks": 1, "random_blocks": 1},
    "sinkhorn": {"block": 8, "iterations": 2},
    "nystromformer": {"landmarks": 4},
    "s4d": {"state": 8},
}


def late_accuracy(name):
    """On the last batches, each of which is new to the model when it is scored."""
    built = Built(
        [Part(ATTENTIONS[name], OPTIONS.get(name, {}))],
        vocab_size=2 * CLASSES,
        num_classes=CLASSES,
        max_length=LENGTH,
        layers=1,
        width=16,
        qkv_width=16,
        mlp_width=16,
        norm="post",
        embedding_std=0.1,
    )
    graph, params, rest = nnx.split(built.model.encoder, nnx.Param, ...)
    random = np.random.default_rng(0)
    tokens = random.integers(CLASSES, 2 * CLASSES, (STEPS, BATCH, LENGTH))
    labels, places = (
        random.integers(CLASSES, size=(STEPS, BATCH)),
        8 * random.integers(4, size=(STEPS, BATCH)) + 2,
    )
    np.put_along_axis(tokens, places[..., None], labels[..., None], axis=2)

    def loss(params, tokens, labels, places):
        x, _ = nnx.merge(graph, params, rest)(tokens, jnp.full(BATCH, LENGTH), None)
        logits = 2 * x[:CLASSES, jnp.arange(BATCH), places + 1].T
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return losses.mean(), (logits.argmax(axis=1) == labels).mean()

    optimizer = optax.flatten(optax.adam(optax.linear_schedule(1e-2, 2e-3, STEPS)))

    def step(state, batch):
        gradients, accuracy = jax.grad(loss, has_aux=True)(state[0], *batch)
        updates, moments = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), accuracy

    train = jax.jit(lambda p: jax.lax.scan(step, (p, optimizer.init(p)), (tokens, labels, places)))
    return float(train(params)[1][-20:].mean())


MIXING = [name for name in BUILT_IN_MODELS if name != "none"]


@pytest.mark.parametrize("name", slow_but_for("local", "linear", "lru", among=MIXING))
def test_learns_the_probe(name):
    assert late_accuracy(name) > 0.9


def test_none_stays_at_chance():
    assert late_accuracy("none") < 0.35
