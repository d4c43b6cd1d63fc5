"""Render tables and captions as LaTeX. It needs the packages booktabs and graphicx."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import zip_longest

from lra.report.document import Entry, Table, printable

_COMMANDS = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    **{symbol: "{" + symbol + "}" for symbol in "[]*"},  # a line break before would swallow them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "✗": r"$\times$",
    "–": r"\textendash{}",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "§": r"$\S$",
}
_PROSE_WIDTH = 30  # characters; a longer entry makes its column wrap


def escape(text: str) -> str:
    escaped = "".join(_COMMANDS.get(c) or _typesettable(c) for c in printable(text))
    return escaped.replace("--", "-{}-").replace("--", "-{}-")  # twice, for runs of three


def table_latex(table: Table) -> str:
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[tp]",
        r"\centering\small",
        caption_latex(table.title, table.caption),
        rf"\label{{tab:lra-{table.name}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        _tabular(table) + "}",
    ]
    if table.notes:
        notes = "\n".join(map(escape, table.notes))
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}")
    return "\n".join([*lines, r"\end{table}", ""])


def tabular_latex(table: Table) -> str:
    """No float. The caption and the notes are comments, for the author to draw on."""
    words = [f"{table.title}. {table.caption}", *table.notes]
    comments = [r"% Needs \usepackage{booktabs}", *(f"% {escape(text)}" for text in words)]
    return "\n".join([*comments, _tabular(table) + "%", ""])


def caption_latex(title: str, caption: str) -> str:
    return rf"\caption{{\textbf{{{escape(title)}.}} {escape(caption)}}}"


def _tabular(table: Table) -> str:
    lines = [rf"\begin{{tabular}}{{{_alignment(table)}}}", r"\toprule", *_header(table)]
    for block in table.blocks:
        lines.append(r"\midrule")
        if block.title:
            title = rf"\emph{{{escape(block.title)}}}"
            lines.append(_row([rf"\multicolumn{{{len(table.headings)}}}{{l}}{{{title}}}"]))
        lines += [_row([_label(row[0]), *map(_entry, row[1:])]) for row in block.rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _typesettable(character: str) -> str:
    """pdfLaTeX stops at a character that it has no glyph for, so those are spelled out."""
    accented_latin = character <= "ÿ" and unicodedata.normalize("NFD", character)[0].isascii()
    return character if accented_latin else f"{{[}}U+{ord(character):04X}{{]}}"


def _alignment(table: Table) -> str:
    if not table.is_prose:
        return "l" + "r" * (len(table.headings) - 1)
    columns = zip(*(row for block in table.blocks for row in block.rows), strict=True)
    return "".join(
        "p{18em}" if max(len(entry.text) for entry in column) > _PROSE_WIDTH else "l"
        for column in columns
    )


def _header(table: Table) -> list[str]:
    lines = []
    if any(heading.group for heading in table.headings):
        spans, rules, start = [], [], 1
        for group, width in table.groups:
            spans.append(rf"\multicolumn{{{width}}}{{c}}{{{escape(group)}}}")
            rules += [rf"\cmidrule(lr){{{start}-{start + width - 1}}}"] if group else []
            start += width
        lines += [_row(spans), " ".join(rules)]
    lines.append(_row(escape(heading.title) for heading in table.headings))
    for details in zip_longest(*(heading.details for heading in table.headings), fillvalue=""):
        lines.append(_row(text and rf"{{\scriptsize ({escape(text)})}}" for text in details))
    return lines


def _label(entry: Entry) -> str:
    return escape(entry.text) + (
        rf"\textsuperscript{{{escape(entry.marks)}}}" if entry.marks else ""
    )


def _entry(entry: Entry) -> str:
    text = re.sub(r"^-(?=[0-9.]+$)", "$-$", escape(entry.text))
    if entry.rank:
        text = rf"\textbf{{{text}}}" if entry.rank == "best" else rf"\underline{{{text}}}"
    # The marks take no width, so that digits stay aligned.
    return text + (rf"\rlap{{\textsuperscript{{{escape(entry.marks)}}}}}" if entry.marks else "")


def _row(entries: Iterable[str]) -> str:
    return " & ".join(entries) + r" \\"
