"""What the command line and the Python API both do: run a suite, and check mixers."""

import contextlib
import dataclasses
import errno
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from lra.cell import Cell, slot
from lra.check.contract import Verdict
from lra.check.show import verdict_text
from lra.check.stack import USUAL
from lra.common.errors import InputError
from lra.config.archive import keep_source
from lra.config.request import Request
from lra.config.rows import Row
from lra.config.source import source_hash
from lra.executors.hosts import follow, lead
from lra.executors.local import run_locally
from lra.executors.slurm import require_slurm, run_on_slurm
from lra.models import ATTENTIONS
from lra.records import Record
from lra.suite import retiming, tuning
from lra.suite.plan import Plan
from lra.suite.policy import Policy
from lra.suite.progress import Display
from lra.suite.runner import Runner
from lra.suite.screening import Screened, screen
from lra.suite.store import Store, enrol
from lra.tasks import TASKS
from lra.workers.client import Client, terminate_as_interrupt
from lra.workers.jobs import Check, Code, Place


@contextlib.contextmanager
def running(code: Code, folder: Path, policy: Policy) -> Iterator[Runner]:
    hosts = policy.among_hosts()
    with terminate_as_interrupt(), contextlib.closing(Client()) as client:
        runner = Runner(Store(folder), client, code, policy, hosts)
        if runner.is_on_the_device:
            client.refuse_unusable_gpu()
        yield runner


def run_suite(
    request: Request, policy: Policy, out: Path | None, data_dir: Path | None, console: Console
) -> list[Record]:
    """The records of the request's cells. A host that only follows returns none."""
    if policy.executor == "slurm":
        require_slurm()
    if request.is_tuned and policy.hosts > 1:
        raise InputError("--tune cannot be combined with --hosts. Tune on one host, or on Slurm.")
    verb = "run" if request.kind == "train" else "speed"
    folder = out or Path("results", f"{verb}-{request.name or request.preset.name}")
    planned = Plan(request)
    try:
        with running(Code.of(request.mixers, request.plugins), folder, policy) as runner:
            _check_devices(planned.drafts, runner)
            where = runner.client.hardware.device.name if runner.is_on_the_device else "Slurm"
            count = f"{len(planned.drafts) * len(request.seeds) // len(request.trials)} cell(s)"
            count = f"{len(planned.drafts)} trial(s), then " * request.is_tuned + count
            console.print(Text(f"Running {count} on {where}, into {folder}."), soft_wrap=True)
            planned.prepare(data_dir)
            cells = planned.cells(request.seeds)
            if any(c.start and c.start.folder.parents[1] == folder.resolve() for c in cells):
                raise InputError(f"start_from names {folder}, so give --out another folder.")
            if policy.host_index:
                follow(cells, runner)
                return []
            _keep_plugins(request, folder)
            suite = _Suite(runner, request.labels, console)
            records = suite.tune(planned, cells) if request.is_tuned else suite.complete(cells)

        from lra.report import write_report  # pandas and Matplotlib take a second to load

        write_report([folder], console=console)
        console.print(f"Report: {folder / 'report.html'}", markup=False, soft_wrap=True)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"No space is left for {error.filename or folder}. Finished cells are safe: free some "
            "space and run the same command again."
        ) from error
    return records


