"""Nothing is trained twice, and no change is answered from an old record."""

from pathlib import Path

import pandas as pd
import pytest

GATED = Path(__file__).parents[2] / "examples" / "gated.py"


def test_rows_with_their_own_recipes_a_hybrid_and_a_mixer_share_a_table(bench):
    rows = ["softmax", "softmax:learning_rate=1e-2", "softmax:mlp_width=160"]
    rows += ["local+softmax:layers=2", "gated-average"]
    assert bench.run(",".join(rows), "--plugin", GATED) == 0, bench.output
    table = pd.read_csv(bench.out / "tables/accuracy.csv", dtype=str).set_index("Model")
    assert not (bench.out / "tables/accuracy-2.csv").exists()
    results = pd.read_csv(bench.out / "results.csv").set_index("model").loc[rows]
    assert results["learning_rate"].tolist() == [3e-3, 1e-2, 3e-3, 3e-3, 3e-3]
    assert results["final_loss"].nunique() == 5
    wider = results["parameters"].iloc[2]
    assert wider - results["parameters"].iloc[0] == (160 - 8) * (8 + 1 + 8 + 8 + 1 + 10)
    assert table.loc["softmax:mlp_width=160‡", "Parameters"] == f"{wider:,}"
    assert bench.lra("eval", bench.out, "--plugin", GATED, "--models", rows[3]) == 0


@pytest.mark.usefixtures("no_report")
def test_labels_and_execution_settings_cost_no_training(bench):
    def with_variant(label):
        extra = bench.folder / "variant.toml"
        extra.write_text(f'[variants.{label}]\nattention = "none"\nlearning_rate = 0.01')
        return ["--config", extra]

    assert bench.run("first", *with_variant("first")) == 0
    first = bench.records()["first"]
    assert bench.run("second,none:learning_rate=0.01", *with_variant("second")) == 0
    assert bench.trained() == [1]
    records = bench.records()
    assert {name: r.test for name, r in records.items()} == dict.fromkeys(
        ["second", "none:learning_rate=0.01"], first.test
    )
    assert bench.lra("eval", bench.out, "--models", "none:learning_rate=0.01") == 0

    assert bench.run("second", *with_variant("second"), "--set", "micro_batch=4") == 0
    again = bench.records()["second"]
    assert (again.micro_batch, again.resumed_from_step, again.curve) == (4, 12, first.curve)

    # The same weights serve a table with another base model, but the record would mislead.
    assert bench.run("none:learning_rate=0.01:mlp_width=8", "--set", "mlp_width=99") == 0
    narrow = bench.records()["none:learning_rate=0.01:mlp_width=8"]
    assert (narrow.resumed_from_step, narrow.parameters) == (12, first.parameters)
    assert narrow.base_parameters > first.base_parameters


@pytest.mark.usefixtures("no_report")
def test_a_timing_is_never_replayed(bench):
    assert bench.run("none") == 0
    first = bench.records()["none"]
    next(bench.out.glob("records/*.json")).unlink()
    assert bench.run("none") == 0
    second = bench.records()["none"]
    assert (second.resumed_from_step, second.test) == (12, first.test)
    assert second.train_rate != first.train_rate
    assert all(r.train_rate.yardstick and r.eval_rate.yardstick for r in (first, second))

    assert bench.run("none", "--rerun") == 0
    third = bench.records()["none"]
    assert (third.resumed_from_step, third.test) == (0, first.test)
    assert (third.peak_memory_bytes, third.memory_method) == (first.peak_memory_bytes, "compiled")
    assert len(list(bench.out.glob("records/superseded/rerun/*"))) == 1
    assert len(list(bench.out.glob("cells/*/before-rerun-*/12"))) == 1


@pytest.mark.usefixtures("no_report")
def test_the_tested_weights_are_the_best_ones(bench, tmp_path):
    """Training's labels are the opposite of the others', so each step makes the model worse."""
    (tmp_path / "contrary.py").write_text(
        "import lra\n"
        "@lra.register_task('contrary')\n"
        "class Contrary(lra.Task):\n"
        "    max_length = 32\n"
        "    def examples(self, split):\n"
        "        return [([n % 2] * (n + 1), (n + (split != 'train')) % 2) for n in range(20)]\n"
    )
    flags = ["--plugin", tmp_path / "contrary.py", "--tasks", "contrary", "--set", "steps=60"]
    assert bench.run("none", *flags) == 0
    record = bench.records()["none"]
    assert record.best_step == 20
    assert record.test.values == pytest.approx(record.curve[0].validation)  # the same examples
    assert record.curve[-1].validation["loss"] > 1.1 * record.test.values["loss"]
