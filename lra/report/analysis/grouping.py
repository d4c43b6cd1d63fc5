"""Sort records into comparisons, and within each into columns and rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from lra.records import Record
from lra.report.analysis.comparison import (
    Column,
    Comparison,
    Model,
    column_order,
    device_name,
    heading_options,
    is_smoke_test,
    own_recipe,
    recency,
    shared_settings,
)
from lra.report.analysis.loading import EarlierSection, Folder
from lra.report.document import assignments, canonical


@dataclass(eq=False)
class _Group:
    """The records of one column."""

    conditions: str  # what all columns of a comparison share
    protocol: str  # what all cells of a column share
    records: list[Record]
    folder: int
    sample: Record  # the newest of this protocol in any folder

    @property
    def slot(self) -> str:
        """What heads the column. A table has room for one protocol under each."""
        if self.sample.kind == "speed":
            return str(self.sample.length)
        return canonical([self.sample.task, assignments(heading_options(self.sample) or {})])

    @property
    def labels(self) -> list[str]:
        return sorted({record.model for record in self.records})


@dataclass(eq=False)
class _Draft:
    groups: list[_Group]
    number: int | None = None  # in the last report

    def accepts(self, other: "_Draft") -> bool:
        return other.number in (None, self.number) and all(
            ours.conditions == theirs.conditions
            and (ours.slot != theirs.slot or ours.protocol == theirs.protocol)
            for ours in self.groups
            for theirs in other.groups
        )

    def likeness(self, other: "_Draft") -> tuple[bool, int]:
        """Columns with the same models and much the same settings came from the same run."""
        theirs = other.groups[0]
        return max(
            (
                ours.labels == theirs.labels,
                sum(theirs.sample.settings.get(k) == v for k, v in ours.sample.settings.items()),
            )
            for ours in self.groups
        )


def compare(folders: Sequence[Folder], earlier: Sequence[EarlierSection] = ()) -> list[Comparison]:
    """A folder's cells stay together, and join another folder's only where nothing conflicts.

    What the last report held in one section stays there, under the same number.
    """
    groups = [group for n, folder in enumerate(folders) for group in _groups(folder.records, n)]
    for group in groups:
        alike = (r for other in groups if other.protocol == group.protocol for r in other.records)
        group.sample = max(alike, key=recency)
    drafts: list[_Draft] = []
    by_folder = [[group for group in groups if group.folder == n] for n in range(len(folders))]
    for new in [_restore(own, earlier, drafts) for own in by_folder]:
        _add(new, drafts)
    comparisons: list[Comparison] = []
    for draft in drafts:
        peers = [d for d in drafts if d.groups[0].sample.kind == draft.groups[0].sample.kind]
        taken = [peer.number for peer in peers]
        if draft.number is None or draft.number in taken[: peers.index(draft)]:
            draft.number = next(n for n in count(1) if n not in taken)
        comparisons.append(_finish(draft, draft.number, folders))
    return sorted(comparisons, key=lambda each: (each.kind != "train", each.number))


def _groups(records: Iterable[Record], folder: int) -> list[_Group]:
    """The oldest first."""
    ordered = sorted(records, key=lambda record: (record.finished_at, record.id))
    groups: dict[str, _Group] = {}
    for record in ordered:
        conditions = canonical([_conditions(record), _splitting_device(record, ordered)])
        data = record.data and record.data.fingerprint
        key = canonical(
            [conditions, record.task, record.metric.name, shared_settings(record), data]
        )
        groups.setdefault(key, _Group(conditions, key, [], folder, record)).records.append(record)
    return sorted(
        groups.values(),
        key=lambda g: (min(r.finished_at for r in g.records), -len(g.labels), g.labels, g.protocol),
    )


def _conditions(record: Record) -> list[Any]:
    if record.kind == "train":
        return [record.kind, record.preset]
    # These columns are points of one curve: only the length may vary.
    return [record.kind, record.preset, record.task, record.settings | {"max_length": None}]


def _splitting_device(record: Record, others: Sequence[Record]) -> str:
    """Only speed runs split by device. One that never reached any stays with its row."""
    if record.kind == "train":
        return ""
    if record.device:
        return device_name(record)
    peers = [r for r in others if r.device and _conditions(r) == _conditions(record)]
    return device_name(max(peers, key=lambda r: r.model == record.model, default=record))


def _restore(
    groups: Sequence[_Group], earlier: Sequence[EarlierSection], drafts: list[_Draft]
) -> list[_Group]:
    """Put a folder's columns where the last report had them, and return the new ones."""
    held = [(s.number, [g for g in groups if any(map(s.held, g.records))]) for s in earlier]
    new = list(groups)
    for number, members in sorted(held, key=lambda pair: (-len(pair[1]), pair[0])):
        for group in [group for group in members if group in new]:
            _place(_Draft([group], number), drafts)
            new.remove(group)
    return new


