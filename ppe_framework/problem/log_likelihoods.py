"""A bare log likelihood, as a model that predicts its terms and a noise that only adds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations, OutputError
from ppe_framework.models.functions import OfParameters
from ppe_framework.noise.base import Noise


class LogLikelihood:
    """`function` of the parameters. With `rows`, only its total counts, in so many equal parts."""

    def __init__(self, function: Callable[..., Any], rows: int = 0) -> None:
        self.function, self.rows, self._model = function, rows, OfParameters(function)
        self.parameters, self.starred = self._model.parameters, self._model.starred

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        terms = self._model.predict(None, values)
        if terms is None:
            raise OutputError("The log likelihood returned None. Does it lack a return statement?")
        return np.sum(terms) / self.rows if self.rows else terms

    def __repr__(self) -> str:
        return repr(self._model)


class LogTerms(Noise):
    """The model gives the log density of each value itself, so y plays no part.

    The terms stand in for residuals where a search only asks whether two points differ.
    """

    additive = finite_variance = False

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return predicted

    def residuals(self, predicted: Any, y: Any) -> Any:
        return predicted

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        raise UnsupportedError(
            "This needs new data, which a likelihood alone can't give. For an estimate, use 'ml', "
            "'auto' or a sampler."
        )

    def verify(self, predicted: Array, y: Array) -> None:
        """It makes no claims."""

    def describe(self) -> str:
        return "a log likelihood"


@dataclass(frozen=True)
class Terms:
    """`count` is the number of observations, or 0 where only their total is known."""

    count: int

    def bind(self, observations: Observations) -> LogTerms:
        noise: Any = LogTerms()
        noise.data = np.zeros(self.count)
        return noise

    def as_model(self, function: Any, observations: Observations) -> LogLikelihood:
        return LogLikelihood(function, 0 if observations.size == self.count else observations.size)


def log_likelihood_problem(make: Callable[..., Any], model: Any, **keywords: Any) -> Any:
    """What `make`, which is `Problem`, gives. The first tells the start, and so the terms."""
    if keywords.setdefault("default_prior", "flat") == "jeffreys":
        raise InputError(
            "Jeffreys' prior needs the expected information, which a bare log likelihood does not "
            "give. Leave default_prior out, or use Problem.from_distribution."
        )
    if not callable(model):
        raise InputError(f"The log likelihood is {model!r}, but must be a function f(a, b, ...).")
    first = make(LogLikelihood(model, 1), None, [0.0], noise=Terms(0), **keywords)
    start = first.datasets[0].layout.unpack(first.parameters.start)
    with np.errstate(all="ignore"):
        terms = np.zeros(np.shape(LogLikelihood(model).predict(None, start)))
    noise, rows = Terms(terms.size if terms.size > 1 else 0), len(first.names)
    if noise.count >= rows:  # the curvature takes a row for each parameter
        return make(LogLikelihood(model), None, terms, noise=noise, **keywords)
    return make(LogLikelihood(model, rows), None, np.zeros(rows), noise=noise, **keywords)
