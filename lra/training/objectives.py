"""What a model is trained to do: its targets, its head, its loss and its metrics."""

import collections
import itertools
import math
from collections.abc import Sequence
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from lra.common.per_example import PerExample
from lra.common.settings import Inputs, Settings
from lra.models.core.encoder import HIDDEN_TOKEN, Encoder, Part, pooling_for
from lra.models.core.heads import Model, PooledHead, TokenHead
from lra.records import Band, Metric, Score
from lra.tasks import Split
from lra.training.batches import Examples

TEXT_INPUTS = Inputs(vocab_size=257, num_classes=2, kind="text")  # what `lra speed` times
_BANDS = 21  # distances of 1, 2, 3-4, 5-8 and so on, up to the longest sequence


class Objective:
    metric: ClassVar[Metric] = Metric(
        name="accuracy", title="Accuracy", higher_is_better=True, is_share=True
    )
    head: ClassVar[type[TokenHead] | type[PooledHead]] = TokenHead
    needs_causal: ClassVar[bool] = False  # a later token would give the target away

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs

    def model(self, settings: Settings, parts: Sequence[Part], seed: int = 0) -> Model:
        settings = self.encoder_settings(settings, parts)
        encoder = Encoder(settings, self.inputs, parts, seed)
        filling_in = Pretraining(self.inputs, settings.pretraining_hides).inputs
        second_head = TokenHead(settings, filling_in, seed + 1) if settings.pretraining else None
        return Model(encoder, self.head(settings, self.inputs, seed), second_head)

    def logits(self, model: Model, examples: Examples, seeds: Array | None) -> Array:
        return model(examples.tokens, examples.lengths, seeds, examples.places)

    def encoder_settings(self, settings: Settings, parts: Sequence[Part]) -> Settings:
        # No token is read for the whole sequence, so none is added or sees more than the others.
        return settings.model_copy(update={"pooling": "mean"})

    def examples(self, split: Split, indices: np.ndarray, draw: Sequence[int] = ()) -> Examples:
        """Whatever is random follows from `draw` and the example alone."""
        raise NotImplementedError

    def random_examples(self, count: int, length: int, seed: int = 0) -> Examples:
        """Unpadded noise of the same shapes, to compile and to time."""
        random, shape = np.random.default_rng(seed), (count, self.inputs.segments)
        tokens = random.integers(self.inputs.vocab_size, size=(*shape, length))
        number = self._targets_in(length)
        targets = random.integers(self.inputs.num_classes, size=(count, number or length))
        places = np.tile(np.arange(number), (count, 1)) if number else None
        return Examples(tokens, np.full(shape, length), targets, places)

    def distances(self, split: Split, indices: np.ndarray) -> np.ndarray | None:
        """How far each target's clue lies, if the task knows."""
        return None

    def measure(
        self, logits: Float[Array, "*targets classes"], targets: Int[Array, "*targets"]
    ) -> dict[str, Array]:
        """Each target's `loss`, which is trained on, and its share of the other metrics."""
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
        return {"loss": loss, "accuracy": (logits.argmax(axis=-1) == targets).astype(jnp.float32)}

    def _targets_in(self, length: int) -> int:
        """The most targets in an example, or 0 if every token has one."""
        raise NotImplementedError


class Classification(Objective):
    head = PooledHead

    def encoder_settings(self, settings: Settings, parts: Sequence[Part]) -> Settings:
        return settings.model_copy(update={"pooling": pooling_for(parts, settings.pooling)})

    def examples(self, split: Split, indices: np.ndarray, draw: Sequence[int] = ()) -> Examples:
        labels = split.labels[indices, None]
        return Examples(split.batch(indices), split.lengths[indices], labels, np.zeros_like(labels))

    def _targets_in(self, length: int) -> int:
        return 1


class GivenTargets(Objective):
    """The task says which tokens have a target."""

    def examples(self, split: Split, indices: np.ndarray, draw: Sequence[int] = ()) -> Examples:
        places, targets, _ = split.targets(indices)
        return Examples(split.batch(indices), split.lengths[indices], targets, places)

    def distances(self, split: Split, indices: np.ndarray) -> np.ndarray:
        return split.targets(indices)[2]

    def _targets_in(self, length: int) -> int:
        return self.inputs.max_targets


