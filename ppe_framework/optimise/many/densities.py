"""Maximum likelihood for many sets under noise that has parameters, or weights of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.quadratics import QuadraticCost, blank, diagonal, inverse, put, taken
from ppe_framework.base.types import Array
from ppe_framework.data.each import mapped, own_parts
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.scores import at, gaussian_scores, general_scores
from ppe_framework.noise.base import Noise
from ppe_framework.noise.binding import bind
from ppe_framework.noise.wrapping import Scaled
from ppe_framework.numerics.stepping import CONVERGED, Goal, Rules, State, advance, iterate
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.information import axes_of, observed_covariance
from ppe_framework.optimise.many.scatter import transposed
from ppe_framework.problem.noise_parameters import with_fixed

# What may be left of -2 log L, and the most steps: by Fisher's scoring, whose steps are cheap but
# converge slowly, and then by Newton's method.
SCORING, NEWTON = (0.02, 60), (1e-5, 10)


class Densities(Curves):
    """The cost is -2 log L under the `noise`, which is bound to the `observations` of one set.

    A point has the model's `size` parameters, and then the noise's and its level, each in the
    logarithm or logit that its range in `supports` calls for.
    """

    def __init__(self, curves: Curves, noise: Noise, observations: Observations, y: Array) -> None:
        super().__init__(curves.stack, curves.scatter, curves.kept, curves.predictors)
        self.noise, self.has_level, self.data[0] = noise, False, [y]
        self._whole = Scaled(noise, observations) if noise.levels else noise
        self.parameters = self._whole.parameters
        self.supports = np.reshape([(one.low, one.high) for one in self.parameters], (-1, 2)).T
        is_gaussian = self._whole.log_widths(y.T[:1]) is not None
        self._scores = gaussian_scores if is_gaussian else general_scores

    def maxima(self, sets: Array, starts: Array, limits: Array) -> tuple[Array, Array]:
        """From the model's `starts`, within `limits`: the points, and the inverse of the observed
        information at each. That is NaN unless a smooth maximum was reached.
        """
        points, rules = self._with_noise(starts, self.of(sets)), Rules(*limits[..., None])

        def scoring(state: State, goal: Goal, data: Sequence[Any], rules: Rules) -> State:
            return advance(state, self.expand(state.trial, data), goal, rules)

        def newton(state: State, goal: Goal, data: Sequence[Any], rules: Rules) -> State:
            there = self.expand(state.trial, data)
            cov = observed_covariance(
                self, data[3], state.trial, inverse(there.curvature)[0], limits
            )
            return advance(state, there._replace(curvature=inverse(cov)[0]), goal, rules)

        for step, (tolerance, iterations) in ((scoring, SCORING), (newton, NEWTON)):
            goal = Goal(np.full(len(sets), tolerance), *np.zeros((2, len(sets))))
            points = points.clip(*limits[..., None])
            end = iterate(step, points, goal, self.of(sets), rules, iterations, 1e-6)
            points = end.ending()[0]
        return points, np.where(end.outcome == CONVERGED, inverse(end.here.curvature)[0], np.nan)

    def expand(self, points: Array, data: Sequence[Any]) -> QuadraticCost:
        found = blank(*points.shape)
        for some in self.chunks(points.shape[1]):
            own, values = taken(data, some), self._values(points[:, some])
            predicted, jacobian = self._linearised(points[:, some], own)
            scores = self._scores(self._whole, values, predicted, own[0][0].T, jacobian)
            terms, residuals, pulls, rows, extra = scores
            terms = 2 * terms if residuals is None else 2 * terms + residuals**2
            for part in (rows, extra):
                part[:, jacobian.shape[1] :] /= link_slope(values, self.supports)[..., None]
            if self.kept is not None:
                kept = self.kept[own[3]]
                terms, rows, extra = terms * kept, rows * kept[:, None], extra * kept[:, None]
            gradient = np.vecdot(rows, pulls[:, None]) + extra.sum(axis=2)
            curvature = (rows @ rows.mT + extra @ extra.mT).transpose(1, 2, 0)
            put(found[:3], some, [terms.sum(axis=1), gradient.T, curvature])
        return found

    def standardised(
        self, points: Array, data: Sequence[Any]
    ) -> tuple[Array, Array, Array, list[Array]]:
        noise, y = at(self._whole, self._values(points)), data[0][0].T
        values, jacobian = self._linearised(points, data)
        rows = noise.information(values, jacobian).swapaxes(0, 1)
        return values, y, noise.residuals(values, y), list(rows)

    def noise_of(self, points: Array, sets: Array, places: Array) -> Noise:
        return at(self._whole, self._values(points))

    def variances_of_log_std(self, sets: Array, points: Array, cov: Array) -> Array:
        """What the noise's parameters leave open of each standard uncertainty, `(n, k)`."""
        size, data = len(points) - len(self.parameters), self.of(sets)
        values, jacobian = self._linearised(points, data)
        jacobian *= 1 if self.kept is None else self.kept[sets, None]

        def log_stds(shift: Any) -> Array:
            noise = at(self._whole, self._values(points[size:] + shift))
            rows = noise.information(values, jacobian)
            return np.log(diagonal(inverse((rows @ rows.mT).transpose(1, 2, 0))[0])) / 2

        moved = np.array([log_stds(1e-4 * axis) for axis in axes_of(cov[size:, size:])])
        return np.asarray((((moved - log_stds(0)) / 1e-4) ** 2).sum(axis=0))

    def _with_noise(self, starts: Array, data: Sequence[Any]) -> Array:
        """With the noise's own starts, each scale at about the size of the residuals."""
        own = np.array([one.start for one in self.parameters])
        points = np.vstack([starts, np.tile(linked(own, self.supports)[:, None], len(data[3]))])
        roots = np.sqrt(abs(self.standardised(points, data)[2]))  # which outliers hardly move
        kept = True if self.kept is None else self.kept[data[3]]
        for i, one in enumerate(self.parameters, len(starts)):
            if one.exponent:
                points[i] += 2 * np.log(1.2 * roots.mean(axis=1, where=kept)) / one.exponent
        return points

    def _linearised(self, points: Array, data: Sequence[Any]) -> tuple[Array, Array]:
        return self.stack.linearise(points[: len(points) - len(self.parameters)].T, data[3])

    def _values(self, points: Array) -> Array:
        """Those of the noise's parameters, `(k, p)`."""
        return unlinked(points[len(points) - len(self.parameters) :].T, self.supports)


def densities_of(
    curves: Curves, model: Any, fixed: Mapping[str, Any], y: Array
) -> Densities | None:
    """For the noise `model`, which must be the same for all the sets, and y, `(k, ...)`."""
    has_gaps, dimensions = curves.kept is not None, [0]
    mapped(lambda option: dimensions.append(np.ndim(option)), model)
    if own_parts(model) or (has_gaps and any(dimensions)):
        return None
    if has_gaps:  # any of a set's own values is one that the noise allows
        flat = y.reshape(len(y), -1)
        first = flat[np.arange(len(y)), np.ma.getmaskarray(flat).argmin(axis=1), None]
        y = np.where(np.ma.getmaskarray(flat), first, flat).reshape(y.shape)
    observations = Observations(np.asarray(y[0]))
    noise = with_fixed(bind(model, observations), fixed)
    is_special = noise.edges or len(noise.levels) > 1 or noise.shared_errors(noise.sigma)
    if is_special or not noise.reweighted or (has_gaps and noise.correlated):
        return None
    return Densities(curves, noise, observations, transposed(np.asarray(y)))
