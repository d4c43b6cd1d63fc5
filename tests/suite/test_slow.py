"""Tests of minutes, each with a make target of its own."""

import contextlib
import random
import subprocess

import pandas as pd
import pytest

from lra.records import read_record, record_paths
from tests.suite.test_resume import outcome, saved_step


def by_id(folder):
    return {record.id: record for record in map(read_record, record_paths(folder))}


def assert_equals_unbroken(bench, models, flags):
    assert bench.run(models, *flags, out=bench.folder / "whole") == 0
    broken, whole = by_id(bench.out), by_id(bench.folder / "whole")
    assert {name: outcome(r) for name, r in broken.items()} == {
        name: outcome(r) for name, r in whole.items()
    }
    return [record.resumed_from_step for record in broken.values()]


@pytest.mark.slurm
def test_a_suite_through_slurm_with_a_job_requeued_midway(bench):
    flags = ["--set", "steps=20000", "--set", "evaluations=20"]
    suite = bench.start("linear,local,none", *flags, "--executor", "slurm", "--slurm", "time=10")
    bench.wait_for(
        lambda: any(p.stat().st_size > 600 for p in bench.out.glob("cells/*linear*/events.*"))
    )
    listing = subprocess.check_output(["squeue", "--noheader", "--array", "--format=%i"], text=True)
    assert len(listing.split()) == 3
    assert saved_step(bench) == 0
    subprocess.run(["scontrol", "requeue", min(listing.split())], check=True)
    output = suite.communicate(timeout=900)[0]
    assert suite.returncode == 0, output
    assert list(pd.read_csv(bench.out / "results.csv")["status"]) == ["ok"] * 3
    assert 0 < max(assert_equals_unbroken(bench, "linear,local,none", flags)) < 20000


@pytest.mark.kills
def test_twenty_kills_change_nothing(bench):
    models = "softmax,performer:features=8:redraw_every=500,reformer:chunk=8"
    flags = ["--seeds", "0,1", "--set", "steps=30000", "--set", "evaluations=150"]
    moments = random.Random(0)
    for _ in range(20):
        suite = bench.start(models, *flags, "--checkpoint-every", 0)
        with contextlib.suppress(subprocess.TimeoutExpired):
            suite.wait(moments.uniform(1, 12))
        assert suite.poll() is None, "the suite ended before it could be killed"
        suite.kill()
    assert bench.run(models, *flags) == 0
    resumed = assert_equals_unbroken(bench, models, flags)
    assert any(resumed)
    with bench.capsys.disabled():
        print(f"\nCells last resumed from steps {resumed}")
