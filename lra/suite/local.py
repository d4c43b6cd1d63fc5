"""Runs cells on this machine: one at a time on each station."""

import collections
import contextlib
import dataclasses
import functools

from lra.suite.cell import Cell
from lra.suite.progress import Display
from lra.suite.station import Stopped
from lra.suite.stopping import run_stoppably
from lra.suite.supervisor import Supervisor


def run_locally(
    cells: list[Cell], supervisors: list[Supervisor], display: Display, *, shared: bool = True
) -> None:
    """`shared` is false where a scheduler has given this process a device of its own."""
    store = supervisors[0].store
    found = {cell.id: store.written_at(cell) for cell in cells}
    queue = collections.deque(cells)

    @functools.cache
    def say_once(message: str) -> None:
        display.say(message)

    def settle(supervisor: Supervisor, cell: Cell) -> None:
        record = store.record(cell)
        # A record that has appeared since the start is another suite's answer, whatever it says.
        is_new = store.written_at(cell) != found[cell.id]
        if record and (
            is_new or supervisor.still_holds(cell, record) or supervisor.reinstate(cell)
        ):
            display.skip()
            return
        turn = supervisor.station.exclusive(
            cell.settings.devices,
            lambda: say_once("Taking turns on the device with another suite."),
        )
        with turn if shared else contextlib.nullcontext():
            move, end = display.begin(cell)
            record = dataclasses.replace(supervisor, on_step=move).run(cell)
            end()
        display.finish(cell, record, store.log(cell))

    def serve(supervisor: Supervisor) -> None:
        while not supervisor.station.stop.is_set():
            try:
                cell = queue.popleft()
            except IndexError:
                return
            with store.claim(cell) as mine:
                if mine:
                    settle(supervisor, cell)
                    continue
            queue.append(cell)  # another suite has it: look again later
            supervisor.station.stop.wait(0.2)
        raise Stopped

    run_stoppably([functools.partial(serve, s) for s in supervisors], supervisors[0].station.stop)
