"""However a batch is split, its gradient is that of the plain padded batch."""

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from lra.common.settings import Settings
from lra.models.kernels.dropout import fork
from lra.training.batches import (
    Examples,
    Layout,
    arrange,
    choose_buckets,
    choose_layout,
    training_indices,
)
from tests.building import Built

LENGTH = 48
RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.integers(9, size=(7, 1, LENGTH))
LENGTHS = np.array([[48], [3], [17], [16], [1], [40], [9]])
LABELS = RANDOM.integers(3, size=(7, 1))
EVERY_TOKEN = np.where(np.arange(LENGTH) < LENGTHS, RANDOM.integers(3, size=(7, LENGTH)), -1)
EXAMPLES = {
    "classification": Examples(TOKENS, LENGTHS, LABELS, 0 * LABELS),
    "next-token": Examples(TOKENS, LENGTHS, EVERY_TOKEN),
    "tokens": Examples(TOKENS, LENGTHS, EVERY_TOKEN[:, :40:2], np.tile(range(0, 40, 2), (7, 1))),
}


def built_with(row, objective):
    sizes = {"layers": 1, "width": 8, "qkv_width": 8, "mlp_width": 8, "embedding_std": 1}
    return Built(row, objective=objective, max_length=LENGTH, batch_size=7, pooling="cls", **sizes)


@pytest.mark.parametrize(
    ("row", "objective", "layout"),
    [
        ("softmax", "classification", Layout(7, lanes=2)),
        ("cosformer:causal=true", "next-token", Layout(7, devices=4)),
        ("reformer:chunk=8:rounds=1", "classification", Layout(7, per_lane=2)),
        ("bigbird:block=4", "tokens", Layout(7, lanes=2, per_lane=2)),
        ("sinkhorn:block=8:iterations=1", "classification", Layout(7)),
    ],
)
def test_skipping_padding_keeps_the_gradient(row, objective, layout):
    built, examples = built_with(row, objective), EXAMPLES[objective]
    steps = built.steps(layout, (16, LENGTH))
    state, batch = steps.initial_state(seed=5), arrange(examples, layout)
    assert (batch.examples.lengths.max(axis=(2, 3)) <= 16).any()  # some micro-batch runs short
    actual = steps.gradients(steps.place(state), steps.place(batch))

    graph, params, rest = nnx.split(built.model, nnx.Param, ...)

    def padded_loss(params, tokens, lengths, targets, places):
        seeds = fork(fork(fork(jax.numpy.uint32(5), 1), 0), np.arange(7))
        logits = nnx.merge(graph, params, rest)(tokens, lengths, seeds, places)
        losses = optax.softmax_cross_entropy(logits, jax.nn.one_hot(targets, 3))
        return losses.sum() / (targets >= 0).sum()

    expected = jax.jit(jax.value_and_grad(padded_loss))(params, *examples)
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-5 * max(1, abs(wanted).max()))


def test_scores_of_a_partial_batch_come_back_in_the_order_of_its_examples():
    built, layout = built_with("linear", "tokens"), Layout(7, lanes=2, per_lane=2)
    steps, some = built.steps(layout, (16, LENGTH)), Examples(*(x[:5] for x in EXAMPLES["tokens"]))
    weights = steps.place(steps.initial_state(0).weights)
    correct = steps.score(weights, steps.place(arrange(some, layout)))["accuracy"]
    logits = jax.jit(lambda *a: built.model(*a))(some.tokens, some.lengths, None, some.places)
    np.testing.assert_array_equal(correct[:5], logits.argmax(axis=2) == some.targets)
    assert correct[:5].any()
    assert not correct[5:].any()


def test_each_epoch_holds_every_example_once():
    stream = np.concatenate([training_indices(step, 4, 10, seed=1) for step in range(5)])
    assert sorted(stream[:10]) == sorted(stream[10:]) == list(range(10))
    assert list(stream[:10]) != list(stream[10:])
    assert list(training_indices(0, 4, 10, seed=2)) != list(stream[:4])


def test_buckets_follow_the_data():
    layout = Layout(32, lanes=2)
    assert choose_buckets(np.full((99, 1), 1024), 1024, layout) == (1024,)
    lengths = np.minimum(np.random.default_rng(1).lognormal(7, 0.6, (5000, 1)), 4000).astype(int)
    buckets = np.array(choose_buckets(lengths, 4000, layout))
    assert buckets[-1] == 4000
    assert buckets[np.searchsorted(buckets, lengths)].mean() < 1.3 * lengths.mean()


@pytest.mark.parametrize(
    ("settings", "platform", "expected"),
    [
        ({}, "cpu", (1, 2, 1)),
        ({"batch_size": 7}, "cpu", (1, 2, 1)),
        ({"micro_batch": 1}, "cpu", (1, 1, 1)),
        ({"micro_batch": "batch"}, "cpu", (1, 2, 16)),
        ({}, "gpu", (1, 1, 32)),
        ({"devices": 4}, "gpu", (4, 1, 8)),  # the batch size is global
    ],
)
def test_layout(settings, platform, expected):
    layout = choose_layout(Settings(**{"max_length": 4096} | settings), platform, cores=2)
    assert (layout.devices, layout.lanes, layout.per_lane) == expected


@pytest.mark.parametrize(
    ("batch_size", "length", "rounds"), [(32, 4000, 4), (50, 4000, 5), (32, 256, 1)]
)
def test_an_accelerator_takes_long_documents_in_parts_of_like_length(batch_size, length, rounds):
    settings = Settings(max_length=length, batch_size=batch_size)
    layout = choose_layout(settings, "gpu", cores=2, padded=True)
    assert (layout.lanes, layout.rounds, layout.per_lane) == (1, rounds, batch_size // rounds)


@pytest.mark.parametrize(("cores", "rounds"), [(6, 6), (12, 3), (64, 1)])
def test_every_core_has_work(cores, rounds):
    layout = choose_layout(Settings(max_length=8), "cpu", cores)
    assert (layout.lanes, layout.rounds) == (min(cores, 32), rounds)
