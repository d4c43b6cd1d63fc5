"""The `lra` command: joins the sub-commands and turns errors into exit statuses."""

import sys

import typer

from lra.common.errors import InputError

app = typer.Typer(
    help="Long Range Arena: accuracy, speed and memory of attention mechanisms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="lra")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
