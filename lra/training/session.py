"""One cell's model on its devices: built, compiled within the memory limit, and timed."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from lra.cell import Cell
from lra.common.errors import InputError
from lra.common.machine import usable_cores
from lra.common.settings import Settings
from lra.models import ATTENTIONS
from lra.models.core.encoder import Part
from lra.models.kernels import device, xla
from lra.records import Figures, ModelFacts
from lra.tasks import Split, open_dataset
from lra.training.batches import Batch, Examples, Layout, arrange, choose_buckets, choose_layout
from lra.training.meter import Work
from lra.training.objectives import Objective, Pretraining, objective_for
from lra.training.steps import Steps
from lra.training.timing import Call, steady_rate


class OverLimit(MemoryError):
    """A compiled step needs more memory than it may have."""


class Stage(NamedTuple):
    """Steps that share their data and objective. All stages share one optimizer and schedule."""

    end: int
    split: Split
    objective: Objective
    steps: Steps


def layout_of(cell: Cell, settings: Settings, micro_batch: int | None) -> Layout:
    inputs = cell.inputs
    is_document = inputs.kind != "image" and inputs.objective == "classification"
    padded = cell.kind == "train" and is_document
    return choose_layout(settings, device.platform(), usable_cores(), micro_batch, padded=padded)


class Session:
    def __init__(
        self,
        cell: Cell,
        parts: Sequence[Part],
        memory_limit: int | None = None,
        micro_batch: int | None = None,
        devices: list[Any] | None = None,
    ) -> None:
        """`devices` stand in for this machine's, to be compiled for."""
        settings, available = cell.own, len(devices or jax.devices())
        if settings.devices > available or settings.devices % jax.process_count():
            raise InputError(
                f"devices={settings.devices} cannot be met by {available} device(s) on "
                f"{jax.process_count()} host(s)."
            )
        self.cell, self.settings = cell, settings
        self.objective = objective_for(cell.inputs)
        self.compile_seconds = 0.0
        self._memory_limit = memory_limit
        self._model = self.objective.model(settings, parts, cell.seed)
        layout = layout_of(cell, settings, micro_batch)
        self._chose_layout = not (micro_batch or settings.micro_batch)
        buckets: tuple[int, ...] = (settings.max_length,)
        if cell.data_path is not None:
            self.data = open_dataset(cell.data_path, settings.max_length)
            buckets = choose_buckets(self.data.train.lengths, settings.max_length, layout)
        self.steps = Steps(self._model, self.objective, settings, layout, buckets, devices)

    def stages(self) -> list[Stage]:
        """Pretraining, the curriculum, and the task itself. Those without a step are left out."""
        settings, train = self.settings, self.data.train
        splits = [open_dataset(p, settings.max_length).train for p in self.cell.curriculum_paths]
        planned = [(train, Pretraining(self.cell.inputs, settings.pretraining_hides))]
        stages: list[Stage] = []
        for end, (split, objective) in zip(
            settings.stage_ends, [*planned, *((s, self.objective) for s in splits)], strict=False
        ):
            if end > (stages[-1].end if stages else 0):
                longest, layout = int(split.lengths.max()), self.steps.layout
                if self._chose_layout:  # one short example would leave a core mostly waiting
                    layout = layout.widened(settings.max_length // longest)
                buckets = choose_buckets(split.lengths, longest, layout)
                steps = Steps(self._model, objective, settings, layout, buckets)
                stages.append(Stage(end, split, objective, steps))
        return [*stages, Stage(settings.steps, train, self.objective, self.steps)]

    def facts(self) -> ModelFacts:
        base = self.objective.model(Settings(**self.cell.settings), [Part(ATTENTIONS["softmax"])])
        return ModelFacts(
            micro_batch=self.steps.layout.micro_batch,
            pooling=self._model.head.pooling,
            parameters=self._model.size,
            base_parameters=base.size,
        )

    def compile(self, step: Any, first_argument: Any, batch: Batch | None = None) -> Any:
        start = time.perf_counter()
        lowered = step.lower(first_argument, batch or self._random_batch())
        compiled = lowered.compile(xla.ONE_CORE_EACH if self.steps.layout.lanes > 1 else None)
        self.compile_seconds += time.perf_counter() - start
        needed = self.peak_memory(compiled)
        if self._memory_limit is not None and needed > self._memory_limit:
            raise OverLimit(
                f"the compiled step needs {needed / 1e6:,.0f} MB; the limit is "
                f"{self._memory_limit / 1e6:,.0f} MB"
            )
        return compiled

    def peak_memory(self, compiled: Any) -> int:
        """Per device. The lanes of a CPU share its memory, so they add up.

        An allocator's own peak would also count what the compiler tried, unless its cache was warm.
        """
        return xla.compiled_bytes(compiled) * self.steps.layout.lanes

    def predicted_memory(self, *, training: bool = True) -> int:
        steps, state = self.steps, self.steps.initial_state(self.cell.seed)
        step, first = (steps.train, state) if training else (steps.score, state.weights)
        batch = steps.outline(arrange(self._random_examples(), steps.layout))
        return self.peak_memory(self.compile(step, steps.outline(first), batch))

    def repeatable_step(self, *, training: bool) -> tuple[Call, Any]:
        """A function that takes a step on unpadded random tokens, and the program that it runs."""
        batch, state = self._random_batch(), self.steps.initial_state(self.cell.seed)
        state = self.steps.place(state if training else state.weights)
        compiled = self.compile(self.steps.train if training else self.steps.score, state)

        def call() -> tuple[Any, Work]:
            nonlocal state
            result = compiled(state, batch)
            state = result if training else state
            return result, Work(self.settings.batch_size)

        return call, compiled

    def time_step(self, *, training: bool) -> Figures:
        call, compiled = self.repeatable_step(training=training)
        rate, last = steady_rate(call, self.steps.layout.shards)
        if not np.isfinite(last.loss_sum if training else last["loss"]).all():
            raise FloatingPointError("the loss is not finite")
        memory = self.peak_memory(compiled)
        if training:
            return Figures(
                train_rate=rate,
                peak_memory_bytes=memory,
                memory_method="compiled",
                compile_seconds=round(self.compile_seconds, 2),
            )
        return Figures(eval_rate=rate, eval_peak_memory_bytes=memory, memory_method="compiled")

    def _random_batch(self) -> Batch:
        return self.steps.load(self._random_examples())

    def _random_examples(self) -> Examples:
        sizes = self.settings.batch_size, self.settings.max_length
        return self.objective.random_examples(*sizes, self.cell.seed)
