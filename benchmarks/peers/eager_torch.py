"""PyTorch's own layers, with `scaled_dot_product_attention`, which is fused where it can be."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peers.spec import Spec, random_batch, random_weights


def logits(spec: Spec, w: dict[str, Tensor], tokens: Tensor, training: bool = False) -> Tensor:
    rate = spec.dropout * training

    def dense(x: Tensor, name: str) -> Tensor:
        return functional.linear(x, w[f"{name}.kernel"], w[f"{name}.bias"])

    def norm(x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], w[f"{name}.scale"], w[f"{name}.bias"], 1e-6)

    def drop(x: Tensor) -> Tensor:
        return functional.dropout(x, rate) if rate else x

    x = functional.embedding(tokens, w["embedding"])
    if spec.cls:
        x = torch.cat([w["cls"].expand(len(x), 1, -1), x], dim=1)
    x = drop(x + (w["positions"].detach() if spec.cls else w["positions"]))
    for index in range(spec.layers):
        block = f"blocks.{index}"
        normed = norm(x, f"{block}.attention_norm")
        q, k, v = (
            functional.linear(normed, w[f"{block}.{n}"])
            .unflatten(2, (spec.heads, -1))
            .transpose(1, 2)
            for n in "qkv"
        )
        if spec.attention == "softmax":
            mixed = functional.scaled_dot_product_attention(q, k, v, dropout_p=rate)
        else:
            q, k = functional.elu(q) + 1, functional.elu(k) + 1
            mixed = q @ (k.mT @ v) / (q @ k.sum(2).unsqueeze(-1) + 1e-6)
        x = x + drop(functional.linear(mixed.transpose(1, 2).flatten(2), w[f"{block}.o"]))
        expanded = dense(norm(x, f"{block}.mlp_norm"), f"{block}.expand")
        x = x + drop(
            dense(drop(functional.gelu(expanded, approximate="tanh")), f"{block}.contract")
        )
    x = norm(x, "final_norm")
    return dense(dense(x[:, 0] if spec.cls else x.mean(1), "head.0").relu(), "head.1")


class Peer:
    _model = staticmethod(logits)

    def __init__(self, spec: Spec, micro_batch: int) -> None:
        self._spec = spec
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.set_float32_matmul_precision(
            "high" if self._device == "cuda" else "highest"
        )  # as JAX
        self._weights = {
            name: torch.tensor(value, device=self._device, requires_grad=True)
            for name, value in random_weights(spec).items()
        }
        self._tokens, self._labels = (
            torch.tensor(x, device=self._device) for x in random_batch(spec, micro_batch)
        )
        self._optimizer = torch.optim.AdamW(self._weights.values(), 1e-4, fused=True)

    def _logits(self, training: bool) -> Any:
        with torch.autocast(self._device, torch.bfloat16, enabled=self._spec.dtype == "bfloat16"):
            return self._model(self._spec, self._weights, self._tokens, training)

    def accumulate(self) -> None:
        functional.cross_entropy(self._logits(training=True).float(), self._labels).backward()

    def update(self) -> None:
        self._optimizer.step()
        self._optimizer.zero_grad()

    def infer(self) -> None:
        with torch.inference_mode():
            self._logits(training=False)

    def wait(self) -> None:
        if self._device == "cuda":
            torch.cuda.synchronize()
