import json
import math
import re
from pathlib import Path

import pytest

import lra
from lra import InputError
from lra.common.options import parse_assignments
from lra.common.settings import DEFAULTS, Execution, Protocol, Recipe, Settings
from lra.config.loading import load_files, preset_names
from lra.config.request import Request
from lra.config.rows import Column
from lra.records import read_record, record_paths
from lra.suite.plan import plan

TEXT = Column("text")


def request(*assignments, kind="train", configs=(), **flags):
    return Request(kind, load_files(configs), parse_assignments(assignments), **flags)


def with_file(tmp_path, text, *assignments, **flags):
    (tmp_path / "suite.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return request(*assignments, configs=[tmp_path / "suite.toml"], **flags)


def options(chosen, task="text", length=4000, row=0):
    return chosen.resolve(chosen.rows[row], task, length).parts[0][1]


def cells_of(chosen):
    return {cell.model: cell for cell in plan(chosen, prepare=False)}


def test_the_default_is_five_tasks_and_recall_by_the_core_seven():
    cells = plan(request(), prepare=False)
    assert len(cells) == len({cell.id for cell in cells}) == 42
    core = "softmax local linformer performer reformer bigbird cosformer"
    assert [cell.model for cell in cells[:7]] == core.split()
    assert {cell.task for cell in cells if not cell.smoke_test} == {"recall"}


def test_each_setting_is_of_one_kind_and_defaults_never_change():
    kinds = [key for kind in (Protocol, Recipe, Execution) for key in kind.model_fields]
    assert sorted(kinds) == sorted(Settings.model_fields)
    # What records of format 1 are read with. Add to it, but change nothing.
    later = {"mlp": "gelu", "convolution": 0, "pixels": "embedded", "global_cls": True}
    later |= {"attention_bias": False, "initializer": "fan-in", "optimizer": "adamw"}
    later |= {"warmup_from": 0, "decayed": "all"}
    later |= {"curriculum": [], "pretraining": 0, "pretraining_hides": 0.15, "start_from": None}
    stored = json.loads(next(Path(__file__).parents[1].glob("stored/v1/*/records/*")).read_text())
    assert {k: v for k, v in DEFAULTS.items() if k not in stored["settings"]} == later


def test_a_row_can_have_its_own_recipe_in_three_ways(tmp_path):
    text = '[variants.wide]\nattention = "softmax"\nmlp_width = 160\n[text.wide]\nlayers = 3'
    rows = ["softmax:learning_rate=1e+0", "wide", "linear", "local:learning_rate=3e-3"]
    chosen = with_file(tmp_path, text, "linear.dropout=0", models=rows, tasks=["text"])
    cells = cells_of(chosen).values()
    recipes = [{"learning_rate": 1}, {"mlp_width": 160, "layers": 3}, {"dropout": 0}, {}]
    assert [cell.recipe for cell in cells] == recipes
    assert all(cell.settings == chosen.settings(TEXT).model_dump() for cell in cells)


def test_an_option_beats_a_setting_of_the_same_name():
    @lra.register_attention("normed")
    class Normed(lra.Attention):
        norm: str = "rms"

    (cell,) = cells_of(request(models=["normed:norm=post"], tasks=["text"])).values()
    assert (cell.options, cell.recipe) == ({"norm": "post"}, {})


@pytest.mark.parametrize(
    ("row", "assignment", "windows", "causal"),
    [
        ("local+softmax:window=8:causal=true", "steps=1", [8, None], [True, True]),
        ("local:causal=true+softmax", "local.window=5", [5, None], [True, False]),
        ("local+softmax", "local+softmax.softmax.causal=true", [16, None], [False, True]),
        ("local:window=2+local:window=9", "local.causal=true", [2, 9], [True, True]),
    ],
)
def test_the_options_of_a_hybrid(row, assignment, windows, causal):
    cell = cells_of(request(assignment, models=[row], tasks=["text"]))[row]
    assert [given.get("window") for _, given in cell.parts] == windows
    assert [given["causal"] for _, given in cell.parts] == causal


def test_config_files_layer_in_order(tmp_path):
    first, second = tmp_path / "first.toml", tmp_path / "second.toml"
    first.write_text('steps = 7\nlayers = 3\nseeds = [4]\n[variants.a]\nattention = "local"')
    second.write_text('steps = 9\n[variants.b]\nattention = "none"\n[variants.a]\nwindow = 3')
    chosen = request(configs=[first, second], models=["a", "b"])
    assert (chosen.settings(TEXT).steps, chosen.settings(TEXT).layers, chosen.seeds) == (9, 3, [4])
    assert options(chosen)["window"] == 3


@pytest.mark.parametrize(
    ("table", "length"),
    [
        ('table = "x.csv"\nmax_length = 2000', 2000),
        ('images = "x"\nsize = 40', 1600),
        ('table = "x.csv"', 256),
    ],
)
def test_the_length_that_a_user_gives_their_data_beats_the_preset(tmp_path, table, length):
    chosen = with_file(tmp_path, f"[datasets.long]\n{table}")
    assert chosen.settings(Column("long")).max_length == length


def test_a_task_with_options_is_a_column_of_its_own():
    chosen = request(tasks=["recall:pairs=8", "recall:length=2048"], models=["none"])
    few, long = plan(chosen, prepare=False)
    assert (few.data.options["pairs"], long.length) == (8, 2048)
    assert "pairs=8" in few.title


def test_the_presets_follow_their_sources():
    paper, compact = (cells_of(request(preset=p, tasks=["image"])) for p in ("paper", "compact"))
    assert (paper["local"].own.initializer, paper["local"].own.global_cls) == ("xavier", False)
    own = compact["softmax"].own
    assert (own.initializer, own.attention_bias, own.warmup_from) == ("pytorch", True, 1 / 25)
    assert compact["linformer"].options["rank"] == compact["performer"].options["features"] == 256
    assert compact["performer"].options["kernel"] == "relu"


@pytest.mark.parametrize("preset", preset_names())
def test_every_model_of_a_preset_gets_the_same_protocol(preset):
    cells = plan(request(preset=preset, models=["all"]), prepare=False)
    columns = {(cell.task, cell.data.fingerprint): cell.settings for cell in cells}
    assert all(cell.own_settings == columns[cell.task, cell.data.fingerprint] for cell in cells)
    assert {"s4d", "none", "softmax-dense"} <= {cell.model for cell in cells}


@pytest.mark.parametrize("preset", ["laptop", "compact", "paper"])
def test_real_presets_read_text_at_4000_bytes_with_default_options(preset):
    chosen = request(preset=preset, models=["local"])
    assert chosen.settings(TEXT).max_length == 4000
    assert options(chosen, length=256)["window"] == 64


@pytest.mark.parametrize(
    ("example", "folder"),
    [("laptop-adamw", "tests/stored/laptop-adamw"), ("laptop-short", "results/laptop")],
)
def test_the_example_file_restores_the_protocol_of_its_records(example, folder):
    root = Path(__file__).parents[2]
    restored = Request(files=load_files([root / f"examples/{example}.toml"]))
    planned = {(c.task, c.model): c.own_settings for c in plan(restored, prepare=False)}
    records = map(read_record, record_paths(root / folder))
    assert planned == {(record.task, record.model): record.own_settings for record in records}


def test_quick_scales_options_down_with_its_lengths_only():
    chosen = request(models=["local"])
    windows = [options(chosen, length=n)["window"] for n in (256, 1024, 4000)]
    assert windows == [16, 64, 64]


def test_warm_up_scales_with_steps_unless_set():
    assert request("steps=200", preset="compact").settings(TEXT).warmup == 80
    assert request("steps=200", "warmup=7", preset="compact").settings(TEXT).warmup == 7
    short = request("steps=200", preset="paper").settings(TEXT)
    assert short.learning_rate / math.sqrt(short.warmup) == pytest.approx(0.05 / math.sqrt(8000))


def test_paper_speed_uses_the_whole_batch():
    assert request(kind="speed", preset="paper").settings(TEXT, 1024).micro_batch == "batch"


def test_later_sources_win_and_task_keys_are_narrower(tmp_path):
    text = 'preset = "compact"\nsteps = 10\ndropout = 0.3\n'
    text += "[text]\nsteps = 20\n[text.local]\nwindow = 5"
    chosen = with_file(tmp_path, text, "dropout=0.2", models=["local"])
    assert [chosen.settings(Column(task)).steps for task in ("image", "text")] == [10, 20]
    assert chosen.settings(TEXT).dropout == 0.2
    assert [options(chosen, t, 1024)["window"] for t in ("image", "text")] == [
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
    ranks = {row.label: options(chosen, row=n)["rank"] for n, row in enumerate(chosen.rows)}
    assert ranks == {"linformer": 16, "v1.5": 8, "linformer:rank=4": 4}


def test_a_config_saved_on_windows(tmp_path):
    assert with_file(tmp_path, b"\xef\xbb\xbf\r\nsteps = 3\r\n").settings(TEXT).steps == 3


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
        ("softmax.steps=9", {}, "a row cannot have its own steps"),
        ("softmax.heads=5", {}, "softmax: qkv_width=64 is no multiple"),
        ("layers=1", {"models": ["local+softmax"]}, "a layer for each mixer"),
        ("steps=1", {"models": ["local+sofmax"]}, "Did you mean 'softmax'?"),
        ("steps=1", {"tasks": ["recall:pears=8"]}, "Did you mean 'recall.pairs'?"),
        ("steps=1000000000000", {}, "less than or equal to 100000000"),
        ("width=1000000", {}, "less than or equal to 16384"),
        ("batch_size=99999999", {}, "less than or equal to 65536"),
        (
            "layers=256",
            {"models": ["none:width=16384:qkv_width=16384"]},
            "the limit is 2,000,000,000",
        ),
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
