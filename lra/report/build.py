"""From results folders to the files of a report: one section for each comparison."""

from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from rich.console import Console

from lra.common.errors import InputError, unknown
from lra.report.analysis import captions
from lra.report.analysis.comparison import Comparison, protocol_name
from lra.report.analysis.grouping import compare
from lra.report.analysis.loading import Folder, check_folders, earlier_sections, load_folders
from lra.report.analysis.selection import Renames, baseline, select
from lra.report.document import Document, Section, Table, without_folders
from lra.report.figures import draw_for_print, draw_pictures
from lra.report.files import replace_files
from lra.report.formats.as_csv import frame_csv, table_csv
from lra.report.formats.as_html import document_html
from lra.report.formats.as_latex import caption_latex, table_latex, tabular_latex
from lra.report.formats.as_markdown import document_markdown, table_markdown
from lra.report.formats.as_terminal import print_document, print_warning
from lra.report.tables.costs import baseline_notes, cost_tables, published_speed_table
from lra.report.tables.differences import difference_tables
from lra.report.tables.results import results_frame, trials_frame
from lra.report.tables.scores import score_tables
from lra.report.tables.setup import options_table, protocol_table

_TITLES = {"train": "Tasks", "speed": "Speed against length"}


def write_report(
    folders: Sequence[Path],
    out: Path | None = None,
    *,
    published: bool = False,
    models: Sequence[str] | None = None,
    rename: Renames = (),
    against: str | None = None,
    for_print: bool = False,
    console: Console | None = None,
) -> None:
    """Report on the records in `folders`: into `out`, and to `console` if there is one.

    `models` chooses the rows and their order, and `rename` maps their names to new ones.
    `against` adds each row's difference from that one, and `for_print` each figure at a paper's
    widths.
    """
    check_folders(folders)
    if out is None and len(folders) > 1:
        raise InputError("A report on several folders needs --out.")
    out = out or folders[0]
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder.")
    out.mkdir(parents=True, exist_ok=True)
    # Records are read under the lock too: of two suites that end at once, the later sees all.
    with FileLock(out / ".report.lock"):
        loaded = load_folders(folders)
        everything = compare(loaded, earlier_sections(out))
        comparisons = select(everything, models, rename)
        document = make_document(loaded, comparisons, published, against)
        if console:
            print_document(document, console)
            for folder in loaded:
                for path, why in folder.skipped.items():
                    print_warning(console, f"Skipped {path}: {why}")
        for section, pictures in zip(document.sections, draw_pictures(comparisons), strict=False):
            section.pictures = pictures
        files = _files(document, everything) | (_print_files(comparisons) if for_print else {})
        kept = replace_files(out, files)
    for path, copy in kept.items():
        message = f"{path} was not as a report left it, so it is kept as {copy.name}"
        print_warning(console or Console(stderr=True), message)


def make_document(
    folders: Sequence[Folder],
    comparisons: Sequence[Comparison],
    published: bool,
    against: str | None = None,
) -> Document:
    """The tables. Section n belongs to comparison n; its pictures are drawn later."""
    several = len(folders) > 1
    differences = _differences(comparisons, against) if against is not None else {}
    sections = [
        _section(each, comparisons, published, several, differences.get(place, []))
        for place, each in enumerate(comparisons)
    ]
    if published and any(comparison.kind == "speed" for comparison in comparisons):
        table = published_speed_table()
        sections.append(Section("Published", table.setting, [table]))
    warnings = [
        f"Skipped {folder.name + '/' if several else ''}records/{path.name}: {without_folders(why)}"
        for folder in folders
        for path, why in folder.skipped.items()
    ]
    return Document("Long Range Arena results", sections, warnings)


def _differences(comparisons: Sequence[Comparison], against: str) -> dict[int, list[Table]]:
    rows = {
        n: baseline(each, against) for n, each in enumerate(comparisons) if each.kind == "train"
    }
    if not any(rows.values()):
        raise unknown("model", against, (m.label for n in rows for m in comparisons[n].models))
    tables = {n: difference_tables(comparisons[n], row) for n, row in rows.items() if row}
    if not any(tables.values()):
        raise InputError(f"--against {against!r}: no other row has a full result where it has one.")
    return tables


def _section(
    comparison: Comparison,
    everything: Sequence[Comparison],
    published: bool,
    name_folders: bool,
    differences: list[Table],
) -> Section:
    tables = score_tables(comparison, published) + differences if comparison.kind == "train" else []
    tables += [*cost_tables(comparison), options_table(comparison), protocol_table(comparison)]
    for table in tables:
        table.name += comparison.suffix
    notes = captions.run_notes(comparison) + baseline_notes(comparison)
    first, *others = [other for other in everything if other.kind == comparison.kind]
    kind = _TITLES[comparison.kind]
    title = f"{kind} {comparison.number}" if others else kind
    names = dict.fromkeys(protocol_name(column.records) for column in comparison.columns)
    protocol = (
        f"protocol {' and '.join(names)}" if all(names) else f"preset {comparison.sample.preset}"
    )
    title += f": {protocol} on {captions.devices(comparison.columns)}"
    if name_folders:
        title += f", from {', '.join(comparison.folders)}"
    if comparison is not first:
        why = captions.differences(comparison, first)
        notes.insert(0, f"Not ranked together with {kind} {first.number}: {why}.")
    setting = captions.setting(comparison)
    return Section(captions.titled(comparison.columns, title), setting, tables, notes=notes)


def _files(document: Document, comparisons: Sequence[Comparison]) -> dict[str, str | bytes]:
    # A cell that two folders share can stand in two comparisons. It is still one cell.
    records = {repr(r): r for comparison in comparisons for r in comparison.records}
    files: dict[str, str | bytes] = {
        "results.csv": frame_csv(results_frame(list(records.values()))),
        "report.md": document_markdown(document),
        "report.html": document_html(document),
    }
    if any(record.tuning for record in records.values()):
        files["trials.csv"] = frame_csv(trials_frame(list(records.values())))
    for section in document.sections:
        for table in section.tables:
            files[f"tables/{table.name}.md"] = table_markdown(table)
            files[f"tables/{table.name}.csv"] = table_csv(table)
            files[f"tables/{table.name}.tex"] = table_latex(table)
            files[f"tables/{table.name}-tabular.tex"] = tabular_latex(table)
        for picture in section.pictures:
            files[f"figures/{picture.name}.png"] = picture.png
            files[f"figures/{picture.name}.pdf"] = picture.pdf
    return files


def _print_files(comparisons: Sequence[Comparison]) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {}
    for figure in draw_for_print(comparisons):
        stem = f"figures/{figure.name}"
        files[f"{stem}-caption.tex"] = caption_latex(figure.title, figure.caption) + "\n"
        files |= {f"{stem}-{size}.pdf": pdf for size, pdf in figure.pdfs.items()}
    return files
