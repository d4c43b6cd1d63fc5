"""The words around a table or figure: how it was measured, and what to know before comparing."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

from lra.records import STEADY_PACE, STEADY_SPREAD, Fault, Rate, Record, Status, usual_yardsticks
from lra.report.analysis import tuning
from lra.report.analysis.comparison import (
    SMOKE_TEST,
    Column,
    Comparison,
    Model,
    by_task,
    device_name,
    is_smoke_test,
    own_recipe,
    protocol_name,
    shared_settings,
)
from lra.report.analysis.measures import PHASES, Measure, inference_status, rate
from lra.report.document import (
    NO_VALUE,
    assignments,
    by_value,
    byte_size,
    canonical,
    plural,
    printable,
    without_folders,
)

AT_CHANCE, NOT_COMPARABLE, PARTIAL, OVERSIZED = "†", "§", "*", "‡"
_FAULTS: dict[Fault, str] = {
    "wavers": f"A speed varied by over {STEADY_SPREAD:.0%}, and may be too low",
    "estimated": "Other programs held the cores throughout, so a speed is from processor time",
    "slowed": f"The machine ran over {STEADY_PACE:.0%} slower than usual, so a speed is too low",
}
_MARK_MEANINGS = {
    AT_CHANCE: "Cannot be told from the majority-class rate, or is below it (95% interval).",
    NOT_COMPARABLE: "Another device or micro-batch: speed and memory are not comparable.",
    PARTIAL: "Some seeds have no result. Over the others only, so neither ranked nor averaged.",
}
_FAILURES: dict[Status, str] = {
    "oom": "✗ OOM",
    "diverged": "diverged",
    "timeout": "timeout",
    "error": "error",
    "unsupported": "no causal form",
}
_MEMORY_METHODS = {"compiled": "the compiled step's buffers", "allocator": "the allocator's peak"}
_STAND_INS = {
    "synthetic": "synthetic stand-in (not the real task)",
    "generated": "generated (not the released files)",
}
_MAX_REASON = 200
_BYPASSED = "only token 0 of a single layer is read, and it sees all, so the pattern has no effect"


def titled(columns: Sequence[Column], title: str) -> str:
    return f"{title} ({SMOKE_TEST})" if is_smoke_test(columns) else title


def devices(columns: Sequence[Column]) -> str:
    used = {device_name(record) for column in columns for record in column.records}
    return " and ".join(sorted(used - {""})) or "no device"


def setting(comparison: Comparison) -> str:
    """The part of a caption that every table and figure of a comparison shares."""
    columns = comparison.columns
    preset = f"Preset {comparison.sample.preset}"
    if smoke := dict(by_task(columns, {c: SMOKE_TEST for c in columns if c.sample.smoke_test})):
        where = "" if is_smoke_test(columns) else f" on {', '.join(smoke)}"
        preset += f": a {SMOKE_TEST}{where}, too short to rank models"
    split = any(record.device and record.device.count > 1 for record in comparison.records)
    facts: dict[str, Callable[[Column], object]] = {
        "Device": lambda c: devices([c] if comparison.kind == "train" else columns),
        "Precision": lambda column: column.sample.settings.get("dtype"),
        "Batch": lambda column: column.sample.settings["batch_size"],
        "Micro-batch" + " per device" * split: lambda column: column.micro_batch,
    }
    if comparison.kind == "train":
        facts["Steps"] = lambda column: column.sample.settings.get("steps")
        facts["Length"] = lambda column: column.sample.length
        facts["Data"] = _data
    if any(protocol_name(column.records) for column in columns):
        names = _per_column(columns, lambda column: protocol_name(column.records) or "unnamed")
        preset = f"Protocol: {names}. {preset}"
    sentences = [preset, *(f"{name}: {_per_column(columns, read)}" for name, read in facts.items())]
    if comparison.kind == "speed":
        task = comparison.sample.task_facts.title
        sentences.append(f"Data: random tokens without padding, through the {task} model")
    limits = sorted({r.memory_limit_bytes for r in comparison.records if r.memory_limit_bytes})
    if limits:
        sentences.append(f"Memory limit: {' or '.join(dict.fromkeys(map(byte_size, limits)))}")
    return ". ".join(sentences) + "."


def memory_method(comparison: Comparison) -> str:
    used = sorted({r.memory_method for r in comparison.records if r.memory_method})
    return " or ".join(_MEMORY_METHODS[method] for method in used) or "an unrecorded method"


def differences(comparison: Comparison, first: Comparison) -> str:
    """What keeps a comparison apart from the first one."""
    if comparison.sample.preset != first.sample.preset:
        return "another preset"
    is_speed, found = comparison.kind == "speed", []
    theirs = {column.title: column for column in first.columns}
    for column in comparison.columns:
        other = theirs.get(column.title, first.columns[0] if is_speed else column)
        new, old = shared_settings(column.sample), shared_settings(other.sample)
        changed = {
            key: new.get(key)
            for key in new | old
            if canonical(new.get(key)) != canonical(old.get(key))
            and not (is_speed and key == "max_length")
        }
        if not is_speed and column.data.fingerprint != other.data.fingerprint:
            changed["data"] = f"{column.data.source} {column.data.fingerprint[:8]}"
        if changed:
            found.append((column.title, ", ".join(assignments(changed))))
    listed = "; ".join(f"{what} ({where})" for what, where in by_value(found).items())
    return listed or ("another device" if is_speed else "the last report had them apart")


def absence(measure: Measure) -> str:
    """Why there is no value."""
    if measure.failures:
        return ", ".join(_FAILURES[status] for status in sorted(set(measure.failures)))
    return NO_VALUE if measure.seeds else "not run"


def obstacle(measure: Measure) -> str:
    """Why a figure has no point for it, if it has none."""
    if measure.value is None:
        return absence(measure) if measure.failures or not measure.seeds else "not measured"
    if measure.is_outdated:
        return "not the newest code"
    if measure.is_partial:
        return "some seeds failed"
    return "" if measure.comparable else "another micro-batch, not comparable"


def marks(measure: Measure) -> str:
    return (
        AT_CHANCE * measure.at_chance
        + NOT_COMPARABLE * (not measure.comparable)
        + PARTIAL * measure.is_partial
    )


def explain(used: str) -> list[str]:
    return [f"{mark} {meaning}" for mark, meaning in _MARK_MEANINGS.items() if mark in used]


def size_mark(comparison: Comparison, model: Model) -> str:
    return OVERSIZED * any(_excess(runs) for _, runs in comparison.runs_of(model))


def extra_parameters(runs: Sequence[Record]) -> float | None:
    """The share by which a model exceeds the base Transformer."""
    sizes = [(r.parameters, r.base_parameters) for r in runs]
    return max(((own - base) / base for own, base in sizes if own and base), default=None)


def own_settings(comparison: Comparison, model: Model) -> str:
    """Where a row departs from the settings that the others share."""
    recipes = {column: _recipe(runs[0]) for column, runs in comparison.runs_of(model)}
    places = by_value(by_task(comparison.columns, recipes))
    return "; ".join(
        recipe + f" on {where}" * (len(places) > 1) for recipe, where in places.items() if recipe
    )


def timing_notes(comparison: Comparison) -> list[str]:
    """Speeds that were disturbed, as when another program or virtual machine took the cores."""
    usual = usual_yardsticks(comparison.records)

    @cache
    def faults(column: Column, model: Model) -> set[Fault]:
        runs = column.timed[model]
        found = [each.faults(usual.get(r.device)) for r in runs for each in r.rates.values()]
        # Seeds that are each steady can still disagree.
        pooled = [rate(column, model, phase) for phase in PHASES]
        found += [Rate(mean=p.value, spread=p.spread).faults() for p in pooled if p.value]
        return set(chain(*found))

    def notes(fault: Fault, text: str) -> list[str]:
        return _name_cells(comparison, text, lambda c, m: "" if fault in faults(c, m) else None)

    return [note for fault, text in _FAULTS.items() for note in notes(fault, text)]


def model_notes(comparison: Comparison, *, with_recipes: bool = True) -> list[str]:
    """Ways in which the cells are not quite alike. Each table and figure carries these."""
    notes = _name_cells(
        comparison,
        f"{OVERSIZED} More than 10% more parameters than the base Transformer",
        lambda column, model: _excess(column.runs[model]) or None,
    )
    notes += _fairness_notes(comparison)
    departures = []
    for model in comparison.models:
        if with_recipes and (own := own_settings(comparison, model)):
            departures.append((model.name, f"trained with {own}"))
        found = {column: _departures(runs) for column, runs in comparison.runs_of(model)}
        for what in dict.fromkeys(chain(*found.values())):
            places = by_task(comparison.columns, {c: what for c in found if what in found[c]})
            departures.append((model.name, f"{what} on {by_value(places)[what]}"))
    notes += [f"{who}: {what}." for what, who in by_value(departures).items()]
    if any(model.is_outdated for model in comparison.models):
        notes.append("Rows of older or undated code are neither ranked nor averaged: rerun them.")
    micro_batches = {column.micro_batch for column in comparison.columns} - {None}
    if comparison.kind == "speed" and len(micro_batches) > 1:
        notes.append("The micro-batch changes with length: compare models at one length only.")
    return notes


def run_notes(comparison: Comparison) -> list[str]:
    """What happened in the runs: failures, repeats and mixed library versions."""
    failures = [
        (f"{model.name} on {column.title}", failure)
        for model in comparison.models
        for column, _ in comparison.runs_of(model)
        for failure in dict.fromkeys(filter(None, map(_failure, column.timed[model])))
    ]
    notes = [f"{where}: {what}" for what, where in by_value(failures).items()]
    if comparison.repeats:
        notes.append(
            f"Left out: {plural(comparison.repeats, 'record')} of a cell and seed that an earlier "
            "record holds. The first folder named wins."
        )
    if len(comparison.records) > sum(len(r) for c in comparison.columns for r in c.runs.values()):
        notes.append("A seed that ran more than once has one score: the first that finished.")
    versions: dict[str, set[str]] = {}
    for record in comparison.records:
        for library, version in record.versions.items():
            versions.setdefault(library, set()).add(version)
    mixed = [f"{k} {' and '.join(sorted(v))}" for k, v in sorted(versions.items()) if len(v) > 1]
    if mixed:
        notes.append(f"Library versions differ, which can change speed: {'; '.join(mixed)}.")
    return notes


def _name_cells(
    comparison: Comparison, warning: str, describe: Callable[[Column, Model], str | None]
) -> list[str]:
    """One note that lists, model by model, the cells for which `describe` is not None."""
    named = []
    for model in comparison.models:
        cells = {
            c: d for c, _ in comparison.runs_of(model) if (d := describe(c, model)) is not None
        }
        if places := [" ".join(pair).strip() for pair in by_task(comparison.columns, cells)]:
            named.append(f"{model.name} ({', '.join(places)})")
    return [f"{warning}: {'; '.join(named)}."] if named else []


def _recipe(record: Record) -> str:
    """A tuned value is shown even where it is the shared one."""
    words = []
    chosen = record.tuning.chosen if record.tuning else {}
    for key, value in sorted((own_recipe(record) | chosen).items()):
        edge = record.tuning and key in chosen and tuning.edge(record.tuning, key)
        words += [text + f" ({edge})" * bool(edge) for text in assignments({key: value})]
    return ", ".join(words)


def _fairness_notes(comparison: Comparison) -> list[str]:
    """Whether all rows had the same trials, and whether those that were to be of one size are."""
    notes, cells = [], [runs for column in comparison.columns for runs in column.runs.values()]
    grids = list(dict.fromkeys(tuning.grid(runs[0]) for runs in cells))
    if any(grids) and len(grids) == 1:
        notes.append(f"Every row was tuned on validation, with seed 0, over {grids[0]}.")
    elif any(grids):
        notes.append("The rows did not get the same trials.")
        for grid in grids:
            notes += _name_cells(
                comparison,
                f"Tuned on validation over {grid}" if grid else "Not tuned",
                lambda c, m, grid=grid: "" if tuning.grid(c.runs[m][0]) == grid else None,  # type: ignore[misc]
            )
    if any(len(runs) > 1 and runs[0].tuning and runs[0].seed == 0 for runs in cells):
        notes.append("Seed 0 is the best of its trials, which can flatter a mean.")
    if likes := sorted({runs[0].sizing.row for runs in cells if runs[0].sizing}):
        names = {model.label: model.name for model in comparison.models}
        like = " or ".join(names.get(label, printable(label)) for label in likes)
        notes.append(f"Each row's MLP was sized to the parameter count of {like}.")
        notes += _name_cells(
            comparison,
            "Not of that size",
            lambda c, m: (
                (tuning.size_gap(r) or None) if (r := c.runs[m][0]).sizing else "not sized"
            ),
        )
    return notes


def _excess(runs: Sequence[Record]) -> str:
    """LRA's rule for a fair entry: at most 10% more parameters than the base Transformer."""
    extra = extra_parameters(runs) or 0
    return f"{extra:+.1%}" if extra > 0.1 else ""


