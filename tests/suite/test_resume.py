"""Interrupted, concurrent and distributed suites end where a plain one does."""

import os
import signal
import socket
import time

import psutil
import pytest

pytestmark = pytest.mark.usefixtures("no_report")

# Redrawn features make the buffers part of what has to be restored.
MODEL = "performer:features=4:redraw_every=70"
LONG = ["--set", "steps=2400", "--set", "evaluations=30"]


def outcome(record):
    return record.test, record.final_loss, record.best_step, record.curve


def saved_step(bench):
    names = [path.name for path in bench.out.glob("cells/*/checkpoints/*")]
    return max((int(name) for name in names if name.isdigit()), default=0)


def events_size(bench):
    return sum(path.stat().st_size for path in bench.out.glob("cells/*/events.*"))


def test_a_broken_run_equals_an_unbroken_one(bench):
    assert bench.run(MODEL, *LONG, out=bench.folder / "whole") == 0

    suite = bench.start(MODEL, *LONG, "--checkpoint-every", 0)
    bench.wait_for(lambda: saved_step(bench) > 200)
    bench.lra("status", bench.out)
    assert "1 running" in bench.output
    family = psutil.Process(suite.pid).children(recursive=True)
    assert len(family) == 2  # the launcher and the worker
    suite.kill()
    bench.wait_for(lambda: not any(map(is_alive, family)), seconds=5)

    for number in (signal.SIGTERM, signal.SIGINT):
        step, size = saved_step(bench), events_size(bench)
        suite = bench.start(MODEL, *LONG)  # no periodic checkpoint is due: the signal must save
        bench.wait_for(lambda size=size: events_size(bench) > size + 400)
        sent = time.monotonic()
        suite.send_signal(number)
        assert "Run the same command again" in suite.communicate()[0]
        assert time.monotonic() - sent < 10
        assert saved_step(bench) > step
        assert not bench.records()

    bench.lra("status", bench.out)
    assert "1 stopped" in bench.output
    step = saved_step(bench)
    assert bench.run(MODEL, *LONG) == 0
    resumed = bench.records()[MODEL]
    assert resumed.resumed_from_step == step
    assert outcome(resumed) == outcome(bench.records(bench.folder / "whole")[MODEL])


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_suites_share_a_folder(bench):
    other = bench.start("none", "--seeds", "0,1,2,3")
    bench.wait_for(lambda: list(bench.out.glob("cells/*/cell.json")))
    assert bench.run("none", "--seeds", "0,1,2,3") == 0
    assert other.wait() == 0
    assert bench.trained() == [1] * 4


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_jobs_get_cores_of_their_own(bench):
    cores = len(os.sched_getaffinity(0))
    assert bench.run("none", "--jobs", cores + 1) == 2
    assert bench.run("none", "--seeds", "0,1", "--jobs", 2) == 0
    assert f"({cores // 2} core" in bench.records()["none"].device.name
    assert len(os.sched_getaffinity(0)) == cores


def free_port_pair():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first, socket.socket() as second:
            port = first.getsockname()[1]
            if second.connect_ex(("127.0.0.1", port + 1)):
                return port


def test_several_devices_and_hosts_match_one_device(bench):
    assert bench.run("linear", "--set", "micro_batch=1", out=bench.folder / "one") == 0
    assert bench.run("linear", "--set", "devices=4", out=bench.folder / "four") == 0
    shared = ["--set", "devices=2", "--coordinator", f"127.0.0.1:{free_port_pair()}", "--hosts", 2]
    follower = bench.start("linear", *shared, "--host-index", 1, "--seeds", "1,0")
    assert bench.run("linear", *shared, "--seeds", "1,0") == 0, bench.output
    assert follower.wait(60) == 0
    for path in bench.out.glob("records/*seed1.json"):
        path.unlink()

    one = bench.records(bench.folder / "one")["linear"]
    for folder, devices in ((bench.folder / "four", 4), (bench.out, 2)):
        record = bench.records(folder)["linear"]
        assert record.device.count == devices
        assert record.test.values == pytest.approx(one.test.values, rel=1e-4)
        losses = [[point.train_loss for point in r.curve] for r in (record, one)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)
