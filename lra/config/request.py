"""What the user asked for, with every name and value checked before any work starts."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lra.common.errors import InputError, unknown
from lra.common.options import parse_assignments, validate
from lra.common.settings import Execution, Recipe, Settings
from lra.config.loading import Selection, UserFiles, load_files, load_preset
from lra.config.rows import Column, Row, parse_column, parse_row, recipe_value, variant
from lra.models import ATTENTIONS, built_in_names
from lra.records import Kind
from lra.tasks import TASKS

MAX_TRIALS = 1000
_FULL_SCALE_LENGTH = 1024
EVERY_TASK = ""
Key = tuple[str, ...]


class Request:
    """Values come from the preset, then config files, then the overrides: the last one wins."""

    def __init__(
        self,
        kind: Kind = "train",
        files: UserFiles | None = None,
        overrides: Mapping[str, Any] | None = None,
        **flags: Any,
    ) -> None:
        files = files or UserFiles()
        given = {key: value for key, value in flags.items() if value is not None}
        chosen = validate(Selection, files.selection | given)
        self.kind, self.plugins = kind, files.plugins
        self.preset = load_preset(chosen.preset or ("quick" if kind == "train" else "compact"))
        self.seeds = _distinct("seeds", chosen.seeds)
        self.lengths = _distinct("lengths", chosen.lengths)

        # `all` is the benchmark and the user's own tasks: the others need presets of their own.
        every = [name for name in TASKS if TASKS[name].facts(name)["group"] in ("lra", "own")]
        tasks = _expand("tasks", chosen.tasks, [*self.preset.tasks, *files.tasks], every)
        self.columns = [parse_column(text) for text in tasks]
        variants = {label: variant(label, table) for label, table in chosen.variants.items()}
        usual = [*built_in_names(core_only=True), *self.preset.more_models, *files.mixers]
        every = [*built_in_names(), *ATTENTIONS, *variants]
        labels = _expand("models", chosen.models, [*usual, *variants], every)
        self.rows = [variants.get(label) or parse_row(label) for label in labels]

        known = {name: Row(name, [(name, {})]) for name in ATTENTIONS} | variants
        known |= {row.attention: parse_row(row.attention) for row in self.rows}
        self.labels = {*known, *labels}
        self.mixers = {name for row in self.rows for name, _ in row.parts}
        self._preset_layer = Layer(self.preset.values, known)
        self._user_layers = []
        for path, values in files.values:
            try:
                self._user_layers.append(Layer(values, known))
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        self._user_layers.append(Layer(overrides or {}, known))

        self.trials = _grid(chosen.tune if kind == "train" else {})
        self.sized_like = None
        if like := chosen.match_parameters:
            self.sized_like = variants.get(like) or parse_row(like)
            if "mlp_width" in self.trials[0]:
                raise InputError("mlp_width cannot be tuned while --match-parameters sets it.")
        self.name = self.protocol = chosen.name or ""
        if files.named and not self._follows(*files.named, chosen):
            self.protocol += " (modified)"  # or a table would claim what it did not follow

    def _follows(self, place: int, named: Selection, chosen: Selection) -> bool:
        others = self._user_layers[:place] + self._user_layers[place + 1 :]
        return (
            not any(layer.is_for_all_rows for layer in others)
            and named.preset == self.preset.name
            and named.match_parameters in (None, chosen.match_parameters)
            and (not named.tune or _grid(named.tune) == _grid(chosen.tune))
        )

    @property
    def is_tuned(self) -> bool:
        return bool(self.trials[0])

    def settings(self, column: Column, length: int | None = None) -> Settings:
        """What the rows of a column share, or those of a speed table at the given length."""
        task, name = TASKS[column.task], column.task
        base = {"max_length": task.max_length} | self._preset_layer.settings(name)
        base["max_length"] = min(base["max_length"], task.max_length)
        if fixed := task.fixed_length(task.resolve_options(self.task_options(column))):
            base["max_length"] = fixed
        given = self.given_settings(name)
        if length is not None:
            base |= self.preset.speed
            given |= {"max_length": length, "curriculum": [], "pretraining": 0}
        preset, settings = validate(Settings, base), validate(Settings, base | given)
        if "warmup" in given or settings.steps == preset.steps:
            return settings
        warmup = max(1, round(preset.warmup * settings.steps / preset.steps))
        rate = settings.learning_rate
        if settings.schedule == "rsqrt" and "learning_rate" not in given:
            rate *= math.sqrt(warmup / preset.warmup)  # its peak is rate / √warmup: keep the peak
        return settings.model_copy(update={"warmup": warmup, "learning_rate": rate})

    def task_options(self, column: Column, *, with_preset: bool = True) -> dict[str, Any]:
        options = dict(self._preset_layer.task_options[column.task]) if with_preset else {}
        for layer in self._user_layers:
            options |= layer.task_options[column.task]
        return options | column.options

    def resolve(self, row: Row, task: str, length: int) -> Row:
        """The row with every option's value, and the recipe that it has on this task."""
        alone = [self._resolve_mixer(name, task, length) for name, _ in row.parts]
        recipe = alone[0].recipe if len(alone) == 1 else {}
        base = Row(row.attention, [each.parts[0] for each in alone], recipe)
        if len(alone) > 1:
            base = self._with_users_values(base, task)
        pairs = zip(base.parts, row.parts, strict=True)
        parts = [(name, options | own) for (name, options), (_, own) in pairs]
        merged = Row(row.label, parts, base.recipe | row.recipe)
        if row.label != row.attention:
            merged = self._with_users_values(merged, task)
        parts = [(n, ATTENTIONS[n].resolve_options(given, row.label)) for n, given in merged.parts]
        return Row(row.label, parts, merged.recipe)

    def _resolve_mixer(self, name: str, task: str, length: int) -> Row:
        mixer, scaled = ATTENTIONS[name], {}
        if self.preset.scales_options:
            defaults = mixer.resolve_options({})
            for key in mixer.scales_with_length:
                scaled[key] = max(
                    1, defaults[key] * min(length, _FULL_SCALE_LENGTH) // _FULL_SCALE_LENGTH
                )
        row = Row(name, [(name, scaled)]).with_values(self._preset_layer.of_model(task, name))
        # What the user wrote beats the preset's exception.
        for key in self.given_settings(task) | self.trials[0]:
            row.recipe.pop(key, None)
        return self._with_users_values(row, task)

    def _with_users_values(self, row: Row, task: str) -> Row:
        for layer in self._user_layers:
            row = row.with_values(layer.of_model(task, row.label))
        return row

    def given_settings(self, task: str) -> dict[str, Any]:
        return {k: v for layer in self._user_layers for k, v in layer.settings(task).items()}


