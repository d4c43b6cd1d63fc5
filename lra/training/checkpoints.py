"""What a run saves as it goes: Orbax checkpoints to continue from, and TensorBoard events."""

import functools
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
import pydantic
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from lra.cell import Start
from lra.common.errors import InputError
from lra.migration import format1
from lra.models.core.functional import Weights
from lra.records import CurvePoint, Metric
from lra.training.meter import Meter
from lra.training.steps import TrainState

FORMAT_VERSION = 2


class History(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    curve: list[CurvePoint] = []
    meter: Meter = Meter()
    timed_on: str = ""  # timings from other hardware are dropped on resuming

    def best(self, metric: Metric) -> CurvePoint:
        return max(self.curve, key=lambda point: metric.merit(point.validation))


class Snapshot(NamedTuple):
    """A run between two steps, on the host. Data order and dropout follow from the step."""

    state: TrainState
    best: Weights
    history: History


class Checkpoints:
    """Keeps the latest snapshot, so that another thread can save it while a step is running."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.latest: Snapshot | None = None
        self._folder = folder.resolve()
        self._lock = threading.Lock()
        # Every host holds the whole state: the first one writes, and none waits for another.
        self._writes = jax.process_index() == 0 and not read_only
        alone = ocp.options.MultiprocessingOptions(
            primary_host=jax.process_index(), active_processes={jax.process_index()}
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        self._manager = ocp.CheckpointManager(
            self._folder,
            options=ocp.CheckpointManagerOptions(
                max_to_keep=1,
                create=False,
                cleanup_tmp_directories=self._writes,
                enable_async_checkpointing=False,
                multiprocessing_options=alone,
            ),
        )

    def save(self) -> None:
        with self._lock:
            snapshot = self.latest
            if snapshot is None or not self._writes:
                return
            step = int(snapshot.state.step)
            if step != self._manager.latest_step():
                items = ocp.args.Composite(
                    arrays=ocp.args.PyTreeSave(_by_name(snapshot)),
                    history=ocp.args.JsonSave(snapshot.history.model_dump()),
                )
                self._manager.save(step, args=items, force=True)

    def restore(self, like: Snapshot) -> Snapshot | None:
        if self._manager.latest_step() is None:
            return None
        history, find = self.read()
        state, best = jax.tree.map_with_path(functools.partial(find, required=True), like[:2])
        return Snapshot(state, best, history)

    def read(self) -> tuple[History, Callable[..., np.ndarray]]:
        """The history, and a function from an array's path and its likeness to the saved array."""
        try:
            items = ocp.args.Composite(
                history=ocp.args.JsonRestore(), arrays=ocp.args.PyTreeRestore()
            )
            stored = self._manager.restore(self._manager.latest_step(), args=items)
            fields, version = stored.history, stored.history.pop("format_version")
            if version == 1:
                fields["curve"] = format1.curve(fields["curve"])
            elif version != FORMAT_VERSION:
                raise ValueError(f"format {version}; this lra reads formats 1 to {FORMAT_VERSION}")
            history = History.model_validate(fields)
        except (OSError, ValueError, KeyError) as error:
            raise self._unreadable(str(error)[:200]) from error

        def find(path: Any, like: np.ndarray, *, required: bool) -> np.ndarray:
            name = format1.array_name(_name(path)) if version == 1 else _name(path)
            if name in stored.arrays and np.shape(stored.arrays[name]) == like.shape:
                return np.asarray(stored.arrays[name], like.dtype)
            if required:
                raise self._unreadable(f"it has no {name} of shape {like.shape}")
            return like

        return history, find

    def _unreadable(self, why: str) -> InputError:
        advice = " To train the cell from the start, add --rerun." * self._writes
        return InputError(f"{self._folder}: cannot read this checkpoint ({why}).{advice}")


def best_weights(folder: Path, like: Weights) -> Weights:
    """Those that validated best in this cell's folder, which is left as it is."""
    _, find = Checkpoints(folder / "checkpoints", read_only=True).read()
    return jax.tree.map_with_path(functools.partial(find, required=True), (None, like))[1]


def started_from(start: Start, fresh: Weights) -> Weights:
    """The blocks' parameters have to be there. What else does not fit stays as it is."""
    _, find = Checkpoints(start.folder / "checkpoints", read_only=True).read()

    def choose(path: Any, array: np.ndarray) -> np.ndarray:
        _, kind, module, part, *_ = _name(path).split("-")
        if module == "head" and not start.takes_head:
            return array
        if (part == "embedding" or module == "pretraining_head") and not start.takes_embedding:
            return array
        for extra in (-1, 1) if part == "positions" else ():  # one of the two has a CLS token
            probe = np.zeros((len(array), array.shape[1] + extra), array.dtype)
            if (saved := find(path, probe, required=False)) is not probe:
                return np.concatenate([array[:, :1], saved], axis=1)[:, -array.shape[1] :]
        return find(path, array, required=(kind, part) == ("params", "blocks"))

    return jax.tree.map_with_path(choose, (None, fresh))[1]


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def _by_name(snapshot: Snapshot) -> dict[str, Any]:
    return {_name(path): np.asarray(x) for path, x in jax.tree.leaves_with_path(snapshot[:2])}


class CurveWriter:
    """It has no thread or queue, so a killed worker loses no event and a full disk is noticed."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        # START tells TensorBoard to forget what an interrupted run logged past its checkpoint.
        self._append(Event(file_version="brain.Event:2"))
        self._append(Event(step=first_step + 1, session_log=SessionLog(status=SessionLog.START)))

    def add(self, step: int, values: dict[str, float]) -> None:
        event = Event(step=step)
        for name, value in values.items():
            event.summary.value.add(tag=name, simple_value=value)
        self._append(event)

    def _append(self, event: Event) -> None:
        event.wall_time = time.time()
        with self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
