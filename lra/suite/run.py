"""A whole suite: plan the cells, run those that are not done, and report."""

import contextlib
import errno
import threading
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from lra.common.errors import InputError
from lra.config.request import Request
from lra.records import Record
from lra.suite.cell import Cell
from lra.suite.hosts import follow, hosts_of, lead
from lra.suite.job import Code
from lra.suite.local import run_locally
from lra.suite.plan import plan
from lra.suite.progress import Display
from lra.suite.screening import screen_plugins
from lra.suite.slurm import require_slurm, run_on_slurm
from lra.suite.station import Station
from lra.suite.stopping import terminate_as_interrupt
from lra.suite.store import Store
from lra.suite.supervisor import Policy, Supervisor


def default_folder(request: Request) -> Path:
    return Path("results", f"{'run' if request.kind == 'train' else 'speed'}-{request.preset.name}")


@contextlib.contextmanager
def supervising(
    cells: list[Cell], plugins: list[Path], folder: Path, policy: Policy
) -> Iterator[Supervisor]:
    code = Code.of(list({cell.attention for cell in cells}), plugins)
    with terminate_as_interrupt(), contextlib.closing(Station(threading.Event())) as station:
        yield Supervisor(Store(folder), station, code, policy)


def run_suite(
    request: Request, policy: Policy, out: Path | None, data_dir: Path | None, console: Console
) -> list[Record]:
    """The records of the request's cells. A host that only follows returns none."""
    hosts = hosts_of(policy)
    if policy.executor == "slurm":
        require_slurm()
    folder = out or default_folder(request)
    with terminate_as_interrupt():
        cells = plan(request, data_dir)
    try:
        with supervising(cells, request.plugins, folder, policy) as supervisor:
            _check_devices(cells, supervisor)
            if hosts and hosts.index:
                follow(hosts, cells, supervisor)
                return []
            with lead(hosts) if hosts else contextlib.nullcontext(supervisor.announce) as announce:
                supervisor.announce = announce
                _execute(cells, supervisor, Display(console, len(cells)))

        from lra.report import write_report  # pandas and Matplotlib take a second to load

        write_report([folder], console=console)
        console.print(f"Report: {folder / 'report.html'}", markup=False, soft_wrap=True)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"No space is left for {folder}. Finished cells are safe: free some space and run the "
            "same command again."
        ) from error
    return [record for cell in cells if (record := supervisor.store.record(cell))]


def _check_devices(cells: list[Cell], supervisor: Supervisor) -> None:
    policy = supervisor.policy
    for wanted in {cell.settings.devices for cell in cells}:
        if wanted % policy.hosts:
            raise InputError(f"--hosts {policy.hosts} needs --set devices=N, a multiple of that.")
        if policy.executor == "local":
            found = supervisor.station.hardware.accelerators  # a CPU stands in for any number
            if 0 < found < wanted // policy.hosts:
                raise InputError(f"devices={wanted}, but this host has {found}.")


def _execute(cells: list[Cell], supervisor: Supervisor, display: Display) -> None:
    policy = supervisor.policy
    stations = []
    if policy.executor == "local" and policy.jobs > 1:
        stations = supervisor.station.split(policy.jobs, max(c.settings.devices for c in cells))
    if set_aside := supervisor.store.enrol(cells):
        display.say(
            f"{set_aside} record(s) of other options or source under the same label moved to "
            f"{supervisor.store.folder / 'records/superseded'}."
        )
    if not display.console.is_terminal:  # without bars, a log would be empty until a cell ends
        display.say(f"Running {len(cells)} cell(s) into {supervisor.store.folder}.")
    if not policy.skip_check:
        cells = screen_plugins(cells, supervisor, display)
    with display.bars, contextlib.ExitStack() as stack:
        for station in stations:
            stack.callback(station.close)
        if policy.executor == "slurm":
            run_on_slurm(cells, supervisor, display)
        else:
            each = [Supervisor(supervisor.store, s, supervisor.code, policy) for s in stations]
            run_locally(cells, each or [supervisor], display)
    display.close()
