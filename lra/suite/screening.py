"""What keeps a cell from running: a leak, the lack of a causal form, or an unfinished trial."""

import json

from lra.cell import Cell
from lra.check.stack import USUAL
from lra.common.errors import CheckFailed
from lra.common.settings import Architecture
from lra.models import ATTENTIONS
from lra.models.core.encoder import Part
from lra.suite.progress import Display
from lra.suite.runner import Runner
from lra.suite.tuning import undecided
from lra.training.objectives import objective_for
from lra.workers.jobs import Outcome, Screen

Screened = dict[str, Outcome]  # by all that a check depends on, so that none is repeated


def screen(cells: list[Cell], runner: Runner, display: Display, known: Screened) -> list[Cell]:
    """The cells that may run. A leak stops the suite; any other obstacle costs its own cells."""
    allowed, refused = [], []
    for cell in cells:
        obstacle = lacks_causal_form(cell)
        is_built_in = all(ATTENTIONS[name].built_in for name, _ in cell.parts)
        if waiting := undecided(cell):
            refused.append((cell, waiting))
        elif not obstacle and (is_built_in or runner.policy.skip_check or cell.kind == "speed"):
            allowed.append(cell)
        elif not runner.policy.rerun and runner.finished(cell):
            display.skip()
        elif obstacle := obstacle or _failure_to_check(cell, runner, display, known):
            refused.append((cell, obstacle))
        else:
            allowed.append(cell)
    for cell, obstacle in refused:
        display.finish(runner.save(cell, obstacle, ran=False), runner.store.log(cell))
    return allowed


def lacks_causal_form(cell: Cell) -> Outcome | None:
    parts = zip(cell.parts, Part.named(cell.parts), strict=True)
    ahead = [name for (name, _), part in parts if part.looks_ahead]
    if ahead and objective_for(cell.inputs).needs_causal:
        return Outcome("unsupported", f"{ahead[0]} has no causal form")
    return None


def _failure_to_check(
    cell: Cell, runner: Runner, display: Display, known: Screened
) -> Outcome | None:
    shapes = [cell.own_settings[key] for key in (*Architecture.model_fields, "max_length", "dtype")]
    key = json.dumps(
        [cell.attention, cell.options, shapes, cell.inputs.segments, cell.inputs.objective]
    )
    if key not in known:
        display.say(f"Checking that {cell.attention} sees only what it may, as on {cell.task} ...")
        known[key] = _check(cell, runner)
    outcome = known[key]
    if outcome.result:
        raise CheckFailed(
            f"{cell.model} breaks the attention contract, so its results would be wrong.\n"
            + "".join(f"  {failure}\n" for failure in outcome.result)
            + f"See `lra check {cell.attention}`, or pass --skip-check to train it anyway."
        )
    if outcome.status == "ok":
        return None
    # Not `oom`, even if it was: that would be a finding about a size that was never tried.
    reason = f"in the check before training: {outcome.reason}"
    return Outcome("timeout" if outcome.status == "timeout" else "error", reason)


def _check(cell: Cell, runner: Runner) -> Outcome[list[str]]:
    with runner.client.exclusive(1):
        outcome = runner.client.run(runner.job(Screen, cell), runner.policy.timeout)
        if not outcome.lacked_memory:
            return outcome
        # Whether the cell fits is for training to find, perhaps in smaller micro-batches.
        shorter = cell.settings | {"max_length": min(cell.length, USUAL["max_length"])}
        job = runner.job(Screen, cell.model_copy(update={"settings": shorter}), micro_batch=1)
        return runner.client.run(job, runner.policy.timeout)
