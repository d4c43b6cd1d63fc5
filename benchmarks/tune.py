"""Try settings for a preset, on validation alone.

    python -m benchmarks.tune PRESET TASK MODEL[,MODEL] "KEY=VALUE KEY=VALUE" ["KEY=VALUE" ...]

Each quoted list is one trial, which trains every model as `lra run` would and prints a Markdown row
of their validation accuracies. The test split is never scored, so it cannot sway a choice.
"""

import math
import sys
import tempfile
from pathlib import Path

from lra.config.layers import parse_assignments
from lra.config.request import Request
from lra.models import ATTENTIONS
from lra.suite.cell import Cell
from lra.suite.plan import plan
from lra.training import runtime
from lra.training.loop import Training
from lra.training.session import Session


def validation_accuracy(cell: Cell) -> float:
    session = Session(cell, ATTENTIONS[cell.attention])
    session.data.test = session.data.validation  # what training scores at its end
    with tempfile.TemporaryDirectory() as folder:
        return Training(session, Path(folder)).run(math.inf, lambda step: None)["accuracy"]


def main(preset: str, task: str, models: str, *trials: str) -> None:
    runtime.start()
    for trial in trials:
        overrides = parse_assignments(trial.split())
        request = Request(
            preset=preset, tasks=[task], models=models.split(","), overrides=overrides
        )
        scores = [f"{100 * validation_accuracy(cell):.1f}" for cell in plan(request)]
        print("|", " | ".join([task, f"`{trial}`", *scores]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
