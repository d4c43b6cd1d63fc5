"""`--tune`: every row's trials, and the choice among them on validation."""

import collections

from lra.cell import Cell, computation, slot
from lra.records import Record, Trial, Tuning
from lra.suite.store import Store

SEED = 0  # whichever seeds are asked for, so that adding one never changes a choice
BROKEN = ("error", "timeout")  # such a trial might have won; one that diverged or did not fit lost


def as_trial(cell: Cell) -> Cell:
    assert cell.tuning
    label = ":".join([cell.model, *(f"{key}={v}" for key, v in cell.tuning.chosen.items())])
    return cell.model_copy(update={"model": label, "tuning": None, "is_trial": True}).named()


def choose(grid: list[Cell], records: list[Record]) -> dict[str, Tuning]:
    """By slot. A row with a broken trial gets no choice."""
    by_slot = {slot(record): record for record in records if record.status not in BROKEN}
    rows = collections.defaultdict(list)
    for cell in grid:
        rows[slot(cell)].append(cell)
    choices = {}
    for place, cells in rows.items():
        trials = [
            Trial(values=cell.tuning.chosen, status=found.status, validation=found.best_validation)
            for cell in cells
            if cell.tuning and (found := by_slot.get(slot(as_trial(cell))))
        ]
        if len(trials) == len(cells):
            merits = [cells[0].metric.merit(t.validation) if t.validation else () for t in trials]
            choices[place] = Tuning(chosen=trials[merits.index(max(merits))].values, trials=trials)
    return choices


def winners(candidates: list[Cell], choices: dict[str, Tuning]) -> list[Cell]:
    return [
        cell.model_copy(update={"tuning": choice})
        for cell in candidates
        if cell.tuning
        and (choice := choices.get(slot(cell)))
        and choice.chosen == cell.tuning.chosen
    ]


def borrow_weights(cells: list[Cell], store: Store, lender: Store) -> None:
    """A winner has been trained as a trial, and a trial may have been as an ordinary cell."""
    trained = {(computation(cell), cell.seed): cell for cell, _ in lender.trained()}
    for cell in cells:
        if twin := trained.get((computation(cell), cell.seed)):
            with store.claim(cell) as free:
                if free:
                    store.copy_weights(cell, lender.work_folder(twin))
