"""The attentions that ship with lra, in table order. The tests hold each to the contract."""

BUILT_IN_MODELS = [
    "softmax",
    "softmax-dense",
    "local",
    "linformer",
    "performer",
    "reformer",
    "bigbird",
    "cosformer",
    "linear",
    "longformer",
    "sparse",
    "sinkhorn",
    "synthesizer",
    "nystromformer",
    "s4d",
    "none",
]
