"""Every built-in attention passes the checks, and each check catches the fault it is for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lra
from lra.check import contract, profile
from lra.check.subject import Subject
from lra.common.built_in import BUILT_IN_MODELS
from lra.config.request import parse_row
from lra.models import ATTENTIONS

CAUSAL = ("softmax", "local", "linear", "performer", "cosformer")


def problems(attention, options=None):
    return {
        v.check: v.problem
        for v in contract.verdicts(Subject(attention, options or {}))
        if v.problem
    }


@pytest.mark.parametrize("name", BUILT_IN_MODELS)
def test_built_in(name):
    assert problems(ATTENTIONS[name]) == {}


@pytest.mark.parametrize("name", CAUSAL)
def test_causal_form(name):
    subject = Subject(ATTENTIONS[name], {"causal": True})
    assert subject.layer.is_causal
    assert contract.causality(subject) is None
    assert contract.gradients(subject) is None


class Mean(lra.Attention):
    """A sound attention to break: each token adds the mean of the real ones."""

    projections = "v"

    def attend(self, q, k, v, mask):
        real = mask[:, None, :, None]
        return v + jnp.where(real, v, 0).sum(2, keepdims=True) / real.sum(2, keepdims=True)


class IgnoresMask(Mean):
    def attend(self, q, k, v, mask):
        return v + v[:, :, -1:]


class UsesArrayLength(Mean):
    def attend(self, q, k, v, mask):
        return v * jnp.cos(jnp.arange(v.shape[2]) / v.shape[2])[:, None]


class MixesExamples(Mean):
    def attend(self, q, k, v, mask):
        return v / v[:, :, :1].max()


class NeedsWholeBlocks(Mean):
    def attend(self, q, k, v, mask):
        return v.reshape(*v.shape[:2], -1, 64, v.shape[3]).reshape(v.shape)


class DividesByOthers(Mean):
    def attend(self, q, k, v, mask):
        return v / (mask.sum(1) - 1)[:, None, None, None]


class LeavesKeysUnused(Mean):
    projections = "kv"


class HidesNanInWhere(Mean):
    def attend(self, q, k, v, mask):
        return jnp.where(v > 0, jnp.sqrt(v), 0)


class CancelsInBfloat16(Mean):
    def attend(self, q, k, v, mask):
        return (v + 200 * v[:, :, :1]) - 200 * v[:, :, :1]


class DrawsFromNumpy(Mean):
    def attend(self, q, k, v, mask):
        return v * np.random.default_rng().uniform(1, 2, v.shape[3])


class DrawsInEvaluation(Mean):
    def setup(self, rngs):
        self.rngs = rngs

    def attend(self, q, k, v, mask):
        return v + jax.random.normal(self.rngs.noise(), v.shape[3:])


class ClaimsCausality(Mean):
    causal = True


class LeaksBehindAZeroGate(Mean):
    def setup(self, rngs):
        self.gate = nnx.Param(jnp.zeros(()))

    def attend(self, q, k, v, mask):
        return v + self.gate[...] * v[:, :, -1:]


class UsesFlaxDropout(Mean):
    def setup(self, rngs):
        self.parts = [nnx.Dropout(0.5, rngs=rngs)]

    def attend(self, q, k, v, mask):
        return self.parts[0](super().attend(q, k, v, mask))


@pytest.mark.parametrize("attention", [Mean, UsesFlaxDropout])
def test_sound_plugins_pass(attention):
    assert problems(attention) == {}


@pytest.mark.parametrize(
    ("attention", "check", "says"),
    [
        (IgnoresMask, contract.padding_content, "`mask` is not applied"),
        (LeaksBehindAZeroGate, contract.padding_content, "padding's content"),
        (UsesArrayLength, contract.padding_amount, "self.max_length"),
        (MixesExamples, contract.batch_independence, "no `axis`"),
        (NeedsWholeBlocks, contract.odd_and_tiny_lengths, "test_contract.py:"),
        (DividesByOthers, contract.odd_and_tiny_lengths, "not finite at real lengths [1]"),
        (LeavesKeysUnused, contract.gradients, "reaches inputs.k.kernel."),
        (HidesNanInWhere, contract.gradients, "not finite"),
        (CancelsInBfloat16, contract.bfloat16, "off those in float32"),
        (DrawsFromNumpy, contract.deterministic_evaluation, "one evaluation to the next"),
        (ClaimsCausality, contract.causality, "later tokens"),
    ],
)
def test_check_catches_its_fault(attention, check, says):
    assert says in check(Subject(attention, {}))


def test_only_the_broken_check_fails():
    assert set(problems(UsesArrayLength)) == {"padding amount"}
    assert set(problems(ClaimsCausality)) == {"causality"}


def test_drawing_in_evaluation_is_refused():
    assert "draw only when self.training" in problems(DrawsInEvaluation)["deterministic evaluation"]


@pytest.mark.parametrize(
    ("name", "memory", "flops"), [("softmax-dense", 2, 2), ("softmax", 1, 2), ("linear", 1, 1)]
)
def test_growth_with_length(name, memory, flops):
    short, long = (profile.cost(ATTENTIONS[name], {}, n) for n in (4096, 16384))
    assert np.log(long.memory_bytes / short.memory_bytes) / np.log(4) == pytest.approx(
        memory, abs=0.25
    )
    assert np.log(long.flops / short.flops) / np.log(4) == pytest.approx(flops, abs=0.1)


def test_influence_shows_a_window_as_a_band():
    row = parse_row("local:window=32")
    picture = profile.influence(Subject(ATTENTIONS[row.attention], row.options))
    outputs, spans = np.indices(picture.shape)
    centre = 64 * outputs + 32
    np.testing.assert_array_equal(
        picture > 0, (16 * spans + 15 >= centre - 32) & (16 * spans <= centre + 32)
    )


def test_parameter_count_against_the_base():
    own, base = profile.parameter_counts(ATTENTIONS["linformer"], {})
    assert own - base == 2 * 4000 * 128
