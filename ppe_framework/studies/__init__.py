"""Studies of estimators: `compare` on one problem or a suite, and `coverage` on simulated data."""

from ppe_framework.estimation.executors import process_pool
from ppe_framework.studies.comparison import Comparison, compare
from ppe_framework.studies.simulation import Coverage, coverage
from ppe_framework.studies.suite import Suite

__all__ = ["Comparison", "Coverage", "Suite", "compare", "coverage", "process_pool"]
