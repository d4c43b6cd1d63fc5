"""The one training loop, and the scoring that it validates and tests with."""

import functools
import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lra.common.errors import InputError
from lra.records import CurvePoint, Figures, Rate, Score
from lra.tasks import Split
from lra.training.batches import Batch, prefetch, training_indices
from lra.training.checkpoints import Checkpoints, CurveWriter, History, Snapshot, started_from
from lra.training.meter import Meter, Work
from lra.training.objectives import Tally
from lra.training.runtime import describe_device
from lra.training.session import Session, Stage
from lra.training.timing import Call, add_in_passing, calls_per_window, steady_rate, timed

# The host copies the state this often. It is also the most work that a stop can lose.
_STRETCH_SECONDS = 2.0


class TiedToLength(InputError):
    """Weights cannot be used at another length than they were trained at."""


class Training:
    """Train from the last checkpoint, if any, then test the weights that validated best."""

    def __init__(self, session: Session, folder: Path) -> None:
        self._session = session
        self._settings = session.settings
        self._folder = folder
        self.checkpoints = Checkpoints(folder / "checkpoints")
        state = session.steps.initial_state(session.cell.seed)
        restored = self.checkpoints.restore(Snapshot(state, state.weights, History()))
        if not restored and session.cell.start:
            state = state._replace(weights=started_from(session.cell.start, state.weights))
        self._host, self._best, self._history = restored or (state, state.weights, History())
        self._resumed_from = int(self._host.step)

    def run(self, checkpoint_seconds: float, on_progress: Callable[[int], None]) -> Figures:
        session, steps = self._session, self._session.steps
        self._state, self._stages = steps.place(self._host), session.stages()
        # All now, so that a stage that does not fit is found before any has run.
        self._train_steps = {
            stage.end: session.compile(stage.steps.train, self._state, self._batch(stage, 0)[0])
            for stage in self._stages
        }
        self._score_step = session.compile(steps.score, self._state.weights)
        hardware = f"{describe_device(self._settings.devices)!r} {steps.layout}"
        # A finished cell is here because its timing is wanted again, or as a trial that has won.
        is_retimed = self._resumed_from == self._settings.steps and not session.cell.tuning
        if self._history.timed_on != hardware or is_retimed:
            self._history.meter, self._history.timed_on = Meter(), hardware
        self._train(checkpoint_seconds, on_progress)
        rate = self._history.meter.rate() or self._rate_of_spare_steps()
        test, test_rate = None, None
        if not session.cell.is_trial:
            testing = session, self._score_step, steps.place(self._best), session.data.test
            test = score(*testing, meter := Meter())
            test_rate = meter.rate() or rate_of_one_batch(*testing)
        return Figures(
            test=test,
            final_loss=self._history.curve[-1].train_loss,
            best_step=self._history.best(session.cell.metric).step,
            resumed_from_step=self._resumed_from,
            curve=self._history.curve,
            train_rate=rate,
            eval_rate=test_rate,
            peak_memory_bytes=max(map(session.peak_memory, self._train_steps.values())),
            memory_method="compiled",
            compile_seconds=round(session.compile_seconds, 2),
        )

    def rescore(self, session: Session) -> Score:
        """The saved best weights on a session's test split, which may be of a greater length."""
        if not self._history.curve:
            raise InputError(f"{self._folder} holds no checkpoint with validated weights.")
        fresh = session.steps.initial_state(session.cell.seed).weights
        shapes = [[x.shape for x in jax.tree.leaves(each.params)] for each in (self._best, fresh)]
        if shapes[0] != shapes[1]:
            raise TiedToLength("it has parameters for each position")
        # Fixed random arrays, such as BigBird's pattern, are drawn as for that length.
        weights = jax.tree.map(lambda a, b: a if a.shape == b.shape else b, self._best, fresh)
        weights = session.steps.place(weights)
        step = session.compile(session.steps.score, weights)
        return score(session, step, weights, session.data.test)

    def _train(self, checkpoint_seconds: float, on_progress: Callable[[int], None]) -> None:
        settings, step = self._settings, self._resumed_from
        count, lanes = settings.evaluations, self._session.steps.layout.shards
        validations = {-(-settings.steps * (n + 1) // count) for n in range(count)}
        curves = CurveWriter(self._folder, step) if jax.process_index() == 0 else None
        end, saved_at = step, time.monotonic()
        while step < settings.steps:
            if is_warm_up := step == end:
                stage = next(stage for stage in self._stages if stage.end > step)
                advance, end = self._stepper(stage, range(step, stage.end)), stage.end
                stretch = calls = 1
            stretch = min(stretch, min(at for at in (*validations, end) if at > step) - step)
            loss_before, seconds = float(self._host.loss_sum), 0.0
            for done in range(0, stretch, calls):
                window, _ = timed(advance, min(calls, stretch - done), lanes)
                seconds += window.seconds
                if not is_warm_up and end == settings.steps:  # the rate is that of the task itself
                    add_in_passing(self._history.meter, window)
            step += stretch
            self._host = jax.tree.map(np.array, self._state)
            watched = jax.tree.leaves((self._host.loss_sum, self._host.weights.params))
            if not all(np.isfinite(leaf).all() for leaf in watched):
                raise FloatingPointError(f"the loss or the weights are not finite by step {step}")
            values = {"train/loss": (float(self._host.loss_sum) - loss_before) / stretch}
            if step in validations:
                values |= self._validate(step)
            if curves:
                curves.add(step, values)
            history = self._history.model_copy(deep=True)
            self.checkpoints.latest = Snapshot(self._host, self._best, history)
            if step == settings.steps or time.monotonic() - saved_at >= checkpoint_seconds:
                self.checkpoints.save()
                saved_at = time.monotonic()
            on_progress(step)
            calls = calls_per_window(seconds / stretch)
            stretch = max(2, calls_per_window(seconds / stretch, _STRETCH_SECONDS))

    def _batch(self, stage: Stage, step: int) -> tuple[Batch, Work]:
        seed, size = self._session.cell.seed, self._settings.batch_size
        indices = training_indices(step, size, len(stage.split), seed)
        examples = stage.objective.examples(stage.split, indices, (seed, step + 1))
        return stage.steps.load(examples), stage.steps.work(examples)

    def _stepper(self, stage: Stage, steps: Iterable[int]) -> Call:
        """A function that takes the next of these steps."""
        compiled = self._train_steps[stage.end]
        batches = prefetch(functools.partial(self._batch, stage), steps)

        def advance() -> tuple[Any, Work]:
            batch, work = next(batches)
            self._state = compiled(self._state, batch)
            return self._state, work

        return advance

    def _rate_of_spare_steps(self) -> Rate | None:
        """For a run that had too few steps left to time on this hardware. They change no result."""
        advance = self._stepper(self._stages[-1], itertools.count())
        return steady_rate(advance, self._session.steps.layout.shards, patient=False)[0]

    def _validate(self, step: int) -> dict[str, float]:
        session, curve = self._session, self._history.curve
        result = score(session, self._score_step, self._state.weights, session.data.validation)
        curve.append(
            CurvePoint(
                step=step,
                train_loss=float(self._host.loss_sum) / (step - (curve[-1].step if curve else 0)),
                validation=result.values,
            )
        )
        if self._history.best(session.cell.metric).step == step:
            self._best = self._host.weights
        self._host = self._host._replace(loss_sum=np.float32(0))
        self._state = self._state._replace(loss_sum=session.steps.place(self._host.loss_sum))
        return {f"validation/{name}": value for name, value in result.values.items()}


def score(
    session: Session, step: Any, weights: Any, split: Split, meter: Meter | None = None
) -> Score:
    """`step` is the compiled scoring step. `meter` is given the batches that follow the warm-up."""
    size, indices, objective = (
        session.settings.batch_size,
        _sample(session, split),
        session.objective,
    )
    # A partial batch costs as much as a full one, so it goes first, as the untimed warm-up.
    parts = np.split(indices, range(len(indices) % size or size, len(indices), size))

    def load(part: np.ndarray) -> tuple[Any, ...]:
        examples = objective.examples(split, part)
        about = examples.targets >= 0, objective.distances(split, part)
        return session.steps.load(examples), session.steps.work(examples), *about

    batches, results = prefetch(load, parts), []
    tally = Tally(objective.metric.name)

    def advance() -> tuple[Any, Work]:
        batch, work, *about = next(batches)
        results.append((step(weights, batch), *about))
        return results[-1][0], work

    left, calls = len(parts), 1
    while left:
        window, _ = timed(advance, calls, session.steps.layout.shards)
        if meter and left < len(parts):
            add_in_passing(meter, window)
        for result in jax.device_get(results):
            tally.add(*result)
        results.clear()
        left -= calls
        calls = min(left, calls_per_window(window.seconds / calls))
    return tally.score().model_copy(update={"per_example": tally.per_example(indices)})


def rate_of_one_batch(session: Session, step: Any, weights: Any, split: Split) -> Rate | None:
    """For a split too small to time in passing: its examples, repeated to fill a batch."""
    size = session.settings.batch_size
    indices = np.resize(_sample(session, split), size)
    examples = session.objective.examples(split, indices)
    batch, lanes = session.steps.load(examples), session.steps.layout.shards
    return steady_rate(lambda: (step(weights, batch), Work(size)), lanes, patient=False)[0]


def _sample(session: Session, split: Split) -> np.ndarray:
    """Shuffled, so that each timed window holds typical lengths."""
    return np.random.default_rng(0).permutation(split.sample(session.settings.eval_examples))
