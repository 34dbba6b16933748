"""Parameter estimation under uncertainty: state a problem once, and run any method on it."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING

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
from ppe_framework.estimation import preview as _preview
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
from ppe_framework.results.propagation.prediction import Prediction
from ppe_framework.results.result import Result

Problem.preview = _preview

# A fit needs none of these, so each is imported when it is first used.
_LATE = {
    "estimation.choose": ("choose",),
    "estimation.many.run": ("estimate_many",),
    "models.named": ("model",),
    "models.odes.model": ("ode",),
    "results.choice.choice": ("Choice",),
    "results.sets.fits": ("Fits",),
    "results.propagation.predictions": ("Predictions",),
    "studies": ("compare", "coverage"),
    "tables": ("list_tables", "read_table"),
}

if TYPE_CHECKING:
    from ppe_framework.estimation.choose import choose
    from ppe_framework.estimation.many.run import estimate_many
    from ppe_framework.models.named import model
    from ppe_framework.models.odes.model import ode
    from ppe_framework.results.choice.choice import Choice
    from ppe_framework.results.propagation.predictions import Predictions
    from ppe_framework.results.sets.fits import Fits
    from ppe_framework.studies import compare, coverage
    from ppe_framework.tables import list_tables, read_table
else:

    def __getattr__(name: str) -> object:
        for layer, names in _LATE.items():
            if name in (layer, *names):
                module = import_module(f"{__name__}.{layer}")
                return module if name == layer else getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = version("ppe-framework")

__all__ = [
    "Check",
    "CheckWarning",
    "Choice",
    "ConvergenceError",
    "Error",
    "Estimator",
    "Fits",
    "IdentifiabilityError",
    "InputError",
    "Model",
    "NoiseModel",
    "PluginError",
    "Prediction",
    "Predictions",
    "Prior",
    "Problem",
    "Result",
    "Solver",
    "UnsupportedError",
    "available",
    "choose",
    "compare",
    "coverage",
    "create",
    "estimate",
    "estimate_many",
    "estimator",
    "formula",
    "list_tables",
    "load",
    "markov",
    "model",
    "noise",
    "ode",
    "pointwise",
    "read_table",
    "register",
]
