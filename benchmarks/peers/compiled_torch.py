"""The eager peer's model under `torch.compile`, which needs a C++ compiler on a CPU."""

import torch

from benchmarks.peers import eager_torch


class Peer(eager_torch.Peer):
    _model = staticmethod(torch.compile(eager_torch.logits, dynamic=False, fullgraph=True))
