"""One suite on several hosts. The first decides what runs and keeps the records; the others follow.

They talk over the port after the coordinator's, in JSON lines that only name a planned cell.
"""

import contextlib
import dataclasses
import json
import select
import socket
import time
from collections.abc import Callable, Iterator

from lra.common.errors import InputError
from lra.suite.cell import Cell
from lra.suite.job import Hosts, Job
from lra.suite.supervisor import Policy, Supervisor

_MEETING_SECONDS = 600


def hosts_of(policy: Policy) -> Hosts | None:
    if policy.hosts == 1 and policy.coordinator is None and not policy.host_index:
        return None
    if policy.coordinator is None or policy.hosts < 2 or policy.host_index >= policy.hosts:
        raise InputError(
            "Several hosts need --coordinator HOST:PORT, --hosts N, and a --host-index below N."
        )
    if policy.jobs > 1 or policy.executor != "local":
        raise InputError("--hosts cannot be combined with --jobs or --executor.")
    return Hosts(policy.coordinator, policy.hosts, policy.host_index)


def _address(hosts: Hosts) -> tuple[str, int]:
    name, _, port = hosts.coordinator.rpartition(":")
    return name, int(port) + 1


@contextlib.contextmanager
def lead(hosts: Hosts) -> Iterator[Callable[[Job], Job]]:
    """Wait for the others, and give the function that tells them of each job."""
    with contextlib.ExitStack() as open_sockets:
        server = open_sockets.enter_context(socket.create_server(_address(hosts)))
        server.settimeout(_MEETING_SECONDS)
        try:
            others = [
                open_sockets.enter_context(server.accept()[0]) for _ in range(hosts.count - 1)
            ]
        except TimeoutError:
            raise InputError(f"Not all {hosts.count} hosts joined within ten minutes.") from None

        def announce(job: Job) -> Job:
            order = [job.action, job.cell and job.cell.id, job.micro_batch]
            for other in others:
                if select.select([other], [], [], 0)[0]:  # they never write, so it has closed
                    raise InputError("Another host has left the suite; see its output.")
                other.sendall(json.dumps(order).encode() + b"\n")
            return dataclasses.replace(job, hosts=hosts)

        yield announce


def follow(hosts: Hosts, cells: list[Cell], supervisor: Supervisor) -> None:
    planned = {cell.id: cell for cell in cells}
    with _join(hosts) as leader, leader.makefile("rb", buffering=0) as orders:
        while line := orders.readline(4096):
            action, name, micro_batch = json.loads(line)
            if name not in planned or action not in ("train", "time_training", "time_inference"):
                raise InputError(f"The first host runs {name}, which this host has not planned.")
            log = supervisor.store.log(planned[name]).with_name(f"log-host{hosts.index}.txt")
            job = supervisor.job(action, planned[name], log, micro_batch=micro_batch, hosts=hosts)
            # The next order, or the end of them, means that the first host is done with this one.
            supervisor.station.run(job, abandon=lambda: bool(select.select([leader], [], [], 0)[0]))


def _join(hosts: Hosts) -> socket.socket:
    deadline = time.monotonic() + _MEETING_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(_address(hosts))
        time.sleep(0.5)
    raise InputError(f"The first host did not answer at {hosts.coordinator} within ten minutes.")
