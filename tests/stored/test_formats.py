"""What format version 1 wrote has to open in all later releases. Never regenerate `v1*/`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import lra
from lra.cli.main import main
from lra.records import read_record


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["report", "out"], "performer:features=4"),
        (["status", "out"], "1 ok"),
        (["eval", "out", "--data-dir", "data"], "as recorded"),  # the checkpoint and the data
    ],
)
def test_version_1_opens(arguments, says, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("v1"), tmp_path / "v1"))
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    output = "".join(capsys.readouterr())
    assert stop.value.code == 0, output
    assert says in output
    assert "Preparing" not in output


def test_a_suite_left_half_done_finishes_without_training_anything_twice(tmp_path, monkeypatch):
    """`none` and a plug-in were done, `softmax` had reached step 8, and `linear` had not begun."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("v1-half-done"), tmp_path / "v1"))
    table = lra.run(config="suite.toml", out="out", quiet=True, skip_check=True).set_index("model")
    trained = {path.parent.name.split("-")[1] for path in Path("out").glob("cells/*/log.txt")}
    assert trained == {"softmax", "linear"}
    assert table.loc["softmax", "resumed_from_step"] == 8
    assert len(list(Path("out/records").glob("*.json"))) == 4
    for unbroken in map(read_record, Path("unbroken").iterdir()):
        curve = read_record(Path("out/records", f"{unbroken.id}.json")).curve
        for ours, theirs in zip(curve, unbroken.curve, strict=True):
            assert ours.train_loss == pytest.approx(theirs.train_loss, rel=1e-4)
            assert ours.validation == pytest.approx(theirs.validation, rel=1e-4)
    rows = pd.read_csv("out/tables/accuracy.csv")["Model"]
    assert rows[:4].tolist() == ["softmax", "linear", "none", "mine"]
    assert not [*Path("out").rglob("accuracy-2.*"), *Path("out").rglob("*.kept.*")]


def test_an_edited_plugin_is_not_answered_from_a_record_of_version_1(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("v1-half-done"), tmp_path / "v1"))
    Path("mine.py").write_text(Path("mine.py").read_text().replace("* q", "+ q"))
    monkeypatch.setattr("lra.commands.screen", lambda *_: [])  # nothing need be trained
    monkeypatch.setattr("lra.report.write_report", lambda *_, **__: None)
    assert lra.run(config="suite.toml", out="out")["model"].tolist() == ["none"]
    assert "the source of mine has changed" in capsys.readouterr().out
