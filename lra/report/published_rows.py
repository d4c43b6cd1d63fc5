"""Figures from papers, with their sources, and whether ours may be compared with them."""

import csv
from collections.abc import Iterable
from importlib.resources import files

from lra.report import names
from lra.report.comparisons import Column, Comparison
from lra.report.document import Block, Cell, Heading, Table
from lra.report.text import by_value

Row = dict[str, str]
_PROTOCOL_KEYS = ("layers", "heads", "width", "batch_size", "steps", "max_length")


def accuracies() -> tuple[dict[str, dict[str, float | str]], list[str]]:
    """Each published model's accuracy by task, and the notes that its label points to."""
    rows = _read("accuracy.csv")
    sources = _sources(rows)
    scores: dict[str, dict[str, float | str]] = {
        f"{row['model']} [{sources.index(_source(row)) + 1}]": {
            task: row[task] if row[task] == "FAIL" else float(row[task]) / 100
            for task in names.TASK_TITLES
        }
        for row in rows
    }
    return scores, [f"[{number}] {source}" for number, source in enumerate(sources, 1)]


def comparability(comparison: Comparison) -> str:
    protocols = {row["task"]: row for row in _read("protocol.csv")}
    shared = [column for column in comparison.columns if column.task in protocols]
    if not shared:
        return "Published rows are not comparable: none of their tasks was run."
    gaps = by_value((column.title, _gaps(column, protocols[column.task])) for column in shared)
    alike = gaps.pop("", None)
    sentences = []
    if gaps:
        listed = "; ".join(f"{where} ({what})" for what, where in gaps.items())
        sentences.append(f"Published rows are not comparable with these runs on {listed}.")
    if alike:
        sentences.append(
            f"On {alike} the data, preset, depth, width, batch, steps and length are those of the "
            "base Transformer in [1], so its rows are roughly comparable. Its attentions are "
            "implemented differently, and the other papers use their own architectures."
        )
    return " ".join(sentences)


def speed_table() -> Table:
    rows = _read("speed.csv")
    lengths = list(dict.fromkeys(row["length"] for row in rows))
    quantities = {"Steps per second": "steps_per_sec", "GB per device": "gb_per_device"}
    by_cell = {(row["model"], row["length"]): row for row in rows}
    body = [
        [Cell(model), *(Cell(by_cell[model, n][q]) for q in quantities.values() for n in lengths)]
        for model in dict.fromkeys(row["model"] for row in rows)
    ]
    return Table(
        "published-speed",
        "Published speed and memory",
        "Not comparable with the runs in this report: other hardware and other implementations.",
        f"Setting: {'; '.join(dict.fromkeys(row['setting'] for row in rows))}.",
        [Heading("Model"), *(Heading(n, group=group) for group in quantities for n in lengths)],
        [Block(body)],
        [f"Source: {source}" for source in _sources(rows)],
    )


def _gaps(column: Column, protocol: Row) -> str:
    record, gaps = column.sample, []
    changed = [key for key in _PROTOCOL_KEYS if record.settings.get(key) != int(protocol[key])]
    if record.preset != "paper":
        gaps.append("another protocol")
    elif changed:
        gaps.append(f"other {', '.join(changed)}")
    if record.data and record.data.source not in protocol["sources"].split("|"):
        gaps.append("other data")
    if record.settings.get("eval_examples"):
        gaps.append("a sample of the test set")
    return ", ".join(gaps)


def _read(name: str) -> list[Row]:
    text = files("lra.report").joinpath("published", name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def _source(row: Row) -> str:
    return f"{row['paper']}. Read from: {row['read_from']}."


def _sources(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(map(_source, rows)))
