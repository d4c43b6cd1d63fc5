"""Try settings for a preset, on validation alone.

    python -m benchmarks.tune PRESET TASK MODEL[,MODEL] "KEY=VALUE KEY=VALUE" ["KEY=VALUE" ...]

Each quoted list is one trial, which trains every model as `lra run` would and prints a Markdown row
of their validation curves. The test split is never scored, so it cannot sway a choice.
"""

import math
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.starting import start_as_a_worker
from lra.cell import Cell
from lra.common.options import parse_assignments
from lra.config.request import Request
from lra.models.core.encoder import Part
from lra.suite.plan import plan
from lra.training.loop import Training
from lra.training.session import Session

PILOT_SEED = 100  # so that the usual seeds have had no say in a choice


def validation_score(cell: Cell) -> str:
    start = time.monotonic()
    session = Session(cell, Part.named(cell.parts))
    session.data.test = session.data.validation  # what training scores at its end
    with tempfile.TemporaryDirectory() as folder:
        figures = Training(session, Path(folder)).run(math.inf, lambda step: None)
    scale = 100 if cell.metric.is_share else 1
    curve = " ".join(f"{scale * point.validation[cell.metric.name]:.3g}" for point in figures.curve)
    return f"{cell.model}: {curve} ({time.monotonic() - start:.0f} s)"


def main(preset: str, task: str, models: str, *trials: str) -> None:
    start_as_a_worker()
    for trial in trials:
        overrides = parse_assignments(trial.split())
        chosen = {"tasks": [task], "models": models.split(","), "seeds": [PILOT_SEED]}
        request = Request(preset=preset, overrides=overrides, **chosen)
        scores = [*map(validation_score, plan(request))]
        print("|", " | ".join([task, f"`{trial}`", *scores]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