def _add(new: Sequence[_Group], drafts: list[_Draft]) -> None:
    """A folder's new columns go beside its others, or else, together, beside another's."""
    own = [d for d in drafts if new and any(g.folder == new[0].folder for g in d.groups)]
    restored = len(own)
    # Rivals for one heading open their sections before the others choose theirs.
    slots = Counter(group.slot for group in chain(new, *(draft.groups for draft in own)))
    for group in sorted(new, key=lambda group: slots[group.slot] == 1):
        _place(_Draft([group]), own)
    for draft in own[restored:]:
        _place(draft, drafts)


def _place(draft: _Draft, drafts: list[_Draft]) -> None:
    homes = [other for other in drafts if other.accepts(draft)]
    if homes:
        max(homes, key=lambda home: home.likeness(draft)).groups.extend(draft.groups)
    else:
        drafts.append(draft)


def _finish(draft: _Draft, number: int, folders: Sequence[Folder]) -> Comparison:
    groups = sorted(draft.groups, key=lambda group: group.folder)
    samples = {group.protocol: group.sample for group in groups}
    records = {key: [r for g in groups if g.protocol == key for r in g.records] for key in samples}
    rows = _Rows(list(records.values()))
    columns, repeats = [], 0
    for key in sorted(samples, key=lambda key: column_order(samples[key])):
        timed: dict[Model, dict[Any, Record]] = defaultdict(dict)
        for record in records[key]:
            runs = timed[rows.model(record)]
            run = (record.seed, device_name(record), record.own_settings.get("micro_batch"))
            repeats += run in runs
            runs.setdefault(run, record)
        columns.append(Column(samples[key], {m: list(runs.values()) for m, runs in timed.items()}))
    for column in columns:
        column.is_among_full_runs = not is_smoke_test(columns)
    names = list(dict.fromkeys(folders[group.folder].name for group in groups))
    return Comparison(columns, names, number, repeats)


class _Rows:
    """Tells which row of a comparison a record belongs to."""

    def __init__(self, columns: Sequence[Sequence[Record]]) -> None:
        # What varies under a label inside a column. Between columns, options may vary.
        self.varying: dict[str, set[str]] = defaultdict(set)
        for records in columns:
            for label in {record.model for record in records}:
                self.varying[label] |= _varying([r for r in records if r.model == label])
        # For each part of the code, when each of its versions last ran.
        self.versions: dict[str, dict[str, str]] = defaultdict(dict)
        for record in sorted(chain(*columns), key=lambda record: record.finished_at):
            for part, version in record.code.items():
                self.versions[part][version] = record.finished_at

    def model(self, record: Record) -> Model:
        traits = _traits(record)
        words = assignments({k: v for k, v in traits.items() if k in self.varying[record.model]})
        behind = {p: v for p, v in sorted(record.code.items()) if v != self._newest(p)}
        if behind:
            age = "older" if all(map(self._newest, behind)) else "undated"
            parts = " and ".join(f"{p} {self._short(p, v)}" for p, v in behind.items())
            words.append(f"{age} code: {parts}")
        return Model(record.model, ", ".join(words), bool(behind))

    def _newest(self, part: str) -> str | None:
        """None if there is no telling, as between two source hashes of format 1."""
        times = self.versions[part]
        latest = [version for version, time in times.items() if time == max(times.values())]
        if len(latest) == 1:
            return latest[0]
        return max(latest, key=float) if all(map(str.isdecimal, latest)) else None

    def _short(self, part: str, version: str) -> str:
        known = self.versions[part]
        return version[: next(n for n in count(6) if len({v[:n] for v in known}) == len(known))]


def _traits(record: Record) -> dict[str, Any]:
    # With a space, so that no option can have these names.
    chosen = {f"chosen {key}": record.own_settings.get(key) for key in _chosen(record)}
    return _stated(record) | chosen | record.options | {"attention name": record.attention}


def _chosen(record: Record) -> list[str]:
    """What was chosen for each task anew, and so does not tell a row from its untuned twin."""
    return [*(record.tuning.chosen if record.tuning else ()), *["mlp_width"] * bool(record.sizing)]


def _stated(record: Record) -> dict[str, Any]:
    recipe = {key: value for key, value in own_recipe(record).items() if key not in _chosen(record)}
    how = {"tuned": bool(record.tuning), "sized_like": record.sizing and record.sizing.row}
    return recipe | {key: value for key, value in how.items() if value}


def _varying(records: Sequence[Record]) -> set[str]:
    """An option that a record lacks did not exist yet. A recipe that it lacks is the shared one."""
    values: dict[str, set[str]] = defaultdict(set)
    shared = {key: None for record in records for key in _stated(record)}
    for record in records:
        traits = _traits(record)
        for key in shared | traits:
            values[key].add(canonical(traits[key]) if key in traits else "")
    return {key for key, seen in values.items() if len(seen) > 1}
