"""The `lra` command: joins the sub-commands and turns errors into exit statuses."""

import sys

import typer

from lra.cli import data, report, suites, zoo
from lra.common.errors import CheckFailed, InputError

app = typer.Typer(
    help="Long Range Arena: accuracy, speed and memory of attention mechanisms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("run")(suites.run)
app.command("speed")(suites.speed)
app.command("report")(report.report)
app.command("check")(zoo.check)
app.command("list")(zoo.list_all)
app.command("status")(suites.status)
app.command("eval")(suites.evaluate)
app.add_typer(data.app, name="data")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="lra")
    except (CheckFailed, InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, CheckFailed) else 2)
