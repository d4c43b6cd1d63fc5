"""What a reader must know about particular models before comparing them."""

from collections.abc import Sequence

from lra.records import Record
from lra.report.comparisons import Comparison, Model
from lra.report.measures import inference_status, rate
from lra.report.names import FAILURE_TITLES
from lra.report.text import by_value, plural, without_folders

OVERSIZED = "‡"
_MAX_REASON = 200
_MAX_STEADY_SPREAD = 0.1
_PATTERNS = ("local", "reformer", "bigbird", "longformer", "sparse", "sinkhorn")
_BYPASSED = "only token 0 of a single layer is read, and it sees all, so the pattern has no effect"


def is_oversized(runs: Sequence[Record]) -> bool:
    """LRA's rule for a fair entry: at most 10% more parameters than the base Transformer."""
    return any(
        r.parameters and r.base_parameters and 10 * r.parameters > 11 * r.base_parameters
        for r in runs
    )


def extra_parameters(runs: Sequence[Record]) -> float | None:
    """The share by which a model exceeds the base Transformer."""
    shares = (
        r.parameters / r.base_parameters - 1 for r in runs if r.parameters and r.base_parameters
    )
    return max(shares, default=None)


def size_mark(comparison: Comparison, model: Model) -> str:
    return OVERSIZED if any(is_oversized(runs) for _, runs in comparison.runs_of(model)) else ""


def timing_notes(comparison: Comparison) -> list[str]:
    """Training speeds that wavered, as when another program or virtual machine took the cores."""
    unsteady = []
    for model in comparison.models:
        rates = [(c.title, rate(c, model, "Training")) for c, _ in comparison.runs_of(model)]
        places = [t for t, r in rates if r.value and (r.spread or 0) > _MAX_STEADY_SPREAD * r.value]
        if places:
            unsteady.append(f"{model.name} ({', '.join(places)})")
    warning = f"Training speed varied by over {_MAX_STEADY_SPREAD:.0%}, and may be too low"
    return [f"{warning}: {'; '.join(unsteady)}."] if unsteady else []


def model_notes(comparison: Comparison) -> list[str]:
    """Ways in which the cells are not quite alike. Each table and figure carries these."""
    sizes, poolings, edited = [], [], []
    for model in comparison.models:
        cells = list(comparison.runs_of(model))
        large = [
            f"{column.title} {extra_parameters(runs):+.1%}"
            for column, runs in cells
            if is_oversized(runs)
        ]
        if large:
            sizes.append(f"{model.name} ({', '.join(large)})")
        swaps = by_value((c.title, swap) for c, runs in cells if (swap := _pooling_swap(runs)))
        poolings += [(model.name, f"{swap} on {where}") for swap, where in swaps.items()]
        if bypassed := [column.title for column, runs in cells if _is_bypassed(runs[0])]:
            poolings.append((model.name, f"{_BYPASSED} on {', '.join(bypassed)}"))
        if len({runs[0].source_hash for _, runs in cells}) > 1:
            edited.append(model.name)
    notes = [f"{who}: {what}." for what, who in by_value(poolings).items()]
    if sizes:
        rule = "More than 10% more parameters than the base Transformer"
        notes.insert(0, f"{OVERSIZED} {rule}: {'; '.join(sizes)}.")
    if edited:
        notes.append(f"The source code is not the same in every column: {', '.join(edited)}.")
    micro_batches = {column.micro_batch for column in comparison.columns} - {None}
    if comparison.kind == "speed" and len(micro_batches) > 1:
        notes.append("The micro-batch changes with length: compare models at one length only.")
    return notes


def run_notes(comparison: Comparison) -> list[str]:
    """What happened in the runs: failures, repeats and mixed library versions."""
    failures = [
        (f"{model.name} on {column.title}", failure)
        for model in comparison.models
        for column, runs in comparison.runs_of(model)
        for failure in dict.fromkeys(filter(None, map(_failure, runs)))
    ]
    notes = [f"{where}: {what}" for what, where in by_value(failures).items()]
    if comparison.repeats:
        notes.append(
            f"Left out: {plural(comparison.repeats, 'record')} of a cell and seed that an earlier "
            "record holds. The first folder named wins."
        )
    versions: dict[str, set[str]] = {}
    for record in comparison.records:
        for library, version in record.versions.items():
            versions.setdefault(library, set()).add(version)
    mixed = [f"{k} {' and '.join(sorted(v))}" for k, v in sorted(versions.items()) if len(v) > 1]
    if mixed:
        notes.append(f"Library versions differ, which can change speed: {'; '.join(mixed)}.")
    return notes


def _is_bypassed(record: Record) -> bool:
    reads_one_token = record.pooling in ("cls", "first") and record.settings.get("layers") == 1
    return reads_one_token and record.attention in _PATTERNS


def _pooling_swap(runs: Sequence[Record]) -> str:
    for record in runs:
        wanted = record.settings.get("pooling")
        if record.pooling and wanted and record.pooling != wanted:
            return f"{record.pooling} pooling in place of {wanted}"
    return ""


def _failure(record: Record) -> str:
    status = record.status if record.status != "ok" else inference_status(record)
    if status == "ok":
        return ""
    reason = without_folders(record.reason or "").strip().partition("\n")[0].rstrip(".")
    if len(reason) > _MAX_REASON:
        reason = reason[:_MAX_REASON] + "..."
    return f"{FAILURE_TITLES[status]} ({reason})." if reason else f"{FAILURE_TITLES[status]}."
