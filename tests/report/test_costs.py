"""The speed and memory tables, and the rows of results.csv."""

import pytest

from lra.report import results_frame
from lra.report.as_csv import frame_csv
from lra.report.text import significant
from tests.report.factory import document, grid, read_csv, speed, tables, train

INFERENCE_ONLY = {
    "status": "oom",
    "eval_status": "ok",
    "eval_rate": {"mean": 20.0},
    "eval_peak_memory_bytes": 900_000_000,
}
RECORDS = [
    speed("softmax-dense", 1024, 16.0, peak_memory_bytes=800_000_000),
    speed("softmax", 1024, 64.0),
    speed("cosformer", 1024, 160.0, peak_memory_bytes=20_000_000),
    speed("softmax-dense", 4096, **INFERENCE_ONLY),
    speed("softmax", 4096, 8.0),
    speed("cosformer", 4096, 40.0),
]


@pytest.mark.parametrize(
    ("table", "heading", "dense", "softmax", "cosformer"),
    [
        ("speed", "Training 1K", "16.0", "64.0", "160"),
        ("speed", "Training 4K", "✗ OOM", "8.00", "40.0"),
        ("speed", "Inference 4K", "20.0", "400 ± 5", "400 ± 5"),
        ("steps", "Training 1K", "0.500", "2.00", "5.00"),
        ("speedup-softmax-dense", "Training 1K", "1.00×", "4.00×", "10.0×"),
        ("speedup-softmax-dense", "Training 4K", "✗ OOM", "–", "–"),
        ("speedup-softmax-dense", "Inference 4K", "1.00×", "20.0×", "20.0×"),
        ("speedup-softmax", "Training 4K", "✗ OOM", "1.00×", "5.00×"),
        ("memory", "Training 1K", "800", "50.0", "20.0"),
        ("memory", "Inference 4K", "900", "10.0", "10.0"),
    ],
)
def test_figures_by_length(table, heading, dense, softmax, cosformer):
    rows = grid(tables(RECORDS)[table])
    shown = [rows[model][heading].text for model in ("softmax-dense", "softmax", "cosformer")]
    assert shown == [dense, softmax, cosformer]


@pytest.mark.parametrize("table", ["speed", "memory"])
def test_the_fastest_and_the_smallest_win(table):
    ranks = {model: row["Training 1K"].rank for model, row in grid(tables(RECORDS)[table]).items()}
    assert ranks == {"cosformer": "best", "softmax": "second", "softmax-dense": None}


@pytest.mark.parametrize("change", [{"fitted": True}, {"micro_batch": 1}])
def test_another_micro_batch_is_marked_and_wins_nothing(change):
    found = tables([*RECORDS, speed("a", 1024, 999.0, peak_memory_bytes=10**6, **change)])
    for table in ("speed", "steps", "memory"):
        cell = grid(found[table])["a"]["Training 1K"]
        assert (cell.marks, cell.rank) == ("§", None)
        assert grid(found[table])["cosformer"]["Training 1K"].rank == "best"
    assert grid(found["speedup-softmax"])["a"]["Training 1K"].text == "–"


def test_a_fitted_cell_keeps_its_accuracy():
    found = tables([train("a", accuracy=0.9, fitted=True, micro_batch=1), train("b")])
    cell = grid(found["accuracy"])["a"]["Text"]
    assert (cell.text, cell.marks, cell.rank) == ("90.00", "", "best")
    assert "Micro-batch: 8" in found["task-speed"].caption


def test_an_unsteady_timing_is_named():
    def timed(model, spread):
        return train(model, train_rate={"mean": 100, "spread": spread})

    assert tables([timed("a", 10)])["task-speed"].notes == []
    (note,) = tables([timed("a", 10), timed("b", 11)])["task-speed"].notes
    assert note.endswith("may be too low: b (Text).")


def test_a_label_alone_does_not_make_a_baseline():
    (section,) = document([speed("softmax", attention="local"), speed("a")]).sections
    assert not [table for table in section.tables if table.name.startswith("speedup")]
    assert section.notes == ["No speed-up over softmax-dense or softmax: not among these runs."]


def test_a_micro_batch_that_changes_with_length_is_said():
    table = tables([speed(length=1024), speed(length=5000, micro_batch=2)])["memory"]
    assert "Micro-batch: 8 for 1K; 2 for 5,000" in table.caption
    assert "compare models at one length only" in table.notes[0]


def test_published_speeds_stand_in_their_own_table():
    table = tables(RECORDS, published=True)["published-speed"]
    assert grid(table)["Transformer"]["GB per device 4K"].text == "9.48"
    assert "Not comparable" in table.caption
    assert "TPU" in table.caption
    assert "published-speed" not in tables(RECORDS)


@pytest.mark.parametrize(
    ("value", "shown"), [(0.012345, "0.0123"), (9.996, "10.0"), (99.96, "100"), (12345.6, "12,346")]
)
def test_significant_digits(value, shown):
    assert significant(value) == shown


def test_results_hold_whole_numbers_and_leave_failures_empty():
    leftovers = {"final_loss": 9.0, "train_rate": {"mean": 3.0}, "peak_memory_bytes": 5}
    records = [speed(**INFERENCE_ONLY), train("a"), train("b", status="diverged", **leftovers)]
    good, diverged, inference = read_csv(frame_csv(results_frame(records)))
    expected = {
        "kind": "train",
        "task": "text",
        "model": "a",
        "seed": "0",
        "length": "1024",
        "batch_size": "32",
        "status": "ok",
        "accuracy": "0.7",
        "test_examples": "2000",
        "parameters": "1000",
        "micro_batch": "8",
        "resumed_from_step": "",
        "train_examples_per_sec": "100.0",
        "eval_examples_per_sec": "400.0",
        "peak_memory_bytes": "50000000",
        "data_source": "IMDb",
    }
    assert {key: good[key] for key in expected} == expected
    measurements = ("accuracy", "final_loss", "train_examples_per_sec", "peak_memory_bytes")
    assert {row[key] for row in (diverged, inference) for key in measurements} == {""}
    assert (inference["status"], inference["eval_status"]) == ("oom", "ok")
    assert inference["eval_examples_per_sec"] == "20.0"


def test_the_frame_keeps_labels_as_given_and_its_columns_when_empty():
    frame = results_frame([train("=1+1")])
    assert frame["model"].tolist() == ["=1+1"]
    assert results_frame([]).dtypes.equals(frame.dtypes)
