"""What was run: each model's options and size, and every setting of the protocol."""

from lra.report import captions, notes
from lra.report.cells import NO_VALUE
from lra.report.comparisons import Comparison, Model
from lra.report.document import Block, Cell, Heading, Table
from lra.report.text import assignments, by_value, canonical, without_folders


def options_table(comparison: Comparison) -> Table:
    rows = [row for model in comparison.models for row in _option_rows(comparison, model)]
    where = "Tasks" if comparison.kind == "train" else "Lengths"
    return Table(
        "models" if comparison.kind == "train" else "speed-models",
        captions.titled(comparison, "Models"),
        "Each model's options, and its parameters relative to the base Transformer's.",
        captions.setting(comparison),
        [Heading(title) for title in ("Model", "Attention", where, "Parameters", "Options")],
        [Block(rows)],
        notes.model_notes(comparison),
        is_prose=True,
    )


def protocol_table(comparison: Comparison) -> Table:
    columns = comparison.columns
    headings = [Heading(column.title, column.data_warning) for column in columns]
    keys = {key for column in columns for key in column.sample.settings}
    if comparison.kind == "speed":  # all lengths share their settings
        columns, headings, keys = columns[:1], [Heading("Value")], keys - {"max_length"}
    rows = [
        [Cell(key), *(Cell(_shown(column.sample.settings.get(key))) for column in columns)]
        for key in sorted(keys)
    ]
    data = [column.sample.data.fingerprint[:8] for column in columns if column.sample.data]
    if data:
        rows.append([Cell("data fingerprint"), *map(Cell, data)])
    return Table(
        "protocol" if comparison.kind == "train" else "speed-protocol",
        captions.titled(comparison, "Protocol"),
        "The settings that all models share. A dash: unset or automatic.",
        captions.setting(comparison),
        [Heading("Setting"), *headings],
        [Block(rows)],
        is_prose=True,
    )


def _option_rows(comparison: Comparison, model: Model) -> list[list[Cell]]:
    """One row for each set of options: a preset may scale them with the length."""
    runs = {column.title: seeds for column, seeds in comparison.runs_of(model)}
    options = {title: assignments(seeds[0].options) for title, seeds in runs.items()}
    rows = []
    for shown, where in by_value(options.items()).items():
        used = [seeds for title, seeds in runs.items() if options[title] == shown]
        extras = sorted(e for seeds in used if (e := notes.extra_parameters(seeds)) is not None)
        sizes = dict.fromkeys(f"{extra:+.1%}" for extra in extras[:1] + extras[-1:])
        rows.append(
            [
                Cell(model.name, notes.size_mark(comparison, model)),
                Cell(used[0][0].attention),
                Cell("all" if len(used) == len(comparison.columns) else where),
                Cell(" to ".join(sizes) or NO_VALUE),
                Cell(shown or NO_VALUE),
            ]
        )
    return rows


def _shown(value: object) -> str:
    if value is None:
        return NO_VALUE
    return without_folders(value if isinstance(value, str) else canonical(value))
