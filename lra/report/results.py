"""The rows of results.csv: one for each cell."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lra.records import Record
from lra.report import names
from lra.report.comparisons import model_order
from lra.report.measures import inference_status, wilson_interval
from lra.report.text import canonical

# Whole numbers use pandas' nullable type, so that an empty cell does not turn 32 into 32.0.
_COLUMNS = {
    "kind": "object",
    "task": "object",
    "model": "object",
    "seed": "Int64",
    "length": "Int64",
    "batch_size": "Int64",
    "status": "object",
    "eval_status": "object",
    "accuracy": "float64",
    "accuracy_low": "float64",
    "accuracy_high": "float64",
    "majority_accuracy": "float64",
    "test_examples": "Int64",
    "final_loss": "float64",
    "best_step": "Int64",
    "parameters": "Int64",
    "base_parameters": "Int64",
    "micro_batch": "Int64",
    "fitted": "bool",
    "resumed_from_step": "Int64",
    "train_examples_per_sec": "float64",
    "train_examples_per_sec_spread": "float64",
    "eval_examples_per_sec": "float64",
    "eval_examples_per_sec_spread": "float64",
    "peak_memory_bytes": "Int64",
    "eval_peak_memory_bytes": "Int64",
    "memory_method": "object",
    "memory_limit_bytes": "Int64",
    "data_source": "object",
    "data_fingerprint": "object",
    "preset": "object",
    "dtype": "object",
    "pooling": "object",
    "device": "object",
    "devices": "Int64",
    "attention": "object",
    "options": "object",
    "source_hash": "object",
    "id": "object",
}


def results_frame(records: Sequence[Record]) -> pd.DataFrame:
    """One row for each record. What a failed cell did not measure is empty, never zero."""
    rows = [_row(record) for record in sorted(records, key=_order)]
    return pd.DataFrame(
        {
            name: pd.Series([row.get(name) for row in rows], dtype=dtype)
            for name, dtype in _COLUMNS.items()
        }
    )


def _order(record: Record) -> tuple[Any, ...]:
    setting = (record.kind != "train", record.preset, record.device.name)
    column = (names.task_order(record.task), record.length)
    return (setting, column, model_order(record), record.seed, record.id)


def _row(record: Record) -> dict[str, Any]:
    row = dict(record) | {
        "batch_size": record.settings.get("batch_size"),
        "dtype": record.settings.get("dtype"),
        "device": record.device.name,
        "devices": record.device.count,
        "options": canonical(record.options),
        "data_source": record.data.source if record.data else "random tokens",
    }
    if record.data:
        row["data_fingerprint"] = record.data.fingerprint
        row["majority_accuracy"] = record.data.shortcuts.get("majority")
    if record.status != "ok":
        row |= dict.fromkeys(["accuracy", "test_examples", "final_loss", "peak_memory_bytes"])
    elif record.accuracy is not None and record.test_examples:
        interval = wilson_interval(record.accuracy, record.test_examples)
        row["accuracy_low"], row["accuracy_high"] = (round(end, 6) for end in interval)
    if inference_status(record) != "ok":
        row["eval_peak_memory_bytes"] = None
    for phase, status, rate in [
        ("train", record.status, record.train_rate),
        ("eval", inference_status(record), record.eval_rate),
    ]:
        if status == "ok" and rate:
            row[f"{phase}_examples_per_sec"] = rate.mean
            row[f"{phase}_examples_per_sec_spread"] = rate.spread
    return row
