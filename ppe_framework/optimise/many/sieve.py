"""Pick out the sets that may fail a check on their residuals, at a fraction of the checks' cost.

The statistics are cheap. What is not is their null distribution, which depends on each set's own
Jacobian. So they are held to the lowest thresholds among a sample of the sets, less a margin.
"""

import numpy as np
from scipy.special import betainccinv, chdtri

from ppe_framework.base.quadratics import dot
from ppe_framework.base.types import Array
from ppe_framework.noise.base import Noise
from ppe_framework.optimise import residual_series as series
from ppe_framework.optimise import residual_statistics as statistics
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.residual_checks import FALSE_ALARMS, MANY

MARGIN = 1.5  # on each test's level. More passes more sets on; less could miss a narrow failure
RISING, FALLING = 2.4, 2.6  # standard deviations, short of the tails of 0.003 and 0.0005


def suits_sieve(curves: Curves) -> bool:
    """Whether each set is one short series, on an x that they share and that labels no groups."""
    xs = [*curves.predictors.values()]
    if curves.kept is not None or any(x.ndim > 1 for x in xs) or not curves.noise.least_squares:
        return False
    if len(xs) > 1 and (
        min(len(np.unique(x)) for x in xs) <= MANY or np.unique(xs, axis=1).size < np.size(xs)
    ):
        return False
    is_one = series.interleaved(curves.stack.response.observations) == 1
    return is_one and curves.size <= 2 * statistics.BLOCKS


class Sieve:
    """From an orthonormal `basis` of the Jacobians of the sample, `(s, n, m)`, and the model's
    `values` there, `(s, m)`.
    """

    def __init__(self, curves: Curves, basis: Array, values: Array) -> None:
        self.curves, count, dof = curves, curves.size, curves.size - basis.shape[1]
        sample, xs = statistics.Residuals(values, basis, dof, 1.0), [*curves.predictors.values()]
        self._dof, self._weights = dof, 1 / np.maximum(1 - sample.leverages().max(axis=0), 1e-6)
        tail = MARGIN * FALSE_ALARMS["outliers"] / count
        self._outlier = dof * betainccinv(0.5, (dof - 1) / 2, tail)
        self._order, self._ranks = abs(values[0]).argsort(), statistics.ranks(abs(values))
        mean, variance = statistics.spread_moments(sample, self._ranks)
        self._spreads = max(mean - FALLING * variance**0.5), min(mean + RISING * variance**0.5)
        # Each axis: the order along it, and the limits of a correlation and of each pattern there.
        orders = [np.arange(count), *(x.argsort(kind="stable") for x in xs)]
        orders += [values.argsort(kind="stable")] * (len(xs) != 1)
        self._axes = [(order, *self._limits(sample.reordered(order))) for order in orders]
        codes = np.unique(xs[0] if len(xs) == 1 else np.arange(count), return_inverse=True)[1]
        self._runs = (np.eye(codes.max() + 1) / np.bincount(codes) ** 0.5).astype(np.float32)[
            :, codes
        ]
        used = len(self._runs) - ((basis @ self._runs.T) ** 2).sum(axis=(1, 2)).max()
        self._misfit = self._share(used, FALSE_ALARMS["replicates"])

    def __call__(self, values: Array, z: Array, noise: Noise) -> Array:
        """Which sets may fail, from the model's `values` and the residuals `z`, each `(m, k)`."""
        curves, squares = self.curves, dot(z, z)
        suspects = np.zeros(len(squares), dtype=bool)
        if not curves.has_level:
            suspects = squares > chdtri(self._dof, 0.003)
        if curves.noise.discrete:
            suspects |= ~series.are_gaussian(noise, values.T)
        z = np.multiply(z, squares**-0.5, dtype=np.float32)
        polynomials, cumulative = statistics.polynomials(len(z), z.dtype)
        for i, (order, correlation, shares) in enumerate(self._axes):
            ordered = (
                statistics.along(z.T, order if order.ndim == 1 else values.T.argsort()).T
                if i
                else z
            )
            if i == 0 or len(curves.predictors) == 1:
                suspects |= dot(ordered[1:], ordered[:-1]) > correlation
            if i:
                suspects |= (cumulative.T @ (polynomials.T @ ordered) ** 2 > shares).any(axis=0)
        if self._misfit < 1:
            suspects |= ((self._runs @ z) ** 2).sum(axis=0) > self._misfit
        z, signal = z * z, abs(values)
        spreads, ordered = self._ranks[0].astype(z.dtype) @ z, signal[self._order]
        others = np.flatnonzero((ordered[1:] < ordered[:-1]).any(axis=0))
        spreads[others] = np.vecdot(statistics.ranks(signal.T[others]), z.T[others])
        suspects |= spreads.clip(*self._spreads) != spreads
        # Several outliers are each smaller than one has to be, but their squares add up to more.
        z *= (self._dof * self._weights)[:, None]
        if not curves.has_level:
            z *= np.maximum(squares / self._dof, 1)
        far = z * (z > min(1.5 * np.log(len(z)), 0.6 * self._dof))
        return np.asarray(suspects | (dot(far, far) > self._outlier**2))

    def _limits(self, ordered: statistics.Residuals) -> tuple[float, Array]:
        mean, variance = statistics.neighbour_moments(ordered)
        used = statistics.polynomial_freedom(ordered.fitted).min(axis=0).clip(0.5)
        shares = self._share(used, FALSE_ALARMS["pattern"] / 1.3 / (used + 1))
        return min(mean + RISING * variance**0.5), shares[:, None]

    def _share(self, used: Array, tail: Array | float) -> Array:
        limit = betainccinv(used / 2, (self._dof - used) / 2, MARGIN * tail)
        return np.where(used < self._dof - 1.5, limit, np.inf).astype(np.float32)