def _departures(runs: Sequence[Record]) -> list[str]:
    record = next((run for run in runs if run.pooling), runs[0])
    settings, found = record.own_settings, []
    if record.pooling and record.pooling != settings["pooling"]:
        found.append(f"{record.pooling} pooling in place of {settings['pooling']}")
    reads_one_token = record.pooling in ("cls", "first") and settings["layers"] == 1
    if reads_one_token and record.mixer_facts.sparse_pattern and settings.get("global_cls", True):
        found.append(_BYPASSED)
    return found


def _failure(record: Record) -> str:
    status = record.status if record.status != "ok" else inference_status(record)
    if status in ("ok", "unsupported"):
        return ""
    reason = without_folders(record.reason or "").strip().partition("\n")[0].rstrip(".")
    if len(reason) > _MAX_REASON:
        reason = reason[:_MAX_REASON] + "..."
    return f"{_FAILURES[status]} ({reason})." if reason else f"{_FAILURES[status]}."


def _data(column: Column) -> str:
    data = column.data
    source = (
        data.source if column.facts.group == "probe" else _STAND_INS.get(data.source, data.source)
    )
    if data.truncated:
        return f"{source} ({plural(data.truncated, 'example')} cut to length)"
    return source


def _per_column(columns: Sequence[Column], read: Callable[[Column], object]) -> str:
    values = by_value(by_task(columns, {column: _shown(read(column)) for column in columns}))
    if len(values) == 1:
        return next(iter(values))
    return "; ".join(f"{value} for {places}" for value, places in values.items())


def _shown(value: object) -> str:
    if value is None:
        return "unknown"
    return f"{value:,}" if isinstance(value, int) else str(value)
