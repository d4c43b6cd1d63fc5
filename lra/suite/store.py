"""A results folder: `records/` holds what has been measured, `cells/` the work towards it."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
import pydantic

from lra.common.errors import InputError
from lra.common.files import write_atomically
from lra.records import Record, read_record
from lra.suite.cell import Cell


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records = folder / "records"
        self._superseded = self._records / "superseded"

    def work_folder(self, cell: Cell) -> Path:
        """Its log, checkpoints and TensorBoard events."""
        return self.folder / "cells" / cell.id

    def log(self, cell: Cell) -> Path:
        return self.work_folder(cell) / "log.txt"

    def record_path(self, cell: Cell) -> Path:
        return self._records / f"{cell.id}.json"

    def enrol(self, cells: list[Cell]) -> int:
        """Make these cells the current version of their rows. Returns the records set aside.

        A record of other options or source under the same label is kept, out of the report's
        sight, and comes back if that version is asked for again.
        """
        self._records.mkdir(parents=True, exist_ok=True)
        (self.folder / "cells").mkdir(exist_ok=True)
        set_aside = 0
        with filelock.FileLock(self.folder / "cells" / "enrol.lock"):
            for row, version in {cell.row: cell.version for cell in cells}.items():
                for path in self._records.glob(f"{row}.*.json"):
                    if not path.name.startswith(f"{row}.{version}."):
                        self._move(path, self._superseded / path.name)
                        set_aside += 1
                for path in self._superseded.glob(f"{row}.{version}.*.json"):
                    if not (self._records / path.name).exists():
                        self._move(path, self._records / path.name)
                for path in self.folder.glob(f"cells/{row}.*/cell.json"):
                    if not path.parent.name.startswith(f"{row}.{version}."):
                        path.unlink()  # no longer planned; its checkpoints stay
            for cell in cells:
                write_atomically(
                    self.work_folder(cell) / "cell.json", cell.model_dump_json(indent=1)
                )
        return set_aside

    def cells(self) -> list[Cell]:
        """Every cell that a suite has planned here."""
        cells = []
        for path in sorted(self.folder.glob("cells/*/cell.json")):
            try:
                cells.append(Cell.model_validate_json(path.read_bytes()))
            except pydantic.ValidationError as error:
                raise InputError(f"{path}: damaged ({error.errors()[0]['msg']}).") from None
        return cells

    def record(self, cell: Cell) -> Record | None:
        """None if there is none, or a damaged one, which the next `save` sets aside."""
        with contextlib.suppress(InputError):
            return read_record(self.record_path(cell))
        return None

    def earlier_attempts(self, cell: Cell) -> Iterator[Record]:
        """The latest first."""
        for path in sorted(self._superseded.glob(f"attempts/{cell.id}.*.json"), reverse=True):
            with contextlib.suppress(InputError):
                yield read_record(path)

    def written_at(self, cell: Cell) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            return self.record_path(cell).stat().st_mtime_ns
        return None

    def save(self, cell: Cell, record: Record) -> None:
        path = self.record_path(cell)
        if path.exists():
            write_atomically(self._earlier_attempt(path), path.read_bytes())
        write_atomically(path, record.model_dump_json(indent=1) + "\n")

    @contextlib.contextmanager
    def claim(self, cell: Cell) -> Iterator[bool]:
        """Whether this process may run the cell. A claim cannot outlast its process."""
        lock = filelock.FileLock(self.work_folder(cell) / "lock")
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(blocking=False)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _move(self, path: Path, target: Path) -> None:
        target = self._earlier_attempt(path) if target.exists() else target
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)

    def _earlier_attempt(self, path: Path) -> Path:
        return self._superseded / "attempts" / f"{path.stem}.{time.time_ns()}.json"
