"""Scores by model and task, as in Table 1 of the LRA paper: one table for each metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from lra.records import TaskFacts
from lra.report.analysis import captions, published
from lra.report.analysis.comparison import (
    SMOKE_TEST,
    Column,
    Comparison,
    Model,
    by_task,
    is_averaged,
    is_benchmark,
    task_order,
)
from lra.report.analysis.measures import (
    Measure,
    average_score,
    averaged_columns,
    score,
    shortcut_rows,
)
from lra.report.document import (
    NO_VALUE,
    Block,
    Entry,
    Heading,
    Table,
    by_value,
    length_title,
    plural,
    slug,
)
from lra.report.tables.entries import OWN_SETTINGS, entries, model_block, model_table, ranked


@dataclass(eq=False)
class _Place:
    """A task's column in the table, whether or not it was run."""

    task: str
    facts: TaskFacts
    column: Column | None = None

    @property
    def heading(self) -> Heading:
        return self.column.heading if self.column else Heading(self.facts.title)

    @property
    def is_plain(self) -> bool:
        return self.column.is_plain if self.column else True

    @property
    def can_fail(self) -> bool:
        """Papers print FAIL for chance on the one task of LRA that they do not average."""
        return self.facts.group == "lra" and not self.facts.in_average


class _Layout:
    """The columns of one metric: the tasks that can be averaged, the average, then the others."""

    def __init__(self, comparison: Comparison, also: Sequence[_Place] = ()) -> None:
        self.models, self.first = comparison.models, comparison.columns[0]
        places = [*also, *(_Place(c.task, c.facts, c) for c in comparison.columns)]
        self.tasks = sorted(places, key=lambda place: task_order(place.task, place.facts))
        averaged = averaged_columns(comparison.columns)
        self.averaged = averaged if len(averaged) > 1 else []
        self.places: list[_Place | None] = [*self.tasks]  # None stands for the average
        if self.averaged:
            self.places.insert(sum(is_averaged(place.facts) for place in places), None)

    @property
    def headings(self) -> list[Heading]:
        # Anything but LRA's five tasks is flagged, lest it be quoted as the LRA score.
        five = [(task, True) for task, facts in published.tasks().items() if facts.in_average]
        is_standard = [(column.task, column.is_plain) for column in self.averaged] == five
        details = [] if is_standard else [plural(len(self.averaged), "task")]
        details += [SMOKE_TEST] * any(SMOKE_TEST in c.heading.details for c in self.averaged)
        return [p.heading if p else Heading("Average", tuple(details)) for p in self.places]

    def measures(self, place: _Place | None) -> list[Measure]:
        if place is None:
            return [average_score(self.averaged, model) for model in self.models]
        return [score(place.column, model) if place.column else Measure() for model in self.models]

    def number(self, value: float, fewer: int = 0) -> str:
        is_share = self.first.metric.is_share
        return f"{100 * value:.{2 - fewer}f}" if is_share else f"{value:.3f}"

    def ranked(self, measures: list[Measure], can_fail: bool = False) -> list[Entry]:
        def show(measure: Measure, value: float) -> str:
            spread = "" if measure.spread is None else f" ± {self.number(measure.spread)}"
            return self.number(value) + spread

        # Seeds that disagree can stretch an interval to chance. That is no failure to learn.
        failed = [can_fail and m.at_chance and m.each_seed_at_chance for m in measures]
        rivals = [Measure() if fail else m for fail, m in zip(failed, measures, strict=True)]
        fails = entries([replace(m, at_chance=False) for m in measures], lambda *_: "FAIL")
        column = ranked(rivals, show, lowest_wins=self.first.sign < 0)
        return [fails[row] if failed[row] else entry for row, entry in enumerate(column)]

    def reference_row(self, label: str, scores: Mapping[_Place, float | str]) -> list[Entry]:
        """A row that is not ranked. Its average is over the same tasks as the models'."""
        parts = [scores.get(place) for place in self.tasks if place.column in self.averaged]
        numbers = [part for part in parts if isinstance(part, float)]
        average = fmean(numbers) if numbers and numbers == parts else NO_VALUE
        values = [scores.get(place, NO_VALUE) if place else average for place in self.places]
        return [Entry(label), *(Entry(v if isinstance(v, str) else self.number(v)) for v in values)]


def score_tables(comparison: Comparison, with_published: bool) -> list[Table]:
    tables = []
    for part in comparison.by_metric():
        tables += [_main_table(part, with_published), _interval_table(part)]
        if any(record.at_lengths for record in part.records):
            tables.append(_extrapolation_table(part))
    return tables


