"""Tables, figures and one page, made from result records alone. Nothing here loads JAX."""

from lra.report.build import write_report
from lra.report.results import results_frame

__all__ = ["results_frame", "write_report"]
