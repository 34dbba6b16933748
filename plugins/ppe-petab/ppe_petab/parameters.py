"""An estimated parameter's bounds, prior and nominal value, all on the linear scale."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import ppe_framework as ppe
from ppe_petab.tables import Row

LOG_BASES = {"lin": 0.0, "log": 1.0, "log10": math.log(10)}  # the natural logarithm of each base
ESTIMATED = {"1": True, "1.0": True, "true": True, "True": True, "TRUE": True}
ESTIMATED |= {"0": False, "0.0": False, "false": False, "False": False, "FALSE": False}
PRIORS: dict[str, Callable[..., Any]] = {
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "normal": lambda mean, std: stats.norm(mean, std),
    "laplace": lambda centre, scale: stats.laplace(centre, scale),
    "cauchy": lambda centre, scale: stats.cauchy(centre, scale),
    "log-uniform": lambda low, high: stats.loguniform(low, high),
    "log-normal": lambda mean, std: stats.lognorm(std, scale=math.exp(mean)),
    "log-laplace": lambda centre, scale: stats.loglaplace(1 / scale, scale=math.exp(centre)),
    "chisquare": lambda dof: stats.chi2(dof),
    "exponential": lambda scale: stats.expon(scale=scale),
    "gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "rayleigh": lambda scale: stats.rayleigh(scale=scale),
}
PRIORS |= {"logNormal": PRIORS["log-normal"], "logLaplace": PRIORS["log-laplace"]}
ON_ITS_SCALE = {f"parameterScale{name.title()}": name for name in ("uniform", "normal", "laplace")}


class Estimated(NamedTuple):
    """`prior` is None if it is flat over an infinite range, and `nominal` if there is none."""

    bounds: tuple[float, float]
    prior: Any
    nominal: float | None


def estimated(row: Row, version: str) -> Estimated:
    low, high = row.number("lowerBound", -math.inf), row.number("upperBound", math.inf)
    if not low < high:
        raise row.fault("lowerBound must be below upperBound. To hold it, set estimate to false.")
    base = row.choice("parameterScale", LOG_BASES, "lin") if version == "1" else 0
    columns = ("objectivePriorType", "objectivePriorParameters")
    kind, arguments = columns if version == "1" else ("priorDistribution", "priorParameters")
    if arguments in row or row.get(kind, "parameterScaleUniform") != "parameterScaleUniform":
        prior = _stated_prior(row, kind, row.numbers(arguments), base)
        low, high = max(low, prior.support()[0]), min(high, prior.support()[1])
    elif not base:
        prior = PRIORS["uniform"](low, high) if math.isfinite(high - low) else None
    elif low > 0 and high < math.inf:
        prior = PRIORS["log-uniform"](low, high)
    else:
        raise row.fault("a parameter on a log scale needs positive, finite bounds, or a prior.")
    nominal = row.number("nominalValue") if "nominalValue" in row else None
    return Estimated((low, high), prior, nominal)


def starts_of(parameters: Mapping[str, Estimated]) -> dict[str, float]:
    """The nominal values, which a file may put a rounding or more outside the bounds."""
    starts = {}
    for name, (bounds, prior, nominal) in parameters.items():
        if nominal is not None:
            limits = np.clip(prior.support(), *bounds) if prior else bounds
            starts[name] = float(np.clip(nominal, *limits))
            if not math.isclose(starts[name], nominal, rel_tol=1e-6):
                message = (
                    f"{name} starts at {starts[name]:g}, as its nominal value is out of bounds."
                )
                warnings.warn(message, ppe.CheckWarning, stacklevel=4)
    return starts


def _stated_prior(row: Row, column: str, arguments: list[float], base: float) -> Any:
    families = {name: name for name in PRIORS} | ON_ITS_SCALE
    family = row.choice(column, families, "parameterScaleUniform")
    try:
        if base and row.get(column) != family:
            arguments = [base * one for one in arguments]
            arguments = [*map(math.exp, arguments)] if family == "uniform" else arguments
            family = f"log-{family}"
        prior = PRIORS[family](*arguments)
    except (TypeError, ArithmeticError):
        prior = None
    if prior is None or np.isnan(prior.support()).any():
        raise row.fault(f"its prior's parameters do not suit a {family} distribution.")
    return prior
