import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lra.cli.main import main
from lra.records import read_record, record_paths
from lra.workers.client import Client

# As small as a suite can be, and the same everywhere, so that tests share compiled programs.
TINY = f"""
plugins = ['{Path(__file__).with_name("brief_timing.py")}']
tasks = ["listops"]
layers = 1
width = 8
qkv_width = 8
mlp_width = 8
max_length = 32
steps = 12
batch_size = 4
evaluations = 3
eval_examples = "auto"

[listops]
train_examples = 50
validation_examples = 21
test_examples = 21
min_tokens = 4
max_tokens = 32
"""
FAULTS = Path(__file__).with_name("faulty_plugins.py")


class Bench:
    """Runs `lra` on the tiny suite, in this process or in one of its own."""

    def __init__(self, folder, capsys):
        self.folder, self.out, self.capsys = folder, folder / "out", capsys
        self.config = folder / "tiny.toml"
        self.config.write_text(TINY)
        self.started = []

    def lra(self, *arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        self.output = "".join(self.capsys.readouterr())
        return stop.value.code

    def arguments(self, models, *flags, out=None):
        flags = ["--config", self.config, "--out", out or self.out, "--models", models, *flags]
        return ["run", *map(str, flags)]

    def run(self, models, *flags, out=None):
        return self.lra(*self.arguments(models, *flags, out=out))

    def start(self, models, *flags, out=None):
        command = [sys.executable, "-m", "lra", *self.arguments(models, *flags, out=out)]
        self.started.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        return self.started[-1]

    def records(self, out=None):
        return {record.model: record for record in map(read_record, record_paths(out or self.out))}

    def trained(self):
        """How often each cell's training was started."""
        return sorted(log.read_text().count(" Train\n") for log in self.out.glob("cells/*/log.txt"))

    def wait_for(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.02)
        return result


class _KeptClient(Client):
    def close(self):
        self.stop.clear()


@pytest.fixture(scope="session")
def kept_clients():
    yield (clients := {})
    for client in clients.values():
        Client.close(client)


@pytest.fixture(autouse=True)
def one_launcher(kept_clients, monkeypatch):
    """Importing JAX is half of a tiny suite, so those in one environment share their launcher."""

    def client():
        key = str(sorted(item for item in os.environ.items() if item[0] != "PYTEST_CURRENT_TEST"))
        return kept_clients.setdefault(key, _KeptClient())

    monkeypatch.setattr("lra.commands.Client", client)


@pytest.fixture
def bench(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    made = Bench(tmp_path, capsys)
    yield made
    for process in made.started:
        with process:
            process.kill()


@pytest.fixture
def optimised(monkeypatch):
    """For tests that train for thousands of steps, with workers compiled as users' are."""
    monkeypatch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS")


@pytest.fixture
def no_report(monkeypatch):
    """For tests that are about something else: drawing takes longer than training here."""
    monkeypatch.setattr("lra.report.write_report", lambda *arguments, **keywords: None)
