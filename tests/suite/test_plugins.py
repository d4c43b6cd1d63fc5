"""Every way in for a user's attention, and that an edit is never answered from an old record."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import lra
from lra.config.loading import load_plugin
from lra.config.source import format1_hash, source_hash
from lra.models import ATTENTIONS, built_in_names

EXAMPLES = Path(__file__).parents[2] / "examples"
PLUGIN = """
import lra
from {helper} import GAIN

@lra.register_attention("{name}")
class Mine(lra.Attention):
    projections = "v"
    power: int = 1

    def attend(self, q, k, v, mask):
        return GAIN * v**self.power
"""


def write_plugin(folder, name, gain=1.0):
    helper = f"helper_of_{name}"
    (folder / f"{helper}.py").write_text(f"GAIN = {gain}\n")
    (folder / "models.py").write_text(PLUGIN.format(name=name, helper=helper))
    return folder / "models.py"


@pytest.mark.usefixtures("no_report")
def test_the_tutorial_plugin(bench):
    plugin = ["--plugin", EXAMPLES / "additive.py"]
    assert bench.lra("list", *plugin) == 0
    assert "additive.hidden=4 (int): units" in bench.output
    assert bench.lra("check", "additive:hidden=1", *plugin, "--set", "max_length=128") == 0
    assert "memory grows as N^2.0" in bench.output
    assert "█" in bench.output
    assert bench.run("additive", *plugin, "--set", "additive.hidden=2") == 0
    assert bench.records()["additive"].options == {"hidden": 2}


@pytest.mark.usefixtures("no_report")
def test_an_edit_supersedes_every_row_of_the_plugin_and_undoing_it_brings_them_back(bench):
    flags = ["--plugin", write_plugin(bench.folder, "edited"), "--skip-check"]
    assert bench.run("edited,edited:power=2", *flags) == 0
    first = bench.records()

    write_plugin(bench.folder, "edited", gain=20.25)
    assert bench.run("edited", *flags) == 0
    told = bench.output.partition("[1/1]")[0]
    assert "the source of edited has changed" in told
    assert "edited:power=2" in told
    assert list(bench.records()) == ["edited"]  # not the other row, which is of the old code
    assert bench.records()["edited"].final_loss != first["edited"].final_loss
    assert len(list(bench.out.glob("records/superseded/*.json"))) == 2

    write_plugin(bench.folder, "edited")
    assert bench.run("edited", *flags) == 0
    assert "already done" in bench.output
    assert bench.records() == first


@pytest.mark.parametrize(
    "code",
    [
        "from lra.models.local import Local\nclass Mine(Local): ...",
        "import lra\nclass Mine(lra.Mixer):\n def setup(self, _): lra.make_attention('local')",
    ],
)
def test_a_plugin_follows_the_source_hash_a_built_in_that_it_uses(tmp_path, monkeypatch, code):
    path = tmp_path / "extends.py"
    path.write_text(code)
    mine, local = load_plugin(path).Mine, ATTENTIONS["local"]
    before = source_hash(mine)
    assert mine.built_in is None
    assert format1_hash(mine)
    monkeypatch.setattr(local, "built_in", local.built_in._replace(version=99))
    assert source_hash(mine) != before
    assert format1_hash(mine) is None


def test_a_copy_of_a_built_in_cannot_pass_for_one(monkeypatch):
    monkeypatch.setattr(ATTENTIONS["none"], "built_in", ATTENTIONS["local"].built_in)
    with pytest.raises(lra.InputError, match="both claim place"):
        built_in_names()


def test_importing_the_top_level_folders_of_a_clone_is_harmless():
    code = "import tasks.text, models.softmax, lra.models as m; print(m.ATTENTIONS['softmax'])"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=EXAMPLES.parent, text=True)
    assert "lra.models.softmax.Softmax" in said


def test_comments_do_not_change_the_source_hash(tmp_path):
    path = write_plugin(tmp_path, "commented")
    hashes = []
    for addition in ("", "# a thought\n", "LIMIT = 3\n"):
        path.write_text(path.read_text() + addition)
        hashes.append(source_hash(load_plugin(path).Mine))
    assert hashes[0] == hashes[1] != hashes[2]


def test_the_hash_of_a_class_without_a_file_follows_what_it_uses():
    def define(gain, body="scale(v)"):
        space = {"__name__": "__main__", "lra": lra, "GAIN": gain}
        code = "def scale(v): return GAIN * v\nclass Mine(lra.Attention):\n"
        exec(f"{code} def attend(self, q, k, v, mask): return {body}", space)
        return source_hash(space["Mine"])

    assert define(1) == define(1)
    assert len({define(1), define(2), define(1, "-scale(v)")}) == 3


def test_the_hash_covers_a_custom_gradient():
    def define(gain):
        @jax.custom_vjp
        def identity(x):
            return x

        identity.defvjp(lambda x: (x, None), lambda _, g: (gain * g,))

        class Mine(lra.Attention):
            def attend(self, q, k, v, mask):
                return identity(v)

        return source_hash(Mine)

    assert define(1) == define(1) != define(-5)


def test_the_python_api_with_a_class_in_an_unguarded_script(bench):
    script = """