class _LanguageModel(Objective):
    """Tokens are bytes + 1, which leaves 0 to open a text or to hide a byte."""

    metric = Metric(name="bits_per_byte", title="Bits per byte", higher_is_better=False)

    def measure(self, logits: Array, targets: Array) -> dict[str, Array]:
        loss = super().measure(logits, targets)["loss"]
        return {"loss": loss, "bits_per_byte": loss / math.log(2)}


class NextToken(_LanguageModel):
    needs_causal = True

    def examples(self, split: Split, indices: np.ndarray, draw: Sequence[int] = ()) -> Examples:
        text = split.batch(indices)
        shifted = np.pad(text[..., :-1], ((0, 0), (0, 0), (1, 0)))
        return Examples(shifted, split.lengths[indices], text[:, 0] - 1)

    def _targets_in(self, length: int) -> int:
        return 0


class Masked(_LanguageModel):
    share = 0.15
    hidden_token, first_target = 0, 1

    def examples(self, split: Split, indices: np.ndarray, draw: Sequence[int] = ()) -> Examples:
        # Of a pair, one document at a time.
        segment = sum(draw) % split.lengths.shape[1]
        tokens, lengths = split.batch(indices)[:, [segment]], split.lengths[indices][:, [segment]]
        places = np.zeros((len(indices), self._targets_in(tokens.shape[2])), np.int32)
        targets = np.full_like(places, -1)
        for row, (index, (length,)) in enumerate(zip(indices, lengths, strict=True)):
            random, count = np.random.default_rng([index, *draw]), self._targets_in(length)
            places[row, :count] = hidden = np.sort(random.choice(length, count, replace=False))
            targets[row, :count] = tokens[row, 0, hidden] - self.first_target
            tokens[row, 0, hidden] = self.hidden_token
        return Examples(tokens, lengths, targets, places)

    def _targets_in(self, length: int) -> int:
        return max(1, round(self.share * length))


class Pretraining(Masked):
    """Filling in hidden tokens of any task's inputs, through a head of its own."""

    hidden_token, first_target = HIDDEN_TOKEN, 0

    def __init__(self, inputs: Inputs, share: float) -> None:
        super().__init__(
            inputs.model_copy(update={"num_classes": inputs.vocab_size, "segments": 1})
        )
        self.share = share

    def logits(self, model: Model, examples: Examples, seeds: Array | None) -> Array:
        return model(examples.tokens, examples.lengths, seeds, examples.places, pretraining=True)


_BY_NAME: dict[str, type[Objective]] = {
    "classification": Classification,
    "tokens": GivenTargets,
    "next-token": NextToken,
    "masked": Masked,
}


def objective_for(inputs: Inputs) -> Objective:
    return _BY_NAME[inputs.objective](inputs)


class Tally:
    """Sums for each example, and of the main metric for each band of distances."""

    def __init__(self, main: str) -> None:
        self._main = main
        self._counts: list[np.ndarray] = []
        self._sums: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        self._bands = np.zeros((2, _BANDS))

    def add(
        self, values: dict[str, np.ndarray], real: np.ndarray, distances: np.ndarray | None
    ) -> None:
        self._counts.append(real.sum(axis=1))
        for name, value in values.items():
            self._sums[name].append(value[: len(real)].sum(axis=1, dtype=float))
        if distances is not None and (known := real & (distances > 0)).any():
            band = np.ceil(np.log2(distances[known])).astype(int)
            main = values[self._main][: len(real)][known]
            self._bands += [np.bincount(band, weights, _BANDS) for weights in (None, main)]

    def per_example(self, indices: np.ndarray) -> PerExample | None:
        """`indices` are the places in their split of the examples that were added."""
        return PerExample.of(indices, *map(np.concatenate, (self._counts, self._sums[self._main])))

    def score(self) -> Score:
        counts = np.concatenate(self._counts)
        total, values, errors = int(counts.sum()), {}, {}
        for name, parts in self._sums.items():
            sums = np.concatenate(parts)
            values[name] = sums.sum() / total
            # Examples are independent and their targets are not: the error of a ratio of sums.
            errors[name] = np.linalg.norm(sums - values[name] * counts) / total
        if not np.isfinite(values["loss"]):
            raise FloatingPointError("the evaluation loss is not finite")
        edges = itertools.pairwise([0, *(2**band for band in range(_BANDS))])
        bands = [
            Band(low=below + 1, high=high, targets=count, value=summed / count)
            for (below, high), count, summed in zip(edges, *self._bands, strict=True)
            if count
        ]
        return Score(
            examples=len(counts), targets=total, values=values, errors=errors, by_distance=bands
        )
