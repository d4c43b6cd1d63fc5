"""Tests of minutes, each with a make target of its own."""

import random
import re
import subprocess
import time

import pandas as pd
import pytest
import submitit  # noqa: F401  (its import would close the stderr that a test has replaced)

from lra.records import read_record, record_paths
from tests.suite.test_resume import events_size, outcome, saved_step

pytestmark = pytest.mark.usefixtures("optimised")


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


@pytest.mark.slurm
def test_trials_run_on_slurm(bench):
    flags = ["--tune", "learning_rate=1e-3,1e-2", "--executor", "slurm", "--slurm", "time=10"]
    assert bench.run("none", *flags) == 0
    assert re.findall(r"Submitted (\d)", bench.output) == ["2", "1"]
    assert bench.records()["none"].resumed_from_step == 12


@pytest.mark.kills
def test_twenty_kills_change_nothing(bench):
    models = "softmax,performer:features=8:redraw_every=500,reformer:chunk=8"
    flags = ["--set", "steps=8000", "--set", "evaluations=40"]
    moments = random.Random(0)
    for kill in range(20):
        # Most moments are drawn by progress, so that a slow machine is not always still starting.
        progress = events_size(bench) + moments.randrange(1200) * bool(kill % 5)
        suite = bench.start(models, *flags, "--checkpoint-every", 0)
        bench.wait_for(lambda progress=progress: events_size(bench) >= progress)
        time.sleep(moments.uniform(0, 0.5 if kill % 5 else 5))
        assert suite.poll() is None, "the suite ended before it could be killed"
        suite.kill()
    assert bench.run(models, *flags) == 0
    resumed = assert_equals_unbroken(bench, models, flags)
    assert any(resumed)
    with bench.capsys.disabled():
        print(f"\nCells last resumed from steps {resumed}")