@dataclasses.dataclass
class _Suite:
    runner: Runner
    labels: set[str]
    console: Console
    screened: Screened = dataclasses.field(default_factory=dict)

    def complete(self, cells: list[Cell], lender: Store | None = None) -> list[Record]:
        """`lender` may hold the weights of some of the cells already."""
        runner, store, policy = self.runner, self.runner.store, self.runner.policy
        cells, notes = enrol(store, cells, self.labels)
        display = Display(self.console, len(cells))
        for note in notes:
            display.say(note)
        allowed = screen(cells, runner, display, self.screened)
        if policy.rerun:
            allowed = [_afresh(cell, store, display) for cell in allowed]
        if lender:
            tuning.borrow_weights(allowed, store, lender)
        with display.bars:
            (lead if runner.hosts else _EXECUTORS[policy.executor])(allowed, runner, display)
        display.close()
        if runner.is_on_the_device and not runner.hosts:
            self._retime([cell for cell in allowed if cell.kind == "speed"])
        return [record for cell in cells if (record := store.record(cell))]

    def _retime(self, cells: list[Cell]) -> None:
        for _ in range(retiming.PASSES if cells else 0):
            retimer = retiming.Retimer.after(self.runner)
            if not (disturbed := [cell for cell in cells if retimer.disturbed(cell)]):
                return
            display = Display(self.console, len(disturbed))
            display.say(f"Timing {len(disturbed)} cell(s) again: the machine was slow or unsteady.")
            with display.bars:
                run_locally(disturbed, retimer, display)
            if all(map(retimer.disturbed, disturbed)):  # it is not going to calm down
                return

    def tune(self, planned: Plan, candidates: list[Cell]) -> list[Record]:
        store, grid = self.runner.store, planned.cells([tuning.SEED])
        trials = [tuning.as_trial(cell) for cell in grid]
        apart = dataclasses.replace(
            self,
            runner=dataclasses.replace(self.runner, store=store.trials),
            labels=self.labels | {trial.model for trial in trials},
        )
        rerun = self.runner.policy.rerun
        if rerun:  # now, or a suite that is stopped and continued would take the old winners' word
            named = {(slot(cell), cell.seed) for cell in candidates}
            for cell in (each for each in store.cells() if (slot(each), each.seed) in named):
                _afresh(cell, store, Display(self.console, 1))
        choices = tuning.choose(grid, apart.complete(trials, None if rerun else store))
        return self.complete(tuning.winners(candidates, choices), store.trials)


_EXECUTORS = {"local": run_locally, "slurm": run_on_slurm}


def _keep_plugins(request: Request, folder: Path) -> None:
    mixers = {name: ATTENTIONS[name] for name in request.mixers}
    tasks = {c.task: TASKS[c.task] for c in request.columns if request.kind == "train"}
    for name, mixer in mixers.items():
        if not mixer.built_in:
            keep_source(folder, name, mixer, source_hash(mixer))
    for name, task in tasks.items():
        if not task.__module__.startswith("lra."):
            keep_source(folder, name, task)


def _afresh(cell: Cell, store: Store, display: Display) -> Cell:
    with store.claim(cell) as free:
        if free:
            store.start_afresh(cell)
        else:
            display.say(f"{cell.title} is running in another suite, whose result will stand.")
    return cell.model_copy(update={"twins": ()})


def _check_devices(cells: list[Cell], runner: Runner) -> None:
    policy = runner.policy
    for wanted in {cell.settings["devices"] for cell in cells}:
        if wanted % policy.hosts:
            raise InputError(f"--hosts {policy.hosts} needs --set devices=N, a multiple of that.")
        if runner.is_on_the_device:
            found = runner.client.hardware.accelerators  # a CPU stands in for any number
            if 0 < found < wanted // policy.hosts:
                raise InputError(f"devices={wanted}, but this host has {found}.")
            if policy.jobs > 1:
                runner.client.split(policy.jobs, wanted)


def check_rows(request: Request, console: Console) -> dict[str, list[Verdict]]:
    """Show `lra check` of each row, and return its failures. The caller's JAX is never started."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Client()) as client:
        code = Code.of(request.mixers, request.plugins)
        place = Place(Path(scratch) / "log", client.hardware.tuned)

        def check(row: Row) -> list[Verdict]:
            console.print(Text(row.label, "bold"))
            given = request.given_settings("")
            row = request.resolve(row, "", int(given.get("max_length", USUAL["max_length"])))
            job = Check(place, code, row.parts, given | row.recipe)
            with client.exclusive(1):
                outcome = client.run(
                    job, on_message=lambda text: console.print(text, soft_wrap=True)
                )
            failures = outcome.result
            if failures is None:
                failures = [Verdict("finishing", outcome.reason)]
                console.print(verdict_text(failures[0]), soft_wrap=True)
            console.print()
            return failures

        return {row.label: check(row) for row in request.rows}
