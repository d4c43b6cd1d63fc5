"""A suite's plan and each cell's predicted memory, from compiling alone."""

import tempfile
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lra.config.request import Request
from lra.suite.job import Outcome
from lra.suite.plan import plan
from lra.suite.run import supervising
from lra.suite.supervisor import Policy
from lra.tasks import missing_data


def dry_run(request: Request, policy: Policy, data_dir: Path | None, console: Console) -> bool:
    """Prepares no data and writes no result. Returns whether every cell compiled."""
    cells = plan(request, prepare=False)
    names = ("Cell", "Length", "Steps", "Batch", "Micro-batch", "Predicted memory")
    table = Table(*(Column(name, overflow="fold") for name in names), box=None)
    outcomes: dict[str, Outcome] = {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        supervising(cells, request.plugins, Path(scratch), policy) as supervisor,
        console.status("Compiling") as status,
    ):
        for cell in cells:
            if cell.row not in outcomes:  # seeds share a program
                status.update(Text(f"Compiling {cell.title}"))
                job = supervisor.job("predict", cell, Path(scratch) / "log")
                outcomes[cell.row] = supervisor.station.run(job, policy.timeout)
            outcome, settings = outcomes[cell.row], cell.settings
            memory = f"{outcome.status}: {outcome.reason}"
            if (needed := outcome.fields.get("peak_memory_bytes")) is not None:
                memory = f"{needed / 1e6:,.0f} MB" + " (OOM)" * (needed > supervisor.memory_limit)
            steps = settings.steps if cell.kind == "train" else "-"
            sizes = (settings.max_length, steps, settings.batch_size)
            micro_batch = outcome.fields.get("micro_batch", "-")
            table.add_row(*(Text(str(part)) for part in (cell.title, *sizes, micro_batch, memory)))
        device, limit = supervisor.station.hardware.device.name, supervisor.memory_limit
    console.print(table)
    summary = f"{len(cells)} cell(s) on {device}, with a limit of {limit / 1e6:,.0f} MB."
    console.print(Text(summary))
    for task in request.tasks if request.kind == "train" else ():
        options, offline = request.task_options(task), request.preset.offline
        if message := missing_data(task, options, data_dir, offline=offline):
            console.print(Text(message))
    return all(outcome.status in ("ok", "oom") for outcome in outcomes.values())
