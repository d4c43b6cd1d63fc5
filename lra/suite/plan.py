"""From a request to its cells."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lra.cell import Cell, joined_options
from lra.common.errors import InputError
from lra.common.options import validate
from lra.common.settings import Inputs, Settings
from lra.config.request import Request
from lra.config.rows import Column, Row, curriculum_of
from lra.config.source import source_hash
from lra.models import ATTENTIONS
from lra.models.core import encoder
from lra.records import Data, MixerFacts, TaskFacts, Tuning
from lra.suite.sizing import sized
from lra.suite.starting import Sources
from lra.tasks import TASKS, Dataset, ensure_prepared, missing_data, open_dataset, shortcut_scores
from lra.training import steps
from lra.training.objectives import TEXT_INPUTS, objective_for


class Plan:
    """A cell for each column, row and trial, which has yet to get a seed.

    Mistakes are found on creation, since the data can take minutes. Without that data the cells
    only serve to predict memory.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        if request.kind == "speed":
            text = Column("text")
            self._columns = [(text, request.settings(text, n)) for n in request.lengths]
        else:
            self._columns = [(column, request.settings(column)) for column in request.columns]
        for column, settings in self._columns:
            curriculum_of(column, settings)
        code = {row.attention: code_of(name for name, _ in row.parts) for row in request.rows}
        self._cells = [
            [
                _cell(request, *place, row, trial, code[row.attention])
                for row in request.rows
                for trial in request.trials
            ]
            for place in self._columns
        ]
        self._sources = Sources()

    @property
    def drafts(self) -> list[Cell]:
        return [cell for cells in self._cells for cell in cells]

    def prepare(self, data_dir: Path | None) -> None:
        if self._request.kind == "train":
            if missing := missing_messages(self._request, data_dir):
                raise InputError("\n".join(missing))
            found = [_data(self._request, *place, data_dir) for place in self._columns]
            self._cells = [
                [cell.model_copy(update=data) for cell in cells]
                for cells, data in zip(self._cells, found, strict=True)
            ]
        self.match_sizes()

    def match_sizes(self) -> None:
        if like := self._request.sized_like:
            self._cells = [
                sized(cells, _cell(self._request, *place, like, {}, {}))
                for cells, place in zip(self._cells, self._columns, strict=True)
            ]

    def cells(self, seeds: Iterable[int]) -> list[Cell]:
        """In running order: seed by seed, so that a first whole table comes early."""
        return [
            self._sources.attach(cell.model_copy(update={"seed": seed})).named()
            for seed in seeds
            for cell in self.drafts
        ]


def plan(request: Request, data_dir: Path | None = None, *, prepare: bool = True) -> list[Cell]:
    planned = Plan(request)
    planned.prepare(data_dir) if prepare else planned.match_sizes()
    return planned.cells(request.seeds)


def code_of(mixers: Iterable[str]) -> dict[str, str]:
    """The version of each part that a model of these mixers runs."""
    code = {"lra.encoder": str(encoder.VERSION), "lra.trainer": str(steps.VERSION)}
    for name in mixers:
        facts = ATTENTIONS[name].built_in
        code[name] = str(facts.version) if facts else source_hash(ATTENTIONS[name])
    return code


def missing_messages(request: Request, data_dir: Path | None) -> list[str]:
    messages = [
        missing_data(c.task, request.task_options(c), data_dir, offline=request.preset.offline)
        for c in request.columns
    ]
    return list(dict.fromkeys(filter(None, messages)))


