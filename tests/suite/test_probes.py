"""Targets at every token, through whole suites."""

import pandas as pd
import pytest

from tests.suite.conftest import FAULTS

RECALL = "recall:length=64:pairs=8:keys=16:values=4"


@pytest.mark.usefixtures("optimised")
def test_a_window_recalls_within_its_reach_only_also_on_longer_sequences(bench):
    flags = ["--preset", "probes", "--tasks", RECALL, "--out", bench.out, "--set", "width=32"]
    flags += ["--set", "recall.train_examples=2000"]
    assert bench.lra("run", *flags, "--models", "local:window=8,linformer:rank=4") == 0
    assert bench.lra("eval", bench.out, "--lengths", 256) == 0
    assert "rank=4 at 256 tokens: it has parameters for each position" in bench.output
    record = bench.records()["local:window=8"]
    for score, longest in ((record.test, 64), (record.at_lengths[256], 256)):
        assert (score.targets, score.by_distance[-1].high) == (8 * score.examples, longest)
        assert all(band.value > 0.95 for band in score.by_distance if band.high <= 8)
        assert all(abs(band.value - 0.25) < 0.08 for band in score.by_distance if band.low > 8)
    assert {"abilities.png", "distance.png"} <= {p.name for p in bench.out.glob("figures/*")}
    assert (bench.out / "tables/extrapolation.md").exists()


@pytest.fixture
def corpus(bench):
    (bench.folder / "book.txt").write_text("".join(f"line {n} of it. " for n in range(600)))
    (bench.folder / "book.toml").write_text('[datasets.book]\ncorpus = "book.txt"\nmax_length = 32')
    return ["--config", bench.folder / "book.toml", "--tasks", "book"]


def test_a_language_model_takes_the_causal_form_or_says_that_there_is_none(bench, corpus):
    assert bench.run("softmax,linformer", *corpus, "--set", "convolution=3") == 0
    softmax = bench.records()["softmax"]
    assert softmax.options["causal"]
    results = pd.read_csv(bench.out / "results.csv").set_index("model")
    assert results.loc["softmax", "bits_per_byte"] * 0.693147 == pytest.approx(
        results.loc["softmax", "test_loss"]
    )
    assert softmax.best_step == min(softmax.curve, key=lambda p: p.validation["loss"]).step
    assert "no causal form" in (bench.out / "tables/bits-per-byte.md").read_text()
    assert bench.records()["linformer"].device is None  # or under --jobs, captions would name two


def test_a_mixer_that_sees_the_future_is_stopped_before_it_trains(bench, corpus):
    assert bench.run("peeks", *corpus, "--plugin", FAULTS) == 1
    assert "when later tokens change" in bench.output
    assert not any(bench.trained())
