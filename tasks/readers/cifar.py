"""CIFAR-10 (Krizhevsky, 2009): its binary batches, class folders, or what TFDS prepared."""

import re
from pathlib import Path

import numpy as np

from lra.common.errors import InputError
from lra.tasks.core.manifest import Contents, image_contents
from lra.tasks.core.writer import Writer
from lra.tasks.readers import tfds
from lra.tasks.readers.class_folders import WITH_SPLITS, ClassFolders
from lra.tasks.readers.pictures import MAX_UNREADABLE, grey
from lra.tasks.readers.sources import Member, read_files

TFDS_NAME = "cifar10"
SIDE = 32
CLASSES = [
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
]
RELEASE_COUNTS = (50_000, 0, 10_000)
_RECORD_BYTES = 1 + 3 * SIDE * SIDE
_BATCH = r"(?P<batch>data_batch_\d+|test_batch)(?P<binary>\.bin)?"


def read_cifar(writer: Writer, source: Path) -> Contents:
    folders = ClassFolders(writer, SIDE, resize=False)
    classes = CLASSES
    if prepared := tfds.find_in(source, TFDS_NAME):
        classes = tfds.read_tfds(writer, prepared, side=SIDE).class_names
    elif _read_files(writer, source, folders) == "folders":
        classes = folders.finish(source)
    if not writer.count("train") or not writer.count("test"):
        raise InputError(f"{source}: CIFAR-10 needs both its training and its test images.")
    complete = len(classes) == len(CLASSES) and all(
        (1 - MAX_UNREADABLE) * full <= count <= full
        for count, full in zip(writer.counts(), RELEASE_COUNTS, strict=True)
    )
    name = "CIFAR-10" if complete else "CIFAR-format files"
    return image_contents(f"{name} (JPEG copy)" if folders.has_jpeg else name, classes, SIDE)


def _read_files(writer: Writer, source: Path, folders: ClassFolders) -> str:
    """Read the source, and return the form that it has."""
    forms: set[str] = set()

    def restart() -> None:
        folders.restart()
        forms.clear()

    def read(member: Member, match: re.Match[str]) -> None:
        forms.add("batches" if match["batch"] else "folders")
        if len(forms) > 1:
            raise InputError(f"{source} holds both batch files and class folders. Give only one.")
        if not match["batch"]:
            folders.read(member, match)
        elif match["binary"]:
            _read_batch(writer, member, "test" if "test" in match["batch"].lower() else "train")
        else:
            raise InputError(
                f"{member.where}: this is the Python version of CIFAR-10, a pickle, and loading "
                "one can run code. Give cifar-10-binary.tar.gz, or leave out --from to download it."
            )

    expected = "CIFAR-10 batches (data_batch_1.bin) or class folders (train/cat/*.png)"
    read_files(
        source,
        f"{_BATCH}|{WITH_SPLITS}",
        read,
        restart=restart,
        expected=expected,
        in_release=False,
    )
    return forms.pop()


def _read_batch(writer: Writer, member: Member, split: str) -> None:
    content = member.read()
    if not content or len(content) % _RECORD_BYTES:
        raise InputError(
            f"{member.where}: {len(content):,} bytes is not a whole number of "
            f"{_RECORD_BYTES:,}-byte records. Is the file cut short?"
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD_BYTES)
    for number, record in enumerate(records, 1):
        if record[0] >= len(CLASSES):
            raise InputError(f"{member.where}: record {number} has the label {record[0]}, not 0-9.")
        writer.add(split, int(record[0]), grey(record[1:].reshape(3, -1).T).tobytes())
