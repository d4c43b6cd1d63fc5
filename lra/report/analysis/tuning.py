"""What `--tune` and `--match-parameters` did to each row, and where they fell short."""

from typing import Any

from lra.records import SIZE_TOLERANCE, Record, Tuning
from lra.report.document import shown_setting


def is_numeric(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def edge(tuning: Tuning, key: str) -> str:
    """Whether a better value may lie beyond the grid. Nothing lies below 0."""
    tried, value = tuning.tried(key), tuning.chosen[key]
    if not is_numeric(tried) or not any(trial.validation for trial in tuning.trials):
        return ""
    if len(tried) == 1:
        return "the only one tried"
    if value == max(tried):
        return "highest tried"
    return "lowest tried" if value == min(tried) and value != 0 else ""


def grid(record: Record) -> str:
    """Empty for a row that was not tuned."""
    if not (tuning := record.tuning):
        return ""
    axes = {key: tuning.tried(key) for key in sorted(tuning.chosen)}
    ordered = {k: sorted(v, key=float if is_numeric(v) else str) for k, v in axes.items()}
    return " by ".join(f"{k} ({', '.join(map(shown_setting, v))})" for k, v in ordered.items())


def size_gap(record: Record) -> str:
    """By how much a row misses the size that it was to be given, if that matters."""
    if not (record.sizing and record.parameters):
        return ""
    excess = record.parameters / record.sizing.parameters - 1
    return f"{excess:+.0%}" if abs(excess) > SIZE_TOLERANCE else ""
