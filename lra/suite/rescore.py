"""Scoring saved weights again, in a new process, against what the record says."""

from pathlib import Path

from rich.console import Console
from rich.text import Text

from lra.common.errors import InputError
from lra.config.request import Request
from lra.models import ATTENTIONS
from lra.suite.cell import Cell
from lra.suite.run import supervising
from lra.suite.source import source_hash
from lra.suite.store import Store
from lra.suite.supervisor import Policy
from lra.tasks import ensure_prepared, open_dataset


def rescore(
    folder: Path,
    wanted: dict[str, list | None],
    request: Request,
    data_dir: Path | None,
    console: Console,
) -> bool:
    """Whether each accuracy came out as recorded. `wanted` filters by task, model and seed."""
    store = Store(folder)
    finished = [
        (cell, record)
        for cell in store.cells()
        if all(values is None or getattr(cell, key) in values for key, values in wanted.items())
        and (record := store.record(cell))
        and record.accuracy is not None
    ]
    if not finished:
        raise InputError(f"{folder} holds no such trained cell with its checkpoint.")
    for cell, _ in finished:
        if cell.attention not in ATTENTIONS:
            raise InputError(f"{cell.attention} is a plug-in: name its file with --plugin.")
    agreed = True
    with supervising([c for c, _ in finished], request.plugins, folder, Policy()) as supervisor:
        for cell, record in finished:
            # The weights do not depend on how many devices trained them.
            cell = _with_its_data(cell, data_dir)
            log = store.log(cell)
            cell = cell.model_copy(
                update={"settings": cell.settings.model_copy(update={"devices": 1})}
            )
            job = supervisor.job("rescore", cell, log, micro_batch=record.micro_batch)
            with supervisor.station.exclusive(1, lambda: None):
                outcome = supervisor.station.run(job)
            accuracy = outcome.fields.get("accuracy")
            agreed &= accuracy == record.accuracy
            if accuracy is None:
                verdict = f"{outcome.status}: {outcome.reason}"
            elif accuracy == record.accuracy:
                verdict = f"accuracy {accuracy:.2%}, as recorded"
            else:
                verdict = f"accuracy {accuracy:.2%}, but {record.accuracy:.2%} was recorded"
            if source_hash(ATTENTIONS[cell.attention]) != cell.source_hash:
                verdict += " (its source has changed since)"
            console.print(Text(f"{cell.title}: {verdict}"), soft_wrap=True)
    return agreed


def _with_its_data(cell: Cell, data_dir: Path | None) -> Cell:
    path, length = cell.data_path, cell.settings.max_length
    if path is None or not path.exists():
        offline = cell.data is not None and cell.data.source == "synthetic"
        path = ensure_prepared(
            cell.task, cell.task_options, data_dir, max_length=length, offline=offline
        )
    if cell.data is None or open_dataset(path, length).fingerprint != cell.data.fingerprint:
        raise InputError(f"{cell.title} was trained on other {cell.task} data than is prepared.")
    return cell.model_copy(update={"data_path": path})
