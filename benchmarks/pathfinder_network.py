"""A small convolutional network, to show that generated Pathfinder images can be learned."""

import jax
import numpy as np
import optax
from flax import nnx

BATCH = 64
WIDTH = 48
BLOCKS = 6


class Network(nnx.Module):
    """Two strided convolutions down to 8 x 8, residual convolutions there, and their mean."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.fine = nnx.Conv(1, WIDTH // 2, (5, 5), strides=2, rngs=rngs)
        self.coarse = nnx.Conv(WIDTH // 2, WIDTH, (3, 3), strides=2, rngs=rngs)
        self.blocks = nnx.List(nnx.Conv(WIDTH, WIDTH, (3, 3), rngs=rngs) for _ in range(BLOCKS))
        self.norms = nnx.List(
            nnx.BatchNorm(width, momentum=0.9, rngs=rngs)
            for width in [WIDTH // 2] + [WIDTH] * (BLOCKS + 1)
        )
        self.head = nnx.Linear(WIDTH, 2, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        first, *inner, last = self.norms
        features = self.coarse(nnx.relu(first(self.fine(images[..., None] / 255))))
        for block, norm in zip(self.blocks, inner, strict=True):
            features += block(nnx.relu(norm(features)))
        return self.head(nnx.relu(last(features)).mean(axis=(1, 2)))


@nnx.jit
def _step(
    network: Network, optimizer: nnx.Optimizer, images: jax.Array, labels: jax.Array
) -> jax.Array:
    def loss(network: Network) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(network(images), labels).mean()

    value, gradients = nnx.value_and_grad(loss)(network)
    optimizer.update(network, gradients)
    return value


def train(network: Network, images: np.ndarray, labels: np.ndarray, steps: int) -> None:
    schedule = optax.warmup_cosine_decay_schedule(0, 3e-3, steps // 20, steps)
    optimizer = nnx.Optimizer(network, optax.adamw(schedule, weight_decay=0.05), wrt=nnx.Param)
    rng = np.random.default_rng(0)
    network.train()
    losses = []
    for step in range(1, steps + 1):
        chosen = rng.integers(0, len(labels), BATCH)
        losses.append(float(_step(network, optimizer, images[chosen], labels[chosen])))
        if step % 500 == 0:
            print(f"  step {step}: loss {np.mean(losses[-500:]):.3f}", flush=True)
    network.eval()


def accuracy(network: Network, images: np.ndarray, labels: np.ndarray) -> float:
    guess = nnx.jit(lambda network, batch: network(batch).argmax(axis=1))
    guesses = [guess(network, images[start : start + 500]) for start in range(0, len(labels), 500)]
    return float(np.mean(np.concatenate(guesses) == labels))