def request_of(
    configs: list[Path] | None,
    assignments: list[str] | None,
    plugins: list[Path] | None,
    kind: Kind = "train",
    **selection: Any,
) -> Request:
    """From the flags that most commands share. It loads the user's files first."""
    files = load_files(configs or (), plugins or ())
    return Request(kind, files, parse_assignments(assignments or []), **selection)


def _grid(tune: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """Every combination of the values. Without any, the one trial that changes nothing."""
    axes = {}
    for key, values in sorted(tune.items()):
        if key in Settings.model_fields and key not in Recipe.model_fields:
            raise InputError(f"--tune {key}: all rows of a table have the same {key}. Use --set.")
        if key not in Recipe.model_fields and any(
            key.rpartition(".")[2] in ATTENTIONS[name].option_fields() for name in ATTENTIONS
        ):
            raise InputError(
                f"--tune {key}: every row gets the same trials, so only the recipe can be tuned. "
                "To compare a mixer's options, give each value a row: NAME:OPTION=VALUE."
            )
        axes[key] = _distinct(f"values of {key}", [recipe_value(key, v, "--tune ") for v in values])
    if math.prod(map(len, axes.values())) > MAX_TRIALS:
        raise InputError(f"--tune makes more than {MAX_TRIALS:,} trials for each row.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _expand(what: str, names: list[str] | None, usual: list[str], every: list[str]) -> list[str]:
    names = usual if names is None else names
    return _distinct(what, [one for name in names for one in (every if name == "all" else [name])])


def _distinct[Item](what: str, items: list[Item]) -> list[Item]:
    if not items:
        raise InputError(f"The list of {what} is empty.")
    return list(dict.fromkeys(items))


class Layer:
    """Keys are `SETTING` and `MODEL.KEY`, and either of those or a task's option after `TASK.`."""

    def __init__(self, values: Mapping[str, Any], rows: Mapping[str, Row]) -> None:
        self._settings: dict[str, dict[str, Any]] = defaultdict(dict)
        self._of_models: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        self.task_options: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in _flatten(values, rows):
            task, rest = (key[0], key[1:]) if key[0] in TASKS and key[1:] else (EVERY_TASK, key)
            name = rest[-1]
            if len(rest) == 1 and name in Settings.model_fields:
                self._settings[task][name] = None if value == "auto" else value
            elif len(rest) == 1 and task and name in TASKS[task].option_fields():
                TASKS[task].resolve_options({name: value}, task)
                self.task_options[task][name] = value
            elif len(rest) >= 2 and rest[0] in rows:
                rows[rest[0]].with_values({".".join(rest[1:]): value})
                self._of_models[task, rest[0]][".".join(rest[1:])] = value
            else:
                raise unknown("key", ".".join(key), _known_keys(rows, len(key) > 1))

    @property
    def is_for_all_rows(self) -> bool:
        """Whether it has a key that changes the scores of every row."""
        keys = {key for settings in self._settings.values() for key in settings}
        return bool(keys - Execution.model_fields.keys()) or any(self.task_options.values())

    def settings(self, task: str) -> dict[str, Any]:
        return self._settings[EVERY_TASK] | self._settings[task]

    def of_model(self, task: str, model: str) -> dict[str, Any]:
        return self._of_models[EVERY_TASK, model] | self._of_models[task, model]


def _flatten(
    values: Mapping[str, Any], rows: Mapping[str, Row], at: Key = ()
) -> Iterator[tuple[Key, Any]]:
    for name, value in values.items():
        key = (*at, name) if name in rows else (*at, *name.split("."))
        if isinstance(value, Mapping) and len(key) < 3:
            yield from _flatten(value, rows, key)
        else:
            yield key, value


def _known_keys(rows: Mapping[str, Row], is_dotted: bool) -> list[str]:
    keys = list(Settings.model_fields)
    keys += [f"{task}.{option}" for task in TASKS for option in TASKS[task].option_fields()]
    for label, row in rows.items():
        keys += [f"{label}.{key}" for key in row.known_keys() if is_dotted or key not in keys]
    if is_dotted:
        keys += [f"{task}.{setting}" for task in TASKS for setting in Settings.model_fields]
    return keys
