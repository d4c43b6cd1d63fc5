"""Schedules and updates, against their formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from lra.common.settings import Settings
from lra.training.optimizer import make_optimizer, schedule
from tests.building import Built


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "constant"}, [0.5, 1, 1, 1]),
        ({"schedule": "linear"}, [0.5, 1, 0.75, 0.5]),
        ({"schedule": "cosine"}, [0.5, 1, (1 + 0.5**0.5) / 2, 0.5]),
        ({"schedule": "rsqrt"}, [0.5 / 10, 1 / 10, 250**-0.5, 1 / 20]),
        ({"warmup_from": 0.04}, [0.52, 1, 0.75, 0.5]),
    ],
)
def test_schedules(settings, expected):
    rate = schedule(Settings(max_length=1, steps=699, warmup=100, learning_rate=1, **settings))
    np.testing.assert_allclose([rate(n - 1) for n in (50, 100, 250, 400)], expected, rtol=1e-5)


def first_update(params, gradient, **settings):
    """By name, after one step at a rate of 0.1."""
    plain = {"max_length": 1, "schedule": "constant", "warmup": 1, "learning_rate": 0.1}
    optimizer = make_optimizer(Settings(**plain | settings), params)
    step = jax.jit(lambda p: optimizer.update(jax.tree.map(gradient, p), optimizer.init(p), p)[0])
    return by_name(step(params))


def by_name(state):
    return {".".join(map(str, path)): np.asarray(x[...]) for path, x in nnx.to_flat_state(state)}


def params_of(row, **settings):
    sizes = {"max_length": 8, "layers": 1, "width": 8, "qkv_width": 8, "mlp_width": 16}
    return jax.tree.map(lambda x: x + 1, nnx.state(Built(row, **sizes | settings).model, nnx.Param))


@pytest.mark.parametrize("decayed", ["all", "matrices"])
def test_weight_decay_is_decoupled_and_spares_what_it_should(decayed):
    params = params_of("softmax")
    updates = first_update(params, jnp.zeros_like, weight_decay=0.5, decayed=decayed)
    for name, value in by_name(params).items():
        rate = 0.05 if decayed == "all" or name.endswith("kernel") else 0
        np.testing.assert_allclose(updates[name], -rate * value, rtol=1e-5, err_msg=name)


def test_the_dynamics_of_s4d_never_decay():
    updates = first_update(params_of("s4d"), jnp.zeros_like, weight_decay=0.5)
    spared = {name.rpartition(".")[2] for name, update in updates.items() if not update.any()}
    assert spared == {"log_step", "log_decay", "frequency"}


def test_linformers_rate_scale_slows_its_projection_alone():
    plain, slowed = (
        first_update(params_of(f"linformer:rank=4:rate_scale={scale}"), jnp.ones_like)
        for scale in (1, 0.01)
    )
    ratios = {name: np.mean(slowed[name] / plain[name]) for name in plain}
    assert ratios == pytest.approx({name: 0.01 if "matrices" in name else 1 for name in plain})
    assert min(ratios.values()) < 1


def test_a_parameter_can_ask_for_a_scaled_rate_and_no_decay():
    ones = jnp.ones((2, 2))
    asking = nnx.Param(ones, rate_scale=0.1, weight_decay=False)
    params = nnx.state(nnx.Dict(plain=nnx.Param(ones), asking=asking))
    updates = first_update(params, jnp.ones_like, weight_decay=0.5)
    np.testing.assert_allclose(updates["plain"], -0.1 * (1 + 0.5), rtol=1e-4)
    np.testing.assert_allclose(updates["asking"], -0.01, rtol=1e-4)


@pytest.mark.parametrize(("clip_norm", "clipped"), [(None, [3, 4]), (1, [0.6, 0.8]), (9, [3, 4])])
def test_clipping_scales_the_whole_gradient(clip_norm, clipped):
    params = nnx.state(nnx.Dict(a=nnx.Param(jnp.float32(3)), b=nnx.Param(jnp.float32(4))))
    updates = first_update(params, lambda x: x, clip_norm=clip_norm, epsilon=1)
    expected = [-0.1 * g / (g + 1) for g in clipped]  # Adam's first step
    np.testing.assert_allclose([updates["a"], updates["b"]], expected, rtol=1e-4)


def test_muon_orthogonalises_the_blocks_maps_and_leaves_the_rest_to_adam():
    params = params_of("softmax", convolution=3)
    updates = first_update(params, lambda x: x - 0.9, optimizer="muon", epsilon=1e-12)
    for name, value in by_name(params).items():
        if ".blocks." not in name or not name.endswith("kernel"):
            np.testing.assert_allclose(updates[name], -0.1 * np.sign(value - 0.9), rtol=1e-3)
            continue
        u, _, v = np.linalg.svd(value - 0.9, full_matrices=False)
        scaled = u.T @ updates[name] @ v.T / (-0.1 * 0.2 * max(value.shape) ** 0.5)
        np.testing.assert_allclose(scaled, np.diag(np.diag(scaled)), atol=1e-3)
        np.testing.assert_allclose(np.diag(scaled), 1, atol=0.35)
