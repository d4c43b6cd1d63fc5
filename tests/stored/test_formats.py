"""What format version 1 wrote has to open in every later release. Never regenerate `v1/`."""

import shutil
from pathlib import Path

import pytest

from lra.cli.main import main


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
