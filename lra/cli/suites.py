"""`lra run`, `lra speed`, `lra status` and `lra eval`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lra.cli.shared import ConfigFile, DataDir, Overrides, Plugins


def _running(help: str, **details: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Running", **details)


def _hardware(help: str, **details: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="More hardware", **details)


Tasks = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="Default: the preset's. NAME:OPTION=VALUE adds a column."),
]
Models = Annotated[
    str | None,
    typer.Option(
        metavar="A,B|all", help="Default: the core seven. NAME:KEY=VALUE and A+B add rows."
    ),
]
Seeds = Annotated[str | None, typer.Option(metavar="0,1,2", help="Default: 0.")]
Out = Annotated[Path | None, typer.Option(help="The results folder. Default: under results/.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]
MemoryLimit = Annotated[
    str | None, _running("Per device, such as 2GB. A cell that needs more is OOM.")
]
Timeout = Annotated[float | None, _running("Seconds after which a cell is given up.")]
Tune = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=A,B,C", help="Each row takes the value that is best on validation. Repeatable."
    ),
]
MatchParameters = Annotated[
    str | None,
    typer.Option(metavar="ROW", help="Size each row's MLP to this row's parameter count."),
]
DryRun = Annotated[bool, _running("Print the plan and each cell's predicted memory, and stop.")]
Device = Annotated[
    Literal["h100"] | None, _running("With --dry-run: compile for a GPU that this machine lacks.")
]
Rerun = Annotated[bool, _running("Measure the named cells afresh. Their records are kept.")]
Jobs = Annotated[int, _hardware("Cells at a time, each on a GPU or CPU cores of its own.")]
Executor = Annotated[Literal["local", "slurm"], _hardware("Where cells run.")]
Slurm = Annotated[
    list[str] | None, _hardware("An sbatch option, such as gres=gpu:1.", metavar="KEY=VALUE")
]
Coordinator = Annotated[str | None, _hardware("The first host's address.", metavar="HOST:PORT")]
HostCount = Annotated[int, _hardware("Hosts that run this same command together.")]
HostIndex = Annotated[int, _hardware("This host's place among them, from 0.")]


def run(
    preset: Annotated[
        str | None, typer.Option(help="Default: quick. `lra list` shows the others.")
    ] = None,
    tasks: Tasks = None,
    models: Models = None,
    seeds: Seeds = None,
    tune: Tune = None,
    match_parameters: MatchParameters = None,
    out: Out = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    memory_limit: MemoryLimit = None,
    timeout: Timeout = None,
    dry_run: DryRun = False,
    device: Device = None,
    rerun: Rerun = False,
    fit: Annotated[bool, _running("Retry an OOM cell in smaller micro-batches.")] = False,
    skip_check: Annotated[bool, _running("Train plug-ins without checking them first.")] = False,
    checkpoint_every: Annotated[float, _running("Seconds between checkpoints.")] = 300,
    jobs: Jobs = 1,
    executor: Executor = "local",
    slurm: Slurm = None,
    coordinator: Coordinator = None,
    hosts: HostCount = 1,
    host_index: HostIndex = 0,
) -> None:
    """Train and test attentions on tasks, then report. Run it again to resume."""
    _suite("train", locals())


def speed(
    preset: Annotated[
        str | None, typer.Option(help="Whose Text model to time. Default: compact.")
    ] = None,
    models: Models = None,
    lengths: Annotated[
        str | None, typer.Option(metavar="N,M", help="Default: 1024,2048,3072,4096.")
    ] = None,
    match_parameters: MatchParameters = None,
    out: Out = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    memory_limit: MemoryLimit = None,
    timeout: Timeout = None,
    dry_run: DryRun = False,
    device: Device = None,
    rerun: Rerun = False,
    jobs: Jobs = 1,
    executor: Executor = "local",
    slurm: Slurm = None,
    coordinator: Coordinator = None,
    hosts: HostCount = 1,
    host_index: HostIndex = 0,
) -> None:
    """Measure speed and memory against length, on random tokens, then report."""
    _suite("speed", locals())


def _suite(kind: Literal["train", "speed"], flags: dict[str, Any]) -> None:
    from rich.console import Console

    from lra.cli.dry_run import dry_run
    from lra.commands import run_suite
    from lra.common.errors import InputError
    from lra.common.options import parse_assignments, validate
    from lra.config.request import request_of
    from lra.suite.policy import Policy

    flags["slurm"] = parse_assignments(flags["slurm"] or [])
    policy = validate(Policy, {key: flags[key] for key in Policy.model_fields if key in flags})
    lists = {key: _split(flags.get(key)) for key in ("tasks", "models", "seeds", "lengths")}
    chosen = {key: flags[key] for key in ("preset", "match_parameters")} | lists
    chosen["tune"] = _grid(flags.get("tune") or []) or None
    request = request_of(flags["config"], flags["overrides"], flags["plugins"], kind, **chosen)
    if flags["dry_run"]:
        on_h100 = flags["device"] == "h100"
        compiled = dry_run(request, policy, flags["data_dir"], Console(), on_h100=on_h100)
        raise typer.Exit(0 if compiled else 1)
    if flags["device"]:
        raise InputError("--device needs --dry-run. A run takes the device that JAX finds.")
    try:
        records = run_suite(request, policy, flags["out"], flags["data_dir"], Console())
    except KeyboardInterrupt:
        without = ", without --rerun," * policy.rerun
        typer.echo(f"Stopped. Run the same command again{without} to continue.", err=True)
        raise typer.Exit(130) from None
    statuses = {status for record in records for status in (record.status, record.eval_status)}
    raise typer.Exit(0 if statuses <= {"ok", "oom", "unsupported", None} else 1)


def status(folder: Folder) -> None:
    """Show which cells are done, running and failed, and why."""
    from rich.console import Console

    from lra.cli.status import show_status

    show_status(folder, Console())


def evaluate(
    folder: Folder,
    tasks: Annotated[str | None, typer.Option(metavar="A,B", help="Default: all.")] = None,
    models: Annotated[str | None, typer.Option(metavar="A,B", help="Default: all.")] = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1,2", help="Default: all.")] = None,
    lengths: Annotated[
        str | None, typer.Option(metavar="N,M", help="Score probes at these lengths instead.")
    ] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    plugins: Plugins = None,
) -> None:
    """Score saved checkpoints again, and compare with the recorded scores."""
    from rich.console import Console

    from lra.cli.rescore import rescore
    from lra.config.request import request_of

    request = request_of(config, None, plugins, seeds=_split(seeds), lengths=_split(lengths))
    wanted: dict[str, Any] = {"task": _split(tasks), "model": _split(models)}
    wanted["seed"] = request.seeds if seeds else None
    longer = request.lengths if lengths else None
    raise typer.Exit(0 if rescore(folder, wanted, request, data_dir, Console(), longer) else 1)


def _grid(assignments: list[str]) -> dict[str, list[Any]]:
    from lra.common.options import parse_assignments

    grid: dict[str, list[Any]] = {}
    for assignment in assignments:
        ((key, values),) = parse_assignments([assignment]).items()
        grid.setdefault(key, []).extend(
            values if isinstance(values, list) else _split(values) or ()
        )
    return grid


def _split(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",") if part.strip()]
