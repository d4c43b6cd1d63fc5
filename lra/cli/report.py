"""`lra report`: tables, figures and a page from the records of earlier runs."""

import re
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
    models: Annotated[
        str | None, typer.Option(metavar="A,B", help="Show only these rows, in this order.")
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a row. Repeatable.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Test each row's difference from this one.")
    ] = None,
    for_print: Annotated[
        bool,
        typer.Option("--print", help="Add each figure at one and two columns' width, uncaptioned."),
    ] = False,
) -> None:
    """Make the tables, the figures and report.html from result records."""
    from rich.console import Console

    from lra.report import write_report

    # A comma in brackets is part of a row's name, as in "mine (gate=2, rank=8)".
    names = None if models is None else re.findall(r"(?:\([^()]*\)|[^,])+", models)
    write_report(
        folders,
        out,
        published=published,
        models=names and [name.strip() for name in names if name.strip()],
        rename=rename or (),
        against=against,
        for_print=for_print,
        console=Console(),
    )
    typer.echo(f"\nReport: {(out or folders[0]) / 'report.html'}")
