"""Scoring saved weights again: against what the record says, or on longer probes."""

import dataclasses
from pathlib import Path

from rich.console import Console
from rich.text import Text

from lra.cell import Cell
from lra.commands import running
from lra.common.errors import InputError
from lra.config.request import Request
from lra.records import Record, Score
from lra.report import write_report
from lra.suite.policy import Policy
from lra.suite.progress import show_score
from lra.suite.reopening import changed_code, require_mixers, with_its_data
from lra.suite.runner import Runner
from lra.suite.store import Store, write
from lra.tasks import ensure_prepared
from lra.workers.jobs import Code, Outcome, Rescore

_ROUNDING = 1e-5  # a mean loss depends on the order of its sum, and so on the device


def rescore(
    folder: Path,
    wanted: dict[str, list | None],
    request: Request,
    data_dir: Path | None,
    console: Console,
    lengths: list[int] | None = None,
) -> bool:
    """Whether all went well. `wanted` filters by task, model and seed."""
    finished = [
        (cell, record)
        for cell, record in Store(folder).trained()
        if all(values is None or getattr(cell, key) in values for key, values in wanted.items())
        and record.test
        and (not lengths or record.task_facts.group == "probe")
    ]
    if not finished:
        raise InputError(
            f"{folder} holds no such trained {'probe' if lengths else 'cell'} with its checkpoint."
        )
    mixers = {name for cell, _ in finished for name, _ in cell.parts}
    for cell, _ in finished:
        require_mixers(cell, folder, "--plugin")
    with running(Code.of(mixers, request.plugins), folder, Policy()) as runner:
        if not lengths:
            return all([_compare(runner, *pair, data_dir, console) for pair in finished])  # noqa: C419
        done = [_extend(runner, *pair, n, data_dir, console) for pair in finished for n in lengths]
    write_report([folder])
    console.print(Text(f"Report: {folder / 'report.html'}"), soft_wrap=True)
    return all(done)


def _extend(
    runner: Runner, cell: Cell, record: Record, length: int, data_dir: Path | None, console: Console
) -> bool:
    """Score on the same probe at this length, and add that to the record."""
    assert cell.data
    if changed_code(cell):
        raise InputError(f"The code of {cell.title} has changed since it was trained.")
    # Only the test split is read, and each split has a seed of its own.
    options = (cell.data.options or {}) | {"length": length, "train_examples": 100}
    path = ensure_prepared(cell.task, options, data_dir, max_length=length, offline=True)
    outcome = _score(runner, with_its_data(cell, data_dir), record, (path, length))
    verdict = outcome.reason if outcome.status == "unsupported" else _failure(outcome)
    if outcome.result:
        verdict = show_score(record.metric, outcome.result.values)
        record.at_lengths[length] = outcome.result
        write(runner.store.record_path(record), record)
    console.print(Text(f"{cell.title} at {length:,} tokens: {verdict}"), soft_wrap=True)
    return outcome.status not in ("error", "timeout")


def _compare(
    runner: Runner, cell: Cell, record: Record, data_dir: Path | None, console: Console
) -> bool:
    assert record.test
    outcome = _score(runner, with_its_data(cell, data_dir), record)
    verdict, agrees, metric = _failure(outcome), False, record.metric
    if outcome.result:
        gap = abs(outcome.result.values[metric.name] - record.test.values[metric.name])
        agrees, verdict = gap < _ROUNDING, show_score(metric, outcome.result.values)
        recorded = show_score(metric, record.test.values)
        verdict += ", as recorded" if agrees else f", but {recorded} was recorded"
        if agrees and not record.test.per_example:  # from before they were kept
            record.test.per_example = outcome.result.per_example
            runner.store.save(record)
    if not agrees and changed_code(cell):
        verdict += " (its code has changed since)"
    console.print(Text(f"{cell.title}: {verdict}"), soft_wrap=True)
    return agrees


def _failure(outcome: Outcome) -> str:
    return f"{outcome.status}: {outcome.reason}"


def _score(
    runner: Runner, cell: Cell, record: Record, longer: tuple[Path, int] | None = None
) -> Outcome[Score]:
    # The weights do not depend on how many devices trained them.
    settings = cell.settings | {"devices": 1}
    job = runner.job(Rescore, cell.model_copy(update={"settings": settings}), record.micro_batch)
    if longer:
        changes = {"data_path": longer[0], "settings": settings | {"max_length": longer[1]}}
        job = dataclasses.replace(job, longer=cell.model_copy(update=changes))
    with runner.client.exclusive(1):
        return runner.client.run(job)
