"""The terms of a sample from a distribution and of events: Fisher's information, and checks."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial import Legendre
from scipy.special import xlogy

from ppe_framework.base.checks import Check
from ppe_framework.base.linear_algebra import triangle
from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.log_terms import DensityTerm
from ppe_framework.likelihood.terms import FitStatistic, Term
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.noise.base import Noise
from ppe_framework.numerics import panels
from ppe_framework.problem.condensed import condensed
from ppe_framework.problem.events import COUNTS, finer_edges, rate_at
from ppe_framework.problem.families import ends_of

CELLS = np.sinh(np.linspace(-7, 7, 71)) / 2  # edges, in spreads from the middle of the values
QUANTILES = np.linspace(0, 1, 21)  # more edges, for a narrow peak among the values
LOG_REACH = 25  # beyond the values, of cells in logarithms
CONDENSED = 1e-3  # in the log likelihood. A density with a corner misses it, and keeps all its rows
JUMP = 100  # a score over those beside it, where a difference straddles the end of the support
COMPONENTS = 4  # of the smooth test


class SampleTerm(DensityTerm):
    """Of a large sample, it has the `condensed` rows, if they give the same sum at the start."""

    is_bare = False

    def __init__(self, dataset: Any, start: Array, *others: Any) -> None:
        few = condensed(dataset) if dataset.model.is_common(dataset, start) else None
        self._all = dataset
        if few and _miss(few, dataset, start) < CONDENSED:
            dataset = few
        super().__init__(dataset, start, *others)

    @cached_property
    def by_observation(self) -> Term:
        if self.dataset is self._all:
            return self
        return DensityTerm(self._all, self.start, *self.limits)

    def checks(self, point: Array) -> dict[str, Check]:
        if self.dataset is self._all:
            return {}
        return _quadrature_check(_miss(self.dataset, self._all, point), "Start nearer to this fit.")

    @property
    def cost(self) -> float:
        """With a share of Jeffreys' prior, so that a surrogate takes its place where that pays."""
        return self.evaluator.cost + len(self._cells[1].ravel()) / 4

    def information(self, points: Array, noise: Noise) -> Array:
        """Fisher's, as if no value were censored, by the midpoint rule."""
        evaluator, widths = self._cells
        densities, slopes = evaluator.linearise(points)
        masses = (densities * widths.ravel()).reshape(len(points), len(widths), -1)
        scores = np.nan_to_num(slopes / densities[:, None], posinf=0, neginf=0)
        scores = scores.reshape(*points.shape, *masses.shape[1:])
        if not self.noise.discrete:
            beside = np.fmax(*(np.abs(np.roll(scores, way, axis=2)) for way in (1, -1)))
            scores[np.abs(scores) > JUMP * beside] = 0
        masses = (masses / masses.sum(axis=1, keepdims=True))[:, None]
        if self._is_truncated:
            scores -= (scores * masses).sum(axis=2, keepdims=True)
        rows = scores * np.sqrt(masses * (len(self._all.sample) / masses.shape[-1]))
        return triangle(np.nan_to_num(rows).reshape(*points.shape, -1)).mT

    def fit_statistic(self, point: Array) -> FitStatistic | None:
        """Neyman's smooth test, as a score test: it allows for the fit, and for censoring."""
        low, high = self._levels(point)
        columns = []
        for degree in range(1, COMPONENTS + 1):
            basis = np.sqrt(2 * degree + 1) * Legendre.basis(degree, [0, 1])
            mean = (basis.integ()(high) - basis.integ()(low)) / (high - low)
            columns.append(np.where(high - low > 1e-6, mean, basis(low)))
        weights = np.broadcast_to(self.dataset.x.get("weight", 1.0), self.size)[:, None]
        roots = np.sqrt(np.abs(weights)) + 1e-150
        scores = self.evaluator.linearise(point[None])[1][0].T * np.sign(weights) / roots
        parts = np.transpose(columns) * roots
        if not np.isfinite(scores.sum() + parts.sum()):
            return None
        scores /= np.linalg.norm(scores, axis=0) + 1e-300
        # A score that does not sum to 0, as that of a support's end, would absorb any misfit.
        scores -= roots * (scores * weights / roots).sum(axis=0) / weights.sum()
        products = scores.T @ scores + 1e-10 * np.eye(len(point))
        parts -= scores @ np.linalg.solve(products, scores.T @ parts)
        # The values understate their own variance by chance, and so raise false alarms.
        margin = np.sqrt(weights.sum()) / 2 * np.eye(COMPONENTS)
        totals, variance = (parts * weights / roots).sum(axis=0), parts.T @ parts + margin
        value = totals @ np.linalg.solve(variance, totals)
        return FitStatistic(
            "Neyman's smooth statistic", value, COMPONENTS, COMPONENTS, 2 * COMPONENTS
        )

    def _levels(self, point: Array) -> Array:
        """The probabilities of less than each value's lower end, and of up to its upper one."""
        family: Any = self.dataset.model
        ends = ends_of(self.dataset.x) - self.noise.discrete * np.array([[1], [0], [1], [0]])
        low, high, least, most = family.at(self.dataset.layout.unpack(point)).cdf(ends)
        return (np.array([low, high]) - least) / (most - least)

    @cached_property
    def _is_truncated(self) -> bool:
        return bool(np.isfinite(ends_of(self.dataset.x)[2:]).any())

    @cached_property
    def _cells(self) -> tuple[VerifiedEvaluator, Array]:
        """The density in the middle of each, and their widths."""
        family: Any = self.dataset.model
        found, step = family.at(self.dataset.layout.unpack(self.start)), self.noise.discrete
        (low, high), (*_, least, most) = found.support(), ends_of(self.dataset.x)
        # A support that ends at 0, or at 1 too, is stretched to the whole line.
        support, reach = np.array([-np.inf, np.inf]), np.inf
        if np.all(low == 0) and not step:
            support, reach = np.array([0, 1 if np.all(high == 1) else np.inf]), LOG_REACH
        places = linked(self._all.sample, support)
        finite = places[np.isfinite(places)] if np.isfinite(places).any() else np.zeros(1)
        spread = np.ptp(np.quantile(finite, [0.25, 0.75])) or finite.std() or 1.0
        ends = linked(np.array([least.min() - step, most.max()]).clip(*support), support)
        first, last = ends.clip(finite.min() - reach, finite.max() + reach)
        if not family.is_common(self.dataset, self.start):
            edges = places.clip(finite.min(), finite.max()) + CELLS[:, None] * spread / 20
        else:
            edges = np.union1d(np.median(finite) + CELLS * spread, np.quantile(finite, QUANTILES))
        edges = np.floor(edges.clip(first, last)) if step else edges.clip(first, last)
        edges = np.unique(edges, axis=0)
        x = unlinked((edges[1:] + edges[:-1]) / 2, support)
        widths, x = np.diff(edges, axis=0) / link_slope(x, support), np.ceil(x) if step else x
        response = replace(self.dataset, x=x, observations=Observations(np.zeros(x.shape)))
        return VerifiedEvaluator(response, self.start, self.limits), widths


