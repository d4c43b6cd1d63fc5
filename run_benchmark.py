"""`lra run`, as a script. With no arguments it runs the quick suite."""

import sys

from lra.cli.main import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
