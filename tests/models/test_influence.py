"""What a model attends to, against weights and distances worked out by hand."""

import jax.numpy as jnp
import numpy as np
import pytest

from lra.tasks import Contents, split_of
from lra.trained.influence import measure_influence
from tests.building import Built

SMALL = {"max_length": 40, "width": 8, "qkv_width": 8, "mlp_width": 8, "embedding_std": 1.0}


def test_the_span_is_the_mean_distance_under_the_attention_weights():
    model = Built("softmax+s4d:state=2:causal=true+local:window=2", layers=3, **SMALL).model
    tokens, lengths = np.random.default_rng(0).integers(9, size=(1, 40)), np.array([30])
    found = measure_influence(model, tokens, lengths, 64, "a title")

    given = []
    model.encoder.blocks = model.encoder.blocks[:1]
    model.encoder(*map(jnp.asarray, (tokens, lengths)), None, given)
    q, k, _ = (np.float64(x[0, :, :30]) for x in model.encoder.blocks[0].mixer.project(given[0]))
    weights = np.exp(q @ k.mT / 2)
    distances = abs(np.subtract(*np.indices((30, 30))))
    span = (weights / weights.sum(axis=2, keepdims=True) * distances).sum(axis=2).mean()
    assert found.spans["attention"][0] == pytest.approx(span, rel=1e-4)
    assert np.isnan(found.spans["attention"][1])

    full, causal, window = found.maps[0] > 0
    assert full.all()
    np.testing.assert_array_equal(window, distances <= 2)
    np.testing.assert_array_equal(causal, np.tri(30, dtype=bool))
    assert found.spans["influence"][2] < 2 < found.spans["influence"][0]
    assert len(found.plot().axes) == 4


def test_inputs_become_the_tokens_that_the_task_would_serve():
    def tokens(inputs, length, **contents):
        split = split_of(inputs, Contents(source="", num_classes=2, **contents), length)
        return split.batch(range(len(split))).tolist()

    text = {"kind": "text", "vocab_size": 257}
    assert tokens(["é", b"abcd", [98, 99]], 3, **text) == [
        [[196, 170, 0]],
        [[98, 99, 100]],
        [[98, 99, 0]],
    ]
    assert tokens([("a", "b")], 1, segments=2, **text) == [[[98], [99]]]
    image = {"kind": "image", "vocab_size": 256, "image_side": 2}
    assert tokens([[[0, 10], [20, 30]]], 1, **image) == tokens([[15]], 1, **image) == [[[15]]]
    assert tokens([[0, 10, 20, 30]], 1, **image | {"image_side": 0}) == [[[15]]]
    for bad, contents in [
        ([""], text),
        ([[0]], text),
        (["ab"], text | {"segments": 2}),
        ([[1, 2, 3]], image),
    ]:
        with pytest.raises(ValueError, match="input 0"):
            tokens(bad, 4, **contents)