class EventTerm(Term):
    def checks(self, point: Array) -> dict[str, Check]:
        """The likelihood once more, from every event and with panels that suit this point."""
        noise: Any = self.noise
        rate = partial(rate_at, self.dataset, point)
        nodes, weights = panels.rule(finer_edges(self.dataset, point, noise.source.edges))
        exact = np.log(rate(noise.data)).sum() - rate(nodes.ravel()) @ weights.ravel()
        error = abs(noise.log_terms(self.expected(point), self.data).sum() - exact)
        return _quadrature_check(
            error,
            "Its panels were chosen at the start, so start nearer to this fit. If a peak has "
            "shrunk onto one event, bound its width.",
        )

    def fit_statistic(self, point: Array) -> FitStatistic | None:
        noise: Any = self.noise
        counts, means = noise.histogram[0], noise.expected(partial(rate_at, self.dataset, point))
        deviance = 2 * (xlogy(counts, counts / means.clip(1e-300)) - counts + means).sum()
        dof, (excess, spread) = len(counts) - len(point), COUNTS.excess_over_chi_squared(means)
        if (share := dof / len(counts)) <= 0:
            return None
        moments = dof + share * excess, 2 * dof + share * spread
        return FitStatistic(f"In {len(counts)} bins, the deviance", deviance, dof, *moments)


@np.errstate(all="ignore")
def _miss(few: Any, whole: Any, point: Array) -> float:
    return float(abs(few.predict(point).sum() - whole.predict(point).sum()))


def _quadrature_check(error: float, remedy: str) -> dict[str, Check]:
    message = f"The quadrature is off by {error:.1g} in the log likelihood."
    passed = bool(error < 0.05)
    return {"quadrature": Check(error, passed, message if passed else f"{message} {remedy}")}
