"""The model that a peer builds, and its weights. It loads neither JAX nor PyTorch."""

import dataclasses

import numpy as np

BATCH = 32
VOCABULARY = 257


@dataclasses.dataclass(frozen=True)
class Spec:
    attention: str  # softmax or linear
    length: int
    layers: int
    heads: int
    width: int
    mlp_width: int
    dropout: float
    cls: bool  # CLS pooling and fixed positions, as in `paper`; else mean pooling and learned ones
    dtype: str = "float32"


def random_weights(spec: Spec) -> dict[str, np.ndarray]:
    """Matrices are [outputs, inputs]."""
    width, mlp = spec.width, spec.mlp_width
    shapes: dict[str, tuple[int, ...]] = {
        "embedding": (VOCABULARY, width),
        "positions": (spec.length + spec.cls, width),
        "cls": (width,),
    }
    norms, denses = ["final_norm"], {"head.0": (mlp, width), "head.1": (2, mlp)}
    for block in (f"blocks.{index}" for index in range(spec.layers)):
        shapes |= {f"{block}.{name}": (width, width) for name in "qkvo"}
        norms += [f"{block}.attention_norm", f"{block}.mlp_norm"]
        denses |= {f"{block}.expand": (mlp, width), f"{block}.contract": (width, mlp)}
    for name in norms:
        shapes |= {f"{name}.scale": (width,), f"{name}.bias": (width,)}
    for name, shape in denses.items():
        shapes |= {f"{name}.kernel": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(0)
    return {
        name: (random.normal(0, shape[-1] ** -0.5, shape) + name.endswith("scale")).astype("f4")
        for name, shape in shapes.items()
    }


def random_batch(spec: Spec, size: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(1)
    return random.integers(VOCABULARY, size=(size, spec.length)), random.integers(2, size=size)
