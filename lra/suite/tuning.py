"""`--tune`: every row's trials, and the choice among them on validation."""

import collections

from lra.cell import Cell, computation, slot
from lra.records import Record, Trial, Tuning
from lra.suite.store import Store
from lra.workers.jobs import Outcome

SEED = 0  # whichever seeds are asked for, so that adding one never changes a choice


def as_trial(cell: Cell) -> Cell:
    assert cell.tuning
    label = ":".join([cell.model, *(f"{key}={v}" for key, v in cell.tuning.chosen.items())])
    return cell.model_copy(update={"model": label, "tuning": None, "is_trial": True}).named()


def choose(grid: list[Cell], records: list[Record]) -> dict[str, Tuning]:
    """By slot. If no trial finished, the first stands for them all."""
    by_slot = {slot(record): record for record in records}
    rows = collections.defaultdict(list)
    for cell in grid:
        assert cell.tuning
        found = by_slot[slot(as_trial(cell))]
        scores = found.best_validation
        trial = Trial(values=cell.tuning.chosen, status=found.status, validation=scores)
        rows[slot(cell)].append((cell.metric.merit(scores) if scores else (), trial))
    return {
        place: Tuning(
            chosen=max(row, key=lambda pair: pair[0])[1].values, trials=[t for _, t in row]
        )
        for place, row in rows.items()
    }


def winners(candidates: list[Cell], choices: dict[str, Tuning]) -> list[Cell]:
    return [
        cell.model_copy(update={"tuning": choices[slot(cell)]})
        for cell in candidates
        if cell.tuning and cell.tuning.chosen == choices[slot(cell)].chosen
    ]


def undecided(cell: Cell) -> Outcome | None:
    """A trial that diverged or did not fit has lost, but one that broke might have won."""
    for trial in cell.tuning.trials if cell.tuning else ():
        if trial.status in ("error", "timeout"):
            values = ", ".join(f"{key}={value}" for key, value in trial.values.items())
            return Outcome(trial.status, f"in the trial of {values}, which might have won")
    return None


def borrow_weights(cells: list[Cell], store: Store, lender: Store) -> None:
    """A winner has been trained as a trial, and a trial may have been as an ordinary cell."""
    trained = {(computation(cell), cell.seed): cell for cell, _ in lender.trained()}
    for cell in cells:
        if twin := trained.get((computation(cell), cell.seed)):
            with store.claim(cell) as free:
                if free:
                    store.copy_weights(cell, lender.work_folder(twin))
