"""Decide what a report holds: one section of tables for each comparison."""

from collections import Counter
from collections.abc import Sequence

from lra.report import captions, notes, published_rows
from lra.report.accuracy_tables import accuracy_table, interval_table
from lra.report.comparisons import Comparison
from lra.report.cost_tables import baseline_notes, cost_tables
from lra.report.document import Document, Picture, Section, Table
from lra.report.loading import Folder
from lra.report.setup_tables import options_table, protocol_table
from lra.report.text import without_folders

_TITLES = {"train": "Tasks", "speed": "Speed against length"}


def make_document(
    folders: Sequence[Folder], comparisons: Sequence[Comparison], published: bool
) -> Document:
    """The tables. Section n belongs to comparison n; its pictures are drawn later."""
    several = len(folders) > 1
    sections = [_section(each, comparisons, published, several) for each in comparisons]
    if published and any(comparison.kind == "speed" for comparison in comparisons):
        table = published_rows.speed_table()
        sections.append(Section("Published", table.setting, [table]))
    number_repeats([table for section in sections for table in section.tables])
    warnings = [
        f"Skipped {folder.name + '/' if several else ''}records/{path.name}: {without_folders(why)}"
        for folder in folders
        for path, why in folder.skipped.items()
    ]
    return Document("Long Range Arena results", sections, warnings)


def number_repeats(items: Sequence[Table] | Sequence[Picture]) -> None:
    """Give each its own file name: accuracy, accuracy-2, and so on."""
    seen: Counter[str] = Counter()
    for item in items:
        seen[item.name] += 1
        if seen[item.name] > 1:
            item.name += f"-{seen[item.name]}"


def _section(
    comparison: Comparison, everything: Sequence[Comparison], published: bool, name_folders: bool
) -> Section:
    tables = [*cost_tables(comparison), options_table(comparison), protocol_table(comparison)]
    if comparison.kind == "train":
        tables = [accuracy_table(comparison, published), interval_table(comparison), *tables]
    remarks = notes.run_notes(comparison) + baseline_notes(comparison)
    peers = [other for other in everything if other.kind == comparison.kind]
    number = next(n for n, other in enumerate(peers, 1) if other is comparison)
    kind = _TITLES[comparison.kind]
    title = f"{kind} {number}" if len(peers) > 1 else kind
    title += f": preset {comparison.sample.preset} on {captions.device(comparison)}"
    if name_folders:
        title += f", from {', '.join(comparison.folders)}"
    if number > 1:
        same_preset = comparison.sample.preset == peers[0].sample.preset
        why = captions.differences(comparison, peers[0]) if same_preset else "another preset"
        remarks.insert(0, f"Not ranked together with {kind} 1: {why or 'another device'}.")
    setting = captions.setting(comparison)
    return Section(captions.titled(comparison, title), setting, tables, notes=remarks)