import lra

@lra.register_attention("inline")
class Inline(lra.Attention):
    gain: float = lra.option(2.0, "a factor", gt=0)

    def attend(self, q, k, v, mask):
        return v + self.gain * q * k

@lra.register_attention("leaky")
class Leaky(lra.Mixer):
    def mix(self, x, mask):
        return x + x[:, -1:]

assert "move by" in lra.check_attention(Leaky, quiet=True)["padding content"]
files = {"config": "tiny.toml", "plugins": "busy.py", "out": "out"}
table = lra.run([Inline, "inline:gain=3"], quiet=True, **files)
print(table.set_index("model")["status"].to_json())

import jax
jax.config.update("jax_num_cpu_devices", 3)  # refused once JAX has started, and taken a GPU
"""
    (bench.folder / "busy.py").write_text("import jax.numpy as jnp\nTABLE = jnp.arange(3) + 1")
    (bench.folder / "script.py").write_text(script)
    (bench.folder / "models.py").write_text("raise SystemExit('the user\\'s own file')")
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=bench.folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"inline": "ok", "inline:gain=3": "ok"}


def test_entry_points_and_files_dropped_into_the_zoo_are_found(tmp_path):
    write_plugin(tmp_path, "packaged").rename(tmp_path / "their_package.py")
    (tmp_path / "zoo").mkdir()
    (tmp_path / "zoo" / "new.py").write_text(
        PLUGIN.format(name="dropped", helper="helper_of_packaged")
    )
    info = tmp_path / "their_package-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: their_package\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[lra.attentions]\npackaged = their_package:Mine\n")
    code = "import lra.models as m; m.__path__.append('zoo'); print(*m.ATTENTIONS)"
    listed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert {"packaged", "dropped", "softmax"} <= set(listed.split())


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("import lra\nx = 1 / 0\n", "bad.py:2: ZeroDivisionError"),
        ("import lra\nclass A(lra.Attention):\n width: int = 3", "uses the name 'width'"),
        ("import lra\ndef broken(:\n", "bad.py:2: SyntaxError"),
        (
            "import lra\n@lra.register_attention('local')\nclass A(lra.Attention): ...",
            "claimed by both",
        ),
        (
            "import lra\n@lra.register_attention('plain')\nclass A: ...",
            "must subclass lra.Attention",
        ),
    ],
)
def test_an_error_in_a_plugin_points_to_its_line(bench, code, says):
    (bench.folder / "bad.py").write_text(code)
    assert bench.lra("list", "--plugin", bench.folder / "bad.py") == 2
    assert says in bench.output
    assert "Traceback" not in bench.output
