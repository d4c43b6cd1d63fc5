"""For a benchmark that runs steps in its own process."""

import os
import sys

from lra.training import runtime


def start_as_a_worker() -> None:
    """The allocator reads its settings at a process's start, so this may begin the program anew."""
    if (environment := runtime.environment(os.environ)) != os.environ:
        os.execve(sys.executable, sys.orig_argv, environment)
    runtime.start()
