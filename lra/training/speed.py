"""Speed cells: the Text model on unpadded random tokens of exactly the stated length."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lra.training.batches import Batch, arrange
from lra.training.session import Session
from lra.training.timing import steady_rate


def _random_batch(session: Session) -> Batch:
    settings, inputs = session.cell.settings, session.cell.inputs
    random = np.random.default_rng(session.cell.seed)
    shape = (settings.batch_size, inputs.segments)
    tokens = random.integers(inputs.vocab_size, size=(*shape, settings.max_length))
    labels = random.integers(inputs.num_classes, size=settings.batch_size)
    lengths = np.full(shape, settings.max_length)
    return session.steps.place(arrange(tokens, lengths, labels, session.steps.layout))


def training_call(session: Session) -> tuple[Callable[[], Any], Any]:
    """A function that takes one whole optimizer step, and the program that it runs."""
    batch = _random_batch(session)
    state = session.steps.place(session.steps.initial_state(session.cell.seed))
    compiled = session.compile(session.steps.train, state)

    def call() -> Any:
        nonlocal state
        state = compiled(state, batch)
        return state

    return call, compiled


def inference_call(session: Session) -> tuple[Callable[[], Any], Any]:
    batch = _random_batch(session)
    weights = session.steps.place(session.steps.initial_state(session.cell.seed).weights)
    compiled = session.compile(session.steps.score, weights)
    return lambda: compiled(weights, batch), compiled


def measure(session: Session, *, training: bool) -> dict[str, Any]:
    call, compiled = (training_call if training else inference_call)(session)
    rate, last = steady_rate(call, session.cell.settings.batch_size)
    if not np.isfinite(last.loss_sum if training else last).all():
        raise FloatingPointError("the loss is not finite")
    memory, method = session.peak_memory(compiled)
    if training:
        return {"train_rate": rate, "peak_memory_bytes": memory, "memory_method": method}
    return {"eval_rate": rate, "eval_peak_memory_bytes": memory, "memory_method": method}
