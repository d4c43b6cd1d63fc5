"""What a reviewer asks for: tuned baselines, equal sizes, and the trained model with its source."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import lra
from lra.config.loading import load_files, load_plugin
from lra.config.request import Request
from lra.models import ATTENTIONS
from lra.models.core.encoder import Part
from lra.records import Record
from lra.report.analysis import captions
from lra.suite import tuning
from lra.suite.plan import plan
from lra.training.objectives import objective_for
from tests.report.factory import comparisons, train

EXAMPLES = Path(__file__).parents[2] / "examples"


def cells(models, **flags):
    return plan(Request(tasks=["retrieval"], models=models, **flags), prepare=False)


def test_tuning_tests_and_seeds_only_the_winner(bench):
    flags = ["--seeds", "0,1", "--tune", "learning_rate=1e-7,1e30"]
    assert bench.run("linear", *flags, "--tune", "learning_rate=3e-2") == 0
    trials = bench.records(bench.out / "trials").values()
    assert [record.test for record in trials] == [None] * 3
    table = pd.read_csv(bench.out / "trials.csv")
    assert table["status"].tolist() == ["ok", "diverged", "ok"]
    best = table.sort_values(["validation_accuracy", "validation_loss"], ascending=[False, True])
    rate = best["learning_rate"].iloc[0]
    assert table.loc[table["chosen"], "learning_rate"].tolist() == [rate]
    results = pd.read_csv(bench.out / "results.csv")
    assert results["learning_rate"].tolist() == [rate, rate]
    assert results["resumed_from_step"].tolist() == [12, 0]  # seed 0 was trained as a trial
    assert results["validation_accuracy"][0] == best["validation_accuracy"].iloc[0]
    assert "Every row was tuned" in (bench.out / "tables/accuracy.md").read_text()
    assert (bench.out / "figures/sensitivity-learning-rate.png").exists()

    assert bench.run("linear", "--tune", f"learning_rate={rate},1e30") == 0
    assert bench.trained() == [1, 1]
    assert "(lowest tried)" in (bench.out / "tables/accuracy.md").read_text()
    assert bench.lra("status", bench.out) == 0
    assert bench.output.count("(trial)") == 3


def test_a_row_with_a_broken_trial_gets_no_winner():
    grid = cells(["softmax", "linear"], tune={"learning_rate": [0.1, 0.2], "dropout": [0, 0.5]})

    def record(cell, accuracy):
        point = {"step": 1, "train_loss": 1, "validation": {"accuracy": accuracy, "loss": 1}}
        named = tuning.as_trial(cell).model_dump(include=set(Record.model_fields))
        return Record(**named, status="ok", device=None, curve=[point], best_step=1)

    records = [*map(record, grid, [0.5, 0.6, 0.9, 0.7] * 2)]
    records[-1].status = "timeout"
    winner, waiting = tuning.winners(grid, tuning.choose(grid, records))
    assert tuning.undecided(winner) is None
    assert tuning.undecided(waiting).status == "timeout"
    assert (winner.model, winner.own.dropout, winner.own.learning_rate) == ("softmax", 0.5, 0.1)


@pytest.mark.parametrize(
    ("models", "flags", "message"),
    [
        (["softmax"], {"tune": {"steps": [1, 2]}}, "all rows of a table have the same steps"),
        (["local"], {"tune": {"window": [1, 2]}}, "give each value a row"),
        (["softmax"], {"tune": {"learnin_rate": [1]}}, "Did you mean"),
        (["softmax"], {"tune": {"dropout": [0, 2]}}, "less than 1"),
        (["softmax"], {"tune": {"dropout": []}}, "empty"),
        (["softmax"], {"tune": {"warmup": range(99), "width": range(1, 99)}}, "more than 1,000"),
        (["softmax:dropout=0"], {"tune": {"dropout": [0, 0.1]}}, "has its own dropout"),
        (["none"], {"tune": {"mlp_width": [1]}, "match_parameters": "none"}, "cannot be tuned"),
        (["none:mlp_width=8"], {"match_parameters": "softmax"}, "has its own mlp_width"),
        (["softmax:start_from=nowhere"], {}, "no trained softmax with seed 0"),
    ],
)
def test_refusals(models, flags, message):
    with pytest.raises(lra.InputError, match=message):
        cells(models, **flags)


def test_rows_are_sized_as_nearly_as_can_be():
    def size(cell, more=0):
        settings = cell.own.model_copy(update={"mlp_width": cell.own.mlp_width + more})
        return objective_for(cell.inputs).model(settings, Part.named(cell.parts)).size

    models = ["softmax", "none", "linear:mlp=gated", "softmax:width=512", "softmax:mlp=none"]
    base, wider, narrower, *beyond = cells(
        models, match_parameters="softmax", overrides={"pair_features": "concat"}
    )
    assert narrower.own.mlp_width < base.own.mlp_width < wider.own.mlp_width
    for cell in (wider, narrower):
        gaps = [abs(size(cell, more) - size(base)) for more in (-1, 0, 1)]
        assert min(gaps) == gaps[1]
    assert not any("mlp_width" in cell.recipe for cell in (base, *beyond))


def test_a_table_says_where_its_rows_are_not_alike():
    trials = [{"values": {"dropout": value}, "status": "ok"} for value in (0, 0.1)]
    sizing = {"row": "softmax", "parameters": 1000}
    (comparison,) = comparisons(
        [
            train("softmax", sizing=sizing),
            train(
                "mine",
                sizing=sizing,
                parameters=700,
                tuning={"chosen": {"dropout": 0}, "trials": trials},
            ),
        ]
    )
    notes = captions.model_notes(comparison)
    assert "Not tuned: softmax (Text)." in notes
    assert "Not of that size: mine (Text -30%)." in notes


def test_a_tuned_row_stays_one_beside_an_untuned_one():
    def tuned(task, rate):
        trials = [{"values": {"learning_rate": rate}, "status": "ok"}]
        recipe = {"learning_rate": rate}
        return train(task=task, recipe=recipe, tuning={"chosen": recipe, "trials": trials})

    plain = [train(task="text"), train(task="image")]
    (comparison,) = comparisons(plain, [tuned("text", 0.1), tuned("image", 0.3)])
    assert [model.name for model in comparison.models] == ["softmax", "softmax (tuned=true)"]


def test_a_protocol_keeps_its_name_only_while_it_is_followed(tmp_path):
    config = tmp_path / "mine.toml"
    config.write_text('name = "short"\npreset = "compact"\nsteps = 10\ntune.layers = [1, 2]')

    def name(overrides=None, **flags):
        return Request(files=load_files([config]), overrides=overrides, **flags).protocol

    assert name() == name({"micro_batch": 2, "local.window": 8}) == "short"
    changed = [name({"text.steps": 5}), name(preset="paper"), name(tune={"layers": [1, 6]})]
    assert changed == ["short (modified)"] * 3
    assert captions.setting(*comparisons([train(protocol="short")])).startswith("Protocol: short.")
    for text, message in {'name = "Paper"': "is a preset", 'name = "x"': "starts from"}.items():
        config.write_text(text)
        with pytest.raises(lra.InputError, match=message):
            load_files([config])


def test_a_copied_folder_gives_back_its_model(bench, no_report):
    source = (EXAMPLES / "gated.py").read_text()
    (bench.folder / "gated_rate.py").write_text("RATE = 0.1")
    plugin = bench.folder / "mine.py"
    plugin.write_text("from gated_rate import RATE\n" + source.replace("scale=0.1", "scale=RATE"))
    flags = ["--plugin", plugin, "--skip-check", "--set", "learning_rate=3e-2"]
    assert bench.run("gated-average", *flags) == 0
    more = ["--set", f"start_from={bench.out}", "--set", "learning_rate=1e-12"]
    assert bench.run("gated-average", *flags, *more) == 2
    assert bench.run("gated-average", *flags, *more, out=bench.folder / "further") == 0
    first, further = (bench.records(bench.folder / n)["gated-average"] for n in ("out", "further"))
    assert further.test.values == pytest.approx(first.test.values)
    assert str(bench.folder) not in further.model_dump_json()

    copy = Path(shutil.move(bench.out, bench.folder / "copy"))
    del ATTENTIONS._classes["gated-average"]
    (kept,) = copy.glob("plugins/gated-average-*")
    with pytest.raises(lra.InputError, match=f"is in {kept}"):
        lra.load(copy)
    assert {path.name for path in kept.iterdir()} == {"mine.py", "gated_rate.py"}
    trained = lra.load(copy, task="listops", model="gated-average", plugins=kept / "mine.py")
    inputs, labels = trained.examples(21, "test")
    probabilities = trained.predict(inputs)
    loss = -np.log(probabilities[np.arange(21), labels]).mean()
    assert loss == pytest.approx(first.test.values["loss"], rel=1e-5)
    right = probabilities.argmax(axis=1) == labels
    np.testing.assert_array_equal(first.test.per_example.results().sums, right)
    np.testing.assert_allclose(*trained.predict(["[MAX 4 2 ]", [12, 5, 3, 15]]), atol=1e-6)
    with pytest.raises(lra.InputError, match="input 1: unknown token 'FOUR'"):
        trained.predict(["[MAX 4 2 ]", "[MAX four ]"])

    (kept / "mine.py").write_text(source.replace("jax.nn.sigmoid(self.gate(x)) * ", ""))
    with pytest.raises(lra.InputError, match="has changed since"):
        lra.load(copy, plugins=kept / "mine.py")


def test_of_a_script_only_the_definitions_are_kept(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import pathlib, jax.numpy as jnp, lra\n"
        "from jax.nn import sigmoid\n"
        "from lra.config.archive import keep_source\n"
        "x, gain, NOTES = 7.0, 5.0, ['a password']\n"
        "def make(gain):\n"
        "    def gate(x):\n        return gain * sigmoid(x) if NOTES else x\n"
        "    return gate\n"
        "gate = make(2.0)\n"
        "@lra.register_attention('mine')\n"
        "class Mine(lra.Mixer):\n    def mix(self, x, mask):\n        return jnp.sin(gate(x))\n"
        "keep_source(pathlib.Path(), 'mine', Mine)\n"
    )
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    (kept,) = tmp_path.glob("plugins/mine-*/*")
    assert not re.search("password|7.0|5.0", kept.read_text())
    load_plugin(kept)
    layer = lra.make_attention("mine", num_heads=1, head_dim=1, max_length=1)
    assert layer(jax.numpy.zeros((1, 1, 1)), jax.numpy.ones((1, 1), bool)) == pytest.approx(
        np.sin(1)
    )
