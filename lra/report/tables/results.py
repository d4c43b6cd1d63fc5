"""The rows of results.csv: one for each cell."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lra.records import Record, Score
from lra.report.analysis.comparison import column_order, device_name, model_order
from lra.report.analysis.intervals import effective_size, wilson_interval
from lra.report.analysis.measures import inference_status
from lra.report.document import canonical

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
    "learning_rate": "float64",
    "validation_accuracy": "float64",
    "task_options": "object",
    "test_loss": "float64",
    "bits_per_byte": "float64",
    "recipe": "object",
    "protocol": "object",
}
_TRIALS_CELL = ("task", "task_options", "data_source", "preset", "protocol", "model")


def results_frame(records: Sequence[Record]) -> pd.DataFrame:
    """One row for each record. What a failed cell did not measure is empty, never zero."""
    rows = [_row(record) for record in sorted(records, key=_order)]
    return pd.DataFrame(
        {
            name: pd.Series([row.get(name) for row in rows], dtype=dtype)
            for name, dtype in _COLUMNS.items()
        }
    )


def trials_frame(records: Sequence[Record]) -> pd.DataFrame:
    """One row for each trial of `--tune`. All seeds of a cell name the same trials."""
    rows = {}
    for record in sorted(records, key=_order):
        if not (tuning := record.tuning):
            continue
        cell = _row(record)
        cell = {key: cell.get(key) for key in _TRIALS_CELL}
        for trial in tuning.trials:
            row = cell | trial.values | {"status": trial.status}
            row["chosen"] = trial.values == tuning.chosen and trial.status == "ok"
            row |= {f"validation_{name}": value for name, value in trial.validation.items()}
            rows[canonical(row)] = row
    return pd.DataFrame(list(rows.values()))


def _order(record: Record) -> tuple[Any, ...]:
    setting = (
        record.kind != "train",
        record.preset,
        device_name(record) * (record.kind == "speed"),
    )
    return (setting, column_order(record), model_order(record), record.seed, record.id)


def _row(record: Record) -> dict[str, Any]:
    settings = record.own_settings
    row = dict(record) | {
        **{key: settings.get(key) for key in ("batch_size", "dtype", "learning_rate")},
        "length": record.length,
        "protocol": record.protocol or None,
        "options": canonical(record.options),
        "recipe": canonical(record.recipe),
        "source_hash": "+".join(record.code.get(name, "") for name in record.attention.split("+")),
        "data_source": record.data.source if record.data else "random tokens",
    }
    if record.device:
        row |= {"device": record.device.name, "devices": record.device.count}
    if data := record.data:
        row["data_fingerprint"] = data.fingerprint
        row["task_options"] = None if data.options is None else canonical(data.options)
        if record.metric.name == "accuracy":
            row["majority_accuracy"] = data.shortcuts.get("majority")
    if record.status != "ok":
        row |= dict.fromkeys(["final_loss", "peak_memory_bytes"])
    elif record.test:
        row |= _scores(record, record.test)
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


def _scores(record: Record, test: Score) -> dict[str, Any]:
    row = {
        "test_examples": test.examples,
        "test_loss": test.values.get("loss"),
        "bits_per_byte": test.values.get("bits_per_byte"),
        "validation_accuracy": record.best_validation.get("accuracy"),
    }
    if (accuracy := test.values.get("accuracy")) is not None:
        low, high = wilson_interval(accuracy, effective_size(test, "accuracy"))
        row |= {
            "accuracy": accuracy,
            "accuracy_low": round(low, 6),
            "accuracy_high": round(high, 6),
        }
    return row
