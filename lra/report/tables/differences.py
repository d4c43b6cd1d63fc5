"""`--against`: is a gain significant?"""

from lra.report.analysis import captions
from lra.report.analysis.comparison import Column, Comparison, Model
from lra.report.analysis.differences import Gap, gaps
from lra.report.document import Block, Entry, Heading, Table, plural
from lra.report.tables.entries import model_table

_ENOUGH_SEEDS = 5


def difference_tables(comparison: Comparison, baseline: Model) -> list[Table]:
    """One, or none if the baseline has nothing to be compared with."""
    parts = [(part, gaps(part, baseline)) for part in comparison.by_metric()]
    found = [gap for _, each in parts for gap in each.values()]
    rows = [
        [
            Entry(model.name, captions.size_mark(comparison, model)),
            Entry(column.heading.one_line if column else "Average"),
            *_figures(gap, column or part.columns[0], len(found)),
        ]
        for part, each in parts
        for (model, column), gap in each.items()
    ]
    if not rows:
        return []
    units = [
        f"{metric.title.lower()}" + " in points" * metric.is_share
        for metric in (part.sample.metric for part, each in parts if each)
    ]
    description = (
        f"Test {' or '.join(units)}, less that of {baseline.name}. The intervals are paired over "
        "examples, cover the variation between seeds where there are several, and hold together "
        f"at 95% (Bonferroni, {plural(len(found), 'comparison')})."
    )
    headings = map(Heading, ["Task", "Difference", "Low", "High", "Seeds", "Verdict"])
    title = f"Differences from {baseline.name}"
    table = model_table(comparison, "differences", title, description, headings, [Block(rows)])
    if any(gap.seeds == 1 for gap in found):
        table.notes.append(
            "These runs: with one seed the interval is about these very weights. Another seed may "
            "well reverse the verdict."
        )
    if any(1 < gap.seeds < _ENOUGH_SEEDS for gap in found):
        table.notes.append(
            "Few seeds: the interval holds only if scores are roughly normal over seeds, and not "
            "for a model that learns on some seeds and fails on others."
        )
    if not all(gap.is_paired for gap in found):
        table.notes.append(
            "Unpaired: a record lacks per-example results, so the interval is wider than need be. "
            "`lra eval` adds them from the checkpoint."
        )
    return [table]


def _figures(gap: Gap, column: Column, comparisons: int) -> list[Entry]:
    low, high = gap.interval(comparisons)
    verdict = "unclear" if low <= 0 <= high else "better" if column.sign * low > 0 else "worse"
    limits = ["these runs" if gap.seeds == 1 else "few seeds"] * (gap.seeds < _ENOUGH_SEEDS)
    limits += ["unpaired"] * (not gap.is_paired)
    numbers = [
        f"{100 * value:.2f}" if column.metric.is_share else f"{value:.3f}"
        for value in (gap.value, low, high)
    ]
    seeds = " and ".join(dict.fromkeys(str(len(side)) for side in (gap.ours, gap.theirs)))
    verdict += f" ({', '.join(limits)})" if limits else ""
    return [*map(Entry, [*numbers, seeds, verdict])]