def _main_table(comparison: Comparison, with_published: bool) -> Table:
    columns, models, metric = comparison.columns, comparison.models, comparison.sample.metric
    # A table of probes or language models alone has no place for LRA's tasks.
    benchmarks = [c for c in columns if is_benchmark(c.facts) and metric.name == "accuracy"]
    with_published = with_published and bool(benchmarks)
    layout = _Layout(comparison, _not_run(benchmarks, with_published))
    scores = [layout.ranked(layout.measures(p), bool(p and p.can_fail)) for p in layout.places]
    about = {"Parameters": [_parameters(comparison, model) for model in models]}
    if any(recipes := [captions.own_settings(comparison, model) for model in models]):
        about[OWN_SETTINGS] = recipes
    scores += [[Entry(text or NO_VALUE) for text in texts] for texts in about.values()]
    direction = "" if metric.higher_is_better else "; lower is better"
    description = (
        f"{_quantity(comparison)}, {_seeds(comparison)}{direction}. The best is bold and the "
        "second underlined, whether or not the gap is significant."
    )
    table = model_table(
        comparison,
        slug(metric.name),
        metric.title,
        description,
        [*layout.headings, *map(Heading, about)],
        [model_block(comparison, models, scores)],
    )
    table.notes += _column_notes(layout)
    _add_shortcuts(table, layout, columns)
    if with_published:
        _add_published(table, layout, comparison.sample.preset)
    for row in (row for block in table.blocks[1:] for row in block.rows):
        row += [Entry(NO_VALUE)] * len(about)
    return table


def _interval_table(comparison: Comparison) -> Table:
    layout = _Layout(comparison)

    def show(measure: Measure, _: float) -> str:
        return "–".join(layout.number(end, fewer=1) for end in measure.interval or ()) or NO_VALUE

    block = model_block(
        comparison, layout.models, (entries(layout.measures(p), show) for p in layout.places)
    )
    method = "Wilson" if comparison.sample.metric.is_share else "normal"
    description = (
        f"95% {method} intervals of {_quantity(comparison).lower()}. They cover the chance in "
        "drawing the test set, not the variation between seeds."
    )
    if comparison.has_several_seeds:
        description = (
            f"95% intervals of {_quantity(comparison).lower()}, as the mean over seeds. They cover "
            f"the chance in drawing the test set ({method}) and, where a cell has several, the "
            "variation between seeds (Student's t)."
        )
    if any(r.test and r.test.targets > r.test.examples for r in comparison.records):
        description += " The targets of one example are taken as dependent."
    name, title = _named(comparison, "intervals", "Confidence intervals")
    table = model_table(comparison, name, title, description, layout.headings, [block])
    known = {column: size for column in comparison.columns if (size := _test_size(column))}
    if sizes := by_value(by_task(comparison.columns, known)):
        listed = "; ".join(f"{size} ({where})" for size, where in sizes.items())
        table.notes.append(f"Test examples: {listed}.")
    return table


def _extrapolation_table(everything: Comparison) -> Table:
    lengths = {c: sorted({n for r in c.records for n in r.at_lengths}) for c in everything.columns}
    comparison = everything.only(column for column in lengths if lengths[column])
    layout, headings, scores = _Layout(comparison), [], []
    for column in comparison.columns:
        for length in [None, *lengths[column]]:
            details = () if length else ("trained",)
            title = length_title(length or column.sample.length)
            headings.append(Heading(title, details, column.heading.one_line))
            scores.append(layout.ranked([score(column, m, length) for m in layout.models]))
    description = (
        f"{_quantity(comparison)} of the same weights at other lengths, {_seeds(comparison)}. "
        "A dash: not scored at that length."
    )
    name, title = _named(comparison, "extrapolation", "Length extrapolation")
    block = model_block(comparison, layout.models, scores)
    return model_table(comparison, name, title, description, headings, [block])


def _not_run(columns: Sequence[Column], with_published: bool) -> list[_Place]:
    """LRA's tasks that have no column. A published figure stands only under the plain task."""
    if not with_published and all(column.sample.smoke_test for column in columns):
        return []
    present = {column.task for column in columns if column.is_plain or not with_published}
    return [
        _Place(task, facts)
        for task, facts in published.tasks().items()
        if task not in present and (with_published or facts.in_average)
    ]


def _column_notes(layout: _Layout) -> list[str]:
    notes = []
    if layout.averaged:
        tasks = ", ".join(column.heading.one_line for column in layout.averaged)
        notes.append(f"The average is of {tasks}, and needs a full result on each.")
    if failing := ", ".join(dict.fromkeys(p.facts.title for p in layout.tasks if p.can_fail)):
        notes.append(f"{failing} stands outside the average. FAIL: no better than chance.")
    abilities = {p.facts.title: p.facts.ability for p in layout.tasks if p.facts.ability}
    if abilities:
        tested = "; ".join(f"{title}, {ability}" for title, ability in abilities.items())
        notes.append(f"Probes, which are in no average, and what each tests: {tested}.")
    return notes


