"""Images sorted into one folder for each class."""

import re

from lra.tasks.core.writer import Writer
from lra.tasks.readers.pictures import SUFFIXES, decode, unreadable_notes
from lra.tasks.readers.sources import Member

_SPLIT = r"(?P<split>train|training|val|valid|validation|test|testing)/"
_IMAGE = rf"(?P<label>[^/]+)/[^/]+{SUFFIXES}"
WITH_SPLITS = _SPLIT + _IMAGE
SPLITS_OPTIONAL = f"(?:{_SPLIT})?{_IMAGE}"
_SPLIT_BY_PREFIX = {"tr": "train", "va": "validation", "te": "test"}


class ClassFolders:
    """Takes the files that match one of the patterns above."""

    def __init__(self, writer: Writer, side: int, *, resize: bool) -> None:
        self._writer, self._side, self._resize = writer, side, resize
        self._unreadable: list[str] = []
        self.has_jpeg = False

    def restart(self) -> None:
        self._writer.clear()
        self._unreadable.clear()
        self.has_jpeg = False

    def read(self, member: Member, match: re.Match[str]) -> None:
        tokens = decode(member, self._side, resize=self._resize)
        if tokens is None:
            self._unreadable.append(member.where)
            return
        self.has_jpeg |= member.name.lower().endswith((".jpg", ".jpeg"))
        split = _SPLIT_BY_PREFIX[(match["split"] or "train")[:2].lower()]
        label = self._writer.label_for(match["label"], member.where)
        self._writer.add(split, label, tokens)

    def finish(self, where: object) -> list[str]:
        """The names of the classes."""
        total = sum(self._writer.counts()) + len(self._unreadable)
        self._writer.notes += unreadable_notes(self._unreadable, total)
        return self._writer.number_classes(where)
