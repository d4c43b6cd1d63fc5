"""A suite's hold on one accelerator, or on some CPU cores, where it runs a job at a time."""

import contextlib
import functools
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import filelock

from lra.common.errors import InputError
from lra.common.files import cache_dir
from lra.common.machine import allowed_cpus, has_gpu
from lra.records import ModelFacts
from lra.training.runtime import environment
from lra.workers.jobs import Exit, FindHardware, Hardware, Job, Outcome, Place

_GRACE_SECONDS = 8  # for a worker to save, once told to stop
_VISIBLE = "CUDA_VISIBLE_DEVICES"


class Stopped(Exception):
    """The suite was told to stop before the job was done."""


class Client:
    def __init__(
        self,
        stop: threading.Event | None = None,
        cpus: list[int] | None = None,
        gpus: list[str] | None = None,
    ) -> None:
        self.stop = stop or threading.Event()
        self._cpus = cpus
        self._gpus = gpus
        self._start_log = ""
        self._launcher: subprocess.Popen[bytes] | None = None
        self._connection: Connection

    @functools.cached_property
    def hardware(self) -> Hardware:
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch) / "log"
            for tuned in (True, False):
                outcome = self.run(FindHardware(Place(log, tuned)))
                self._start_log = log.read_text(errors="replace")[-1500:]
                if outcome.result:
                    return outcome.result
        raise InputError(f"JAX does not start: {outcome.reason}\n{self._start_log}")

    def refuse_unusable_gpu(self) -> None:
        """JAX falls back to the CPU by itself, where a suite for a GPU would take weeks."""
        chosen = os.environ.get("JAX_PLATFORMS") or os.environ.get("JAX_PLATFORM_NAME", "")
        if self.hardware.device.platform == "cpu" and not chosen.startswith("cpu") and has_gpu():
            said = self._start_log.partition("\n")[2].strip()
            raise InputError(
                "This machine has a GPU, but JAX cannot use it. Install its support with "
                '`pip install ".[cuda]"`, or choose the CPU with JAX_PLATFORMS=cpu.'
                + (said and f"\nJAX said: {said}")
            )

    def split(self, count: int, devices_each: int) -> list["Client"]:
        """Clients that share no device, for cells that run side by side."""
        units, kind = self._units(), self.hardware.device.platform
        each = len(units) // count if kind == "cpu" else devices_each
        if kind == "tpu" or not 0 < each * count <= len(units):
            raise InputError(
                f"--jobs {count} needs a GPU or a CPU core for each job; there are {len(units)}."
            )
        shares = [units[index * each : (index + 1) * each] for index in range(count)]
        if kind == "cpu":
            return [Client(self.stop, cpus=[int(cpu) for cpu in share]) for share in shares]
        return [Client(self.stop, gpus=share) for share in shares]

    def _units(self) -> list[str]:
        if not self.hardware.accelerators:
            return [str(cpu) for cpu in self._cpus or allowed_cpus()]
        every = ",".join(map(str, range(self.hardware.accelerators)))
        return self._gpus or os.environ.get(_VISIBLE, every).split(",")

    @contextlib.contextmanager
    def exclusive(self, devices: int, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keep this user's other suites off the device: sharing it would spoil both timings."""
        kind, units = self.hardware.device.platform, self._units()
        with contextlib.ExitStack() as held:
            for unit in sorted(units if kind == "cpu" else units[:devices]):
                name = f"{socket.gethostname()}-{kind}-{unit.replace('/', '-')}.lock"
                lock = filelock.FileLock(cache_dir() / "locks" / name)
                while not lock.is_locked:
                    try:
                        held.enter_context(lock.acquire(timeout=0.2, poll_interval=0.005))
                    except filelock.Timeout:
                        if self.stop.is_set():
                            raise Stopped from None
                        on_wait()
            yield

    def run[Result](
        self,
        job: Job[Result],
        timeout: float | None = None,
        on_message: Callable[[Any], None] = lambda _: None,
        abandon: Callable[[], bool] = lambda: False,
    ) -> Outcome[Result]:
        """Run a job to its end, whatever that is."""
        deadline = time.monotonic() + (timeout or math.inf)
        outcome, told, facts = None, False, ModelFacts()
        try:
            self._connect().send(job)
            while True:
                if not told and (self.stop.is_set() or abandon()):
                    deadline = 0
                if time.monotonic() >= deadline:
                    self._connection.send(signal.SIGKILL if told else signal.SIGTERM)
                    deadline, told = time.monotonic() + _GRACE_SECONDS, True
                message = self._connection.recv() if self._connection.poll(0.1) else None
                if isinstance(message, Exit):
                    break
                if isinstance(message, Outcome):
                    outcome = message
                elif isinstance(message, ModelFacts):
                    facts = message
                elif message is not None:
                    on_message(message)
        except (EOFError, ConnectionError):
            self.close()
            message = Exit(self._launcher.returncode if self._launcher else 1, 0)
        if outcome is None or (told and outcome.status != "ok"):
            # A scheduler signals all of a job's processes, and the worker may hear it first.
            if self.stop.wait(1 if message.code in (-signal.SIGTERM, -signal.SIGINT) else 0):
                raise Stopped
            outcome = (
                Outcome("timeout", f"no result after {timeout} s") if told else message.outcome()
            )
        outcome.facts, outcome.peak_rss = facts, message.peak_rss
        return outcome

    def _connect(self) -> Connection:
        if self._launcher is None or self._launcher.poll() is not None:
            self._connection, theirs = Pipe()
            visible = {_VISIBLE: ",".join(self._gpus)} if self._gpus else {}
            if self._cpus and hasattr(os, "sched_setaffinity"):
                # Of this thread alone, which does nothing but serve this client.
                os.sched_setaffinity(0, self._cpus)
            self._launcher = subprocess.Popen(
                # -P: a `random.py` in the user's folder must not shadow the standard library's.
                [sys.executable, "-P", "-m", "lra.workers.launcher", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=environment(os.environ) | visible,
                process_group=0,  # Ctrl-C is for the suite, which passes it on
            )
            theirs.close()
        return self._connection

    def close(self) -> None:
        if self._launcher is not None:
            self._connection.close()
            self._launcher.wait()


@contextlib.contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # SIGINT too: a shell starts background jobs with it ignored.
    numbers = (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(number, signal.default_int_handler) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