def _add_shortcuts(table: Table, layout: _Layout, columns: Sequence[Column]) -> None:
    rows = [
        layout.reference_row(title, {p: row[p.column] for p in layout.tasks if p.column in row})
        for title, row in shortcut_rows(columns, layout.averaged).items()
    ]
    if rows:
        table.blocks.append(Block(rows, "Shortcuts"))
        table.notes.append("Shortcuts: what the same data gives away without a sequence model.")
    found = {column: best for column in columns if (best := _unbeaten_shortcut(column))}
    if unbeaten := ", ".join(f"{where} ({best})" for where, best in by_task(columns, found)):
        side = "above" if layout.first.sign > 0 else "below"
        table.notes.append(f"No model's 95% interval lies {side} the best shortcut on {unbeaten}.")


def _unbeaten_shortcut(column: Column) -> str:
    """The best shortcut, if no model clearly beats it: bold alone would mislead."""
    intervals = filter(None, (score(column, model).interval for model in column.runs))
    worst_ends = [min(column.sign * end for end in interval) for interval in intervals]
    best = column.best_shortcut
    if best is None or not worst_ends or max(worst_ends) > column.sign * column.shortcuts[best]:
        return ""
    return best.lower()


def _add_published(table: Table, layout: _Layout, preset: str) -> None:
    """One block for each protocol, the one of our preset first."""
    rows, tasks = published.read("accuracy"), published.tasks()
    sources = published.sources(rows)
    places = [place for place in layout.tasks if place.task in tasks]
    columns = [place.column for place in places if place.column]
    for protocol in sorted(dict.fromkeys(row["preset"] for row in rows), key=preset.__ne__):
        body = [
            layout.reference_row(
                f"{row['model']} [{sources.index(published.source(row)) + 1}]",
                {p: _published_score(row[p.task]) for p in places if p.is_plain},
            )
            for row in rows
            if row["preset"] == protocol
        ]
        verdict, notes = _comparability(columns, protocol)
        table.blocks.append(Block(body, f"Published, as preset {protocol}: {verdict}"))
        table.notes += notes if protocol == preset else []
    if preset not in {row["preset"] for row in rows}:
        table.notes.append(f"No published row follows the protocol of preset {preset}.")
    table.notes += [f"[{number}] {source}" for number, source in enumerate(sources, 1)]


def _comparability(columns: Sequence[Column], preset: str) -> tuple[str, list[str]]:
    """In a few words for the block's title, and in full."""
    gaps = {c: ", ".join(published.gaps(c.sample, c.is_plain, preset)) for c in columns}
    places = by_value((column.title, gap) for column, gap in gaps.items())
    alike, verdict, notes = places.pop("", None), "not comparable", []
    if places:
        listed = "; ".join(f"{where} ({what})" for what, where in places.items())
        notes.append(f"Published rows are not comparable with these runs on {listed}.")
    if alike and any(published.sizes(preset, column.task) for column in columns):
        verdict = f"roughly comparable on {alike}"
        notes.append(
            f"On {alike} the data, length, shared sizes, batch and steps are those of the rows "
            f"published as preset {preset}. Their attentions are implemented differently."
        )
    elif alike:
        verdict = f"same data on {alike}"
        notes.append(
            f"On {alike} the data and length are those of the rows published as preset {preset}. "
            "Each of those has its own architecture, sizes and budget."
        )
    return verdict, notes


def _published_score(text: str) -> float | str:
    return (text or NO_VALUE) if text in ("", "FAIL") else float(text) / 100


def _named(comparison: Comparison, name: str, title: str) -> tuple[str, str]:
    metric = comparison.sample.metric
    if metric.name == "accuracy":
        return name, title
    return f"{name}-{slug(metric.name)}", f"{title}: {metric.title.lower()}"


def _quantity(comparison: Comparison) -> str:
    metric = comparison.sample.metric
    return f"Test {metric.title.lower()}" + " in percent" * metric.is_share


def _parameters(comparison: Comparison, model: Model) -> str:
    runs = (record for _, records in comparison.runs_of(model) for record in records)
    counts = sorted(record.parameters for record in runs if record.parameters)
    return "–".join(dict.fromkeys(f"{count:,}" for count in counts[:1] + counts[-1:]))


def _seeds(comparison: Comparison) -> str:
    counts = {len(runs) for column in comparison.columns for runs in column.runs.values()}
    if counts == {1}:
        return "from one seed"
    fewest = f"{min(counts)} to " if len(counts) > 1 else ""
    return f"mean ± standard deviation over {fewest}{plural(max(counts), 'seed')}"


def _test_size(column: Column) -> str:
    sizes = sorted({(r.test.examples, r.test.targets) for r in column.records if r.test})
    return " or ".join(f"{n:,}" + f" with {t:,} targets" * (t > n) for n, t in sizes)
