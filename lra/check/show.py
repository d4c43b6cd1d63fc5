"""`lra check` in the terminal."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from lra.check import profile
from lra.check.contract import Verdict, verdicts
from lra.check.subject import MAX_LENGTH, Subject
from lra.common.errors import InputError, describe
from lra.models import Attention

_SHADES = " ·░▒▓█"


def check_and_show(
    label: str, attention: type[Attention], options: Mapping[str, Any], console: Console
) -> list[Verdict]:
    """Print the checks and the profile, and return the failures."""
    console.print(Text(label, "bold"))
    try:
        subject = Subject(attention, options)
    except InputError:
        raise
    except Exception as error:
        return _show([Verdict("construction", describe(error))], console)
    failures = _show(verdicts(subject), console)
    for section in (_growth, _parameters, _picture):
        try:
            text = section(subject)
        except Exception as error:
            text = f"{section.__name__[1:].capitalize()} not measured: {describe(error)}"
        console.print(Padding(Text(text), (1, 0, 0, 2), expand=False))
    console.print()
    return failures


def _show(results: Iterable[Verdict], console: Console) -> list[Verdict]:
    failures = []
    for verdict in results:
        mark = ("FAIL", "red") if verdict.problem else ("ok  ", "green")
        console.print(Text.assemble("  ", mark, f"  {verdict.check}"))
        if verdict.problem:
            failures.append(verdict)
            console.print(
                Text("        " + verdict.problem.replace("\n", "\n        ")), soft_wrap=True
            )
    return failures


def _growth(subject: Subject) -> str:
    costs = [profile.cost(subject.attention, subject.options, n) for n in profile.GROWTH_LENGTHS]
    lines = ["One layer of 2 heads of 16, forward and backward:", "  length    memory     GFLOP"]
    lines += [f"{c.length:8,}{c.memory_bytes / 1e6:7,.0f} MB{c.flops / 1e9:10,.2f}" for c in costs]
    short, long = costs[-2:]
    memory, flops = (
        math.log(ratio, long.length / short.length)
        for ratio in (long.memory_bytes / short.memory_bytes, long.flops / short.flops)
    )
    return "\n".join(
        [*lines, f"At the end, memory grows as N^{memory:.1f}, FLOPs as N^{flops:.1f}."]
    )


def _parameters(subject: Subject) -> str:
    own, base = profile.parameter_counts(subject.attention, subject.options)
    return (
        f"Parameters in the compact Text model: {own:,}, which is {own / base - 1:+.1%} against "
        "the base Transformer (LRA allows +10%)."
    )


def _picture(subject: Subject) -> str:
    strength = np.nan_to_num(profile.influence(subject))
    relative = strength / np.maximum(strength.max(axis=1, keepdims=True), 1e-30)
    levels = np.digitize(relative, [1e-7, 1e-3, 1e-2, 1e-1, 0.5])
    rows = ["│" + "".join(_SHADES[level] for level in row) + "│" for row in levels]
    title = f"Influence of inputs (across) on outputs (down), over {MAX_LENGTH:,} tokens:"
    return "\n".join([title, *rows])
