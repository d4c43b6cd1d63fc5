"""What can be known of the GPU path without one: its choices, and that it lowers for CUDA."""

import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import lra
from lra.models.kernels import device, precision
from lra.training.batches import arrange, choose_layout
from tests.building import BUILT_IN_MODELS, Built


@pytest.fixture(autouse=True)
def as_if_on_a_gpu(monkeypatch):
    monkeypatch.setattr(device, "platform", lambda: "gpu")
    monkeypatch.setattr(device, "cuda_generation", lambda: 9)


@pytest.mark.parametrize("name", BUILT_IN_MODELS)
def test_the_training_step_lowers_for_cuda(name):
    built = Built(name, max_length=4000, layers=1, pooling="cls", dtype="bfloat16")
    layout = choose_layout(built.settings, "gpu", cores=2)
    steps, batch = built.steps(layout), arrange(built.objective.random_examples(32, 4000), layout)
    exported = jax.export.export(steps.train, platforms=["cuda"])(steps.initial_state(0), batch)
    assert exported.platforms == ("cuda",)
    assert "cusolver" not in exported.mlir_module()  # `--dry-run --device h100` does not have it
    length = 4000 + (name not in ("none", "conv"))
    assert f"64x32x{length}x" in exported.mlir_module()  # the whole batch at once


@pytest.mark.parametrize(
    ("dtype", "head_dim", "training", "generation", "fused"),
    [
        ("bfloat16", 32, False, 9, True),
        ("bfloat16", 32, True, 9, False),
        ("float32", 32, False, 9, False),
        ("bfloat16", 4, False, 9, False),
        ("bfloat16", 32, False, 7, False),
    ],
)
def test_cudnn_is_used_where_it_applies(dtype, head_dim, training, generation, fused, monkeypatch):
    calls, real = [], jax.nn.dot_product_attention

    def xla_in_its_place(*arguments, implementation, **keywords):
        calls.append((implementation, "mask" in keywords))
        return real(*arguments, **keywords)

    monkeypatch.setattr(jax.nn, "dot_product_attention", xla_in_its_place)
    monkeypatch.setattr(device, "cuda_generation", lambda: generation)
    monkeypatch.setattr(precision, "device", SimpleNamespace(platform=jax.default_backend))
    inputs = jnp.asarray(np.random.default_rng(0).standard_normal((3, 2, 2, 33, head_dim)), dtype)
    mask = jnp.arange(33) < jnp.array([[33], [10]])

    def attend(name):
        layer = lra.make_attention(
            name, num_heads=2, head_dim=head_dim, max_length=33, dropout_rate=0.1
        )
        with layer.seeded(jnp.arange(2, dtype=jnp.uint32) if training else None):
            return jnp.where(mask[:, None, :, None], jax.jit(layer.attend)(*inputs, mask), 0)

    np.testing.assert_allclose(*np.float32([attend("softmax"), attend("softmax-dense")]), atol=0.03)
    assert calls == [("cudnn", False)] * fused


def test_softmax_tiles_are_aligned_at_an_odd_length_and_give_the_same_values(monkeypatch):
    inputs = jnp.asarray(np.random.default_rng(0).standard_normal((3, 2, 2, 41, 16)), "float32")
    mask = jnp.arange(41) < jnp.array([[41], [10]])
    tiled, dense = (
        jax.jit(lra.make_attention(name, num_heads=2, head_dim=16, max_length=41).attend)
        for name in ("softmax", "softmax-dense")
    )
    products = re.findall(r"(\d+),(\d+)\] = dot_general", str(tiled.trace(*inputs, mask).jaxpr))
    assert {size for shape in products for size in shape} == {"16", "48"}
    np.testing.assert_allclose(tiled(*inputs, mask), dense(*inputs, mask), atol=1e-5)
