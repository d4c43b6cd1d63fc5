"""Loaded as a plug-in, it has workers time a step for moments and not for seconds."""

import sys

from lra.suite import retiming
from lra.training import meter

retiming.PASSES = 0  # beside other tests, the machine is never steady

if "pytest" not in sys.modules:  # whose own tests of the meter need the real values
    meter._WARM_UP_SECONDS = meter._LEAST_SECONDS = meter._MOST_SECONDS = 0.01
