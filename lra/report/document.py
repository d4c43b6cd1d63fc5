"""A report as plain text and structure, which each format then renders and escapes."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

Rank = Literal["best", "second"]


@dataclass(frozen=True)
class Cell:
    text: str
    marks: str = ""  # symbols that the table's notes explain
    rank: Rank | None = None


@dataclass(frozen=True)
class Heading:
    title: str
    warning: str = ""  # goes wherever the title goes, such as "synthetic"
    group: str = ""  # spans neighbouring columns

    @property
    def one_line(self) -> str:
        title = f"{self.group} {self.title}" if self.group else self.title
        return f"{title} ({self.warning})" if self.warning else title


@dataclass(frozen=True)
class Block:
    """Rows that belong together, set apart under a title from the rows above."""

    rows: list[list[Cell]]
    title: str = ""


@dataclass
class Table:
    name: str  # of its files
    title: str
    description: str
    setting: str
    headings: list[Heading]  # the first is over the rows' labels
    blocks: list[Block]
    notes: list[str] = field(default_factory=list)
    is_prose: bool = False  # words, not figures: set flush left, and kept out of the terminal

    @property
    def caption(self) -> str:
        return f"{self.description} {self.setting}".strip()

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each run of columns under one group title, and its width."""
        runs = groupby(heading.group for heading in self.headings)
        return [(group, len(list(run))) for group, run in runs]


@dataclass
class Picture:
    name: str
    title: str
    caption: str
    png: bytes
    pdf: bytes


@dataclass
class Section:
    title: str
    setting: str
    tables: list[Table]
    pictures: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Document:
    title: str
    sections: list[Section]
    warnings: list[str]
