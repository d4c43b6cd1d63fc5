"""The speed and memory tables, and the rows of results.csv."""

import pytest

from lra.report import results_frame
from lra.report.document import significant
from lra.report.formats.as_csv import frame_csv
from tests.report.factory import (
    GPU,
    code,
    document,
    given,
    grid,
    language,
    read_csv,
    speed,
    tables,
    train,
)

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


@pytest.mark.parametrize(
    ("rates", "shown"),
    [
        ([1 / (2900 * n) for n in (1024, 4096, 16384)], "about 2,900"),  # meets n⁻² at 2,900
        ([1 / (9000 * 1024), None, 1 / (9000 * 16384)], "about 9,000"),
        ([1024**-2, 1, 1], "about 1,024"),
        ([1, 1, 1], "below 1K"),
        ([None, 1, 1], "below 4K"),
        ([1e-9, 1e-9, 1e-9], "not by 16K"),
        ([1e-9, 1e-9, None], "not by 4K"),
        ([1e-9, 1, 1e-9], "behind again at 16K"),
        ([1, 1 / (9000 * 4096), 1 / (9000 * 16384)], "about 9,000"),
        ([None, None, None], "–"),
    ],
)
def test_the_length_at_which_a_model_overtakes_softmax(rates, shown):
    records = []
    for length, rate in zip((1024, 4096, 16384), rates, strict=True):
        records += [speed("softmax", length, length**-2)]
        records += [speed("a", length, rate, status="ok" if rate else "oom")]
    table = grid(tables(records)["crossover"])
    assert {model: row["Training"].text for model, row in table.items()} == {"a": shown}


def test_no_crossover_without_softmax_a_rival_or_a_comparable_speed():
    assert "crossover" not in tables([speed("softmax-dense"), speed("a")]) | tables([speed()])
    table = tables([speed(), speed("a", rate=999, fitted=True)])["crossover"]
    assert grid(table)["a"]["Training"].text == "–"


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


CPU = {"platform": "cpu", "name": "Test CPU, 2 cores"}
OTHER_DEVICES = [GPU, CPU | {"count": 2}, CPU | {"flags": "--fast"}, CPU | {"kernels": 2}]


@pytest.mark.parametrize("device", OTHER_DEVICES)
def test_costs_on_another_device_are_shown_apart_and_win_nothing(device):
    there = {
        "finished_at": "2026",
        "device": device,
        "train_rate": {"mean": 999},
        "peak_memory_bytes": 10**6,
    }
    here = [
        train("a"),
        train("b", train_rate={"mean": 50}, peak_memory_bytes=10**8),
        train("c", status="oom"),
    ]
    found = tables([*here, train("a", seed=1, **there), train("d", **there)])
    for name, figures in [("task-speed", ("100 ± 2", "999")), ("task-memory", ("50.0", "1.00"))]:
        usual, other = (grid(found[name], block)["a"]["Training Text"] for block in (0, 1))
        assert (usual.text, usual.marks, usual.rank) == (figures[0], "", "best")
        assert (other.text, other.marks, other.rank) == (figures[1], "§", None)
        assert [list(grid(found[name], block)) for block in (0, 1)] == [list("abc"), list("ad")]
        assert found[name].blocks[0].title == "On Test CPU, 2 cores" != found[name].blocks[1].title


def test_one_seed_on_two_devices_has_one_score_and_two_speeds():
    found = tables([train(accuracy=0.6)], [train(device=GPU, train_rate={"mean": 999})])
    assert grid(found["accuracy"])["softmax"]["Text"].text == "60.00"
    speeds = [grid(found["task-speed"], block)["softmax"]["Training Text"].text for block in (0, 1)]
    assert speeds == ["100 ± 2", "999"]


def test_seeds_of_different_micro_batches_are_not_averaged():
    odd = train("a", seed=1, micro_batch=1, train_rate={"mean": 10})
    assert (
        grid(tables([train("a"), train("b"), odd])["task-speed"])["a"]["Training Text"].text
        == "100 ± 2"
    )


@pytest.mark.parametrize("device", OTHER_DEVICES)
def test_speed_runs_split_by_device(device):
    first, second = document([speed(), speed(device=device)]).sections
    assert second.notes[0].endswith("another device.")
    assert first.setting != second.setting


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
    inference = train("b", eval_rate={"mean": 100, "spread": 11})
    assert tables([timed("a", 10), inference])["task-speed"].notes == [note]
    seeds = [train("b", seed=s, train_rate={"mean": 100 + 30 * s, "spread": 1}) for s in (0, 1)]
    assert note in tables([timed("a", 10), *seeds])["task-speed"].notes
    crowded = train("c", eval_rate={"mean": 100, "spread": 1, "estimated": True})
    (note,) = tables([timed("a", 10), crowded])["task-speed"].notes
    assert note.endswith("from processor time: c (Text).")


def test_a_cell_that_was_timed_on_a_slowed_machine_is_named():
    def timed(model, yardstick, **fields):
        return speed(model, train_rate={"mean": 100, "yardstick": yardstick}, **fields)

    other = {"device": {"platform": "cpu", "name": "A slower CPU"}}
    steady = [timed("a", 1.0), timed("b", 1.07), timed("c", 2.0, **other)]
    assert not any("too low" in note for note in tables(steady)["speed"].notes)
    notes = tables([*steady, timed("d", 1.09)])["speed"].notes
    assert any(note.endswith("a speed is too low: d (1K).") for note in notes)


def test_a_label_alone_does_not_make_a_baseline():
    (section,) = document([speed("softmax", attention="local"), speed("a")]).sections
    assert not [table for table in section.tables if table.name.startswith("speedup")]
    assert section.notes == ["No speed-up over softmax-dense or softmax: not among these rows."]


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


def test_results_hold_the_rows_own_recipe_and_each_metric():
    curve = [
        {"step": step, "train_loss": 1, "validation": {"accuracy": accuracy}}
        for step, accuracy in [(1, 0.5), (2, 0.75), (3, 0.6)]
    ]
    hybrid = train(
        attention="local+mine",
        code=code("mine") | {"local": "2"},
        recipe={"learning_rate": 0.01},
        data=given(size=64),
        test={"examples": 9, "targets": 9, "values": {"accuracy": 0.7, "loss": 0.25}},
        curve=curve,
        best_step=2,
    )
    never_ran = train("z", "image", status="error", device=None, data={"options": None})
    rows = read_csv(frame_csv(results_frame([language(bits=2.25), never_ran, hybrid])))
    expected = {
        "learning_rate": ["0.01", "0.0001", "0.0001"],
        "recipe": ['{"learning_rate": 0.01}', "{}", "{}"],
        "validation_accuracy": ["0.75", "", ""],
        "task_options": ['{"size": 64}', "", "{}"],
        "test_loss": ["0.25", "", ""],
        "accuracy": ["0.7", "", ""],
        "bits_per_byte": ["", "", "2.25"],
        "source_hash": ["2+abcdef0123", "abcdef0123", "abcdef0123"],
        "devices": ["1", "", "1"],
    }
    assert {key: [row[key] for row in rows] for key in expected} == expected


def test_the_frame_keeps_labels_as_given_and_its_columns_when_empty():
    frame = results_frame([train("=1+1")])
    assert frame["model"].tolist() == ["=1+1"]
    assert results_frame([]).dtypes.equals(frame.dtypes)
