from types import SimpleNamespace

import numpy as np
import pytest

from lra.training import scoring


@pytest.mark.parametrize(("examples", "rate"), [(17, 16), (32, 16), (300, 16), (5, None)])
def test_every_example_counts_and_only_full_batches_are_timed(examples, rate, monkeypatch):
    def a_second_each(call, times):
        return float(times), [call() for _ in range(times)][-1]

    def step(weights, indices):
        seen.extend(indices)
        return np.array([len(indices), (indices % 2).sum(), len(indices)])

    monkeypatch.setattr(scoring, "timed", a_second_each)
    seen, settings = [], SimpleNamespace(batch_size=16, eval_examples=None)
    session = SimpleNamespace(cell=SimpleNamespace(settings=settings), load=lambda _, part: part)
    result = scoring.score(
        session, step, None, SimpleNamespace(sample=lambda _: np.arange(examples))
    )
    assert sorted(seen) == list(range(examples))
    assert (result.examples, result.accuracy) == (examples, examples // 2 / examples)
    assert (result.rate and result.rate.mean) == rate
