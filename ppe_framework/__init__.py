"""Parameter estimation under uncertainty: state a problem once, and run any method on it."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

# Each name is imported when it is first used. So a fit waits for nothing that it does not need,
# and the command can answer Ctrl-C from its first moment.
_HOMES = {
    "base.checks": "Check",
    "base.errors": "CheckWarning ConvergenceError Error IdentifiabilityError InputError "
    "PluginError UnsupportedError",
    "base.registry": "available create estimator register",
    "estimation.choose": "choose",
    "estimation.estimate": "estimate",
    "estimation.job": "Estimator",
    "estimation.many.run": "estimate_many",
    "estimation.redraw": "load",
    "models.formulas": "formula",
    "models.functions": "pointwise",
    "models.named": "model",
    "models.odes.model": "ode",
    "models.protocol": "Model",
    "noise.base": "NoiseModel",
    "optimise.least_squares": "Solver",
    "priors.terms": "Prior",
    "problem.statement": "Problem",
    "results.choice": "Choice",
    "results.fits": "Fits",
    "results.named": "Predictions",
    "results.prediction": "Prediction",
    "results.result": "Result",
    "studies": "compare coverage",
    "tables": "list_tables read_table",
}

if TYPE_CHECKING:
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
    from ppe_framework.estimation.choose import choose
    from ppe_framework.estimation.estimate import estimate
    from ppe_framework.estimation.job import Estimator
    from ppe_framework.estimation.many.run import estimate_many
    from ppe_framework.estimation.redraw import load
    from ppe_framework.models.formulas import formula
    from ppe_framework.models.functions import pointwise
    from ppe_framework.models.named import model
    from ppe_framework.models.odes.model import ode
    from ppe_framework.models.protocol import Model
    from ppe_framework.noise.base import NoiseModel
    from ppe_framework.optimise.least_squares import Solver
    from ppe_framework.priors.terms import Prior
    from ppe_framework.problem.statement import Problem
    from ppe_framework.results.choice import Choice
    from ppe_framework.results.fits import Fits
    from ppe_framework.results.named import Predictions
    from ppe_framework.results.prediction import Prediction
    from ppe_framework.results.result import Result
    from ppe_framework.studies import compare, coverage
    from ppe_framework.tables import list_tables, read_table

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            found = import_module("importlib.metadata").version("ppe-framework")
        elif home := next((key for key, names in _HOMES.items() if name in names.split()), None):
            found = getattr(import_module(f"{__name__}.{home}"), name)
        elif name.isalpha() and find_spec(f"{__name__}.{name}"):
            found = import_module(f"{__name__}.{name}")
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, found)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})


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
