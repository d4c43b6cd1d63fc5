import math
import re

import pytest

from lra import InputError
from lra.config.layers import parse_assignments
from lra.config.preset import preset_names
from lra.config.request import Request
from lra.models import CORE
from lra.suite.plan import plan


def request(*assignments, kind="train", **flags):
    return Request(kind, overrides=parse_assignments(assignments), **flags)


def with_file(tmp_path, text, *assignments, **flags):
    (tmp_path / "suite.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return request(*assignments, config=tmp_path / "suite.toml", **flags)


def test_the_default_is_five_tasks_by_the_core_seven():
    cells = plan(request(), prepare=False)
    assert len(cells) == len({cell.id for cell in cells}) == 35
    assert [cell.model for cell in cells[:7]] == list(CORE)


@pytest.mark.parametrize("preset", preset_names())
def test_every_model_of_a_preset_gets_the_same_protocol(preset):
    cells = plan(request(preset=preset, models=["all"]), prepare=False)
    assert len({(cell.task, cell.settings) for cell in cells}) == len({cell.task for cell in cells})
    assert {"s4d", "none", "softmax-dense"} <= {cell.model for cell in cells}


@pytest.mark.parametrize("preset", ["laptop", "compact", "paper"])
def test_real_presets_read_text_at_4000_bytes_with_default_options(preset):
    chosen = request(preset=preset, models=["local"])
    assert chosen.settings("text").max_length == 4000
    assert chosen.model_options(chosen.rows[0], "text", 256)["window"] == 64


def test_quick_scales_options_down_with_its_lengths_only():
    chosen = request(models=["local"])
    windows = [chosen.model_options(chosen.rows[0], "text", n)["window"] for n in (256, 1024, 4000)]
    assert windows == [16, 64, 64]


def test_warm_up_scales_with_steps_unless_set():
    assert request("steps=200", preset="compact").settings("text").warmup == 80
    assert request("steps=200", "warmup=7", preset="compact").settings("text").warmup == 7
    short = request("steps=200", preset="paper").settings("text")
    assert short.learning_rate / math.sqrt(short.warmup) == pytest.approx(0.05 / math.sqrt(8000))


def test_paper_speed_uses_the_whole_batch():
    assert request(kind="speed", preset="paper").settings("text", 1024).micro_batch == "batch"


def test_later_sources_win_and_task_keys_are_narrower(tmp_path):
    text = 'preset = "compact"\nsteps = 10\ndropout = 0.3\n'
    text += "[text]\nsteps = 20\n[text.local]\nwindow = 5"
    chosen = with_file(tmp_path, text, "dropout=0.2", models=["local"])
    assert [chosen.settings(task).steps for task in ("image", "text")] == [10, 20]
    assert chosen.settings("text").dropout == 0.2
    assert [chosen.model_options(chosen.rows[0], t, 999)["window"] for t in ("image", "text")] == [
        64,
        5,
    ]


def test_one_attention_as_several_rows(tmp_path):
    chosen = with_file(
        tmp_path,
        '[variants."v1.5"]\nattention = "linformer"\nrank = 8',
        "linformer.rank=16",
        models=["linformer", "v1.5", "linformer:rank=4"],
    )
    ranks = {row.label: chosen.model_options(row, "text", 4000)["rank"] for row in chosen.rows}
    assert ranks == {"linformer": 16, "v1.5": 8, "linformer:rank=4": 4}


def test_a_config_saved_on_windows(tmp_path):
    assert with_file(tmp_path, b"\xef\xbb\xbf\r\nsteps = 3\r\n").settings("text").steps == 3


@pytest.mark.parametrize(
    ("assignment", "flags", "says"),
    [
        ("stepz=1", {}, "Did you mean 'steps'?"),
        ("linformer.rnak=1", {}, "Did you mean 'linformer.rank'?"),
        ("linformr.rank=1", {}, "Did you mean 'linformer.rank'?"),
        ("linformer.rank=big", {}, "linformer.rank='big'"),
        ("linformer.rank=0", {}, "greater than or equal to 1"),
        ("dropout=1", {}, "less than 1"),
        ("learning_rate=nan", {}, "learning_rate"),
        ("heads=5", {}, "no multiple of heads=5"),
        ("steps", {}, "not KEY=VALUE"),
        ("steps=1", {"models": ["cosformr"]}, "Did you mean 'cosformer'?"),
        ("steps=1", {"tasks": ["ListOps"]}, "Did you mean 'listops'?"),
        ("steps=1", {"preset": "quik"}, "Did you mean 'quick'?"),
        ("steps=1", {"seeds": ["x"]}, "seeds='x'"),
        ("steps=1", {"models": []}, "is empty"),
        ("bigbird.window_blocks=2", {}, "must be odd"),
    ],
)
def test_mistakes_are_refused_before_any_work(assignment, flags, says):
    with pytest.raises(InputError, match=re.escape(says)):
        plan(request(assignment, **flags), prepare=False)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("steps = 1\nsteps 2", "line 2"),
        ("stpes = 1", "Did you mean 'steps'?"),
        ("a = " + "[" * 5000, "suite.toml"),
        ("steps = 1".encode("utf-16"), "UTF-8"),
        ("#" * 2**21, "1 MiB"),
    ],
    ids=["syntax", "key", "nesting", "encoding", "size"],
)
def test_a_bad_config_names_its_file(tmp_path, text, says):
    with pytest.raises(InputError, match=r"suite\.toml") as error:
        with_file(tmp_path, text)
    assert says in str(error.value)
