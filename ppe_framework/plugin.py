"""All that a plugin needs from the core. The bundled plugins use nothing else."""

from ppe_framework.checks import Check
from ppe_framework.descriptors import API_VERSION, Descriptor, hookimpl
from ppe_framework.job import Job, SolverChoice
from ppe_framework.numerics.chains import Draws
from ppe_framework.numerics.diagnostics import diagnose
from ppe_framework.numerics.evaluation import chunks
from ppe_framework.numerics.fit import Fit
from ppe_framework.numerics.least_squares import LeastSquares, Solutions, triangle
from ppe_framework.numerics.likelihood import Likelihood
from ppe_framework.numerics.posterior import Peak, Posterior
from ppe_framework.numerics.prior_density import PriorDensity
from ppe_framework.numerics.ridges import Ridge
from ppe_framework.nuts import Kernel, Nuts
from ppe_framework.options import require_count
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.observations import Observations
from ppe_framework.progress import progress
from ppe_framework.protocols import Array, Estimator, Model, NoiseModel, Prior, Solver
from ppe_framework.result import Result
from ppe_framework.results.approximation import Approximation
from ppe_framework.results.standard import StandardForm

__all__ = [
    "API_VERSION",
    "Approximation",
    "Array",
    "Check",
    "Dataset",
    "Descriptor",
    "Draws",
    "Estimator",
    "Fit",
    "Job",
    "Kernel",
    "LeastSquares",
    "Likelihood",
    "Model",
    "NoiseModel",
    "Nuts",
    "Observations",
    "Peak",
    "Posterior",
    "Prior",
    "PriorDensity",
    "Result",
    "Ridge",
    "Solutions",
    "Solver",
    "SolverChoice",
    "StandardForm",
    "chunks",
    "diagnose",
    "hookimpl",
    "progress",
    "require_count",
    "triangle",
]
