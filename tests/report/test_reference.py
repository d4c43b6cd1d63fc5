"""The committed tables are what the committed records give."""

from pathlib import Path

import pytest

from lra.report import write_report

RESULTS = Path(__file__).parents[2] / "results"


def tables(folder):
    # Not the figures, whose bytes depend on the version of Matplotlib.
    paths = [folder / "results.csv", folder / "report.md", *(folder / "tables").iterdir()]
    return {path.name: path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", ["laptop", "recipe", "speed"])
def test_committed_tables_follow_from_committed_records(name, tmp_path):
    write_report([RESULTS / name], tmp_path)
    assert tables(tmp_path) == tables(RESULTS / name)


def test_the_readme_shows_the_committed_accuracies():
    lines = (RESULTS / "laptop/tables/accuracy.md").read_text("utf-8").splitlines()
    rows = [line for line in lines if line.startswith("|")]
    assert len(rows) > 7
    assert "\n".join(rows) in (RESULTS.parent / "README.md").read_text("utf-8")
