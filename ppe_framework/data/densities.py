"""The log densities of scipy.stats, in a form that a graph can trace."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.special import gammaln, ndtr

LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))


def _normal(x: Any) -> Any:
    return -(x**2) / 2 - LOG_ROOT_TWO_PI


def _student(x: Any, df: Any) -> Any:
    peak = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.pi * df) / 2
    return peak - (df + 1) / 2 * np.log1p(x**2 / df)


# At loc=0 and scale=1, for the families whose own formula branches on its values.
STANDARD: dict[str, Callable[..., Any]] = {
    "cauchy": lambda x: _student(x, 1),
    "t": _student,
    "lognorm": lambda x, s: _normal(np.log(x) / s) - np.log(s * x),
    "truncnorm": lambda x, a, b: (
        _normal(x) - np.log(np.fmax(ndtr(b) - ndtr(a), ndtr(-a) - ndtr(-b)))
    ),
    "laplace": lambda x: -np.abs(x) - np.log(2),
}


# For these, SciPy's checks of its arguments take ten times as long as the formula.
PLAIN = frozenset(
    [
        "norm",
        "uniform",
        "loguniform",
        "lognorm",
        "expon",
        "gamma",
        "invgamma",
        "halfnorm",
        "cauchy",
        "halfcauchy",
    ]
)


def log_density(source: Any, values: Any) -> Any:
    """`source.logpdf(values)`, or its `logpmf`. `values` and its parameters may be traced."""
    arguments = (values, *getattr(source, "args", ()), *getattr(source, "kwds", {}).values())
    if not any(map(_is_traced, arguments)):
        is_count = hasattr(getattr(source, "dist", None), "logpmf")
        return (source.logpmf if is_count else source.logpdf)(values)
    if hasattr(source, "cov_object"):
        whitening = source.cov_object.whiten(np.eye(source.dim))
        standard = (values - source.mean) @ whitening
        return _normal(standard).sum(axis=-1) - source.cov_object.log_pdet / 2
    if type(source).__name__ in ("Normal", "StandardNormal"):
        return _normal((values - source.mu) / source.sigma) - np.log(source.sigma)
    if type(source).__name__ == "Uniform":
        inside = (values >= source.a) & (values <= source.b)
        return np.where(inside, -np.log(source.b - source.a), -np.inf)
    return by_formula(source)(values)


def by_formula(source: Any) -> Callable[[Any], Any]:
    """The log density of a frozen distribution, whose parameters are taken to be valid."""
    family = source.dist
    keys = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(keys, source.args, strict=False)) | source.kwds
    *shapes, loc, scale = (
        v if _is_traced(v := given[key]) else np.asarray(v, float) for key in keys
    )
    # These two are the methods by which a family is defined in SciPy.
    own = family._logpmf if hasattr(family, "logpmf") else family._logpdf
    formula = STANDARD.get(family_name(source), own)
    return partial(_shifted, formula, shapes, loc, scale, (source.a, source.b))


def _shifted(formula: Any, shapes: Any, loc: Any, scale: Any, ends: Any, values: Any) -> Any:
    standard = (values - loc) / scale
    terms = formula(standard, *shapes) - np.log(scale)
    return np.where((standard >= ends[0]) & (standard <= ends[1]), terms, -np.inf)


def _is_traced(value: Any) -> bool:
    return isinstance(value, NDArrayOperatorsMixin)


def family_name(source: Any) -> str:
    """The name in scipy.stats of a frozen distribution's family, or "" if it is not there."""
    import scipy.stats

    family = getattr(source, "dist", None)
    name = str(getattr(family, "name", ""))
    return name if name and type(getattr(scipy.stats, name, None)) is type(family) else ""
