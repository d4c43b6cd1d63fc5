"""A few sizes to round many up to, where each one more has to earn its compilation."""

from collections.abc import Sequence

import numpy as np


def choose_edges(
    sizes: np.ndarray, largest: int, candidates: Sequence[int], worth: float, at_most: int
) -> list[int]:
    """Greedily, for as long as another saves the share `worth` of the rounded total."""

    def total(edges: list[int]) -> int:
        return int(np.sort(edges)[np.searchsorted(np.sort(edges), sizes)].sum())

    edges = [largest]
    while len(edges) < at_most:
        extended = min(([*edges, edge] for edge in candidates), key=total)
        if total(extended) >= (1 - worth) * total(edges):
            break
        edges = extended
    return sorted(edges)
