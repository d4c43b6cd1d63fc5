"""The timing code against a clock that only the work advances."""

import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lra.common.machine import seconds_of_others, seconds_waited
from lra.training import timing
from lra.training.batches import Examples, Layout, arrange, work_of
from lra.training.meter import Meter, Window, Work


class Device:
    """Calls return at once, as on a real device. Time passes when a result is waited for."""

    def __init__(self, monkeypatch, seconds, slowed=lambda now: False, is_seen=True):
        self.now = self.queued = self.worked = self.waited = 0.0
        self.calls, self.seconds, self.slowed, self.is_seen = 0, seconds, slowed, is_seen
        clock = SimpleNamespace(perf_counter=lambda: self.now, process_time=lambda: self.worked)
        monkeypatch.setattr(timing, "time", clock)
        monkeypatch.setattr(timing, "yardstick_seconds", lambda *_: 1 + slowed(self.now))
        monkeypatch.setattr(timing, "seconds_of_others", lambda: self.waited)
        monkeypatch.setattr(timing, "seconds_waited", lambda: self.waited + 0.3 * self.now)

    def call(self):
        self.queued += self.seconds(self.calls)
        self.calls += 1
        return self, Work(32)

    def block_until_ready(self):
        """While slowed it has half of its core: to another program, or unseen, to its host."""
        for _ in range(50):
            part, is_slowed = self.queued / 50, self.slowed(self.now)
            self.now += part * (1 + is_slowed)
            self.waited += part * (is_slowed and self.is_seen)
            self.worked += part * (1 + (is_slowed and not self.is_seen))
        self.queued = 0.0
        return self


@pytest.mark.parametrize("times", [1, 16, 37])
def test_a_window_ends_when_the_device_has_finished(times, monkeypatch):
    window, _ = timing.timed(Device(monkeypatch, lambda _: 0.25).call, times)
    assert (window.examples, window.seconds) == (32 * times, pytest.approx(0.25 * times))


@pytest.mark.parametrize(("each", "slow_calls"), [(0.001, 20), (0.05, 3), (5, 1)])
def test_the_steady_rate_leaves_the_warm_up_out(each, slow_calls, monkeypatch):
    device = Device(monkeypatch, lambda call: each * (4 if call < slow_calls else 1))
    rate, _ = timing.steady_rate(device.call)
    assert (rate.mean, rate.estimated) == (pytest.approx(32 / each), False)
    assert rate.spread == pytest.approx(0, abs=1e-4 * rate.mean)


@pytest.mark.parametrize("period", [0.03, 0.9, 3, 15, 90])
@pytest.mark.parametrize("each", [0.02, 0.3, 4])
def test_another_program_for_a_third_of_the_time_leaves_the_rate(each, period, monkeypatch):
    for phase in np.linspace(0, period, 4, endpoint=False):
        device = Device(
            monkeypatch, lambda _: each, lambda t, p=phase: (t + p) % period < period / 3
        )
        assert timing.steady_rate(device.call)[0].mean == pytest.approx(32 / each, rel=0.03)


def test_a_rate_is_called_an_estimate_if_the_core_was_never_free(monkeypatch):
    rate, _ = timing.steady_rate(Device(monkeypatch, lambda _: 0.1, lambda now: True).call)
    assert (rate.mean, rate.estimated) == (pytest.approx(320), True)


def test_a_slow_host_is_seen_by_the_pace_alone(monkeypatch):
    device = Device(monkeypatch, lambda _: 0.1, lambda now: now % 1.5 < 0.5, is_seen=False)
    assert timing.steady_rate(device.call)[0].mean == pytest.approx(320, rel=0.02)


@pytest.mark.parametrize(("slow_until", "expected"), [(2, (320, 1)), (1000, (160, 2))])
def test_the_yardstick_is_that_of_the_windows_that_count(slow_until, expected, monkeypatch):
    device = Device(monkeypatch, lambda _: 0.1, lambda now: now < slow_until, is_seen=False)
    rate, _ = timing.steady_rate(device.call)
    assert (rate.mean, rate.yardstick) == pytest.approx(expected)


