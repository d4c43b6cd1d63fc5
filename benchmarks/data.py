"""Measures how fast, and in how much memory, each kind of data is prepared and opened.

    python -m benchmarks.data [--imdb ARCHIVE] [--cifar ARCHIVE] [--only listops,aan]

Each figure is one fresh `lra data prepare` process, start-up included. The AAN files are
generated here, in the real format but from random words. The exit status is 1 if a target is
missed. It needs about 3 GB of temporary disk space, and 4 GB more with --only pathx.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lra import tasks
from lra.tasks.core.cache import prepared_folders
from lra.tasks.readers.aan import FILES

GB = 10**9
AAN_DOCUMENTS = 5000
# The task, and the most seconds that its preparation may take.
CASES = {
    "listops": ("listops", 30),
    "pathfinder": ("pathfinder", 300),
    "imdb": ("text", 15),
    "cifar": ("image", None),
    "aan": ("retrieval", None),
    "pathx": ("pathx", None),
}
MAX_AAN_MEMORY = 2 * GB
MAX_OPEN_SECONDS = 1
_OPEN = "import sys; from lra.tasks import open_dataset; open_dataset(sys.argv[1]).train.batch([0])"


def run(*arguments: object) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds and peak resident bytes of one Python process."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{process.args} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit


def write_aan(folder: Path, train_bytes: int) -> tuple[int, int]:
    """Write the three files. Returns the number and the total size of the distinct documents."""
    rng = np.random.default_rng(0)
    letters = np.frombuffer(b"etaoinshrdlu  ", np.uint8)
    # Slices of one text: a child's peak memory starts at its parent's, so this must stay small.
    text = rng.choice(letters, 100_000).tobytes()
    lengths = rng.integers(10_000, 48_000, AAN_DOCUMENTS)
    sizes = {}
    folder.mkdir()
    for name, size in zip(FILES, (train_bytes, train_bytes // 8, train_bytes // 8), strict=True):
        with (folder / name).open("wb") as file:
            while file.tell() < size:
                pair = rng.integers(AAN_DOCUMENTS, size=2).tolist()
                texts = [b"b'%d %s'" % (one, text[one : one + lengths[one]]) for one in pair]
                sizes.update(zip(pair, map(len, texts), strict=True))
                file.write(b"%d.0\tP%d\tP%d\t%s\t%s\n" % (rng.integers(2), *pair, *texts))
    return len(sizes), sum(sizes.values())


def measure(case: str, source: Path | None, scratch: Path, aan_bytes: int) -> list[str]:
    """Print one row of the table, and return the targets that were missed."""
    task, max_seconds = CASES[case]
    if case == "aan":
        source = scratch / "aan"
        distinct = write_aan(source, aan_bytes)
    command = ["-m", "lra", "data", "prepare", task, "--data-dir", scratch / "data"]
    seconds, cpu_seconds, memory = run(*command, *(["--from", source] if source else []))
    (folder,) = prepared_folders(scratch / "data")
    open_seconds = run("-c", _OPEN, folder)[0]
    manifest = tasks.open_dataset(folder).manifest
    on_disk = sum(path.stat().st_size for path in folder.iterdir())

    met = {
        f"{max_seconds} s": not max_seconds or seconds < max_seconds,
        f"opening in {MAX_OPEN_SECONDS} s": open_seconds < MAX_OPEN_SECONDS,
    }
    if case == "aan":
        case += f" ({sum(path.stat().st_size for path in scratch.glob('aan/*')) / GB:.1f} GB)"
        met["2 GB of memory"] = memory < MAX_AAN_MEMORY
        met["each document once"] = (manifest.documents, manifest.tokens) == distinct
    print(
        f"| {case} | {sum(manifest.examples.values()):,} | {seconds:.1f} | {cpu_seconds:.1f} "
        f"| {memory / 1e6:,.0f} | {on_disk / 1e6:,.0f} | {open_seconds:.2f} |",
        flush=True,
    )
    return [f"{case}: {target}" for target, reached in met.items() if not reached]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--imdb", type=Path, help="the IMDb archive; left out if not given")
    parser.add_argument("--cifar", type=Path, help="a CIFAR-10 archive; left out if not given")
    parser.add_argument("--only", help=f"some of {','.join(CASES)} (default: all but pathx)")
    parser.add_argument("--aan-gb", type=float, default=2.0, help="size of the AAN training file")
    arguments = parser.parse_args()
    sources = {"imdb": arguments.imdb, "cifar": arguments.cifar}
    cases = arguments.only.split(",") if arguments.only else [c for c in CASES if c != "pathx"]
    if strangers := set(cases) - set(CASES):
        parser.error(f"unknown: {', '.join(strangers)}")

    print("| Data | Examples | Seconds | CPU seconds | Peak memory, MB | Disk, MB | Opening, s |")
    print("|---|---|---|---|---|---|---|", flush=True)
    missed = []
    for case in cases:
        if case in sources and not sources[case]:
            print(f"{case} is not measured: it needs --{case}.", file=sys.stderr)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            missed += measure(case, sources.get(case), Path(scratch), int(arguments.aan_gb * GB))
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
