"""Whole suites, as users run them."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lra.common.machine import usable_cores

ROOT = Path(__file__).parents[2]
COLUMNS = """kind task model seed length batch_size status accuracy test_examples final_loss
parameters micro_batch resumed_from_step train_examples_per_sec eval_examples_per_sec
peak_memory_bytes data_source learning_rate validation_accuracy test_loss task_options"""


def test_an_absent_gpu_needs_a_dry_run_and_its_compiler(bench, monkeypatch):
    monkeypatch.setenv("LRA_CACHE_DIR", str(bench.folder))
    assert bench.run("linear", "--device", "h100") == 2
    assert "needs --dry-run" in bench.output
    assert bench.run("linear", "--device", "h100", "--dry-run") == 2
    assert f"--target {bench.folder / 'gpu-compiler'}" in bench.output


def test_a_suite_from_plan_to_report_and_back(bench):
    assert bench.run("linear", "--dry-run") == 0
    assert "MB" in bench.output
    assert not bench.out.exists()

    assert bench.run("linear") == 0
    assert bench.output.index("Running 1 cell(s) on ") < bench.output.index("[1/1]")
    (row,) = pd.read_csv(bench.out / "results.csv").to_dict("records")
    assert not [column for column in COLUMNS.split() if pd.isna(row[column])]
    assert (row["status"], row["test_examples"], row["data_source"]) == ("ok", 21, "generated")
    record = bench.records()["linear"]
    assert [point.step for point in record.curve] == [4, 8, 12]
    best = max(record.curve, key=lambda p: (p.validation["accuracy"], -p.validation["loss"]))
    assert record.best_step == best.step

    (events,) = bench.out.glob("cells/*/events.*")
    logged = EventAccumulator(str(events)).Reload().Scalars("validation/loss")
    assert [e.value for e in logged] == pytest.approx([p.validation["loss"] for p in record.curve])

    assert bench.lra("status", bench.out) == 0
    assert "1 ok" in bench.output
    assert bench.lra("eval", bench.out) == 0
    assert "as recorded" in bench.output
    (path,) = bench.out.glob("records/*.json")
    record.test.values["accuracy"] = 1.0
    path.write_text(record.model_dump_json())
    assert bench.lra("eval", bench.out) == 1

    assert bench.run("linear") == 0
    assert "1 of 1 cells were already done" in bench.output


def test_speed_marks_oom_and_goes_on(bench):
    flags = ["--config", bench.config, "--out", bench.out, "--models", "softmax-dense,none"]
    flags += ["--set", "micro_batch=2"]
    assert bench.lra("speed", *flags, "--lengths", 1024, "--memory-limit", "35MB") == 0
    table = pd.read_csv(bench.out / "results.csv").set_index("model")
    dense = table.loc["softmax-dense"]
    assert (dense["status"], dense["eval_status"]) == ("oom", "ok")  # they fail separately
    assert pd.isna(dense[["train_examples_per_sec", "peak_memory_bytes"]]).all()
    assert dense["eval_examples_per_sec"] > 0
    assert 0 < table.loc["none", "peak_memory_bytes"] < 35e6


@pytest.mark.slow
@pytest.mark.usefixtures("optimised", "no_report")
def test_thousands_of_tiles_do_not_fragment_a_worker(bench):
    flags = ["--config", bench.config, "--out", bench.out, "--models", "softmax", "--lengths", 8192]
    sizes = [f"batch_size={usable_cores()}", "layers=2", "width=64", "qkv_width=64"]
    assert bench.lra("speed", *flags, *(f"--set={size}" for size in sizes)) == 0
    assert bench.records()["softmax"].peak_rss_bytes < 8e8 + 3e8 * usable_cores()


@pytest.mark.usefixtures("no_report")
def test_a_model_learns_the_stand_in(bench):
    flags = ["--tasks", "text", "--set", "steps=200", "--set", "learning_rate=0.02"]
    assert bench.run("none", *flags) == 0
    record = bench.records()["none"]
    assert record.data.source == "synthetic"
    assert record.test.values["accuracy"] > 0.7


def test_bad_arguments_exit_with_2_and_leave_nothing(bench):
    assert bench.run("sofmax") == 2
    assert "Did you mean 'softmax'?" in bench.output
    assert bench.run("softmax", "--memory-limit", "lots") == 2
    assert bench.run("softmax", "--memory-limit", "2") == 2
    assert bench.run("softmax", "--preset", "compact", "--tasks", "listops,retrieval") == 2
    assert "lra data prepare retrieval" in bench.output
    assert not bench.out.exists()


def test_help_and_reports_load_no_jax():
    code = "import sys, lra.cli.main, lra.report; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_script_is_lra_run():
    command = [sys.executable, ROOT / "run_benchmark.py", "--help"]
    assert "lra run" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
