"""Pretraining and a curriculum, within one cell."""

import math

import jax
import numpy as np
import pytest

from lra import InputError
from lra.cell import Start
from lra.config.request import Request
from lra.suite.plan import plan
from lra.training.batches import Layout
from lra.training.checkpoints import Checkpoints, History, Snapshot, started_from
from lra.training.loop import Training
from lra.training.session import Session
from lra.training.steps import Steps
from tests.building import Built, parts_of

SETTINGS = {"layers": 1, "width": 8, "qkv_width": 8, "mlp_width": 8, "max_length": 40}
SETTINGS |= {"steps": 12, "batch_size": 4, "evaluations": 12, "pooling": "cls"}
SETTINGS |= {"pretraining": 0.25, "curriculum": ["0.5:min_tokens=4:max_tokens=10"]}
SETTINGS |= {f"listops.{split}_examples": 20 for split in ("train", "validation", "test")}
SETTINGS |= {"listops.min_tokens": 20, "listops.max_tokens": 40}


def cell_of(**changes):
    return plan(Request(overrides=SETTINGS | changes, tasks=["listops"], models=["linear"]))[0]


class Interrupted(Exception):
    pass


def test_each_stage_gets_its_data_and_a_broken_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr("lra.training.session.usable_cores", lambda: 1)
    session, seen = Session(cell_of(), parts_of("linear")), []
    stages, load = session.stages(), Steps.load
    monkeypatch.setattr(session, "stages", lambda: stages)  # so that each is compiled once
    monkeypatch.setattr(Steps, "load", lambda self, batch: seen.append(batch) or load(self, batch))
    monkeypatch.setattr("lra.training.loop.rate_of_one_batch", lambda *_: None)
    whole = Training(session, tmp_path / "whole").run(math.inf, lambda _: None)
    assert [stage.end for stage in stages] == [3, 9, 12]
    assert [stage.steps.layout.rounds for stage in stages] == [4, 1, 4]  # short ones go together
    hiding = [batch for batch in seen if (batch.tokens < 0).any()]
    short = [batch for batch in seen if batch.lengths.max() <= 10]
    assert (len(hiding), len(short)) == (3 + 1, 6 + 1)  # and one each to compile for
    assert whole.curve[0].train_loss == pytest.approx(np.log(16), rel=0.25)  # 16 tokens

    for stop in (2, 3, 7):

        def interrupt(step, stop=stop):
            if step == stop:
                raise Interrupted

        with pytest.raises(Interrupted):
            Training(session, tmp_path / "broken").run(0, interrupt)
    resumed = Training(session, tmp_path / "broken").run(math.inf, lambda _: None)
    assert (resumed.resumed_from_step, resumed.curve, resumed.test) == (7, whole.curve, whole.test)


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_a_start_takes_what_fits_and_keeps_positions_on_their_tokens(tmp_path, pooling):
    def state(pooling, offset):
        built = Built("linear", max_length=5, layers=1, width=4, qkv_width=4, pooling=pooling)
        return jax.tree.map(lambda x: x + offset, built.steps(Layout(1)).initial_state(0))

    saved, fresh = state(pooling, 1), state({"cls": "mean", "mean": "cls"}[pooling], 0).weights
    checkpoints = Checkpoints(tmp_path / "checkpoints")
    checkpoints.latest = Snapshot(saved, saved.weights, History())
    checkpoints.save()
    taken = started_from(Start(tmp_path, takes_embedding=True, takes_head=False), fresh).params
    source = saved.weights.params["encoder"]
    for part in ("blocks", "embedding"):
        jax.tree.map(np.testing.assert_array_equal, taken["encoder"][part], source[part])
    jax.tree.map(np.testing.assert_array_equal, taken["head"], fresh.params["head"])
    np.testing.assert_array_equal(
        taken["encoder"]["positions"][:, -5:], source["positions"][:, -5:]
    )


@pytest.mark.parametrize(
    ("curriculum", "says"),
    [
        (["0.75:max_tokens=30"], "no step for the task itself"),
        (["0.1:max_token=30"], "Did you mean 'listops.max_tokens'?"),
        (["0.1:min_tokens=50:max_tokens=60"], "To train without stages"),
        (["max_tokens=30"], "curriculum="),
    ],
)
def test_a_bad_curriculum_is_refused(curriculum, says):
    with pytest.raises(InputError, match=says):
        cell_of(curriculum=curriculum)
