"""Each attention as its paper states it: one head of one unpadded example, dense, in float64.

Nothing here uses the zoo's kernels. `p` holds the layer's parameters and fixed arrays by name.
"""

import jax
import jax.numpy as jnp
import numpy as np


def masked_softmax(scores, visible=True):
    return jax.nn.softmax(jnp.where(visible, scores, -jnp.inf), axis=1)


def under_mask(layer, q, k, v, visible):
    i, j = np.indices((len(q), len(q)))
    if layer.is_causal:
        visible = visible & (j <= i)
    elif layer.summary_token:
        visible = visible | (i == 0)
    return masked_softmax(q @ k.T / np.sqrt(q.shape[1]), visible) @ v


def with_summary(layer, out, q, k, v):
    return out.at[0].set(under_mask(layer, q, k, v, True)[0]) if layer.summary_token else out


def causal_only(layer, weights):
    return jnp.tril(weights) if layer.is_causal else weights


def softmax(layer, p, head, q, k, v):
    return under_mask(layer, q, k, v, True)


def local(layer, p, head, q, k, v):
    i, j = np.indices((len(q), len(q)))
    w = layer.window
    return under_mask(layer, q, k, v, i // w == j // w if layer.blocks else abs(i - j) <= w)


def longformer(layer, p, head, q, k, v):
    i, j = np.indices((len(q), len(q)))
    window = ((i - j) % layer.dilation == 0) & (abs(i - j) <= layer.window * layer.dilation)
    return under_mask(layer, q, k, v, window | (np.minimum(i, j) < layer.global_tokens))


def sparse(layer, p, head, q, k, v):
    i, j = np.indices((len(q), len(q)))
    s = layer.stride
    if layer.pattern == "strided":
        near, far = abs(i - j) <= s, (i - j) % s == 0
    else:
        near, far = i // s == j // s, j % s >= s - layer.summary
    if not layer.split_heads:
        return under_mask(layer, q, k, v, near | far)
    visible = near if head < layer.num_heads // 2 else far
    if not visible.any():  # an example that ends before the first summary token
        return with_summary(layer, jnp.zeros_like(v), q, k, v)
    return under_mask(layer, q, k, v, visible)


def bigbird(layer, p, head, q, k, v):
    blocks = -(-len(q) // layer.block)
    i, j = np.indices((blocks, blocks))
    seen = (abs(i - j) <= layer.window_blocks // 2) | (np.minimum(i, j) < layer.global_blocks)
    priority = np.asarray(layer.priority[head])
    for row in range(blocks):
        candidates = sorted(np.flatnonzero(~seen[row]), key=lambda c: -priority[row, c])
        seen[row, candidates[: layer.random_blocks]] = True
    block_of = np.arange(len(q)) // layer.block
    return under_mask(layer, q, k, v, seen[block_of][:, block_of])


def linformer(layer, p, head, q, k, v):
    matrices = [p["matrices"][index] for index in sorted(p["matrices"])]
    e, f = (
        m[head if layer.share == "none" else 0, : len(q)].T for m in (matrices[0], matrices[-1])
    )
    return masked_softmax(q @ (e @ k).T / np.sqrt(q.shape[1])) @ (f @ v)


def linear(layer, p, head, q, k, v):
    weights = causal_only(layer, (jax.nn.elu(q) + 1) @ (jax.nn.elu(k) + 1).T)
    return weights @ v / (weights.sum(axis=1, keepdims=True) + 1e-6)


def cosformer(layer, p, head, q, k, v):
    feature = {
        "relu": lambda x: jnp.where(x > 0, x, 0),
        "elu": lambda x: jax.nn.elu(x) + 1,
        "leaky_relu": lambda x: jnp.where(x > 0, x, 0.01 * x),
        "identity": lambda x: x,
    }[layer.activation]
    i, j = np.indices((len(q), len(q)))
    cosine = np.cos(np.pi * (i - j) / (2 * layer.max_length)) if layer.reweight else 1
    weights = causal_only(layer, feature(q) @ feature(k).T * cosine)
    return weights @ v / jnp.maximum(weights.sum(axis=1, keepdims=True), 1e-6)


def performer(layer, p, head, q, k, v):
    def feature(x):
        x = x / x.shape[1] ** 0.25
        dots = x @ np.asarray(layer.directions[...], np.float64).T
        if layer.kernel == "relu":
            return jax.nn.relu(dots) + 1e-3
        return jnp.exp(dots - (x**2).sum(axis=1, keepdims=True) / 2)

    weights = causal_only(layer, feature(q) @ feature(k).T)
    return weights @ v / weights.sum(axis=1, keepdims=True)


def reformer(layer, p, head, q, k, v):
    keys = q / jnp.linalg.norm(q, axis=1, keepdims=True)
    times_seen = 0
    for rotations in np.asarray(layer.rotations[:, head], np.float64):
        bucket = 0
        for part in jnp.split(q @ rotations.T, len(layer.factors), axis=1):
            bucket = bucket * 2 * part.shape[1] + jnp.argmax(jnp.hstack([part, -part]), axis=1)
        chunk = jnp.argsort(jnp.argsort(bucket, stable=True)) // layer.chunk
        times_seen += (chunk[:, None] == chunk) | (chunk[:, None] == chunk + 1)
    # Merging rounds by their log-sum-exp weighs each key by the rounds that find it.
    scores = jnp.where(np.eye(len(q)), -1e5, q @ keys.T) + jnp.log(times_seen.astype(float))
    return with_summary(layer, masked_softmax(scores) @ v, q, keys * np.sqrt(q.shape[1]), v)


def sinkhorn(layer, p, head, q, k, v):
    size = layer.block
    spans = [slice(start, start + size) for start in range(0, len(q), size)]
    means = jnp.stack([k[span].mean(axis=0) for span in spans])
    matching = jnp.exp(means @ p["sorter"][head, : len(spans)].T / layer.temperature)
    for _ in range(layer.iterations):
        matching /= matching.sum(axis=0, keepdims=True)
        matching /= matching.sum(axis=1, keepdims=True)

    def own_and_matched(x, row):
        whole = jnp.pad(x, ((0, -len(x) % size), (0, 0))).reshape(len(spans), size, -1)
        return jnp.vstack([x[spans[row]], jnp.tensordot(matching[row], whole, 1)[: len(x)]])

    rows = [
        masked_softmax(q[span] @ own_and_matched(k, row).T / np.sqrt(q.shape[1]))
        @ own_and_matched(v, row)
        for row, span in enumerate(spans)
    ]
    return with_summary(layer, jnp.vstack(rows), q, k, v)


def synthesizer(layer, p, head, q, k, v):
    n = len(v)
    if layer.kind == "random":
        return masked_softmax(p["scores"][head, :n, :n].T) @ v
    rows = jax.nn.relu(q) if layer.kind == "dense" else p["rows"][head, :, :n].T
    return masked_softmax(rows @ p["columns"][head, :, :n]) @ v


def nystromformer(layer, p, head, q, k, v):
    count = min(layer.landmarks, len(q))
    segment = np.arange(len(q)) * count // len(q)
    q_marks, k_marks = (
        jnp.stack([x[segment == s].mean(axis=0) for s in range(count)]) for x in (q, k)
    )

    def kernel(a, b):
        return masked_softmax(a @ b.T / np.sqrt(q.shape[1]))

    a, eye = kernel(q_marks, k_marks), np.eye(count)
    z = a.T / (a.sum(axis=0).max() * a.sum(axis=1).max())
    for _ in range(layer.iterations):
        z = z @ (13 * eye - a @ z @ (15 * eye - a @ z @ (7 * eye - a @ z))) / 4
    return kernel(q, k_marks) @ z @ kernel(q_marks, k) @ v


def s4d(layer, p, head, q, k, v):
    """As the recurrence, not the convolution."""
    own = slice(head * v.shape[1], (head + 1) * v.shape[1])
    a = -jnp.exp(p["log_decay"][own]) + 1j * p["frequency"][own]
    a_bar = jnp.exp(a * jnp.exp(p["log_step"][own]))
    forward, backward = p["readout"][0, :, own] + 1j * p["readout"][1, :, own]

    def run(c, inputs):
        def step(x, u):
            x = a_bar * x + (a_bar - 1) / a * u[:, None]
            return x, 2 * (c * x).sum(axis=1).real

        return jax.lax.scan(step, jnp.zeros_like(a), inputs)[1]

    later = jnp.vstack([run(backward, v[::-1])[::-1][1:], jnp.zeros_like(v[:1])])
    return jax.nn.gelu(run(forward, v) + later + p["skip"][own, 0] * v)


def none(layer, p, head, q, k, v):
    return v


softmax_dense = softmax
