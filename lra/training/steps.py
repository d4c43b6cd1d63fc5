"""The training step and the scoring step, over shards, micro-batches and length buckets."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from lra.common.settings import Settings
from lra.models.core.functional import Pure, Weights
from lra.models.core.heads import Model
from lra.models.kernels.dropout import fork
from lra.training.batches import Batch, Examples, Layout, arrange, work_of
from lra.training.meter import Work
from lra.training.objectives import Objective
from lra.training.optimizer import make_optimizer

# Raise it with any change to `lra.training` that moves a score under existing settings.
VERSION = 1

_AXIS = "shards"
_SPLIT, _WHOLE = PartitionSpec(_AXIS), PartitionSpec()


class TrainState(NamedTuple):
    weights: Weights
    optimizer: Any
    step: Any
    seed: Any  # an input, so that all seeds share one compiled step
    loss_sum: Any  # since the last validation, kept on the device so that no step is waited for


class Steps:
    def __init__(
        self,
        model: Model,
        objective: Objective,
        settings: Settings,
        layout: Layout,
        buckets: tuple[int, ...],
        devices: list[Any] | None = None,
    ) -> None:
        self.layout = layout
        self.buckets = buckets
        self._objective = objective
        self._model = Pure(model)
        self._optimizer = make_optimizer(settings, self._model.initial.params)
        self._mesh = Mesh(np.array(devices or _devices(layout.shards)), (_AXIS,))
        self.train = jax.jit(self._sharded(self._train), donate_argnums=0)
        self.score = jax.jit(self._sharded(self._score))
        self.gradients = jax.jit(self._sharded(self._gradients))

    def initial_state(self, seed: int) -> TrainState:
        """On the host."""
        weights = self._model.initial
        moments = jax.jit(self._optimizer.init)(weights.params)
        state = TrainState(weights, moments, np.int32(0), np.uint32(seed), np.float32(0))
        return jax.tree.map(np.array, state)

    def place(self, tree: Any) -> Any:
        """Copy host arrays to the devices: a batch in parts, anything else whole to each."""
        sharding = self._sharding(tree)

        def put(x: np.ndarray) -> Array:
            # Copied: a CPU device would use the host's memory, which a step then overwrites.
            return jax.make_array_from_callback(x.shape, sharding, lambda part: np.array(x[part]))

        return jax.tree.map(put, tree)

    def outline(self, tree: Any) -> Any:
        """The shapes of what `place` would give, which is all that compiling needs."""
        sharding = self._sharding(tree)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree
        )

    def load(self, examples: Examples) -> Batch:
        return self.place(arrange(examples, self.layout))

    def work(self, examples: Examples) -> Work:
        return work_of(examples.lengths, self.layout, self.buckets)

    def _sharding(self, tree: Any) -> NamedSharding:
        return NamedSharding(self._mesh, _SPLIT if isinstance(tree, Batch) else _WHOLE)

    def _sharded(self, function: Callable[[Any, Batch], Any]) -> Callable[[Any, Batch], Any]:
        @functools.wraps(function)
        def on_shard(whole: Any, batch: Batch) -> Any:
            return function(whole, jax.tree.map(lambda x: x[0], batch))

        return jax.shard_map(
            on_shard, mesh=self._mesh, in_specs=(_WHOLE, _SPLIT), out_specs=_WHOLE, check_vma=False
        )

    def _train(self, state: TrainState, batch: Batch) -> TrainState:
        weights = self._model.update(state.weights, lambda m: m.encoder.begin_step(state.step))
        loss, gradients = self._gradients(state._replace(weights=weights), batch)
        updates, moments = self._optimizer.update(gradients, state.optimizer, weights.params)
        weights = weights._replace(params=optax.apply_updates(weights.params, updates))
        return TrainState(weights, moments, state.step + 1, state.seed, state.loss_sum + loss)

    def _gradients(self, state: TrainState, batch: Batch) -> tuple[Array, Any]:
        """Of the mean loss over the batch's targets."""
        step_seed, params = fork(fork(state.seed, 1), state.step), state.weights.params
        targets = jnp.maximum(jax.lax.psum((batch.examples.targets >= 0).sum(), _AXIS), 1)

        derived, to_params = jax.vjp(
            lambda p: self._derive(state.weights._replace(params=p)), params
        )

        def loss(arrays: tuple[Any, Any], part: Batch) -> Array:
            weights, seeds = state.weights._replace(params=arrays[0]), fork(step_seed, part.slots)
            return self._measure(weights, arrays[1], part.examples, seeds)["loss"].sum() / targets

        def add(total: Any, part: Batch) -> tuple[Any, None]:
            result = self._in_bucket(
                functools.partial(jax.value_and_grad(loss), (params, derived)), part
            )
            return jax.tree.map(jnp.add, total, result), None

        zeros = (jnp.zeros(()), jax.tree.map(jnp.zeros_like, (params, derived)))
        total, (direct, of_derived) = jax.lax.scan(add, zeros, batch)[0]
        return jax.lax.psum((total, jax.tree.map(jnp.add, direct, *to_params(of_derived))), _AXIS)

    def _score(self, weights: Weights, batch: Batch) -> dict[str, Array]:
        """Each metric as [batch_size, targets], in the order of the examples."""
        count, derived = batch.examples.targets.shape[-1], self._derive(weights)

        def measure(part: Batch) -> dict[str, Array]:
            values = self._measure(weights, derived, part.examples, None)
            return {k: jnp.pad(v, ((0, 0), (0, count - v.shape[1]))) for k, v in values.items()}

        values = jax.lax.map(functools.partial(self._in_bucket, measure), batch)
        blank = jnp.zeros((self.layout.batch_size, count))
        return jax.lax.psum({k: blank.at[batch.slots].add(v) for k, v in values.items()}, _AXIS)

    def _derive(self, weights: Weights) -> list[Any]:
        return self._model.call(weights, lambda model: model.encoder.derive())

    def _measure(
        self, weights: Weights, derived: list[Any], part: Examples, seeds: Array | None
    ) -> dict[str, Array]:
        def forward(model: Model) -> Array:
            with model.encoder.given(derived):
                return self._objective.logits(model, part, seeds)

        logits = self._model.call(weights, forward, seeds)
        values = self._objective.measure(logits, jnp.maximum(part.targets, 0))
        return {name: jnp.where(part.targets >= 0, value, 0) for name, value in values.items()}

    def _in_bucket(self, function: Callable[[Batch], Any], part: Batch) -> Any:
        """Call it on the micro-batch, cut to the shortest bucket that holds it."""

        def cut_to(length: int) -> Callable[[Batch], Any]:
            def call(part: Batch) -> Any:
                # No example has more targets than tokens, so those can be cut too.
                cut = jax.tree.map(lambda x: x[..., :length], part.examples)
                return function(Batch(cut._replace(lengths=part.examples.lengths), part.slots))

            return call

        bucket = (part.examples.lengths.max() > np.array(self.buckets)).sum()
        return jax.lax.switch(bucket, [cut_to(length) for length in self.buckets], part)


def _devices(count: int) -> list[Any]:
    """The same number from each host."""
    per_host, hosts = count // jax.process_count(), range(jax.process_count())
    return [d for host in hosts for d in jax.local_devices(process_index=host)[:per_host]]
