"""Batches: their order, their spread over devices, cores and micro-batches, and their lengths."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from lra.common.buckets import choose_edges
from lra.common.settings import Settings
from lra.training.meter import Work

_MAX_BUCKETS = 6
_BUCKET_STEP = 128
_WORTH_COMPILING = 0.04  # the share of tokens that one more bucket has to save
_MAX_PARTS = 5  # of a batch on an accelerator
_BUSY_TOKENS = 16_000  # the fewest in such a part at full length, lest launches take all the time


@dataclasses.dataclass(frozen=True)
class Layout:
    """On a CPU each core is a lane that takes its own examples, and never waits for another
    within a step. An accelerator is one lane. A shard is one lane of one device."""

    batch_size: int
    devices: int = 1
    lanes: int = 1
    per_lane: int = 1

    @property
    def shards(self) -> int:
        return self.devices * self.lanes

    @property
    def micro_batch(self) -> int:
        """Examples that one device holds at a time."""
        return self.lanes * self.per_lane

    @property
    def rounds(self) -> int:
        """Micro-batches in a step."""
        return math.ceil(self.batch_size / (self.devices * self.micro_batch))

    def widened(self, times: int) -> "Layout":
        """With up to this many times the examples in a lane, for sequences that much shorter."""
        return dataclasses.replace(
            self, per_lane=self.per_lane * _largest_divisor(self.rounds, times)
        )


def choose_layout(
    settings: Settings,
    platform: str,
    cores: int,
    micro_batch: int | None = None,
    *,
    padded: bool = False,
) -> Layout:
    """It depends on the protocol and the hardware alone, so it is the same for every attention.

    `padded` says that examples may differ in length.
    """
    per_device = settings.batch_size // settings.devices
    max_lanes = cores if platform == "cpu" and settings.devices == 1 else 1
    wanted = micro_batch or settings.micro_batch
    if wanted is None and platform == "cpu":
        wanted = max_lanes  # one example stays in a core's cache; fillers top up the last round
    elif wanted is None and padded:  # in parts, so that short examples run without the longest
        parts = min(_MAX_PARTS, max(1, per_device * settings.max_length // _BUSY_TOKENS))
        wanted = per_device // _largest_divisor(per_device, parts)
    size = min(wanted, per_device) if isinstance(wanted, int) else per_device
    lanes = _largest_divisor(size, max_lanes)
    return Layout(settings.batch_size, settings.devices, lanes, size // lanes)


def _largest_divisor(number: int, at_most: int) -> int:
    return max(d for d in range(1, min(number, at_most) + 1) if number % d == 0)


class Examples(NamedTuple):
    """An example has one target or many. One of -1 only fills the array."""

    tokens: Any  # [examples, segments, length]
    lengths: Any  # [examples, segments]
    targets: Any  # [examples, targets]
    places: Any = None  # the token of each target, ascending; None if there is no need to say


class Batch(NamedTuple):
    """Arrays whose leading axes are [shards, rounds, per_lane]."""

    examples: Examples
    slots: Any  # an example's place in the batch, which keys its dropout; -1 for a filler


def arrange(examples: Examples, layout: Layout) -> Batch:
    """Group examples of like length, and top up a short batch with fillers."""
    slots = _slots(examples.lengths, layout)
    placed = Examples(*(x if x is None else x[slots].astype(np.int32) for x in examples))
    placed.lengths[slots < 0], placed.targets[slots < 0] = 1, -1
    return Batch(placed, slots)


def _slots(lengths: np.ndarray, layout: Layout) -> np.ndarray:
    slots = np.full((layout.rounds, layout.shards, layout.per_lane), -1, np.int32)
    slots.flat[: len(lengths)] = np.argsort(-lengths.max(axis=1).astype(int), kind="stable")
    slots[1::2] = slots[1::2, ::-1].copy()  # deal back and forth, so that shards finish together
    return np.ascontiguousarray(slots.swapaxes(0, 1))


def _longest(lengths: np.ndarray, layout: Layout) -> np.ndarray:
    """Of each micro-batch, as [shards, rounds]."""
    slots = _slots(lengths, layout)
    return np.where(slots >= 0, lengths.max(axis=1)[slots], 1).max(axis=2)


def work_of(lengths: np.ndarray, layout: Layout, buckets: tuple[int, ...]) -> Work:
    """At the lengths that the micro-batches run at, and not the examples' own."""
    run = np.array(buckets, float)[np.searchsorted(buckets, _longest(lengths, layout))]
    return Work(len(lengths), float(run.sum(axis=1).max()), float((run**2).sum(axis=1).max()))


def choose_buckets(lengths: np.ndarray, max_length: int, layout: Layout) -> tuple[int, ...]:
    """The few lengths that micro-batches run at, chosen to waste the fewest tokens."""
    draws = np.random.default_rng(0).integers(len(lengths), size=(64, layout.batch_size))
    needed = [_longest(batch, layout).ravel() for batch in lengths[draws]]
    step = _BUCKET_STEP * max(1, max_length // (64 * _BUCKET_STEP))
    # Each bucket is compiled, which costs more than it saves on short sequences.
    count, edges = min(_MAX_BUCKETS, max_length // 400), range(step, max_length, step)
    return tuple(choose_edges(np.concatenate(needed), max_length, edges, _WORTH_COMPILING, count))


def training_indices(step: int, batch_size: int, examples: int, seed: int) -> np.ndarray:
    """The examples of a step. Each epoch is a new shuffle, and no state is needed to resume."""
    epochs, places = np.divmod(step * batch_size + np.arange(batch_size), examples)
    return np.concatenate(
        [_shuffle(seed, int(e), examples)[places[epochs == e]] for e in np.unique(epochs)]
    )


@functools.lru_cache(maxsize=2)
def _shuffle(seed: int, epoch: int, examples: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(examples)


def prefetch[Item, Loaded](
    load: Callable[[Item], Loaded], items: Iterable[Item]
) -> Iterator[Loaded]:
    """`map`, a few items ahead in another thread, so that the device never waits for data."""
    with ThreadPoolExecutor(1) as pool:
        ahead: collections.deque[Future[Loaded]] = collections.deque()
        for item in items:
            ahead.append(pool.submit(load, item))
            if len(ahead) > 2:
                yield ahead.popleft().result()
        for future in ahead:
            yield future.result()