@pytest.mark.parametrize(("slow_until", "expected"), [(20, (320, 1)), (1e9, (160, 2))])
def test_a_long_run_has_a_yardstick_too_and_times_it_ever_less(slow_until, expected, monkeypatch):
    device = Device(monkeypatch, lambda _: 0.1, lambda now: now < slow_until, is_seen=False)
    real, asked, meter = timing.yardstick_seconds, [], Meter()
    monkeypatch.setattr(timing, "yardstick_seconds", lambda *a: asked.append(a) or real(*a))
    for _ in range(4000):
        timing.add_in_passing(meter, timing.timed(device.call, 1)[0])
    assert (meter.rate().mean, meter.rate().yardstick) == pytest.approx(expected)
    assert len(asked) < 1300


def test_windows_from_before_the_yardstick_do_not_make_the_machine_look_fast():
    window = Window(32, 1, 1, seconds=0.2)
    assert Meter(timed=[window] * 9).rate().yardstick is None
    assert Meter(timed=[window] * 9 + [window._replace(yardstick=2)]).rate().yardstick == 2


def test_a_slow_step_is_timed_until_windows_agree_but_not_for_ever(monkeypatch):
    device = Device(monkeypatch, lambda call: 30 if call in (1, 3) else 20)
    rate, _ = timing.steady_rate(device.call)
    assert (rate.mean, rate.spread, device.calls) == pytest.approx((32 / 20, 0, 6), abs=1e-6)
    device = Device(monkeypatch, lambda call: 20 * 1.2**call)
    rate, _ = timing.steady_rate(device.call)
    assert (rate.spread > 0.1 * rate.mean, device.calls) == (True, 10)


@pytest.mark.parametrize("power", [1, 2])
def test_long_examples_are_not_taken_for_a_disturbance(power):
    random, meter, true = np.random.default_rng(power), Meter(), []
    for _ in range(200):
        lengths = np.minimum(random.lognormal(7, 0.7, 8), 4000)
        true.append(0.01 + ((lengths / 4000) ** power).sum())
        seconds = true[-1] * random.normal(1, 0.01) * random.choice([1, 1, random.uniform(1.2, 2)])
        meter.add(Window(8, lengths.sum(), (lengths**2).sum(), seconds))
    assert meter.rate().mean == pytest.approx(8 / np.mean(true), rel=0.01)
    assert meter.rate().spread == pytest.approx(0.01 * meter.rate().mean, rel=0.3)


@pytest.mark.parametrize("layout", [Layout(32, lanes=2), Layout(32, per_lane=8)])
def test_batches_that_fall_into_short_buckets_do_not_set_the_pace(layout):
    random, meter, true = np.random.default_rng(0), Meter(), []
    buckets = (640, 1024, 1536, 2560, 4000)
    for _ in range(200):
        lengths = np.minimum(random.lognormal(7, 0.6, (32, 1)), 4000).astype(int)
        longest = arrange(Examples(lengths[..., None], lengths, lengths), layout).examples.lengths
        run = [[min(b for b in buckets if b >= part.max()) for part in lane] for lane in longest]
        true.append(max(sum((n / 4000) ** 2 for n in lane) for lane in run))
        meter.add(Window(*work_of(lengths, layout, buckets), true[-1]))
    assert meter.rate().mean == pytest.approx(32 / np.mean(true), rel=1e-3)


def test_a_long_run_that_ends_slowly_keeps_its_rate_in_a_small_meter():
    meter = Meter()
    for index in range(18000):
        meter.add(Window(4, 40, 400, 0.5 if index < 16000 else 0.75))
    assert len(meter.timed) <= 512
    assert Meter.model_validate_json(meter.model_dump_json()).rate().mean == pytest.approx(8)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="Linux counts the waiting")
def test_waiting_for_a_core_is_counted():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    with subprocess.Popen([sys.executable, "-Sc", "while True: pass"]) as rival:
        try:
            waited, of_others, start = seconds_waited(), seconds_of_others(), time.thread_time()
            while time.thread_time() < start + 0.2:
                pass
            assert seconds_waited() - waited > 0.1
            assert seconds_of_others() - of_others > 0.1
        finally:
            rival.kill()
            os.sched_setaffinity(0, allowed)
