"""`lra speed` against scripted timings. No figure here was measured."""

import pytest

from lra.records import Figures, Rate
from lra.workers.client import Client
from lra.workers.jobs import Outcome, TimeInference, TimeTraining

pytestmark = pytest.mark.usefixtures("no_report")
STEADY = Rate(mean=100, spread=1, yardstick=1)
SLOWED = Rate(mean=70, spread=1, yardstick=1.4)


@pytest.fixture
def speed(bench, monkeypatch):
    """Runs the models whose training rates are scripted, and gives those that were not needed."""
    real, left = Client.run, {}

    def run(client, job, *arguments):
        if isinstance(job, TimeInference):
            return Outcome("ok", result=Figures(eval_rate=STEADY))
        if not isinstance(job, TimeTraining):
            return real(client, job, *arguments)
        rate = left[job.cell.model].pop(0)
        return Outcome("ok", result=Figures(train_rate=rate)) if rate else Outcome("error", "no")

    def speed(**script):
        left.update(script)
        flags = "--models", ",".join(script), "--lengths", 64, "--out", bench.out
        assert bench.lra("speed", *flags) == 0
        return [rate for rates in left.values() for rate in rates]

    monkeypatch.setattr(Client, "run", run)
    monkeypatch.setattr("lra.suite.retiming.PASSES", 3)
    return speed


def rates(bench):
    return {model: record.train_rate.mean for model, record in bench.records().items()}


def test_only_disturbed_cells_are_timed_again(bench, speed):
    wavering, estimated = Rate(mean=80, spread=9), Rate(mean=90, estimated=True)
    spare = speed(
        softmax=[STEADY, SLOWED],
        local=[SLOWED, SLOWED, STEADY],
        linear=[wavering, STEADY],
        none=[estimated, STEADY],
    )
    assert spare == [SLOWED]
    assert set(rates(bench).values()) == {100}
    assert "Timing 3 cell(s) again" in bench.output


def test_the_calmer_attempt_is_kept_and_not_the_faster(bench, speed):
    lucky = Rate(mean=120, spread=1, yardstick=1.2)
    assert not speed(softmax=[STEADY], local=[lucky, STEADY], linear=[SLOWED, None, lucky])
    assert rates(bench) == {"softmax": 100, "local": 100, "linear": 120}


def test_a_machine_that_stays_slow_is_left_for_the_next_run(bench, speed):
    speed(softmax=[STEADY])
    worse = Rate(mean=50, spread=1, yardstick=2)
    assert speed(local=[SLOWED, worse, STEADY]) == [STEADY]
    assert rates(bench)["local"] == 70
    speed(local=[STEADY])
    assert rates(bench)["local"] == 100
