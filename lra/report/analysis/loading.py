"""Read what a report starts from: the records, and which experiments the last report held."""

import contextlib
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lra.common.errors import InputError
from lra.common.settings import DEFAULTS
from lra.records import Record, read_record, record_paths
from lra.report.analysis.comparison import device_name, shared_settings
from lra.report.document import printable, shown_setting


@dataclass
class Folder:
    name: str
    records: list[Record] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)  # each with what is wrong


@dataclass
class EarlierSection:
    """A section of the last report, as its protocol table describes it."""

    number: int
    caption: str
    columns: dict[str, dict[str, str]]  # by heading, the settings as printed

    def held(self, record: Record) -> bool:
        facts = [f"Preset {record.preset}"]
        settings, title = shared_settings(record), printable(record.task_facts.title)
        if record.data:
            settings["data fingerprint"] = record.data.fingerprint[:8]
        else:
            facts.append(f"Device: {device_name(record)}")
            title, settings["max_length"] = "Value", None  # one column stands for all lengths
        if not all(re.search(re.escape(printable(f)) + "[.:]( |$)", self.caption) for f in facts):
            return False
        return any(
            heading.startswith(title)
            and all(
                column.get(key, shown_setting(DEFAULTS.get(key))) == shown_setting(value)
                for key, value in settings.items()
            )
            for heading, column in self.columns.items()
        )


def earlier_sections(out: Path) -> list[EarlierSection]:
    """A file that is no protocol table of ours matches no record."""
    sections = []
    for path in sorted((out / "tables").glob("*protocol*.csv")):
        found = re.fullmatch(r"(?:speed-)?protocol(?:-([1-9][0-9]{0,3}))?", path.stem)
        with contextlib.suppress(OSError, ValueError, LookupError, csv.Error):
            if found and path.is_file():
                headings, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
                columns = {
                    heading: {row[0]: row[position] for row in rows}
                    for position, heading in enumerate(headings[1:-1], 1)
                }
                sections.append(EarlierSection(int(found[1] or 1), rows[0][-1], columns))
    return sections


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
    counts = {f"settings.{key}": record.settings.get(key) for key in ("max_length", "batch_size")}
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
    if record.kind == "train":
        _check_scores(record)
    return record


def _check_scores(record: Record) -> None:
    if record.is_trial:
        raise InputError("a trial, which has no test score. Report on the folder above.")
    if record.test and record.test.per_example:
        try:
            if len(record.test.per_example.results().sums) != record.test.examples:
                raise ValueError("not one for each example")
        except ValueError as error:
            raise InputError(f"damaged record (test.per_example: {error}).") from None
    if (tuning := record.tuning) and not (
        tuning.chosen in [trial.values for trial in tuning.trials]
        and all(trial.values.keys() == tuning.chosen.keys() for trial in tuning.trials)
        and all(record.metric.name in t.validation for t in tuning.trials if t.validation)
    ):
        raise InputError("damaged record (tuning: the trials do not fit the choice).")
    if record.data is None or (record.status == "ok" and record.test is None):
        raise InputError(f"damaged record ({'test' if record.data else 'data'}: missing).")
    name = record.metric.name
    values = list(record.data.shortcuts.values())
    for score in filter(None, [record.test, *record.at_lengths.values()]):
        if name not in score.values or not score.examples <= score.targets < 2**63:
            raise InputError(f"damaged record (a score lacks {name}, or its counts are wrong).")
        values += [score.values[name], *(band.value for band in score.by_distance)]
    if record.metric.is_share and not all(0 <= value <= 1 for value in values):
        raise InputError(f"damaged record ({name}: should be between 0 and 1).")
