"""Read the records of results folders, and name those that cannot be used."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lra.common.errors import InputError
from lra.records import Record, read_record, record_paths


@dataclass
class Folder:
    name: str
    records: list[Record] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)  # each with what is wrong


def check_folders(paths: Sequence[Path]) -> None:
    if not paths:
        raise InputError("Name at least one results folder.")
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path}: no such folder.")
        if not record_paths(path):
            raise InputError(
                f"{path}: no records/*.json here. Name a folder that `lra run` or `lra speed` "
                "wrote."
            )


def load_folders(paths: Sequence[Path]) -> list[Folder]:
    folders = [_load(path) for path in paths]
    if not any(folder.records for folder in folders):
        problems = [f"{path}: {why}" for folder in folders for path, why in folder.skipped.items()]
        raise InputError("\n  ".join(["No record could be read.", *problems]))
    return folders


def _load(path: Path) -> Folder:
    folder = Folder(path.resolve().name)
    for file in record_paths(path):
        try:
            folder.records.append(_usable(read_record(file)))
        except InputError as error:
            folder.skipped[file] = str(error).removeprefix(f"{file}: ")
    return folder


def _usable(record: Record) -> Record:
    """Refuse a record that fits the format, but from which no true figure can be worked out."""
    counts = {"length": record.length, "settings.batch_size": record.settings.get("batch_size")}
    if record.data:
        counts["data.num_classes"] = record.data.num_classes
    for name in ("peak_memory_bytes", "eval_peak_memory_bytes", "base_parameters"):
        if getattr(record, name) is not None:
            counts[name] = getattr(record, name)
    for name, count in counts.items():
        if not isinstance(count, int) or count <= 0:
            raise InputError(f"damaged record ({name}: should be a positive whole number).")
    for name, value in (dict(record) | counts).items():
        if isinstance(value, int) and abs(value) >= 2**63:
            raise InputError(f"damaged record ({name}: too large).")
    if record.data and not all(0 <= share <= 1 for share in record.data.shortcuts.values()):
        raise InputError("damaged record (data.shortcuts: should be between 0 and 1).")
    if record.kind == "train":
        needed = ["data", "accuracy", "test_examples"] if record.status == "ok" else ["data"]
        for name in needed:
            if getattr(record, name) is None:
                raise InputError(f"damaged record ({name}: missing).")
    return record
