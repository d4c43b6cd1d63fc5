"""A suite's plan and each cell's predicted memory, from compiling alone."""

import tempfile
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lra.cell import computation
from lra.commands import running
from lra.config.request import Request
from lra.suite import tuning
from lra.suite.plan import Plan, missing_messages
from lra.suite.policy import Policy
from lra.suite.screening import lacks_causal_form
from lra.training import absent_gpu
from lra.workers.jobs import Code, Outcome, Predict, PredictOnGpu


def dry_run(
    request: Request, policy: Policy, data_dir: Path | None, console: Console, *, on_h100: bool
) -> bool:
    """Prepares no data and writes no result. Returns whether every cell compiled."""
    planned = Plan(request)
    if on_h100:
        absent_gpu.require_compiler()
    planned.match_sizes()
    cells = planned.cells([tuning.SEED] if request.is_tuned else request.seeds)
    cells = [tuning.as_trial(cell) if cell.tuning else cell for cell in cells]
    names = ("Cell", "Length", "Steps", "Batch", "Micro-batch", "Compiled memory")
    table = Table(*(Column(name, overflow="fold") for name in names), box=None)
    outcomes: dict[str, Outcome[int]] = {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(Code.of(request.mixers, request.plugins), Path(scratch), policy) as runner,
        console.status("Compiling") as status,
    ):
        device, limit = runner.client.hardware.device.name, runner.memory_limit
        if on_h100:
            device, room = absent_gpu.NAME, absent_gpu.USABLE_BYTES
            limit = min(policy.memory_limit or room, room)
        for cell in cells:
            if (key := computation(cell)) not in outcomes:  # seeds share a program
                status.update(Text(f"Compiling {cell.title}"))
                job = runner.job(
                    PredictOnGpu if on_h100 else Predict, cell, log=Path(scratch) / "log"
                )
                outcomes[key] = lacks_causal_form(cell) or runner.client.run(job, policy.timeout)
            outcome, settings = outcomes[key], cell.own
            memory = f"{outcome.status}: {outcome.reason}"
            if outcome.result is not None:
                memory = f"{outcome.result / 1e6:,.0f} MB" + " (OOM)" * (outcome.result > limit)
            steps = settings.steps if cell.kind == "train" else "-"
            sizes = (cell.length, steps, settings.batch_size, outcome.facts.micro_batch or "-")
            table.add_row(*(Text(str(part)) for part in (cell.title, *sizes, memory)))
    console.print(table)
    count = f"{len(cells)} {'trial' if request.is_tuned else 'cell'}(s)"
    console.print(Text(f"{count} on {device}, with a limit of {limit / 1e6:,.0f} MB."))
    if on_h100:
        console.print("Compiled, not measured: cuDNN and autotuning will change these figures.")
    for message in missing_messages(request, data_dir) if request.kind == "train" else ():
        console.print(Text(message))
    return not {outcome.status for outcome in outcomes.values()} & {"error", "timeout"}
