"""A family of distributions as a model, which predicts the log likelihood of each value."""

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.base.types import Array
from ppe_framework.data.densities import family_name
from ppe_framework.data.distributions import is_discrete, log_probability
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.models.functions import OfParameters
from ppe_framework.problem.condensed import condensed

ENDLESS = np.finfo(float).max  # stands for infinity in x, which must be finite
TRIED_STARTS = 60  # random ones, before the sweeps: more find a better start, and take longer
SWEEPS = 3  # over the parameters, in each of which every one tries all its candidates


class Family:
    """`function` is a family of scipy.stats, or returns a distribution for its parameters.

    The data's x has the `ends` of each value, `(m, 4)`: the two between which it lies, and the two
    within which it could have been seen. A row with a `weight` counts so often. At any other x
    the model gives the density.
    """

    is_rowwise = True

    def __init__(self, function: Any) -> None:
        self.function, self.bounds = function, {}
        self.name = family_name(Unfrozen(function, {}))
        if hasattr(function, "freeze"):
            self._of = partial(Unfrozen, function)
            names = (function.shapes or "").replace(",", " ").split()
            names += ["loc"] if is_discrete(function) else ["loc", "scale"]
            self.parameters: Mapping[str, Any] = dict.fromkeys(names)
            # SciPy has no public way to tell the range of a shape.
            shapes = function._shape_info() if self.name else ()
            self.bounds = {one.name: tuple(map(float, one.endpoints)) for one in shapes}
            self.dimensions = {name: "x" for name in ("loc", "scale") if name in names}
            self.bounds |= {"scale": (0, np.inf)} if "scale" in names else {}
        elif callable(function) and not (hasattr(function, "dist") or isinstance(function, type)):
            model = OfParameters(function)
            self._of = partial(model.predict, None)
            self.parameters, self.starred = model.parameters, model.starred
        else:
            raise InputError(
                "The distribution must be a family, such as scipy.stats.weibull_min with no "
                "brackets, or a function of parameters that returns a distribution."
            )

    def at(self, values: Mapping[str, Any]) -> Any:
        found = self._of(values)
        if not (hasattr(found, "support") and hasattr(found, "logcdf")):
            raise InputError(f"{self} must return a scipy.stats distribution, and not {found!r}.")
        return found

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        found = self.at(values)
        step = is_discrete(found)  # a whole number at a lower end counts
        log_density = found.logpmf if step else found.logpdf
        if not (isinstance(x, Mapping) and "ends" in x):
            return np.exp(log_density(x["x"] if isinstance(x, Mapping) else x))
        low, high, least, most = ends_of(x)
        terms = log_density(x["x"])
        if not (is_exact := low == high).all():
            between = log_probability(found, low - step, np.where(is_exact, np.inf, high))
            terms = np.where(is_exact, terms, between)
        if not np.isinf([least, most]).all():
            rows = slice(1 if (least == least[0]).all() and (most == most[0]).all() else None)
            terms = terms - log_probability(found, least[rows] - step, most[rows])
        return terms * x["weight"] if "weight" in x else terms

    def is_common(self, dataset: Any, point: Array) -> bool:
        """Whether all the values have one distribution, and not each its own."""
        return not np.ndim(self.at(dataset.layout.unpack(point)).logcdf(dataset.x["x"][0]))

    def rough_start(self, dataset: Any, y: Array, limits: Array) -> Array:
        """What a parameter means is unknown, so each tries values of every kind."""
        candidates = np.unique(_natural_values(y))
        choices = [candidates[(candidates > low) & (candidates < high)] for low, high in limits.T]
        ends = np.where(np.isfinite(limits), limits, limits[::-1] + np.array([[-2], [2]]))
        choices = [
            own if len(own) > 2 else np.linspace(low, high, 7)[1:-1]
            for own, low, high in zip(choices, *ends, strict=True)
        ]
        rng = np.random.default_rng(0)
        points = np.column_stack([rng.choice(own, TRIED_STARTS) for own in choices])
        few = condensed(dataset) if self.name else None
        evaluator = VerifiedEvaluator(few or dataset, points[0], limits)

        def best(points: Array) -> Array:
            terms = evaluator.values(points)
            # Until every value is possible, fewer that are not is better.
            is_usable = np.isfinite(terms)
            return points[np.lexsort([np.where(is_usable, terms, 0).sum(1), is_usable.sum(1)])[-1]]

        with np.errstate(all="ignore"):
            point = best(points)
            for _, (j, own) in itertools.product(range(SWEEPS), enumerate(choices)):
                point = best(np.where(np.arange(len(point)) == j, own[:, None], point))
        return point

    def __repr__(self) -> str:
        own = self.name and f"scipy.stats.{self.name}"
        name = own or getattr(self.function, "__name__", type(self.function).__name__)
        return f"{name}({', '.join(self.parameters)})"


class Unfrozen:
    """Passes for `dist(**values)`, which takes SciPy ten times as long as a density does."""

    def __init__(self, dist: Any, values: Mapping[str, Any]) -> None:
        self.dist, self._values = dist, values

    def __getattr__(self, name: str) -> Any:
        return partial(getattr(self.dist, name), **self._values)


def named_family(name: str) -> Any:
    import scipy.stats

    kinds = scipy.stats.rv_continuous, scipy.stats.rv_discrete
    families = {key: one for key, one in vars(scipy.stats).items() if isinstance(one, kinds)}
    if name not in families:
        raise InputError(f"scipy.stats has no family {name!r}. {suggestion(name, families)}")
    return families[name]


def ends_of(x: Mapping[str, Array]) -> Array:
    """`(4, m)`."""
    return np.where(np.abs(x["ends"]) < ENDLESS, x["ends"], np.copysign(np.inf, x["ends"])).T


def _natural_values(y: Array) -> Array:
    """Places, widths and rates of the values and their logarithms, and shapes and shares."""
    size, width = np.abs(y).mean() or 1.0, y.std() or 1.0
    places = [*np.quantile(y, [0.1, 0.3, 0.5, 0.7, 0.9]), y.min() - width / 2, y.max() + width]
    sizes = np.outer([size, width, 1 / size, 1 / width], [0.3, 1, 3]).ravel()
    logs = np.log(y[y > 0]) if (y > 0).any() else np.zeros(1)
    others = [width**2, (size / width) ** 2, width**2 / size, logs.mean(), logs.std() or 1.0]
    return np.array([*places, *sizes, *others, -0.1, 0.1, 0.3, 0.5, 0.8, 1.5, 3, 10])
