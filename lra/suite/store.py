"""A results folder: `records/` holds what has been measured, `cells/` the work towards it."""

import collections
import contextlib
import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock

from lra.cell import Cell, computation, joined_options, slot
from lra.common.errors import InputError
from lra.common.files import write_atomically
from lra.config.source import format1_hash
from lra.models import ATTENTIONS
from lra.records import Experiment, Record, read_record, read_stored, record_paths

Stored = dict[Path, Experiment]
_SUPERSEDED_PLAN = "cell.superseded.json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.records = folder / "records"
        self.superseded = self.records / "superseded"

    @property
    def trials(self) -> "Store":
        """Those of `--tune` are kept like any cells, but where no report takes them for results."""
        return Store(self.folder / "trials")

    def work_folder(self, cell: Experiment) -> Path:
        """Its plan, log, checkpoints and TensorBoard events."""
        return self.folder / "cells" / cell.id

    def log(self, cell: Cell) -> Path:
        return self.work_folder(cell) / "log.txt"

    def plan_path(self, cell: Experiment) -> Path:
        return self.work_folder(cell) / "cell.json"

    def plan_paths(self) -> list[Path]:
        return sorted(self.folder.glob("cells/*/cell.json"))

    def record_path(self, cell: Experiment) -> Path:
        return self.records / f"{cell.id}.json"

    def cells(self) -> list[Cell]:
        """Every cell that a suite has planned here."""
        return [read_stored(path, Cell) for path in self.plan_paths()]

    def record(self, cell: Cell) -> Record | None:
        """None if there is none, or a damaged one, which the next `save` sets aside."""
        with contextlib.suppress(InputError):
            return read_record(self.record_path(cell))
        return None

    def readable_records(self) -> Iterator[Record]:
        for path in record_paths(self.folder):
            with contextlib.suppress(InputError):
                yield read_record(path)

    def other_records(self, cell: Cell) -> Iterator[Record]:
        """Of the same computation: its earlier attempts, the latest first, and its twins'."""
        paths = sorted(self.superseded.glob(f"attempts/{cell.id}.*.json"), reverse=True)
        for path in [*paths, *(self.records / f"{twin}.json" for twin in cell.twins)]:
            with contextlib.suppress(InputError):
                yield read_record(path)

    def trained(self) -> list[tuple[Cell, Record]]:
        """The cells that have finished, and whose weights are still here."""
        return [
            (cell, record)
            for cell in self.cells()
            if (record := self.record(cell))
            and record.best_step is not None
            and any(self.work_folder(cell).glob("checkpoints/*"))
        ]

    def copy_weights(self, cell: Cell, work_folder: Path) -> None:
        """From a cell of the same computation and seed."""
        ours, theirs = self.work_folder(cell) / "checkpoints", work_folder / "checkpoints"
        if theirs.exists() and not ours.exists():
            partial = shutil.copytree(theirs, ours.with_suffix(".partial"), dirs_exist_ok=True)
            partial.rename(ours)

    def written_at(self, cell: Cell) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            return self.record_path(cell).stat().st_mtime_ns
        return None

    def save(self, record: Record) -> None:
        path = self.record_path(record)
        if path.exists():
            write_atomically(self.shelf("attempts", path), path.read_bytes())
        write(path, record)

    def start_afresh(self, cell: Cell) -> None:
        """Put all that is known of the cell where no suite looks. Its weights are kept."""
        attempts = self.superseded.glob(f"attempts/{cell.id}.*.json")
        for path in filter(Path.exists, [self.record_path(cell), *attempts]):
            self.move(path, self.shelf("rerun", path))
        checkpoints = self.work_folder(cell) / "checkpoints"
        if any(checkpoints.glob("*")):
            checkpoints.rename(checkpoints.with_name(f"before-rerun-{time.time_ns()}"))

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

    def move(self, path: Path, target: Path) -> None:
        target = self.shelf("attempts", path) if target.exists() else target
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)

    def shelf(self, name: str, record: Path) -> Path:
        return self.superseded / name / f"{record.stem}.{time.time_ns()}.json"


def write(path: Path, stored: Experiment) -> None:
    write_atomically(path, stored.model_dump_json(indent=1) + "\n")


def enrol(store: Store, cells: list[Cell], labels: Collection[str]) -> tuple[list[Cell], list[str]]:
    """The cells under the ids that they have here, and what the user has to be told.

    Cells are found by content, never by file name.
    `labels` are those that the user's files still define, whether or not they run now.
    """
    store.records.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(store.folder / "cells" / "enrol.lock"):
        stored = _read_all(store)
        _recognise_plugins(store, stored, cells)
        notes = _follow_renaming(store, stored, cells, labels)
        cells = _with_known_ids(cells, stored)
        notes += _set_aside_what_is_stale(store, stored, cells)
        for cell in cells:
            write(store.plan_path(cell), cell)
    return cells, notes


