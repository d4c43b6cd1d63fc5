"""`lra report`: tables, figures and a page from the records of earlier runs."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="Folders that `lra run` or `lra speed` wrote."),
    ],
    out: Annotated[
        Path | None, typer.Option(help="Where to write (default: DIR, if there is only one).")
    ] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Add figures from papers, set apart.")
    ] = False,
) -> None:
    """Make the tables, the figures and report.html from result records."""
    from rich.console import Console

    from lra.report import write_report

    write_report(folders, out, published=published, console=Console())
    typer.echo(f"\nReport: {(out or folders[0]) / 'report.html'}")
