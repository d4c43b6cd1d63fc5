"""From results folders to the files of a report."""

from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from rich.console import Console

from lra.common.errors import InputError
from lra.report.as_csv import frame_csv, table_csv
from lra.report.as_html import document_html
from lra.report.as_latex import table_latex
from lra.report.as_markdown import document_markdown, table_markdown
from lra.report.as_terminal import print_document, print_warning
from lra.report.comparisons import Comparison, compare
from lra.report.document import Document
from lra.report.loading import check_folders, load_folders
from lra.report.output import replace_files
from lra.report.pictures import draw_pictures
from lra.report.results import results_frame
from lra.report.sections import make_document, number_repeats


def write_report(
    folders: Sequence[Path],
    out: Path | None = None,
    *,
    published: bool = False,
    console: Console | None = None,
) -> None:
    """Report on the records in `folders`: into `out`, and to `console` if there is one."""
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
        comparisons = compare(loaded)
        document = make_document(loaded, comparisons, published)
        if console:
            print_document(document, console)
            for folder in loaded:
                for path, why in folder.skipped.items():
                    print_warning(console, f"Skipped {path}: {why}")
        for section, pictures in zip(document.sections, draw_pictures(comparisons), strict=False):
            section.pictures = pictures
        number_repeats([picture for section in document.sections for picture in section.pictures])
        replace_files(out, _files(document, comparisons))


def _files(document: Document, comparisons: Sequence[Comparison]) -> dict[str, str | bytes]:
    # A cell that two folders share can stand in two comparisons. It is still one cell.
    records = {repr(r): r for comparison in comparisons for r in comparison.records}
    files: dict[str, str | bytes] = {
        "results.csv": frame_csv(results_frame(list(records.values()))),
        "report.md": document_markdown(document),
        "report.html": document_html(document),
    }
    for section in document.sections:
        for table in section.tables:
            files[f"tables/{table.name}.md"] = table_markdown(table)
            files[f"tables/{table.name}.csv"] = table_csv(table)
            files[f"tables/{table.name}.tex"] = table_latex(table)
        for picture in section.pictures:
            files[f"figures/{picture.name}.png"] = picture.png
            files[f"figures/{picture.name}.pdf"] = picture.pdf
    return files
