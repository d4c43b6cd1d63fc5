"""The hashed masks behave as independent coin flips would."""

import jax.numpy as jnp
import numpy as np
import pytest

from lra.models.kernels.dropout import Dropout, drop_features


def kept(rate=0.5, seeds=(0, 1), site=0, length=2048):
    x = jnp.ones((128, len(seeds), length))
    return np.asarray(drop_features(x, rate, jnp.array(seeds, jnp.uint32), site)) > 0


def z_score(flags, rate=0.5):
    return abs(flags.mean() - rate) / np.sqrt(rate * (1 - rate) / flags.size)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_rate_and_scale(rate):
    assert z_score(~kept(rate), rate) < 4
    out = drop_features(jnp.ones((8, 1, 512)), rate, jnp.zeros(1, jnp.uint32), 0)
    assert out.max() == pytest.approx(1 / (1 - rate))


def test_neighbours_examples_and_sites_are_independent():
    mask = kept()
    pairs = [(mask[:, 0], mask[:, 1]), (mask, kept(site=1)), (mask[1:], mask[:-1])]
    pairs += [(mask[..., lag:], mask[..., :-lag]) for lag in (1, 2, 3, 16, 64, 1024)]
    assert max(z_score(a == b) for a, b in pairs) < 4


def test_rows_columns_and_rectangles_vary_as_they_should():
    weights = Dropout(0.5, jnp.zeros((1, 1), jnp.uint32)).by_key_and_query(
        jnp.ones((1, 1, 999, 999))
    )
    mask = np.asarray(weights[0, 0]) > 0
    for axis in (0, 1):
        assert mask.sum(axis).var() == pytest.approx(999 / 4, rel=0.2)
    # A hash that merely combined a row's bits with a column's would fail this.
    assert z_score(mask[1:, 1:] ^ mask[1:, :-1] ^ mask[:-1, 1:] ^ mask[:-1, :-1]) < 4


def test_mask_ignores_padding_and_place_in_the_batch():
    np.testing.assert_array_equal(kept(seeds=(5, 7))[:, 1, :99], kept(seeds=(7,), length=99)[:, 0])
