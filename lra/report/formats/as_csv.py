"""Render tables as CSV that a spreadsheet will not run as formulas."""

import re

import pandas as pd

from lra.report.document import Table, printable

_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?$)\s*[=+\-@]")  # a negative number is none


def frame_csv(frame: pd.DataFrame) -> str:
    safe = frame.rename(columns=_defuse)
    for position in range(frame.shape[1]):
        column = frame.iloc[:, position]
        if not pd.api.types.is_numeric_dtype(column):
            safe.isetitem(position, column.map(_defuse, na_action="ignore").array)
    return safe.to_csv(index=False, lineterminator="\n")


def table_csv(table: Table) -> str:
    """The table as printed. Its caption and notes go in the first row, to keep it rectangular."""
    rows = [
        [*(entry.text + entry.marks for entry in row), block.title]
        for block in table.blocks
        for row in block.rows
    ]
    frame = pd.DataFrame(rows, columns=[*(h.one_line for h in table.headings), "Group"])
    if len(table.blocks) == 1:
        frame = frame.iloc[:, :-1]
    caption = pd.Series(
        [" ".join([f"{table.title}.", table.caption, *table.notes])], name="Caption"
    )
    return frame_csv(pd.concat([frame, caption], axis="columns"))


def _defuse(value: object) -> str:
    text = printable(str(value))
    return f"'{text}" if _FORMULA.match(text) else text
