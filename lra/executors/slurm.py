"""Cells as a Slurm job array. Each job is a small suite of one cell, so a requeued one resumes."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from rich.console import Console

from lra.cell import Cell
from lra.common.errors import InputError
from lra.executors.local import run_locally
from lra.suite.policy import Policy
from lra.suite.progress import Display
from lra.suite.runner import Runner
from lra.suite.store import Store
from lra.workers.client import Client
from lra.workers.jobs import Code, Outcome

_POLL_SECONDS = 5
_MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001


class NodeJob:
    """What submitit runs on a node."""

    def __call__(self, cell: Cell, folder: Path, code: Code, policy: Policy) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # pre-emption: save and leave
        with contextlib.closing(Client()) as client:
            client.refuse_unusable_gpu()
            runner = Runner(Store(folder), client, code, policy)
            run_locally([cell], runner, Display(Console(), 1), shared=False)
        _receipt(runner.store, cell).touch()

    def checkpoint(self, *arguments: Any) -> Any:
        """Makes submitit requeue the job when its time is nearly up."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *arguments)


def _receipt(store: Store, cell: Cell) -> Path:
    """Tells a job that found an old record still valid from one that died before looking."""
    return store.work_folder(cell) / "slurm-job-ended"


def require_slurm() -> None:
    try:
        # Now: it resets logging, and Abseil then closes a stderr that progress bars have replaced.
        import submitit  # noqa: F401
    except ImportError:
        raise InputError('--executor slurm needs the slurm extra: pip install ".[slurm]"') from None
    if shutil.which("sbatch") is None or shutil.which("squeue") is None:
        raise InputError("--executor slurm needs sbatch and squeue on the PATH.")


def run_on_slurm(cells: list[Cell], runner: Runner, display: Display) -> None:
    store, waiting = runner.store, []
    for cell in cells:
        if runner.finished(cell):  # whether an `oom` or a timing holds, only the node can say
            display.skip()
        else:
            waiting.append(cell)
            _receipt(store, cell).unlink(missing_ok=True)
    found = {cell.id: store.written_at(cell) for cell in waiting}
    running: dict[str, Cell] = {}
    try:
        for start in range(0, len(waiting), _MAX_ARRAY):
            running |= _submit(waiting[start : start + _MAX_ARRAY], runner)
        if running:
            display.say(
                f"Submitted {len(running)} cells as Slurm job {', '.join(_arrays(running))}."
            )
        while running:
            time.sleep(_POLL_SECONDS)
            for job in running.keys() - _queued(running):
                cell = running.pop(job)
                record = store.record(cell)
                unchanged = store.written_at(cell) == found[cell.id]
                if record is None or (unchanged and not _receipt(store, cell).exists()):
                    reason = f"Slurm job {job} left no result; see {store.folder / 'cells/slurm'}"
                    record = runner.save(cell, Outcome("error", reason))
                    unchanged = False
                display.skip() if unchanged else display.finish(record, store.log(cell))
    finally:
        if running:  # the jobs save their state, and the same command continues them
            subprocess.run(["scancel", *_arrays(running)], check=False)


def _submit(cells: list[Cell], runner: Runner) -> dict[str, Cell]:
    import submitit

    policy, folder = runner.policy, runner.store.folder.resolve()
    executor = submitit.SlurmExecutor(folder / "cells" / "slurm", max_num_timeout=1000)
    given = {key.replace("_", "-"): value for key, value in policy.slurm.items()}
    executor.update_parameters(
        job_name="lra",
        array_parallelism=policy.jobs if policy.jobs > 1 else len(cells),
        additional_parameters={"requeue": True, "time": "4:00:00"} | given,
    )
    on_node = policy.model_copy(update={"jobs": 1, "executor": "local"})
    try:
        with executor.batch():
            jobs = [executor.submit(NodeJob(), c, folder, runner.code, on_node) for c in cells]
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None
    return {job.job_id: cell for job, cell in zip(jobs, cells, strict=True)}


def _arrays(jobs: dict[str, Cell]) -> list[str]:
    return sorted({job.partition("_")[0] for job in jobs})


def _queued(jobs: dict[str, Cell]) -> set[str]:
    """From squeue: submitit asks sacct, which needs an accounting database that not all have."""
    command = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    return set(listing.stdout.split()) if listing.returncode == 0 else set(jobs)
