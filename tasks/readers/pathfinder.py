"""Pathfinder images in the layout of the LRA release."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lra.common.errors import InputError
from lra.tasks.core.manifest import Contents, image_contents
from lra.tasks.core.writer import Writer
from lra.tasks.readers.pictures import decode, unreadable_notes
from lra.tasks.readers.sources import Member, leaves_folder, read_files
from lra.tasks.readers.tables import class_number, lines

FOLDERS = {
    "easy": "curv_baseline",
    "intermediate": "curv_contour_length_9",
    "hard": "curv_contour_length_14",
}
CLASSES = ["apart", "connected"]
RELEASE_IMAGES = 200_000
_FILES = r"(?P<image>imgs/[^/]+/[^/]+\.png)|metadata/[^/]+\.npy"
_RELEASE_FOLDER = re.compile(r"(?:^|/)(?:pathfinder(\d+)/)?(curv_\w+)/$|pathfinder(\d+)/$")


def read_pathfinder(writer: Writer, source: Path, size: int, difficulty: str) -> Contents:
    # An archive may hold the images before or after their labels, so they meet at the end.
    # Metadata only ever selects among the images seen here: it never opens a path.
    stored: dict[str, int | None] = {}
    labels: dict[str, int] = {}

    def restart() -> None:
        for collected in (writer, stored, labels):
            collected.clear()

    def read(member: Member, match: re.Match[str]) -> None:
        if match["image"]:
            tokens = decode(member, size, resize=False)
            stored[match["image"].lower()] = None if tokens is None else writer.store(tokens)
            return
        for where, name, label in _metadata(member):
            if labels.setdefault(name.lower(), label) != label:
                raise InputError(f"{where}: {name} was listed before with the other label.")

    def fits(folder: str) -> bool:
        named = _RELEASE_FOLDER.search(folder)
        return not named or (
            (named[1] or named[3]) in (None, str(size)) and named[2] in (None, FOLDERS[difficulty])
        )

    wanted = f"pathfinder{size}/{FOLDERS[difficulty]}/"
    expected = f"{wanted} with imgs/ and metadata/ (the options size and difficulty choose it)"
    home = read_files(source, _FILES, read, restart=restart, expected=expected, home_fits=fits)
    if not labels:
        raise InputError(f"{source}: found images, but no labels in metadata/*.npy beside imgs/.")
    unreadable = []
    for name, label in labels.items():
        if (document := stored.get(name)) is None:
            unreadable.append(home + name)
        else:
            writer.link("train", label, document)
    writer.notes += unreadable_notes(unreadable, len(labels))
    if unlisted := len(stored.keys() - labels.keys()):
        writer.notes.append(f"Left out {unlisted:,} images that no metadata file lists.")
    released = home.endswith(wanted) and 0.99 * RELEASE_IMAGES <= len(labels) <= RELEASE_IMAGES
    return image_contents("LRA release" if released else "Pathfinder-format files", CLASSES, size)


def _metadata(member: Member) -> Iterator[tuple[str, str, int]]:
    """("file:line", image path, label) for each row of folder, file, index, label and more."""
    columns = 0
    for number, cells in enumerate(_cells(member), 1):
        where = f"{member.where}:{number}"
        is_title = not columns and not any(".png" in cell.lower() for cell in cells)
        if not cells or is_title:
            continue
        columns = columns or max(4, len(cells))
        if len(cells) != columns:
            raise InputError(
                f"{where}: {len(cells)} columns, expected {columns} "
                "(folder, file, index, label, then drawing parameters)."
            )
        folder, file = (cell.replace("\\", "/") for cell in cells[:2])
        name = f"{folder.removeprefix('./').rstrip('/')}/{file}"
        if leaves_folder(folder) or leaves_folder(file):
            raise InputError(f"{where}: the path {name!r} points outside the data's folder.")
        yield where, name, class_number(cells[3], 2, where)
    if not columns:
        raise InputError(f"{member.where}:1: no row names a .png image.")


def _cells(member: Member) -> Iterator[list[str]]:
    """The release's `.npy` files are text. The generator's own are NumPy arrays of strings."""
    content = member.read()
    if not content.startswith(np.lib.format.MAGIC_PREFIX):
        for line in lines(member._replace(open=lambda: io.BytesIO(content))):
            # Beside another separator, a comma is a decimal mark.
            cell = r'[^\s;"]+' if re.search(r'\.png"?[\s;]', line, re.IGNORECASE) else r'[^\s,"]+'
            yield re.findall(cell, line) if line.strip(' \t\n,;"') else []
        return
    try:
        table = np.load(io.BytesIO(content), allow_pickle=False)
        if table.ndim != 2 or table.dtype.kind not in "SU" or table.size > len(content):
            raise ValueError(f"found {table.dtype}{table.shape}")
        yield from table.astype(str).tolist()
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"{member.where}: not a NumPy table of strings ({error}).") from None
