"""What a finished cell needs in order to be used again: its code, and its data."""

from pathlib import Path

from lra.cell import Cell
from lra.common.errors import InputError
from lra.config.archive import folder_of
from lra.models import ATTENTIONS
from lra.suite.plan import code_of
from lra.tasks import ensure_prepared, open_dataset


def require_mixers(cell: Cell, results: Path, flag: str) -> None:
    """A results folder may be anyone's, so the source in it is only run when the user names it."""
    for name, _ in cell.parts:
        if name not in ATTENTIONS:
            raise InputError(
                f"{name} is a plug-in: name its file with {flag}.{kept_source(cell, name, results)}"
            )


def kept_source(cell: Cell, name: str, results: Path) -> str:
    """A sentence that says where it is, if it is there."""
    folder = folder_of(results, name, cell.code[name])
    return f" The source that it was trained with is in {folder}." * folder.is_dir()


def changed_code(cell: Cell) -> list[str]:
    now = code_of(name for name, _ in cell.parts)
    return [name for name, version in now.items() if cell.code.get(name) != version]


def with_its_data(cell: Cell, data_dir: Path | None) -> Cell:
    assert cell.data
    path = cell.data_path
    if path is None or not path.exists():
        options, offline = cell.data.options or {}, cell.data.source == "synthetic"
        path = ensure_prepared(
            cell.task, options, data_dir, max_length=cell.length, offline=offline
        )
    dataset = open_dataset(path, cell.length)
    dataset.verify()
    if dataset.fingerprint != cell.data.fingerprint:
        raise InputError(f"{cell.title} was trained on other {cell.task} data than is prepared.")
    return cell.model_copy(update={"data_path": path})
