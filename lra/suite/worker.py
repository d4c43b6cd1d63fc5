"""One job, inside the process that was forked for it."""

import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

import jax

from lra.check.contract import screen
from lra.check.subject import Subject
from lra.common.errors import InputError, describe
from lra.records import Status
from lra.suite.job import Job, Outcome
from lra.training import runtime, speed
from lra.training.loop import Training
from lra.training.session import Session

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_REFUSALS = ("RESOURCE_EXHAUSTED", "Out of memory", "std::bad_alloc")

Send = Callable[[Any], None]  # takes a step number, fields that are known early, or the Outcome


def work(job: Job, send: Send) -> None:
    on_stop: list[Callable[[], None]] = []
    try:
        _log_to(job)
        _stop_on_signals(on_stop)
        outcome = Outcome("ok", fields=_perform(job, send, on_stop))
    except BaseException as error:
        plain = isinstance(error, InputError | MemoryError | FloatingPointError) and str(error)
        send(Outcome(_status(error), plain or describe(error)))
        traceback.print_exc()  # second: on a full disk this fails too
    else:
        send(outcome)
    finally:
        sys.stdout.flush()


def _perform(job: Job, send: Send, on_stop: list[Callable[[], None]]) -> dict[str, Any]:
    cell, hosts = job.cell, job.hosts
    several = cell is not None and cell.settings.devices > 1
    runtime.start(
        job.xla_flags,
        max(1, cell.settings.devices // (hosts.count if hosts else 1))
        if cell and several
        else None,
    )
    if hosts:
        jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
        # Where one host loads a step that another compiled, their CPUs wait for ever to exchange.
        jax.config.update("jax_enable_compilation_cache", False)
        jax.distributed.initialize(hosts.coordinator, hosts.count, hosts.index)
    if cell is None or job.code is None:
        return {
            "device": runtime.describe_device(),
            "memory": runtime.device_memory(),
            "accelerators": 0 if jax.default_backend() == "cpu" else jax.local_device_count(),
            "versions": runtime.library_versions(),
        }
    attention = job.code.load(cell, verify=job.action != "rescore")
    if job.action == "check":
        return {"failures": screen(Subject(attention, cell.options))}
    limit = None if job.action == "predict" else job.memory_limit
    session = Session(cell, attention, limit, job.micro_batch)
    send(session.facts())
    if job.action == "predict":
        return {"peak_memory_bytes": session.compiled_bytes(speed.training_call(session)[1])}
    if job.action in ("time_training", "time_inference"):
        fields = speed.measure(session, training=job.action == "time_training")
    elif job.action == "rescore":
        fields = Training(session, job.log.parent).rescore()
    else:
        training = Training(session, job.log.parent)
        on_stop.append(training.checkpoints.save)
        fields = training.run(job.checkpoint_seconds, send)
    if hosts:
        jax.distributed.shutdown()
    return fields | {"compile_seconds": round(session.compile_seconds, 2)}


def _status(error: BaseException) -> Status:
    refused = isinstance(error, jax.errors.JaxRuntimeError | ValueError) and any(
        phrase in str(error) for phrase in _REFUSALS
    )
    # Orbax reports a full disk as RESOURCE_EXHAUSTED too.
    if isinstance(error, MemoryError) or (refused and "os_error_code" not in str(error)):
        return "oom"
    return "diverged" if isinstance(error, FloatingPointError) else "error"


def _log_to(job: Job) -> None:
    log = os.open(job.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    for stream in (1, 2):
        os.dup2(log, stream)
    print(f"--- {time.strftime('%Y-%m-%d %H:%M:%S')} {job.action}", flush=True)
    faulthandler.enable()


def _stop_on_signals(on_stop: list[Callable[[], None]]) -> None:
    """Save and leave from a thread of its own: the main one may be minutes deep in XLA."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)

    def await_signal() -> None:
        number = signal.sigwait(_STOP_SIGNALS)
        try:
            print("Stopped here:", flush=True)
            faulthandler.dump_traceback()
            for action in on_stop:
                action()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
            signal.raise_signal(number)

    threading.Thread(target=await_signal, daemon=True).start()
