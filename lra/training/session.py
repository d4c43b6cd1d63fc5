"""One cell's model on its devices: built, compiled within the memory limit, and measured."""

import time
from typing import Any

import jax
import numpy as np

from lra.common.errors import InputError
from lra.models import ATTENTIONS, Attention
from lra.models.core.encoder import Architecture, Classifier, count_parameters
from lra.suite.cell import Cell
from lra.suite.host import usable_cores
from lra.tasks import Split, open_dataset
from lra.training.batches import Batch, arrange, choose_buckets
from lra.training.layout import choose_layout
from lra.training.steps import Steps

# Where each core has a lane, splitting an operation over the cores as well only costs time.
_ONE_CORE_EACH = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


class OverLimit(MemoryError):
    """A compiled step needs more memory than it may have."""


def architecture(cell: Cell) -> Architecture:
    design = cell.settings.model_dump(include=set(Architecture.model_fields))
    return Architecture(**design, **cell.inputs.model_dump())


class Session:
    def __init__(
        self,
        cell: Cell,
        attention: type[Attention],
        memory_limit: int | None = None,
        micro_batch: int | None = None,
    ) -> None:
        settings, available = cell.settings, jax.device_count()
        if settings.devices > available or settings.devices % jax.process_count():
            raise InputError(
                f"devices={settings.devices} cannot be met by {available} device(s) on "
                f"{jax.process_count()} host(s)."
            )
        self.cell = cell
        self.compile_seconds = 0.0
        self._memory_limit = memory_limit
        self._model = Classifier(architecture(cell), attention, cell.options, cell.seed)
        layout = choose_layout(settings, jax.default_backend(), usable_cores(), micro_batch)
        buckets: tuple[int, ...] = (settings.max_length,)
        if cell.data_path is not None:
            self.data = open_dataset(cell.data_path, settings.max_length)
            buckets = choose_buckets(self.data.train.lengths, settings.max_length, layout)
        self.steps = Steps(self._model, settings, layout, buckets)

    def facts(self) -> dict[str, Any]:
        """The record's fields that hold whether or not the cell then fits in memory."""
        base = Classifier(architecture(self.cell), ATTENTIONS["softmax"])
        return {
            "micro_batch": self.steps.layout.micro_batch,
            "pooling": self._model.shape.pooling,
            "parameters": count_parameters(self._model),
            "base_parameters": count_parameters(base),
        }

    def load(self, split: Split, indices: np.ndarray) -> Batch:
        examples = split.batch(indices), split.lengths[indices], split.labels[indices]
        return self.steps.place(arrange(*examples, self.steps.layout))

    def compile(self, step: Any, first_argument: Any) -> Any:
        start = time.perf_counter()
        lowered = step.lower(first_argument, self.steps.place(self.steps.blank_batch()))
        compiled = lowered.compile(_ONE_CORE_EACH if self.steps.layout.lanes > 1 else None)
        self.compile_seconds += time.perf_counter() - start
        needed = self.compiled_bytes(compiled)
        if self._memory_limit is not None and needed > self._memory_limit:
            raise OverLimit(
                f"the compiled step needs {needed / 1e6:,.0f} MB; the limit is "
                f"{self._memory_limit / 1e6:,.0f} MB"
            )
        return compiled

    def compiled_bytes(self, compiled: Any) -> int:
        """Per device. The lanes of a CPU share its memory, so they add up."""
        return compiled_bytes(compiled) * self.steps.layout.lanes

    def peak_memory(self, compiled: Any) -> tuple[int, str]:
        """Bytes per device, and the method's name."""
        if jax.default_backend() == "cpu":
            return self.compiled_bytes(compiled), "compiled"
        peaks = [device.memory_stats()["peak_bytes_in_use"] for device in jax.local_devices()]
        return max(peaks), "allocator"


def compiled_bytes(compiled: Any) -> int:
    # Not its `peak_memory_in_bytes`, which leaves the temporaries out on a CPU.
    sizes = compiled.memory_analysis()
    return (
        sizes.argument_size_in_bytes
        + sizes.output_size_in_bytes
        + sizes.temp_size_in_bytes
        - sizes.alias_size_in_bytes
    )
