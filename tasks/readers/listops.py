"""The official ListOps files: reading them, and writing them."""

import csv
from pathlib import Path

from lra.common.errors import InputError
from lra.tasks.core.dataset import Dataset
from lra.tasks.core.expressions import evaluate, listops_contents, official_form, parse
from lra.tasks.core.manifest import Contents
from lra.tasks.core.writer import Writer
from lra.tasks.readers.sources import Member
from lra.tasks.readers.split_files import read_split_files
from lra.tasks.readers.tables import class_number, rows

FILES = ("basic_train.tsv", "basic_val.tsv", "basic_test.tsv")
COLUMNS = ("Source", "Target")
RELEASE_COUNTS = (96_000, 2_000, 2_000)
_TOKENS_PER_CHECK = 2**18


def read_listops(writer: Writer, source: Path) -> Contents:
    home = read_split_files(writer, source, FILES, lambda file, split: _read(writer, file, split))
    released = writer.counts() == RELEASE_COUNTS and home.endswith("listops-1000/")
    return listops_contents("LRA release" if released else "ListOps-format files")


def _read(writer: Writer, member: Member, split: str) -> None:
    unchecked: list[tuple[str, bytes, int]] = []
    tokens_unchecked = 0
    for where, (text, target) in rows(member, COLUMNS, is_record=_is_record):
        try:
            tokens = parse(text)
        except ValueError as error:
            raise InputError(f"{where}: {error}.") from None
        label = class_number(target, 10, where)
        writer.add(split, label, tokens)
        unchecked.append((where, tokens, label))
        tokens_unchecked += len(tokens)
        if tokens_unchecked > _TOKENS_PER_CHECK:
            _check_labels(unchecked)
            unchecked, tokens_unchecked = [], 0
    if unchecked:
        _check_labels(unchecked)


def _is_record(cells: list[str]) -> bool:
    return cells[0].startswith(("(", "[")) or cells[0].isdecimal()


def _check_labels(examples: list[tuple[str, bytes, int]]) -> None:
    values = evaluate([tokens for _, tokens, _ in examples])
    for (where, _, label), value in zip(examples, values, strict=True):
        if label != value:
            raise InputError(f"{where}: the label is {label}, but the expression gives {value}.")


def export_listops(dataset: Dataset, folder: Path) -> list[Path]:
    """Write the three files. They get their names only once all are complete."""
    targets = [folder / name for name in FILES]
    if existing := next(filter(Path.exists, targets), None):
        raise InputError(f"{existing} exists already. Remove it, or choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    partials = [target.with_name(f".{target.name}.partial") for target in targets]
    try:
        for partial, split in zip(partials, dataset.splits.values(), strict=True):
            with partial.open("w", encoding="ascii", newline="") as file:
                table = csv.writer(file, delimiter="\t")
                table.writerow(COLUMNS)
                for index, label in enumerate(split.labels):
                    table.writerow([official_form(split.document(index).tobytes()), label])
        return [partial.rename(target) for partial, target in zip(partials, targets, strict=True)]
    finally:
        for partial in partials:
            partial.unlink(missing_ok=True)
