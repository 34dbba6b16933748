"""A cheap, smooth function that stands for the marginal likelihood where that has its mass.

It is the linearised model's likelihood, in closed form, plus a polynomial that is regressed on
the difference at some probes. What least squares leaves is orthogonal to the polynomial's terms,
so if the probes are spread as the posterior is, it moves no mean or variance to first order. The
regression also averages out the noise of an integral by random nodes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.coordinates import Coordinates
from ppe_framework.groups.marginal import Marginal
from ppe_framework.numerics.surrogate import DEGREES, SPARE, Polynomial, regressed

CLOSE = 0.03  # in the log density: it moves no quantile by as many standard deviations
WORK = 3e7  # model values that its probes may cost, which take a second or two
MOST_PROBES = 1600  # enough for a cubic in 12 parameters
WORTHWHILE = 0.8  # of the misfit, for a higher degree, which may run wild in the tails
PROBES_PER_TERM = 3  # fewer would let the polynomial follow the noise


@dataclass(frozen=True)
class Surrogate:
    """Of the `exact` marginal likelihood. Without a `polynomial` it is the linearised one.

    Attributes:
        probes, rests: the values, `(k, d)`, at which it is known what linearising leaves out.
        origin: of the polynomial, in the features of the `coordinates`.
        ceiling: the most that it adds, so that it makes little mass where no probe has been.
            A closer fit is trusted further.
        misfit: the root mean square of its errors at probes that were left out in turn.
        reach: the distance, in the probes' standard deviations, past which it is `exact` itself.
        inner: the share of the probes within that reach.
        at: the values that it is `about`.
    """

    exact: Marginal
    coordinates: Coordinates
    probes: Array | None = None
    rests: Array = field(default_factory=lambda: np.empty(0))
    polynomial: Polynomial | None = None
    origin: Array | float = 0.0
    ceiling: float = np.inf
    misfit: float = np.inf
    reach: float = np.inf
    inner: float = 1.0
    at: Array | None = None

    def with_probes(self, new: Array, degrees: Sequence[int] = DEGREES) -> "Surrogate":
        """Fitted to these too, with the best of those `degrees` that there are enough for."""
        probes = new if self.probes is None else np.vstack([self.probes, new])
        rests = np.append(self.rests, self.exact.log_density(new) - self.exact.linearised(new))
        return Surrogate(self.exact, self.coordinates, probes, rests)._fitted(degrees)

    def for_core(self, exact: Marginal, inner: float) -> "Surrogate":
        """Fitted to the `inner` share of the probes, and `exact` in the tails beyond them."""
        assert self.probes is not None
        distances = self._distances(self.probes)
        is_inner = distances <= np.quantile(distances, inner)
        core = Surrogate(exact, self.coordinates, self.probes[is_inner], self.rests[is_inner])
        if not (core := core._fitted(DEGREES)).polynomial:
            return core
        reach = float(np.quantile(core._distances(self.probes), inner))
        return replace(core, reach=reach, inner=inner)

    def _distances(self, values: Array) -> Array:
        assert self.polynomial is not None
        return lengths((self.coordinates.features(values) - self.origin) @ self.polynomial.axes)

    def _fitted(self, degrees: Sequence[int]) -> "Surrogate":
        best, probes, rests = self, np.asarray(self.probes), self.rests
        if (usable := np.isfinite(rests)).mean() < 0.98:  # a wall, which no polynomial has
            return best
        features, rests = self.coordinates.features(probes[usable]), rests[usable]
        origin, size = features.mean(axis=0), probes.shape[1]
        for degree in [one for one in degrees if probe_count(size, one) <= len(probes)][-3:]:
            polynomial, misfit = regressed(features - origin, rests, degree)
            if misfit < (WORTHWHILE if degree > 2 else 1.1) * best.misfit:
                trust = CLOSE / max(misfit, 1e-9) if degree > 1 else np.inf
                ceiling = rests.max() + trust * (np.ptp(rests) + 1)
                best = replace(best, polynomial=polynomial, origin=origin)
                best = replace(best, ceiling=ceiling, misfit=misfit)
        return best

    @cached_property
    def anchor(self) -> Anchor:
        """With the groups at their best for the values that it is `about`."""
        return self.exact.anchor if self.at is None else self.exact.about(self.at).anchor

    @property
    def cost(self) -> float:
        terms = len(self.polynomial.coefficients) if self.polynomial else 0
        return self.exact.linearised_cost + (1 - self.inner) * self.exact.cost + terms

    @property
    def error(self) -> float:
        """About how far its misfit may move a mean, in standard deviations."""
        return 2 * self.misfit / math.sqrt(max(len(self.rests), 1))

    @property
    def worst(self) -> float:
        """Its largest error at the probes."""
        if self.probes is None or not self.polynomial:
            return np.inf
        fitted = self.polynomial(self.coordinates.features(self.probes) - self.origin)
        return float(np.nan_to_num(np.abs(self.rests - fitted), posinf=0).max())

    def about(self, values: Array) -> "Surrogate":
        """It is the same function wherever it is asked."""
        return replace(self, at=values)

    def log_density(self, values: Array) -> Array:
        logs = self.exact.linearised(values)
        if self.polynomial:
            rest = self.polynomial(self.coordinates.features(values) - self.origin)
            logs += np.minimum(rest, self.ceiling)
        if self.reach < np.inf and (is_far := self._distances(values) > self.reach).any():
            logs[is_far] = self.exact.log_density(values[is_far])
        return np.fmax(logs, -np.inf)

    def gaps(self, values: Array) -> Array:
        """What it leaves out at `values`, `(k, d)`."""
        return self.exact.log_density(values) - self.log_density(values)


def probe_count(size: int, degree: int) -> int:
    return PROBES_PER_TERM * math.comb(size + degree, degree) + SPARE


def affordable_probes(exact: Marginal, size: int, share: float = 1) -> int:
    """For a `share` of the work, but enough for a quadratic."""
    return int(
        max(share * min(WORK / exact.cost, MOST_PROBES), min(probe_count(size, 2), MOST_PROBES))
    )
