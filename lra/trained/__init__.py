"""A trained model, back from its results folder: what it predicts, and what it looks at."""

from lra.trained.model import Trained, load

__all__ = ["Trained", "load"]
