"""This project against plain JAX and PyTorch, taking turns in one run.

    python -m benchmarks.compare [--rounds 3] [--only TEXT] [--imdb DATA_DIR]

Our figures are those that `lra speed` and `lra run` record. Each peer gets the fastest of several
micro-batches, accumulated to a batch of 32, and never has to apply a mask. `torch.compile` gets
the one that was fastest in eager PyTorch.
"""

import argparse
import dataclasses
import importlib.util
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import lra
from benchmarks.peers import timing
from benchmarks.peers.spec import Spec
from lra.config.request import Request
from lra.config.rows import Column

_COLUMNS = {"training": "train_examples_per_sec", "inference": "eval_examples_per_sec"}
_AS_THE_PEERS = {"attention_bias": False}
_NO_DROPOUT = {"dropout": 0, "attention_dropout": 0}


@dataclasses.dataclass(frozen=True)
class Case:
    model: str
    length: int
    note: str = ""
    preset: str = "compact"
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)
    modes: tuple[str, ...] = ("training",)

    def __str__(self) -> str:
        return f"`{self.model}` {self.length:,}" + (f", {self.note}" if self.note else "")

    def spec(self) -> Spec:
        request = Request("speed", preset=self.preset, overrides=self.overrides)
        s = request.settings(Column("text"), self.length)
        sizes = s.layers, s.heads, s.width, s.mlp_width
        return Spec(self.model, self.length, *sizes, s.dropout, s.pooling == "cls", s.dtype)


MODELS = ("softmax", "linear")
CASES = [
    *(Case(model, n, modes=tuple(_COLUMNS)) for model in MODELS for n in (1024, 4096)),
    *(Case("softmax", n, "no dropout", overrides=_NO_DROPOUT) for n in (1024, 4096)),
    *(Case(model, 1024, "`paper` model", "paper") for model in MODELS),
    *(Case(model, 1024, "bfloat16", overrides={"dtype": "bfloat16"}) for model in MODELS),
]
IMDB_CASES = [Case(model, 4000, "real IMDb") for model in MODELS]


def ours(case: Case, data_dir: Path | None = None) -> Any:
    with tempfile.TemporaryDirectory() as out:
        common = {"preset": case.preset, "out": out, "quiet": True}
        if case in IMDB_CASES:
            budget = _AS_THE_PEERS | {"steps": 20, "evaluations": 1, "eval_examples": 32}
            table = lra.run(case.model, "text", data_dir=data_dir, overrides=budget, **common)
        else:
            overrides = _AS_THE_PEERS | case.overrides
            table = lra.speed(case.model, [case.length], overrides=overrides, **common)
    return table.iloc[0]


def compare(case: Case, rounds: int, micro_batches: list[int], data_dir: Path | None) -> None:
    peers = list(timing.MODULES) if importlib.util.find_spec("torch") else ["plain JAX"]
    # Dense scores of larger micro-batches would not fit, and are slower long before that.
    quadratic = case.model == "softmax" and len(micro_batches) > 1
    sizes = [n for n in micro_batches if not quadratic or n * case.length <= 4096]
    trials = {peer: [(mode, n) for mode in case.modes for n in sizes] for peer in peers}
    samples = defaultdict(list)
    for _ in range(rounds):
        row = ours(case, data_dir)
        for mode in case.modes:
            samples["lra", mode].append(float(row[_COLUMNS[mode]]))
        for peer in peers:
            if peer == "torch.compile":  # each size would take a minute to compile
                trials[peer] = trials["PyTorch"]
            rates = timing.in_fresh_process(timing.rates, peer, case.spec(), trials[peer])
            trials[peer] = [max((t for t in rates if t[0] == m), key=rates.get) for m in case.modes]
            for trial in trials[peer]:
                samples[peer, trial[0]].append(rates[trial])
    for mode in case.modes:
        median = {who: statistics.median(samples[who, mode]) for who in ("lra", *peers)}
        cells = [_figure(median.get(who)) for who in ("lra", *timing.MODULES)]
        ratio = median["lra"] / max(median[peer] for peer in peers)
        print(f"| {case} | {mode} | {' | '.join(cells)} | {ratio:.1f}x |", flush=True)


def _figure(rate: float | None) -> str:
    if rate is None:
        return "not installed"
    return f"{rate:.3g}" if rate < 100 else f"{rate:,.0f}"


def compare_memory() -> None:
    case = Case("softmax", 4096, overrides={"batch_size": 4, "micro_batch": 4})
    own = ours(case)["peak_memory_bytes"]
    plain = timing.in_fresh_process(timing.step_bytes, case.spec(), 4)
    print(
        f"\nStep memory of {case}, batch 4 in one micro-batch: {own / 1e6:,.0f} MB against "
        f"{plain / 1e6:,.0f} MB in plain JAX, or 1/{plain / own:.0f}."
    )


def print_header() -> None:
    print("| Examples/sec | | lra | plain JAX | PyTorch | `torch.compile` | Against the fastest |")
    print("|---|---|--:|--:|--:|--:|--:|")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns each; the median is shown")
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    parser.add_argument("--imdb", type=Path, help="a --data-dir in which `text` is prepared")
    arguments = parser.parse_args()
    print_header()
    for case in CASES + (IMDB_CASES if arguments.imdb else []):
        if arguments.only in str(case):
            compare(case, arguments.rounds, [1, 4, 16], arguments.imdb)
    if arguments.only in "memory":
        compare_memory()


if __name__ == "__main__":
    main()
