"""A GPU is never passed over in silence, and clusters' habits do no harm. All with stand-ins."""

import socket
from types import SimpleNamespace

import jax
import pytest

from lra.common import machine
from lra.executors import hosts, slurm
from lra.training import runtime

OLD, NEW = "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {NEW: "0.92"}),
        ({NEW: ".5"}, {NEW: ".5"}),
        ({OLD: ".5"}, {OLD: ".5"}),
        ({NEW: ""}, {NEW: "0.92"}),
    ],
)
def test_only_one_name_for_the_memory_fraction_is_ever_set(given, expected):
    assert {k: v for k, v in runtime.environment(given).items() if k in (OLD, NEW)} == expected


@pytest.mark.usefixtures("no_report")
def test_a_gpu_that_jax_cannot_use_stops_the_suite(bench, monkeypatch, tmp_path):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(machine, "_DEVICES", tmp_path)
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    assert bench.run("none") == 2
    assert "JAX_PLATFORMS=cpu" in bench.output
    assert not bench.out.exists()
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert bench.run("none") == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not machine.has_gpu()


def test_a_users_xla_flags_are_part_of_the_device(monkeypatch):
    jax.devices()
    monkeypatch.setenv("XLA_FLAGS", " ".join([*runtime.TUNING_FLAGS, "--xla_cpu_max_isa=AVX2"]))
    assert runtime.describe_device().flags == "--xla_cpu_max_isa=AVX2"
    monkeypatch.delenv("XLA_FLAGS")
    assert runtime.describe_device().flags == "untuned"


def test_an_allocator_without_statistics(monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(memory_stats=lambda: None)])
    assert runtime.device_memory() == machine.host_memory()


def test_under_srun_a_host_keeps_all_its_gpus(monkeypatch):
    class Reached(Exception):
        pass

    def start_service(*arguments, **keywords):
        raise Reached

    slurm_step = {"JOB_ID": "1", "STEP_NODELIST": "localhost", "NTASKS": "2", "PROCID": "0"}
    for name, value in (slurm_step | {"LOCALID": "0", "STEP_NUM_NODES": "2"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    updates = {}
    monkeypatch.setattr(jax.config, "update", updates.__setitem__)
    monkeypatch.setattr("jax._src.config.update", updates.__setitem__)
    monkeypatch.setattr("jax._src.xla_bridge.backends_are_initialized", lambda: False)
    monkeypatch.setattr("jax._src.distributed.global_state", jax._src.distributed.State())
    monkeypatch.setattr("jax._src.lib._jax.get_distributed_runtime_service", start_service)
    with pytest.raises(Reached):
        jax.distributed.initialize("localhost:1", 2, 0)
    assert updates.pop("jax_cuda_visible_devices") == "0"  # what JAX does when left to itself
    with pytest.raises(Reached):
        runtime.join_hosts("localhost:1", 2, 0)
    assert "jax_cuda_visible_devices" not in updates


@pytest.mark.parametrize(
    ("name", "resolved", "listens_on"),
    [
        ("node1", "127.0.1.1", ""),
        ("node1", "192.0.2.1", "192.0.2.1"),
        ("localhost", "127.0.0.1", "127.0.0.1"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
    ],
)
def test_the_first_host_listens_where_the_others_will_call(name, resolved, listens_on, monkeypatch):
    monkeypatch.setattr(socket, "gethostbyname", lambda _: resolved)
    assert hosts.listening_address(name) == listens_on


def test_a_cancelled_slurm_job_stays_a_failed_seed_of_its_row(bench, monkeypatch):
    assert bench.run("none") == 0
    monkeypatch.setattr("lra.commands.require_slurm", lambda: None)
    monkeypatch.setattr(slurm, "_POLL_SECONDS", 0)
    monkeypatch.setattr(slurm, "_submit", lambda cells, _: dict(zip(["7_0"], cells, strict=True)))
    monkeypatch.setattr(slurm, "_queued", lambda _: set())
    assert bench.run("none", "--seeds", "0,1", "--executor", "slurm") == 1
    assert '"device": null' in next(bench.out.glob("records/*seed1.json")).read_text()
    rows = (bench.out / "tables/accuracy.csv").read_text().splitlines()
    assert "*" in next(row for row in rows if row.startswith("none")).split(",")[1]


def test_cpus_whose_model_a_virtual_machine_hides_are_told_apart(monkeypatch, tmp_path):
    def named(**fields):
        lines = (f"{key.replace('_', ' ')}\t: {value}\n" for key, value in fields.items())
        monkeypatch.setattr(machine, "_CPU_INFO", tmp_path / "cpuinfo")
        (tmp_path / "cpuinfo").write_text("".join(lines) * 2)
        return machine.cpu_name()

    assert named(cpu_family=25, model=1, model_name="AMD EPYC") == "AMD EPYC family 25 model 1"
    assert named(cpu_family=26, model=2, model_name="AMD EPYC") == "AMD EPYC family 26 model 2"
    assert named(cpu_family=25, model=1, model_name="AMD EPYC 7763") == "AMD EPYC 7763"
    assert named(CPU_part="0xd0c") != named(CPU_part="0xd40")
