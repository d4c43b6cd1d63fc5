"""The committed tables are what the committed records give."""

from pathlib import Path

import pandas as pd
import pytest

from lra.report import write_report

RESULTS = Path(__file__).parents[2] / "results"


def tables(folder):
    # Not the figures, whose bytes depend on the version of Matplotlib.
    paths = [folder / "results.csv", folder / "report.md", *(folder / "tables").iterdir()]
    return {path.name: path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", ["laptop", "listops", "pathfinder", "probes", "recipe", "speed"])
def test_committed_tables_follow_from_committed_records(name, tmp_path):
    write_report([RESULTS / name], tmp_path)
    assert tables(tmp_path) == tables(RESULTS / name)


def headline_rows():
    speed, probes = (pd.read_csv(RESULTS / name / "results.csv") for name in ("speed", "probes"))
    rates, memory = (
        speed.pivot(index="model", columns="length", values=column)
        for column in ("train_examples_per_sec", "peak_memory_bytes")
    )
    bits = probes.pivot_table("bits_per_byte", "model", "task")
    for model in speed["model"].unique():
        ratios = (rates.loc[model] / rates.loc["softmax"])[[1024, 4096, 16384]]
        cells = [f"{ratio:.1f}x".replace("nanx", "OOM") for ratio in ratios]
        cells.append(f"{memory.loc[model, 4096] / 1e6:,.0f}")
        cells += [f"{bits.loc[model, task]:.2f}".replace("nan", "–") for task in ("lm", "mlm")]
        yield f"| `{model}` | {' | '.join(cells)} |"


def test_the_readme_shows_the_committed_figures():
    rows = list(headline_rows())
    assert len(rows) == 22
    assert "\n".join(rows) in (RESULTS.parent / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("page", "name", "rows"), [("README.md", "laptop", 11), ("results/README.md", "recipe", 3)]
)
def test_accuracies_are_quoted_as_recorded(page, name, rows):
    cells = pd.read_csv(RESULTS / name / "results.csv")
    scores = 100 * cells.pivot(index="model", columns="task", values="accuracy")
    text = (RESULTS.parent / page).read_text("utf-8")
    assert len(scores) == rows
    for model, row in scores.iterrows():
        assert f"| `{model}` | {row.listops:.2f} | {row.text:.2f} | {row.image:.2f} |" in text


def test_scores_in_running_text_are_quoted_as_recorded():
    best = pd.read_csv(RESULTS / "recipe/results.csv").groupby("task")["accuracy"].max()
    listops = pd.read_csv(RESULTS / "listops/results.csv")["accuracy"]
    for page, scores in [(RESULTS.parent / "README.md", best), (RESULTS / "README.md", listops)]:
        for accuracy in scores:
            assert f"{100 * accuracy:.2f}" in page.read_text("utf-8")


def test_no_committed_speed_is_unsteady():
    report = (RESULTS / "speed/report.md").read_text("utf-8")
    assert "too low" not in report
    assert "processor time" not in report
