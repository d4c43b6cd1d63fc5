"""`--against`: against SciPy, and against simulated experiments whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from lra.common.errors import InputError
from lra.common.per_example import PerExample
from lra.records import Score
from lra.report import write_report
from lra.report.analysis.differences import gap
from lra.report.analysis.loading import Folder, load_folders
from lra.report.build import make_document
from tests.report.factory import comparisons, language, read_csv, save, train

CLASSIFIER, LANGUAGE_MODEL = train(), language()


def score(sums, targets=1, name="accuracy", keep=True):
    targets = np.broadcast_to(targets, len(sums))
    kept = PerExample.of(np.arange(len(sums)), targets, sums) if keep else None
    values = {name: sums.sum() / targets.sum()}
    return Score(examples=len(sums), targets=targets.sum(), values=values, per_example=kept)


def runs(results, like=CLASSIFIER, first_seed=0, **how):
    return [
        like.model_copy(update={"seed": seed, "test": score(sums, name=like.metric.name, **how)})
        for seed, sums in enumerate(results, first_seed)
    ]


def test_results_come_back_in_the_order_of_their_split():
    kept = PerExample.of(np.array([70, 3, 12]), np.array([4, 5, 6]), np.array([0.5, 5, 0]))
    found = PerExample.model_validate_json(kept.model_dump_json()).results()
    assert [each.tolist() for each in found] == [[3, 12, 70], [5, 6, 4], [5, 0, 0.5]]


def test_one_seed_gives_the_paired_interval():
    rng = np.random.default_rng(0)
    theirs = rng.gamma(4, size=5000)
    ours = theirs + rng.normal(0.01, 0.1, 5000)
    found = gap(runs([ours], LANGUAGE_MODEL), runs([theirs], LANGUAGE_MODEL))
    wanted = stats.ttest_rel(ours, theirs).confidence_interval(1 - 0.05 / 4)
    assert found.interval(4) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize(
    ("seeds", "their_first", "size", "luck", "noise"),
    [
        (1, 0, 100, 0, 0.1),  # so few disagreements that many test sets have none
        (1, 0, 1000, 0, 1),
        (2, 0, 500, 0.3, 0.5),
        (3, 0, 500, 0, 0.5),
        (3, 3, 500, 0.3, 0.5),
        (5, 0, 500, 0.3, 0.5),
    ],
)
def test_three_intervals_hold_together(seeds, their_first, size, luck, noise):
    """Models find the same examples hard, each has its own quirks, and each seed has its luck."""
    rng, skills, covered = np.random.default_rng(0), np.array([0.5, 0.5, 0.55, 0.7]), []
    truth = stats.norm.cdf(skills / np.sqrt(1 + 2 * noise**2 + luck**2))
    for _ in range(200):
        hardness = rng.normal(size=size) + rng.normal(0, noise, (4, 1, size))
        hardness = hardness + rng.normal(0, noise, (4, seeds, size))
        solved = hardness < skills[:, None, None] + rng.normal(0, luck, (4, seeds, 1))
        baseline = runs(solved[0], first_seed=their_first)
        intervals = np.array([gap(runs(model), baseline).interval(3) for model in solved[1:]])
        low, high = intervals.T - (truth[1:] - truth[0])
        covered.append((low <= 0).all() and (high >= 0).all())
    assert np.mean(covered) >= 0.93


def test_five_seeds_suffice_where_a_model_learns_on_some_seeds_only():
    rng, wrong = np.random.default_rng(0), []
    for _ in range(200):
        solved = rng.random((4, 5, 500)) < rng.choice([0.5, 0.95], (4, 5, 1))
        intervals = [gap(runs(model), runs(solved[0])).interval(3) for model in solved[1:]]
        wrong.append(any(low > 0 or high < 0 for low, high in intervals))
    assert np.mean(wrong) <= 0.05


def suite(keep=True):
    """`mine` is right on all that `softmax` is and 1% more, on Text. `local` is far behind."""
    hardness = np.random.default_rng(0).random(5000)
    return [
        train(model, task, seed=seed, test=score(hardness < share + seed / 50, keep=keep))
        for task, shares in {"text": (0.7, 0.71, 0.5), "image": (0.4, 0.4, 0.2)}.items()
        for model, share in zip(["softmax", "mine", "local"], shares, strict=True)
        for seed in range(5)
    ]


def verdicts(records, against="softmax"):
    document = make_document([Folder("run", records)], comparisons(records), False, against)
    (table,) = (table for table in document.sections[0].tables if table.name == "differences")
    return {(row[0].text, row[1].text): row[-1].text for row in table.blocks[0].rows}, table


def test_pairing_finds_a_gain_that_separate_intervals_miss():
    found, table = verdicts(suite())
    assert "6 comparisons" in table.description
    assert [found["mine", task] for task in ("Text", "Image")] == ["better", "unclear"]
    assert found["local", "Average"] == "worse"
    assert verdicts(suite(keep=False))[0]["mine", "Text"] == "unclear (unpaired)"
    one_seed = [record for record in suite() if record.seed == 0]
    assert verdicts(one_seed)[0]["mine", "Text"] == "better (these runs)"
    assert verdicts([r for r in suite() if r.seed < 3])[0]["local", "Text"] == "worse (few seeds)"


def test_lower_is_better_for_a_language_model():
    bits = np.random.default_rng(0).gamma(4, size=500)
    records = runs([bits], LANGUAGE_MODEL) + runs([bits - 0.1], language("local"))
    assert [*verdicts(records)[0].values()] == ["better (these runs)"]


def test_the_file_holds_numbers_and_follows_a_new_name(tmp_path, monkeypatch):
    monkeypatch.setattr("lra.report.build.draw_pictures", lambda comparisons: [])
    folder = save(tmp_path, suite())
    write_report([folder], against="softmax", rename={"softmax": "Transformer"})
    first = read_csv((folder / "tables/differences.csv").read_text())[0]
    assert (first["Model"], first["Task"]) == ("local", "Text")
    assert float(first["Low"]) < float(first["Difference"]) == pytest.approx(-20, abs=1.5)
    assert first["Caption"].startswith("Differences from Transformer.")
    with pytest.raises(InputError, match="Did you mean 'softmax'"):
        write_report([folder], against="sofmax")


def test_damaged_results_are_named(tmp_path):
    good, bad = suite()[:2]
    bad.test.per_example.sums = bad.test.per_example.sums[:40]
    (folder,) = load_folders([save(tmp_path, [good, bad])])
    assert len(folder.records) == 1
    assert "test.per_example" in str(folder.skipped)
