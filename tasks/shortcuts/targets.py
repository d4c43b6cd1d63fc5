"""Shortcuts to the targets at single tokens. Each is scored over all targets of the sample."""

from collections.abc import Callable, Iterator

import numpy as np

from lra.tasks.core.dataset import Dataset, Split
from lra.tasks.core.manifest import NO_TARGET
from lra.tasks.shortcuts import Shortcut, fitting_sample

MAX_FIT_TOKENS = 4_000_000

Score = Callable[[Dataset, np.ndarray], float]
# The class that each token of an example shows, or NO_TARGET.
Clues = Callable[[np.ndarray, Dataset], np.ndarray]


def commonest_clue(clues: Clues) -> Score:
    """Guess the class that the example shows most often."""

    def score(dataset: Dataset, chosen: np.ndarray) -> float:
        def guess(tokens: np.ndarray, places: np.ndarray) -> np.ndarray:
            shown = clues(tokens, dataset)
            return np.asarray(np.bincount(shown[shown != NO_TARGET]).argmax())

        return _accuracy(guess, dataset, chosen)

    return score


def nearest_clue(clues: Clues) -> Score:
    """Guess the class that is shown nearest to the target."""

    def score(dataset: Dataset, chosen: np.ndarray) -> float:
        def guess(tokens: np.ndarray, places: np.ndarray) -> np.ndarray:
            shown = clues(tokens, dataset)
            at = np.flatnonzero(shown != NO_TARGET)
            # In steps: nested, NumPy's overloads take mypy minutes.
            borders = (at[1:] + at[:-1]) / 2
            nearest = np.searchsorted(borders, places)
            return shown[at[nearest]]

        return _accuracy(guess, dataset, chosen)

    return score


def _commonest_target(dataset: Dataset, chosen: np.ndarray) -> float:
    _, _, classes, _ = _training_targets(dataset)
    commonest = np.asarray(np.bincount(classes, minlength=1).argmax())
    return _accuracy(lambda tokens, places: commonest, dataset, chosen)


def _by_own_token(dataset: Dataset, chosen: np.ndarray) -> float:
    """Guess the commonest target of the same token: all that a model without a mixer can do."""
    tokens, _, classes, _ = _training_targets(dataset)
    usual = _commonest_for(tokens, classes)
    return _accuracy(lambda tokens, places: usual(tokens[places]), dataset, chosen)


def _by_usual_offset(dataset: Dataset, chosen: np.ndarray) -> float:
    """Repeat the token at the distance that is commonest for a target in this place."""
    _, places, _, distances = _training_targets(dataset)
    usual = _commonest_for(places, distances)

    def guess(tokens: np.ndarray, places: np.ndarray) -> np.ndarray:
        sources = np.maximum(places - usual(places), 0)
        return tokens[sources]

    return _accuracy(guess, dataset, chosen)


def _commonest_for(keys: np.ndarray, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Maps keys to their commonest value, and a new key to the commonest of all."""
    joined = keys.astype(np.int64) << 32 | values
    pairs, counts = np.unique(joined, return_counts=True)
    rarest_first: list[int] = pairs[counts.argsort(kind="stable")].tolist()
    best = dict(divmod(pair, 2**32) for pair in rarest_first)
    default = np.bincount(values, minlength=1).argmax()
    return lambda asked: np.array([best.get(key, default) for key in asked.tolist()], np.intp)


def _training_targets(dataset: Dataset) -> np.ndarray:
    """Four rows: each target's own token, place, class and distance."""
    fitted = fitting_sample(dataset.train, MAX_FIT_TOKENS)
    examples = _examples(dataset.train, fitted)
    return np.hstack([np.vstack([tokens[targets[0]], targets]) for tokens, targets in examples])


def _accuracy(
    guess: Callable[[np.ndarray, np.ndarray], np.ndarray], dataset: Dataset, chosen: np.ndarray
) -> float:
    examples = _examples(dataset.test, chosen)
    right = [guess(tokens, places) == classes for tokens, (places, classes, _) in examples]
    return float(np.concatenate(right).mean())


def _examples(split: Split, indices: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return ((split.batch([index])[0, 0], split.targets_of(index).T) for index in indices)


CHANCE = Shortcut("majority", "Chance", _commonest_target)
COMMONEST_TARGET = Shortcut("majority", "Majority class", _commonest_target)
OWN_TOKEN = Shortcut("own-token", "Own token", _by_own_token)
USUAL_OFFSET = Shortcut("usual-offset", "Usual offset", _by_usual_offset)
