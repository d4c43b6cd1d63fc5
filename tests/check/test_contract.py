"""Every built-in attention passes the checks, and each check catches the fault it is for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import lra
from lra.check import contract, profile
from lra.check.stack import Stack
from lra.models.core.encoder import Part
from tests.building import BUILT_IN_MODELS, parts_of, slow_but_for

CAUSAL = ("softmax", "local", "linear", "performer", "cosformer")


def stack_of(model, **settings):
    return Stack(parts_of(model) if isinstance(model, str) else [Part(model)], settings)


def problems(model, **settings):
    verdicts = contract.verdicts(stack_of(model, **settings))
    return {verdict.check: verdict.problem for verdict in verdicts if verdict.problem}


@pytest.mark.parametrize("name", BUILT_IN_MODELS)
def test_built_in_trains_with_dropout_and_padding(name):
    """Evaluation is held to each mixer's definition elsewhere."""
    assert contract.gradients(stack_of(name, layers=1, max_length=333)) is None


@pytest.mark.parametrize("name", slow_but_for("softmax", "cosformer"))
def test_built_in(name):
    # No built-in's later layers differ from its first, and each layer costs a compilation.
    assert problems(name, layers=1) == {}


@pytest.mark.parametrize("name", CAUSAL)
def test_causal_form(name):
    stack = stack_of(f"{name}:causal=true", layers=1, max_length=200)
    assert stack.mixers[0].is_causal
    assert contract.causality(stack) is None
    assert contract.gradients(stack) is None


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


class LeaksAlone(Mean):
    def attend(self, q, k, v, mask):
        return super().attend(q, k, v, mask if len(v) > 1 else jnp.ones_like(mask))


class LeaksInTraining(Mean):
    def attend(self, q, k, v, mask):
        return super().attend(q, k, v, mask | self.training)


class MixesExamplesInTraining(Mean):
    def attend(self, q, k, v, mask):
        return v + self.training * v[:, :, :1].mean(axis=0)


class LeaksInALaterLayer(Mean):
    def attend(self, q, k, v, mask):
        return super().attend(q, k, v, mask | (self.layer_index == 1))


class UsesArrayLengthInTraining(Mean):
    def attend(self, q, k, v, mask):
        return v / v.shape[2] if self.training else v


class ScalesByTheBatch(Mean):
    def attend(self, q, k, v, mask):
        return v / len(v)


class CountsInBfloat16(Mean):
    """Right up to 3,968 tokens."""

    def attend(self, q, k, v, mask):
        late = jnp.maximum(jnp.arange(v.shape[2]), 3968)
        return v * jnp.cos(late.astype(v.dtype).astype(jnp.float32) - late)[:, None]


class PeeksInTraining(Mean):
    causal = True

    def attend(self, q, k, v, mask):
        return v + self.training * jnp.roll(v * mask[:, None, :, None], -1, axis=2)


class LeaksThroughItsGradient(Mean):
    def attend(self, q, k, v, mask):
        everything = v.mean(axis=2, keepdims=True)
        return v + (everything - jax.lax.stop_gradient(everything))


class LeaksWithRotary(Mean):
    def attend(self, q, k, v, mask):
        return super().attend(q, k, v, mask | self.rotary)


class LeaksPastItsCache(Mean):
    def attend(self, q, k, v, mask):
        return super().attend(q, k, v, mask | (v.shape[2] > 1500))


class LeaksInBfloat16(Mean):
    def attend(self, q, k, v, mask):
        return super().attend(q, k, v, mask | (v.dtype == jnp.bfloat16))


@pytest.mark.parametrize(
    ("attention", "settings"),
    [
        (LeaksWithRotary, {"positions": "rotary"}),
        (LeaksPastItsCache, {"max_length": 2000}),
        (LeaksInBfloat16, {"dtype": "bfloat16"}),
    ],
)
def test_the_screen_sees_what_only_the_suites_settings_show(attention, settings):
    assert not contract.padding_content(stack_of(attention))
    assert "padding's content" in contract.screen(stack_of(attention, **settings))[0]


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
        (LeaksAlone, contract.padding_content, "(in a batch of one)"),
        (LeaksInTraining, contract.padding_content, "(in training)"),
        (MixesExamplesInTraining, contract.batch_independence, "(in training)"),
        (LeaksInALaterLayer, contract.padding_content, "(in layer 2)"),
        (UsesArrayLengthInTraining, contract.padding_amount, "(in training)"),
        (ScalesByTheBatch, contract.batch_independence, "(in a batch of one)"),
        (CountsInBfloat16, contract.bfloat16, "from token 3,968"),
        (PeeksInTraining, contract.causality, "(in training)"),
        (LeaksThroughItsGradient, contract.gradients, "flow into the padding"),
    ],
)
def test_check_catches_its_fault(attention, check, says):
    assert says in check(stack_of(attention))


def test_only_the_broken_check_fails():
    assert set(problems(UsesArrayLength)) == {"padding amount"}
    assert set(problems(ClaimsCausality)) == {"causality"}


def test_drawing_in_evaluation_is_refused():
    assert "draw only when self.training" in problems(DrawsInEvaluation)["deterministic evaluation"]


@pytest.mark.parametrize(
    ("name", "memory", "flops"),
    [("softmax-dense", 2, 2), ("softmax", 1, 2), ("softmax:causal=true", 1, 2), ("linear", 1, 1)],
)
def test_growth_with_length(name, memory, flops):
    short, long = (profile.cost(stack_of(name), n) for n in (4096, 16384))
    assert np.log(long.memory_bytes / short.memory_bytes) / np.log(4) == pytest.approx(
        memory, abs=0.25
    )
    assert np.log(long.flops / short.flops) / np.log(4) == pytest.approx(flops, abs=0.1)


def test_influence_shows_a_window_as_a_band():
    picture = profile.influence(stack_of("local:window=32"))
    outputs, spans = np.indices(picture.shape)
    centre = 64 * outputs + 32
    np.testing.assert_array_equal(
        picture > 0, (16 * spans + 15 >= centre - 32) & (16 * spans <= centre + 32)
    )


def test_parameter_count_against_the_base():
    own, base = profile.parameter_counts(parts_of("linformer"))
    assert own - base == 2 * 4000 * 128
