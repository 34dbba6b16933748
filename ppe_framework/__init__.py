"""Parameter estimation under uncertainty: state a problem once, and run any method on it."""

from importlib.metadata import version

from ppe_framework import markov, noise
from ppe_framework.base.checks import Check
from ppe_framework.base.errors import (
    CheckWarning,
    ConvergenceError,
    Error,
    IdentifiabilityError,
    InputError,
    PluginError,
    UnsupportedError,
)
from ppe_framework.base.registry import available, create, estimator, register
from ppe_framework.estimation.estimate import estimate
from ppe_framework.estimation.job import Estimator
from ppe_framework.estimation.redraw import load
from ppe_framework.models.formulas import formula
from ppe_framework.models.functions import pointwise
from ppe_framework.models.protocol import Model
from ppe_framework.noise.base import NoiseModel
from ppe_framework.optimise.least_squares import Solver
from ppe_framework.priors.terms import Prior
from ppe_framework.problem.statement import Problem
from ppe_framework.results.prediction import Prediction
from ppe_framework.results.result import Result
from ppe_framework.studies import compare, coverage
from ppe_framework.tables import read_table

__version__ = version("ppe-framework")

__all__ = [
    "Check",
    "CheckWarning",
    "ConvergenceError",
    "Error",
    "Estimator",
    "IdentifiabilityError",
    "InputError",
    "Model",
    "NoiseModel",
    "PluginError",
    "Prediction",
    "Prior",
    "Problem",
    "Result",
    "Solver",
    "UnsupportedError",
    "available",
    "compare",
    "coverage",
    "create",
    "estimate",
    "estimator",
    "formula",
    "load",
    "markov",
    "noise",
    "pointwise",
    "read_table",
    "register",
]
