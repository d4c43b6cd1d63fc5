"""Loaded as a plug-in, it has workers time a step for moments and not for seconds."""

import sys

from lra.training import meter

if "pytest" not in sys.modules:  # whose own tests of the meter need the real values
    meter._WARM_UP_SECONDS = meter._LEAST_SECONDS = meter._MOST_SECONDS = 0.01
