"""Wall-clock time of the commands that a newcomer types first.

python -m benchmarks.commands
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time


def seconds(cache: str, *arguments: str) -> float:
    environment = os.environ | {"LRA_CACHE_DIR": cache, "LRA_DATA_DIR": f"{cache}/data"}
    start = time.perf_counter()
    command = [sys.executable, "-m", "lra", *arguments]
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for argument in ("--help", "list"):
            median = statistics.median(seconds(cache, argument) for _ in range(5))
            print(f"lra {argument}: {median:.2f} s", flush=True)
        for state in ("empty", "warm"):
            taken = seconds(cache, "run", "--out", f"{cache}/{state}")
            print(f"lra run, caches {state}: {taken:.0f} s", flush=True)


if __name__ == "__main__":
    main()
