"""Say how a comparison was measured: preset, device, precision, batches and data."""

from collections.abc import Callable

from lra.report.comparisons import Column, Comparison
from lra.report.text import assignments, by_value, byte_size, canonical, plural

_MEMORY_METHODS = {
    "compiled": "the compiled step's buffers",
    "allocator": "the allocator's peak",
}
_SOURCES = {
    "synthetic": "synthetic stand-in (not the real task)",
    "generated": "generated (not the released files)",
}


def titled(comparison: Comparison, title: str) -> str:
    return f"{title} (smoke test)" if comparison.is_smoke_test else title


def device(comparison: Comparison) -> str:
    used = comparison.sample.device
    return f"{used.count} × {used.name}" if used.count > 1 else used.name


def setting(comparison: Comparison) -> str:
    """The part of a caption that every table and figure of a comparison shares."""
    preset = f"Preset {comparison.sample.preset}"
    if comparison.is_smoke_test:
        preset += ": a smoke test, too short to rank models"
    facts: dict[str, Callable[[Column], object]] = {
        "Precision": lambda column: column.sample.settings.get("dtype"),
        "Batch": lambda column: column.sample.settings["batch_size"],
        "Micro-batch" + " per device" * (comparison.sample.device.count > 1): lambda column: (
            column.micro_batch
        ),
    }
    if comparison.kind == "train":
        facts["Steps"] = lambda column: column.sample.settings.get("steps")
        facts["Length"] = lambda column: column.sample.length
        facts["Data"] = _data
    sentences = [preset, f"Device: {device(comparison)}"]
    sentences += [f"{name}: {_per_column(comparison, read)}" for name, read in facts.items()]
    if comparison.kind == "speed":
        sentences.append("Data: random tokens without padding, through the Text model")
    limits = sorted({r.memory_limit_bytes for r in comparison.records if r.memory_limit_bytes})
    if limits:
        sizes = " or ".join(dict.fromkeys(map(byte_size, limits)))
        sentences.append(f"Memory limit: {sizes}")
    return ". ".join(sentences) + "."


def memory_method(comparison: Comparison) -> str:
    used = sorted({r.memory_method for r in comparison.records if r.memory_method})
    return " or ".join(_MEMORY_METHODS[method] for method in used) or "an unrecorded method"


def differences(comparison: Comparison, first: Comparison) -> str:
    """What keeps a comparison apart from the first one, where the heading does not show it."""
    found = []
    ours = {column.title: column for column in comparison.columns}
    theirs = {column.title: column for column in first.columns}
    for title, column in ours.items():
        other = theirs.get(title, first.columns[0] if comparison.kind == "speed" else column)
        new, old = column.sample, other.sample
        changed = {
            key: new.settings.get(key)
            for key in new.settings | old.settings
            if canonical(new.settings.get(key)) != canonical(old.settings.get(key))
            and (key != "max_length" or comparison.kind == "train")
        }
        if new.data and old.data and new.data.fingerprint != old.data.fingerprint:
            changed["data"] = f"{new.data.source} {new.data.fingerprint[:8]}"
        if changed:
            found.append((title, assignments(changed)))
    return "; ".join(f"{what} ({where})" for what, where in by_value(found).items())


def _data(column: Column) -> str:
    data = column.sample.data
    assert data
    source = _SOURCES.get(data.source, data.source)
    if data.truncated:
        return f"{source} ({plural(data.truncated, 'example')} cut to length)"
    return source


def _per_column(comparison: Comparison, read: Callable[[Column], object]) -> str:
    values = by_value((column.title, _shown(read(column))) for column in comparison.columns)
    if len(values) == 1:
        return next(iter(values))
    return "; ".join(f"{value} for {places}" for value, places in values.items())


def _shown(value: object) -> str:
    if value is None:
        return "unknown"
    return f"{value:,}" if isinstance(value, int) else str(value)
