"""Studies of estimators: `compare` on one data set, and `coverage` on many simulated ones."""

from ppe_framework.estimation.executors import process_pool
from ppe_framework.studies.comparison import Comparison, compare
from ppe_framework.studies.simulation import Coverage, coverage

__all__ = ["Comparison", "Coverage", "compare", "coverage", "process_pool"]
