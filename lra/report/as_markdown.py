"""Render tables and the whole report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from lra.report.document import Cell, Document, Table
from lra.report.text import printable

# The second half: what would start a list or a rule at the head of a line.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=//|\w+:)|^[-+=]|(?<=www)\.")
_NUMBERED = re.compile(r"^(\d+)([.)] )")


def escape(text: str) -> str:
    return _NUMBERED.sub(r"\1\\\2", _SPECIAL.sub(r"\\\g<0>", printable(text).strip()))


def table_markdown(table: Table) -> str:
    width = len(table.headings)
    lines = [
        _row(escape(heading.one_line) for heading in table.headings),
        _row([":--", *[":--" if table.is_prose else "--:"] * (width - 1)]),
    ]
    for block in table.blocks:
        if block.title:
            lines.append(_row([f"*{escape(block.title)}*", *[""] * (width - 1)]))
        lines += [_row(map(_cell, row)) for row in block.rows]
    caption = f"**{escape(table.title)}.** {escape(table.caption)}"
    return _paragraphs([caption, "\n".join(lines), _bullets(table.notes)])


def document_markdown(document: Document) -> str:
    parts = [f"# {escape(document.title)}", _bullets(document.warnings)]
    for section in document.sections:
        parts += [f"## {escape(section.title)}", _bullets(section.notes)]
        parts += [table_markdown(table) for table in section.tables if not table.is_prose]
        parts += [f"![{escape(p.title)}](figures/{p.name}.png)" for p in section.pictures]
        parts += [table_markdown(table) for table in section.tables if table.is_prose]
    return _paragraphs(parts)


def _cell(cell: Cell) -> str:
    wrapper = {"best": "**{}**", "second": "<ins>{}</ins>", None: "{}"}[cell.rank]
    return wrapper.format(escape(cell.text)) + escape(cell.marks)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _bullets(notes: list[str]) -> str:
    return "\n".join(f"- {escape(note)}" for note in notes)


def _paragraphs(parts: list[str]) -> str:
    return "\n\n".join(part.rstrip("\n") for part in parts if part) + "\n"
