"""Sharing a number of examples among classes in proportion to their sizes."""

import numpy as np


def class_quotas(labels: np.ndarray, count: int) -> np.ndarray:
    """How many of `count` examples each class gets, by the largest remainder."""
    quotas, remainders = np.divmod(np.bincount(labels) * count, len(labels))
    quotas[np.argsort(-remainders, kind="stable")[: count - quotas.sum()]] += 1
    return quotas