def _cell(
    request: Request,
    column: Column,
    settings: Settings,
    row: Row,
    trial: dict[str, Any],
    code: dict[str, str],
) -> Cell:
    task, inputs = TASKS[column.task], TEXT_INPUTS
    if request.kind == "train":
        inputs = Inputs(**task.inputs_hint(task.resolve_options(request.task_options(column))))
    objective, row = objective_for(inputs), request.resolve(row, column.task, settings.max_length)
    shared = settings.model_dump(mode="json")
    for key in row.recipe.keys() & trial.keys():
        raise InputError(f"{row.label} has its own {key}, so it cannot get the trials of --tune.")
    if "mlp_width" in row.recipe and request.sized_like and row.label != request.sized_like.label:
        raise InputError(f"{row.label} has its own mlp_width, which --match-parameters would undo.")
    # Each row starts from weights of its own, even if they lie in one folder.
    recipe = {"start_from": shared["start_from"]} | row.recipe | trial
    shared["start_from"] = None
    if request.kind == "speed":
        del recipe["start_from"]
    try:
        own = validate(Settings, shared | recipe)
    except InputError as error:
        raise InputError(f"{row.label}: {error}") from None
    if own.layers < len(row.parts):
        raise InputError(f"{row.label} needs a layer for each mixer, but layers={own.layers}.")
    if own.pretraining and objective.needs_causal:
        raise InputError(f"{column.task} cannot have pretraining: it is a language model already.")
    for _, options in row.parts:
        if objective.needs_causal and "causal" in options:
            options["causal"] = True
    mixers = [ATTENTIONS[name] for name, _ in row.parts]
    built_in = mixers[0].built_in if len(mixers) == 1 else None
    facts = TaskFacts(**task.facts(column.task))
    return Cell(
        id="",
        kind=request.kind,
        preset=request.preset.name,
        protocol=request.protocol,
        smoke_test=request.preset.smoke_test and facts.group != "probe",
        task=column.task,
        model=row.label,
        attention=row.attention,
        options=joined_options(row.parts),
        code=code,
        seed=0,
        settings=shared,
        recipe={key: value for key, value in recipe.items() if value != shared[key]},
        tuning=Tuning(chosen=trial) if trial else None,
        metric=objective.metric,
        task_facts=facts,
        mixer_facts=MixerFacts(
            place=built_in.place if built_in else None,
            sparse_pattern=all(mixer.is_sparse_pattern for mixer in mixers),
        ),
        inputs=inputs,
        # It names the cell until there is data, as in a dry run.
        data=None if request.kind == "speed" else _described(request, column),
    )


def _described(request: Request, column: Column, **found: Any) -> Data:
    task = TASKS[column.task]
    defaults, resolved = (
        task.resolve_options({}),
        task.resolve_options(request.task_options(column)),
    )
    options = {k: v for k, v in resolved.items() if v != defaults[k] or k in column.options}
    given = request.task_options(column, with_preset=False)
    heading = [key for key in sorted(options) if key in given or not key.endswith("_examples")]
    found = found or {"source": "", "fingerprint": repr(options), "num_classes": 0}
    return Data(options=options, heading=heading, **found)


def _data(
    request: Request, column: Column, settings: Settings, data_dir: Path | None
) -> dict[str, Any]:
    """The fields of a cell that need its prepared data."""
    task, length = TASKS[column.task], settings.max_length

    def prepared(column: Column) -> Dataset:
        options, offline = request.task_options(column), request.preset.offline
        path = ensure_prepared(column.task, options, data_dir, max_length=length, offline=offline)
        return open_dataset(path.resolve(), length)

    dataset = prepared(column)
    try:
        stages = [*map(prepared, curriculum_of(column, settings))]
    except InputError as error:
        raise InputError(
            f"In a stage of {column.task}.curriculum, whose own options win: {error}\n"
            f"To train without stages: --set '{column.task}.curriculum=[]'"
        ) from None
    inputs, *others = (Inputs(**dict(each.contents)) for each in (dataset, *stages))
    kinds = {(i.tokens, i.num_classes, i.segments, i.objective) for i in (inputs, *others)}
    if len(kinds) > 1:
        raise InputError(
            f"The curriculum of {column.task} has other tokens or classes than the task."
        )
    shortcuts = shortcut_scores(task, dataset, settings.eval_examples)
    titles = {name: title for name, title, _ in shortcuts}
    return {
        "inputs": inputs,
        "data_path": dataset.path,
        "curriculum_paths": tuple(stage.path for stage in stages),
        "task_facts": TaskFacts(**task.facts(column.task), shortcuts=titles),
        "data": _described(
            request,
            column,
            source=dataset.source,
            fingerprint=dataset.fingerprint,
            num_classes=dataset.num_classes,
            truncated=dataset.truncated,
            curriculum=[stage.fingerprint for stage in stages],
            shortcuts={name: value for name, _, value in shortcuts},
        ),
    }