def _read_all(store: Store) -> Stored:
    """Current records first. An option that one predates has the default, as it then had."""
    records = [*sorted(store.records.glob("*.json")), *sorted(store.superseded.glob("*.json"))]
    stored: Stored = {}
    plans = [*store.plan_paths(), *sorted(store.folder.glob(f"cells/*/{_SUPERSEDED_PLAN}"))]
    for path in [*records, *plans]:
        with contextlib.suppress(InputError):  # a damaged one is the report's to name
            found = stored[path] = read_stored(
                path, Cell if path.name.startswith("cell.") else Record
            )
            names = found.attention.split("+")
            if all(name in ATTENTIONS for name in names):
                defaults = [(name, ATTENTIONS[name].resolve_options({})) for name in names]
                found.options = joined_options(defaults) | found.options
    return stored


def _recognise_plugins(store: Store, stored: Stored, cells: list[Cell]) -> None:
    """Format 1 had another hash for the same source."""
    versions = {name: cell.code[name] for cell in cells for name, _ in cell.parts}
    plugged = {name for name in versions if not ATTENTIONS[name].built_in}
    hashes = {(name, format1_hash(ATTENTIONS[name])): versions[name] for name in plugged}
    for path, found in stored.items():
        code = {name: hashes.get((name, old), old) for name, old in found.code.items()}
        if code != found.code:
            found.code = code
            _rewrite(store, path, found)


def _follow_renaming(
    store: Store, stored: Stored, cells: list[Cell], labels: Collection[str]
) -> list[str]:
    """A new variant takes over the very cells that it computes from a label that is gone."""

    def unlabelled(cell: Experiment) -> tuple[str, str]:
        return computation(cell), slot(cell.model_copy(update={"model": ""}))

    taken, notes = {slot(found) for found in stored.values()}, {}
    new_names = {
        unlabelled(cell): cell.model
        for cell in cells
        if slot(cell) not in taken and cell.model.partition(":")[0] != cell.attention
    }
    for path, found in stored.items():
        if found.model not in (*labels, found.attention) and (
            new := new_names.get(unlabelled(found))
        ):
            notes[found.model] = f"{found.model} is now called {new}."
            found.model = new
            _rewrite(store, path, found)
    return list(notes.values())


def _rewrite(store: Store, path: Path, found: Experiment) -> None:
    if isinstance(found, Record):
        write_atomically(store.shelf("renamed", path), path.read_bytes())
    write(path, found)


def _with_known_ids(cells: list[Cell], stored: Stored) -> list[Cell]:
    alike = collections.defaultdict(list)
    for found in stored.values():
        alike[computation(found), found.seed].append(found)
    taken, named = {found.id for found in stored.values()}, {}
    for cell in cells:
        others = alike[computation(cell), cell.seed]
        own = [other for other in others if slot(other) == slot(cell)]
        own.sort(key=lambda other: other.settings != cell.settings)
        free = (cell.named(attempt).id for attempt in range(len(taken) + 1))
        name = own[0].id if own else next(name for name in free if name not in taken)
        twins = tuple(dict.fromkeys(other.id for other in others if other.id != name))
        named[name] = cell.model_copy(update={"id": name, "twins": twins})
        others.append(named[name])
    return list(named.values())


def _set_aside_what_is_stale(store: Store, stored: Stored, cells: list[Cell]) -> list[str]:
    """It is kept, out of the report's sight, and comes back when its version is asked for."""
    versions = {name: version for cell in cells for name, version in cell.code.items()}
    shown = {slot(cell): computation(cell) for cell in cells}
    occupants = dict(shown)
    stale: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for path, found in stored.items():
        if (found.kind, found.preset) != (cells[0].kind, cells[0].preset):
            continue
        current, aside = store.records / path.name, store.superseded / path.name
        if isinstance(found, Cell):  # its checkpoints stay where they are
            current, aside = store.plan_path(found), path.with_name(_SUPERSEDED_PLAN)
        why = _why_stale(found, versions, shown)
        if why and path == current:
            store.move(path, aside)
            if isinstance(found, Record):
                stale[why][found.title] = None
        elif not why and (path == current or found.code.items() <= versions.items()):
            fits = occupants.setdefault(slot(found), computation(found)) == computation(found)
            if fits and not current.exists():
                store.move(path, current)
    return [
        f"Out of date, because {why}: {'; '.join(titles)}. Kept in {store.superseded}."
        for why, titles in stale.items()
    ]


def _why_stale(found: Experiment, versions: dict[str, str], shown: dict[str, str]) -> str:
    for name, old in found.code.items():
        if (new := versions.get(name, old)) != old:
            if old.isdigit() and new.isdigit() and len(old + new) < 8:
                return f"{name} was at version {old} and is now at {new}"
            return f"the source of {name} has changed"
    if shown.get(slot(found), computation(found)) != computation(found):
        return "the same label now has other options or another recipe"
    return ""
