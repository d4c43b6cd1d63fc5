"""Sort records into comparisons: sets of cells that may fairly share a table and a ranking."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

from lra.common.built_in import BUILT_IN_MODELS
from lra.records import Kind, Record
from lra.report import names
from lra.report.loading import Folder
from lra.report.text import assignments, canonical, printable

Slot = str | int  # what heads a column: the task of a training run, the length of a speed run


@dataclass(frozen=True)
class Model:
    label: str
    variant: str = ""  # tells apart different models that were given the same label

    @property
    def name(self) -> str:
        return printable(f"{self.label} ({self.variant})" if self.variant else self.label)


@dataclass
class Column:
    """One task, or one length, under one protocol: each model's records, one for each seed."""

    runs: dict[Model, list[Record]]

    @cached_property
    def records(self) -> list[Record]:
        return [record for seeds in self.runs.values() for record in seeds]

    @property
    def sample(self) -> Record:
        """Any record: they all have the same device, settings and data."""
        return self.records[0]

    @property
    def task(self) -> str:
        return self.sample.task

    @property
    def title(self) -> str:
        if self.sample.kind == "speed":
            return names.length_title(self.sample.length)
        return printable(names.task_title(self.task))

    @property
    def data_warning(self) -> str:
        """The word that must go wherever this column's title goes, if its data is not real."""
        source = self.sample.data.source if self.sample.data else ""
        return source if source in ("synthetic", "generated") else ""

    @property
    def full_title(self) -> str:
        return f"{self.title} ({self.data_warning})" if self.data_warning else self.title

    @cached_property
    def shortcuts(self) -> dict[str, float]:
        return {k: v for r in self.records if r.data for k, v in r.data.shortcuts.items()}

    @cached_property
    def micro_batch(self) -> int | None:
        """The one that most cells used. A cell with another is not comparable in cost."""
        used = Counter(r.micro_batch for r in self.records if r.micro_batch and not r.fitted)
        return max(used, key=lambda size: (used[size], size), default=None)


@dataclass
class Comparison:
    """Columns from one device and preset, with one protocol and one data set in each."""

    columns: list[Column]
    folders: list[str]
    repeats: int  # records left out because an earlier one holds the same cell and seed

    @property
    def sample(self) -> Record:
        return self.columns[0].sample

    @property
    def kind(self) -> Kind:
        return self.sample.kind

    @property
    def is_smoke_test(self) -> bool:
        return self.sample.preset == "quick"

    @cached_property
    def records(self) -> list[Record]:
        return [record for column in self.columns for record in column.records]

    @cached_property
    def models(self) -> list[Model]:
        records = {m: seeds[0] for column in self.columns for m, seeds in column.runs.items()}
        return sorted(records, key=lambda model: (model_order(records[model]), model.variant))

    def runs_of(self, model: Model) -> Iterator[tuple[Column, list[Record]]]:
        return ((column, column.runs[model]) for column in self.columns if model in column.runs)


def model_order(record: Record) -> tuple[int, str, bool, str]:
    attention = names.known_first(record.attention, BUILT_IN_MODELS)
    return (*attention, record.model != record.attention, record.model)


def compare(folders: Sequence[Folder]) -> list[Comparison]:
    """A folder's cells stay together, and join another folder's only where nothing conflicts."""
    drafts: list[_Draft] = []
    for folder in folders:
        own: list[_Draft] = []
        for records in _by_protocol(folder.records):
            _place(_Draft({_slot(records[0]): records}, [folder.name]), own)
        for draft in own:
            _place(draft, drafts)
    return sorted(map(_finish, drafts), key=lambda comparison: comparison.kind != "train")


@dataclass
class _Draft:
    columns: dict[Slot, list[Record]]
    folders: list[str] = field(default_factory=list)

    def accepts(self, other: "_Draft") -> bool:
        return all(
            _protocol(ours[0]) == _protocol(theirs[0])
            if slot == other_slot
            else _conditions(ours[0]) == _conditions(theirs[0])
            for slot, ours in self.columns.items()
            for other_slot, theirs in other.columns.items()
        )


def _place(draft: _Draft, drafts: list[_Draft]) -> None:
    home = next((other for other in drafts if other.accepts(draft)), None)
    if home is None:
        drafts.append(draft)
        return
    for slot, records in draft.columns.items():
        home.columns.setdefault(slot, []).extend(records)
    home.folders = list(dict.fromkeys(home.folders + draft.folders))


def _slot(record: Record) -> Slot:
    return record.task if record.kind == "train" else record.length


def _conditions(record: Record) -> str:
    """What all columns of a comparison share."""
    shared: list[Any] = [record.kind, record.preset, record.device.model_dump()]
    if record.kind == "speed":  # these columns are points of one curve: only the length may vary
        shared += [record.task, {**record.settings, "max_length": None}]
    return canonical(shared)


def _protocol(record: Record) -> str:
    """What all cells of a column share."""
    data = record.data and (record.data.source, record.data.fingerprint)
    return canonical([_conditions(record), record.task, record.length, record.settings, data])


def _by_protocol(records: Iterable[Record]) -> list[list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[_protocol(record)].append(record)

    def order(protocol: str) -> tuple[int, list[str], str]:
        # Columns that hold the same models came from the same run, and so end up side by side.
        labels = sorted({record.model for record in groups[protocol]})
        return (-len(labels), labels, protocol)

    return [groups[protocol] for protocol in sorted(groups, key=order)]


def _finish(draft: _Draft) -> Comparison:
    slots = sorted(draft.columns, key=lambda s: names.task_order(s) if isinstance(s, str) else (s,))
    differing = _differing_traits(draft.columns.values())
    hashes = {record.source_hash for records in draft.columns.values() for record in records}
    digits = next(n for n in count(6) if len({full[:n] for full in hashes}) == len(hashes))
    columns, repeats = [], 0
    for slot in slots:
        seeds: dict[Model, dict[int, Record]] = defaultdict(dict)
        for record in draft.columns[slot]:
            traits = _traits(record) | {_SOURCE: record.source_hash[:digits]}
            shown = {key: traits[key] for key in differing[record.model] if key in traits}
            model = Model(record.model, assignments(shown))
            repeats += record.seed in seeds[model]
            seeds[model].setdefault(record.seed, record)
        columns.append(Column({m: [runs[s] for s in sorted(runs)] for m, runs in seeds.items()}))
    return Comparison(columns, draft.folders, repeats)


_SOURCE = "source hash"  # with a space, so that no option can have this name


def _traits(record: Record) -> dict[str, Any]:
    return {**record.options, "attention name": record.attention, _SOURCE: record.source_hash}


def _differing_traits(columns: Iterable[list[Record]]) -> dict[str, set[str]]:
    """For each label, what varies under it inside a column. Between columns, options may vary."""
    differing: dict[str, set[str]] = defaultdict(set)
    for records in columns:
        first: dict[str, dict[str, Any]] = {}
        for record in records:
            traits = _traits(record)
            seen = first.setdefault(record.model, traits)
            differing[record.model] |= {
                key for key in seen | traits if seen.get(key, ...) != traits.get(key, ...)
            }
    return differing
