"""`lra.load`. Unlike a suite, it computes in the caller's process."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from flax import nnx

from lra.cell import Cell
from lra.common.errors import InputError
from lra.config.loading import load_files
from lra.models.core.encoder import Part
from lra.models.core.functional import Pure, Weights
from lra.records import Record
from lra.suite.reopening import changed_code, kept_source, require_mixers, with_its_data
from lra.suite.store import Store
from lra.tasks import Contents, open_dataset, split_of
from lra.trained.influence import Influence, measure_influence
from lra.training.checkpoints import best_weights
from lra.training.objectives import objective_for

_TOKENS_AT_A_TIME = 2**11
PathLike = str | Path


def load(
    folder: PathLike,
    task: str | None = None,
    model: str | None = None,
    seed: int | None = None,
    *,
    plugins: Iterable[PathLike] | PathLike = (),
    cell: str | None = None,
    allow_changed_code: bool = False,
) -> "Trained":
    """The weights that validated best in one cell of a results folder. It needs no data.

    `task` and `model` are as in `--tasks` and `--models`, and `cell` is an `id` of results.csv.
    Leave out whatever the folder has only one of. `plugins` are run, as by `--plugin`.
    """
    store = Store(Path(folder).expanduser())
    if not (trained := store.trained()):
        raise InputError(
            f"{folder} holds no trained model. The weights are in a results folder's cells/, "
            "which a copy has to include."
        )
    found = [
        (each, record)
        for each, record in trained
        if (task is None or each.is_of(task))
        and model in (None, each.model)
        and seed in (None, each.seed)
        and cell in (None, each.id)
    ]
    found = [pair for pair in found if pair[0].column == task] or found
    if len(found) != 1:
        problem = f"{len(found)} trained models fit" if found else "no trained model fits"
        listed = "".join(f"\n  {each.title}  (cell={each.id!r})" for each, _ in found or trained)
        raise InputError(f"In {folder}, {problem}. Choose by task, model and seed:{listed}")
    ((chosen, record),) = found
    files = [plugins] if isinstance(plugins, str | Path) else plugins
    load_files(plugins=[Path(file).expanduser() for file in files])
    require_mixers(chosen, store.folder, "plugins=")
    for name in () if allow_changed_code else changed_code(chosen):
        raise InputError(
            f"{name} has changed since {chosen.title} was trained, so its weights may now compute "
            f"something else.{kept_source(chosen, name, store.folder)} To use them all the same, "
            "pass allow_changed_code=True."
        )
    return Trained(chosen, record, store.work_folder(chosen))


class Trained:
    """`module` is the Flax model, `record` its result, and `classes` names what it predicts."""

    def __init__(self, cell: Cell, record: Record, work_folder: Path) -> None:
        self._cell, self.record = cell, record
        self.classes = [*cell.inputs.class_names] or [*map(str, range(cell.inputs.num_classes))]
        self.module = objective_for(cell.inputs).model(cell.own, Part.named(cell.parts), cell.seed)
        weights = best_weights(work_folder, Pure(self.module).initial)
        nnx.update(self.module, *jax.device_put(weights))
        self.module.eval()

    def __repr__(self) -> str:
        return f"<Trained {self._cell.title}>"

    def predict(self, inputs: Iterable[Any]) -> Any:
        """Probabilities as [inputs, classes], from texts, images or token sequences, or pairs.

        For a task with targets at its tokens: a list with a [length, classes] for each input.
        In a language model, row t is for byte t given those before it, and the last for the next.
        """
        tokens, lengths = self._tokens(inputs)
        weights = Pure(self.module).initial
        results: dict[int, np.ndarray] = {}
        # Few lengths are compiled, and short inputs do not pay for long ones.
        rounded = np.minimum(2 ** np.ceil(np.log2(lengths.max(axis=1).clip(128))), tokens.shape[2])
        for length in np.unique(rounded).astype(int):
            alike, size = np.flatnonzero(rounded == length), max(1, _TOKENS_AT_A_TIME // length)
            for part in np.split(alike, range(size, len(alike), size)):
                full = np.resize(part, size)
                answers = self._probabilities(weights, tokens[full, :, :length], lengths[full])
                results |= dict(zip(part, np.asarray(answers), strict=False))
        if self._cell.inputs.objective == "classification":
            return np.stack([results[index][0] for index in range(len(tokens))])
        return [results[index][:length] for index, (length,) in enumerate(lengths)]

    def influence(self, inputs: Iterable[Any], queries: int = 64) -> Influence:
        """What each layer's mixer draws on, at this many evenly spread positions of each input."""
        tokens, lengths = self._tokens(inputs)
        documents = tokens.reshape(-1, tokens.shape[2]), lengths.ravel()
        title = self._cell.title + (f" ({data.source})" if (data := self._cell.data) else "")
        return measure_influence(self.module, *documents, queries, title)

    def examples(
        self,
        count: int,
        split: Literal["train", "validation", "test"] = "validation",
        data_dir: PathLike | None = None,
    ) -> tuple[list[Any], np.ndarray]:
        """Token sequences and their labels, from the task's data, which is prepared if need be."""
        cell = with_its_data(self._cell, Path(data_dir).expanduser() if data_dir else None)
        assert cell.data_path
        data = open_dataset(cell.data_path, cell.length).splits[split]
        chosen = data.sample(count)
        inputs = [
            [tokens[:length] for tokens, length in zip(*example, strict=True)]
            for example in zip(data.batch(chosen), data.lengths[chosen], strict=True)
        ]
        return [each if len(each) > 1 else each[0] for each in inputs], data.labels[chosen]

    @functools.cached_property
    def _probabilities(self) -> Any:
        pure = Pure(self.module)

        def probabilities(weights: Weights, tokens: jax.Array, lengths: jax.Array) -> jax.Array:
            return jax.nn.softmax(pure.call(weights, lambda model: model(tokens, lengths)))

        return jax.jit(probabilities)

    def _tokens(self, inputs: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(inputs, str | bytes):
            raise InputError("Give a list of inputs, even of one.")
        cell = self._cell
        try:
            split = split_of(inputs, Contents(source="", **dict(cell.inputs)), cell.length)
        except ValueError as error:
            raise InputError(f"{error}.") from None
        tokens, lengths = split.batch(np.arange(len(split))), split.lengths
        if cell.inputs.objective == "next-token":  # 0 opens a text
            tokens = np.pad(tokens[..., :-1], ((0, 0), (0, 0), (1, 0)))
            lengths = np.minimum(lengths + 1, cell.length)
        return tokens, lengths
