from types import SimpleNamespace

import numpy as np
import pytest

from lra.common.settings import Inputs
from lra.training import loop
from lra.training.batches import Layout
from lra.training.meter import Meter, Window, Work
from lra.training.objectives import Tally, objective_for


def objective(name):
    return objective_for(Inputs(vocab_size=257, num_classes=256, objective=name))


@pytest.mark.parametrize(("examples", "rate"), [(17, 16), (32, 16), (300, 16), (5, None)])
def test_every_example_counts_and_only_full_batches_are_timed(examples, rate, monkeypatch):
    def a_hundredth_each(call, times, lanes):
        count = sum(call()[1].examples for _ in range(times))
        return Window(count, count, count, times / 100), None

    def step(weights, batch):
        seen.extend(batch.targets[:, 0])
        return {"loss": batch.targets, "accuracy": batch.targets % 2}

    monkeypatch.setattr(loop, "timed", a_hundredth_each)
    seen, settings = [], SimpleNamespace(batch_size=16, eval_examples=None)
    steps = SimpleNamespace(load=lambda batch: batch, layout=Layout(16))
    steps.work = lambda batch: Work(len(batch.targets))
    session = SimpleNamespace(settings=settings, objective=objective("classification"), steps=steps)
    every = np.arange(examples)
    split = SimpleNamespace(sample=lambda _: every, labels=every, lengths=every, batch=np.array)
    score = loop.score(session, step, None, split, meter := Meter())
    found = meter.rate()
    assert sorted(seen) == list(every)
    assert (score.examples, score.values["accuracy"]) == (examples, examples // 2 / examples)
    assert (found and found.mean / 100) == pytest.approx(rate)


def test_the_standard_error_is_the_spread_over_test_sets_though_targets_depend_on_each_other():
    random, scores = np.random.default_rng(0), []
    for _ in range(400):
        real = np.arange(20) < random.integers(1, 21, (100, 1))
        correct = real & (random.random((100, 20)) < random.beta(0.5, 0.5, (100, 1)))
        tally = Tally("loss")
        tally.add({"loss": correct}, real, None)
        scores.append(tally.score())
    spread = np.std([score.values["loss"] for score in scores])
    assert np.mean([score.errors["loss"] for score in scores]) == pytest.approx(spread, rel=0.1)
    assert spread > 2 * 0.5 / np.sqrt(scores[0].targets)  # what independent targets would give


def test_bands_of_distance():
    tally, distances = Tally("loss"), np.array([[1, 3, 4, 64, 65, 0, 9]])
    tally.add({"loss": np.array([[1, 1, 0, 1, 0, 1, 0]])}, distances != 9, distances)
    found = [(b.low, b.high, b.targets, b.value) for b in tally.score().by_distance]
    assert found == [(1, 1, 1, 1), (3, 4, 2, 0.5), (33, 64, 1, 1), (65, 128, 1, 0)]


TEXT = np.array([[[*range(1, 41)]], [[*range(50, 70), *[0] * 20]]])
SPLIT = SimpleNamespace(batch=lambda rows: TEXT[rows], lengths=np.array([[40], [20]]))


def test_the_next_byte_is_never_among_the_inputs():
    tokens, _, targets, _ = objective("next-token").examples(SPLIT, np.array([1]))
    assert tokens[0, 0, :20].tolist() == [0, *range(50, 69)]
    assert targets[0].tolist() == [*range(49, 69), *[-1] * 20]


def test_masks_hide_their_targets_and_follow_from_the_example_and_the_draw():
    masked, both = objective("masked"), np.array([0, 1])
    tokens, _, targets, places = masked.examples(SPLIT, both)
    assert (targets >= 0).sum(axis=1).tolist() == [6, 3]
    restored = tokens.copy()
    for row, column in zip(*np.nonzero(targets >= 0), strict=True):
        assert tokens[row, 0, places[row, column]] == 0
        restored[row, 0, places[row, column]] = targets[row, column] + 1
    np.testing.assert_array_equal(restored, TEXT)
    np.testing.assert_array_equal(masked.examples(SPLIT, both[1:]).places[0], places[1])
    assert (masked.examples(SPLIT, both, (0, 1)).places != places).any()
