"""What can be scored without reading a sequence in order: the floor under every result."""

import contextlib

import numpy as np
import pydantic

from lra.common.files import cache_dir, write_atomically
from lra.tasks.core.cache import digest
from lra.tasks.core.dataset import Dataset, Split

# The linear model is fitted on a stratified sample within these limits, to take seconds.
MAX_FIT_EXAMPLES = 25_000
MAX_FIT_TOKENS = 100_000_000
MAX_FEATURES = 1024  # a larger vocabulary is folded into this many counts
_METHOD_VERSION = 1


def shortcut_accuracies(dataset: Dataset, eval_examples: int | None) -> dict[str, float]:
    """Each shortcut's accuracy, fitted on train and scored on the test sample."""
    chosen = dataset.test.sample(eval_examples)
    key = digest([_METHOD_VERSION, dataset.fingerprint, dataset.max_length, len(chosen)])
    path = cache_dir() / "shortcuts" / f"{key}.json"
    schema = pydantic.TypeAdapter(dict[str, float])
    with contextlib.suppress(OSError, pydantic.ValidationError):
        return schema.validate_json(path.read_bytes())
    guesses = {
        "majority": np.bincount(dataset.train.labels).argmax(),
        "bag-of-tokens": _bag_of_tokens(dataset, chosen),
    }
    if dataset.contents.kind == "listops":
        guesses["first-operator"] = _first_token(dataset, chosen)
    truth = dataset.test.labels[chosen]
    accuracies = {name: float(np.mean(guess == truth)) for name, guess in guesses.items()}
    with contextlib.suppress(OSError):
        write_atomically(path, schema.dump_json(accuracies))
    return accuracies


def linear_guesses(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The classes that logistic regression on standardised features gives to `test`."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    mean, scale = train.mean(axis=0), train.std(axis=0) + 1e-4
    train, test = (
        np.pad((rows - mean) / scale, [(0, 0), (0, 1)], constant_values=1) for rows in (train, test)
    )
    shape = (train.shape[1], labels.max() + 1)
    truth = (np.arange(len(labels)), labels)
    decay = 10 / len(labels)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = log_softmax(train @ flat.reshape(shape).astype(train.dtype), axis=1)
        errors = np.exp(logits)
        errors[truth] -= 1
        loss = decay * (flat @ flat) / 2 - logits[truth].mean(dtype=float)
        return loss, (train.T @ errors).ravel() / len(labels) + decay * flat

    start = np.zeros(shape).ravel()
    fit = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return (test @ fit.x.reshape(shape)).argmax(axis=1)


def _bag_of_tokens(dataset: Dataset, chosen: np.ndarray) -> np.ndarray:
    tokens_each = int(dataset.train.lengths.sum(axis=1).mean())
    fitted = dataset.train.sample(min(MAX_FIT_EXAMPLES, MAX_FIT_TOKENS // tokens_each + 1))
    width = min(dataset.vocab_size, MAX_FEATURES)
    train = _token_shares(dataset.train, fitted, width)
    centre = train.mean(axis=(0, 1))

    def features(shares: np.ndarray) -> np.ndarray:
        if dataset.segments == 1:
            return shares[:, 0]
        # A linear model on the two bags alone could not tell whether they are alike.
        left, right = (shares - centre).transpose(1, 0, 2)
        return np.hstack([left, right, left * right, np.abs(left - right)])

    test = features(_token_shares(dataset.test, chosen, width))
    return linear_guesses(features(train), dataset.train.labels[fitted], test)


def _token_shares(split: Split, indices: np.ndarray, width: int) -> np.ndarray:
    """The root of each token's share of each sequence: [examples, segments, width]."""
    shares = np.zeros((len(indices), split.lengths.shape[1], width), np.float32)
    for bags, index in zip(shares, indices, strict=True):
        for bag, row, length in zip(
            bags, split.batch([index])[0], split.lengths[index], strict=True
        ):
            tokens = row[:length] % width if width == MAX_FEATURES else row[:length]
            bag[:] = np.bincount(tokens, minlength=width) / length
    return np.sqrt(shares)


def _first_token(dataset: Dataset, chosen: np.ndarray) -> np.ndarray:
    train = dataset.train
    votes = np.zeros((dataset.vocab_size, dataset.num_classes), int)
    np.add.at(votes, ([train.document(index)[0] for index in range(len(train))], train.labels), 1)
    return votes.argmax(axis=1)[[dataset.test.document(index)[0] for index in chosen]]
