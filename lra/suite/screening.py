"""The padding and batch checks that a plug-in has to pass before it is trained."""

import json

from lra.common.built_in import BUILT_IN_MODELS
from lra.common.errors import CheckFailed
from lra.suite.cell import Cell
from lra.suite.job import Outcome
from lra.suite.progress import Display
from lra.suite.supervisor import Supervisor


def screen_plugins(cells: list[Cell], supervisor: Supervisor, display: Display) -> list[Cell]:
    """The cells that may run. A leak stops the suite; a plug-in that breaks costs its own cells."""
    outcomes: dict[str, Outcome] = {}
    passed: list[Cell] = []
    broken: list[Cell] = []
    for cell in cells:
        record = supervisor.store.record(cell)
        is_done = record is not None and record.status == "ok"
        if cell.kind == "speed" or cell.attention in BUILT_IN_MODELS or is_done:
            passed.append(cell)
            continue
        key = json.dumps([cell.attention, cell.options])
        if key not in outcomes:
            display.say(f"Checking that {cell.model} ignores padding and other examples ...")
            with supervisor.station.exclusive(1, lambda: None):
                job = supervisor.job("check", cell)
                outcomes[key] = supervisor.station.run(job, supervisor.policy.timeout)
        outcome = outcomes[key]
        if failures := outcome.fields.get("failures"):
            raise CheckFailed(
                f"{cell.model} breaks the attention contract, so its results would be wrong.\n"
                + "".join(f"  {failure}\n" for failure in failures)
                + f"See `lra check {cell.attention}`, or pass --skip-check to train it anyway."
            )
        (passed if outcome.status == "ok" else broken).append(cell)
    for cell in broken:
        outcome = outcomes[json.dumps([cell.attention, cell.options])]
        # Not `oom`, even if it was: that would be a finding about a size that was never tried.
        failure = Outcome("timeout" if outcome.status == "timeout" else "error")
        failure.reason = f"in the check before training: {outcome.reason}"
        display.finish(cell, supervisor.save(cell, failure), supervisor.store.log(cell))
    return passed
