"""The terms of a sample from a distribution and of events: Fisher's information, and checks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial import Legendre
from scipy.special import xlogy

from ppe_framework.base.checks import Check
from ppe_framework.base.linear_algebra import triangle
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.log_terms import DensityTerm
from ppe_framework.likelihood.terms import FitStatistic, Term
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.noise.base import Noise
from ppe_framework.numerics import panels
from ppe_framework.problem.events import COUNTS, finer_edges, rate_at
from ppe_framework.problem.families import Family, ends_of

CELLS = np.sinh(np.linspace(-7, 7, 71)) / 2  # edges, in spreads from the middle of the values
COMPONENTS = 4  # of the smooth test
UNSEEN = 1e-12  # a probability that is lost in rounding


@dataclass(frozen=True)
class Cells:
    """A model for the probabilities of the cells whose edges are x, out of all these cells."""

    family: Family
    parameters = property(lambda self: self.family.parameters)

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        found, axis = self.family.at(values), -np.ndim(x)
        below, above = found.cdf(x), (found.sf if hasattr(found, "sf") else found.ccdf)(x)
        is_low = np.delete(below, 0, axis) < 0.5  # the smaller tail keeps its digits
        cells = np.where(is_low, np.diff(below, axis=axis), -np.diff(above, axis=axis))
        return cells / cells.sum(axis=axis, keepdims=True)


class SampleTerm(DensityTerm):
    may_have_twins = True

    def information(self, points: Array, noise: Noise) -> Array:
        """Fisher's, as if no value were censored. It is that of a fine histogram."""
        cells, slopes = self._cells.linearise(points)
        weights = np.sqrt(self.size / cells.sum(axis=1, keepdims=True) / (cells + UNSEEN))
        return triangle(slopes * weights[:, None]).mT

    def fit_statistic(self, point: Array) -> FitStatistic | None:
        """Neyman's smooth test, as a score test: it allows for the fit, and for censoring."""
        low, high = self.levels(point)
        columns = []
        for degree in range(1, COMPONENTS + 1):
            basis = np.sqrt(2 * degree + 1) * Legendre.basis(degree, [0, 1])
            mean = (basis.integ()(high) - basis.integ()(low)) / (high - low)
            columns.append(np.where(high - low > 1e-6, mean, basis(low)))
        scores, parts = self.evaluator.linearise(point[None])[1][0].T, np.transpose(columns)
        if not np.isfinite(scores.sum() + parts.sum()):
            return None
        scores /= np.linalg.norm(scores, axis=0) + 1e-300
        parts -= scores @ np.linalg.lstsq(scores, parts)[0]
        # A few values' worth is added to the variance, which few values can understate.
        totals, variance = parts.sum(axis=0), parts.T @ parts + np.eye(COMPONENTS)
        value = totals @ np.linalg.solve(variance, totals)
        return FitStatistic(
            "Neyman's smooth statistic", value, COMPONENTS, COMPONENTS, 2 * COMPONENTS
        )

    def levels(self, point: Array) -> Array:
        """The probabilities of less than each value's lower end, and of up to its upper one."""
        family: Any = self.dataset.model
        ends = ends_of(self.dataset.x) - self.noise.discrete * np.array([[1], [0], [1], [0]])
        low, high, least, most = family.at(self.dataset.layout.unpack(point)).cdf(ends)
        return (np.array([low, high]) - least) / (most - least)

    @cached_property
    def _cells(self) -> VerifiedEvaluator:
        family: Any = self.dataset.model
        y, (*_, least, most) = self.data, ends_of(self.dataset.x)
        found = family.at(self.dataset.layout.unpack(self.start))
        each = np.ndim(found.cdf(y[0])) > 0  # each value has a distribution of its own
        # Positive values may spread over decades, and have their cells in logarithms.
        is_positive = (y > 0).all() and np.all(found.support()[0] == 0)
        places = np.log(y) if is_positive else y
        spread = np.subtract(*np.quantile(places, [0.75, 0.25])) or places.std() or 1.0
        edges = (
            places + CELLS[:, None] * spread / 20 if each else np.median(places) + CELLS * spread
        )
        edges = np.exp(edges) if is_positive else edges
        edges[0], edges[-1] = -np.inf, np.inf
        edges = edges.clip(least.min() - self.noise.discrete, most.max())
        edges = np.floor(edges) if self.noise.discrete else edges
        edges = edges if each else np.unique(edges)
        observations = Observations(np.zeros(edges[1:].shape))
        response = replace(self.dataset, model=Cells(family), x=edges, observations=observations)
        return VerifiedEvaluator(response, self.start, self.limits)


class EventTerm(Term):
    def checks(self, point: Array) -> dict[str, Check]:
        """The likelihood once more, from every event and with panels that suit this point."""
        noise: Any = self.noise
        rate = partial(rate_at, self.dataset, point)
        nodes, weights = panels.rule(finer_edges(self.dataset, point, noise.source.edges))
        exact = np.log(rate(noise.data)).sum() - rate(nodes.ravel()) @ weights.ravel()
        error = abs(noise.log_terms(self.expected(point), self.data).sum() - exact)
        message = f"The quadrature of the rate is off by {error:.1g} in the log likelihood."
        if not (passed := bool(error < 0.05)):
            message += (
                " Its panels were chosen at the start, so start nearer to this fit. If a peak has "
                "shrunk onto one event, bound its width."
            )
        return {"quadrature": Check(error, passed, message)}

    def fit_statistic(self, point: Array) -> FitStatistic | None:
        noise: Any = self.noise
        counts, means = noise.histogram[0], noise.expected(partial(rate_at, self.dataset, point))
        deviance = 2 * (xlogy(counts, counts / means.clip(1e-300)) - counts + means).sum()
        dof, (excess, spread) = len(counts) - len(point), COUNTS.excess_over_chi_squared(means)
        share = dof / len(counts)
        moments = dof + share * excess, 2 * dof + share * spread
        return (
            FitStatistic(f"In {len(counts)} bins, the deviance", deviance, dof, *moments)
            if dof > 0
            else None
        )
