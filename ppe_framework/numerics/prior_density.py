"""The prior of the model's parameters, with its derivatives."""

import numpy as np

from ppe_framework.problem.parameters import Parameters
from ppe_framework.problem.priors import IndependentTerm, PriorTerm
from ppe_framework.protocols import Array

STEP = 1e-4  # of the prior's width, or of the distance to its edge if that is less


class PriorDensity:
    """`terms` pairs each term with its parameters' indices. The bounds are not applied here."""

    def __init__(self, parameters: Parameters) -> None:
        self.terms = [(term, parameters.indices(term.names)) for term in parameters.priors]
        self.lower, self.upper = parameters.lower.copy(), parameters.upper.copy()
        # A density may be zero or infinite at the edge of its support, so optimisers stop short.
        for term, at in self.terms:
            margin = 1e-16 * np.minimum(term.width, term.centre - term.low)
            self._keep_off(term, at, margin, margin)

    def keep_off_spikes(self, widths: Array) -> None:
        """Stop well short of an edge at which a density is infinite, as gamma(0.5)'s is at 0.

        The point itself has no mass, and no scale. `widths` are those that the data allow.
        """
        for term, at in self.terms:
            if isinstance(term, IndependentTerm):
                margin = 1e-3 * np.fmin(term.width, widths[at])
                low, high = term.log_terms(np.array([term.low, term.high])) == np.inf
                self._keep_off(term, at, margin * low, margin * high)

    def _keep_off(self, term: PriorTerm, at: Array, below: Array, above: Array) -> None:
        low, high = np.nextafter(term.low, np.inf), np.nextafter(term.high, -np.inf)
        room = (self.upper[at] - self.lower[at]) / 10
        low = np.where(np.isfinite(term.low), low + np.minimum(below, room), -np.inf)
        high = np.where(np.isfinite(term.high), high - np.minimum(above, room), np.inf)
        self.lower[at], self.upper[at] = np.fmax(self.lower[at], low), np.fmin(self.upper[at], high)

    def log_density(self, points: Array) -> Array:
        """`(k, n)` to `(k,)`."""
        total = np.zeros(len(points))
        for term, at in self.terms:
            total += term.log_density(points[:, at])
        return total

    def expand(self, points: Array) -> tuple[Array, Array, Array]:
        """The log density, its gradient, `(k, n)`, and a root of its curvature, `(k, n, n)`.

        The curvature is never less than a quarter of that of a Gaussian that reaches as far.
        """
        count, size = points.shape
        value, gradient, root = (
            np.zeros(count),
            np.zeros((count, size)),
            np.zeros((count, size, size)),
        )
        for term, at in self.terms:
            own = points[:, at]
            centre, high, low, steps = _stencil(term, own)
            gradient[:, at] = np.nan_to_num((high - low) / (2 * steps), posinf=0, neginf=0)
            if isinstance(term, IndependentTerm):
                value += centre.sum(axis=1)
                bend = (2 * centre - high - low) / steps**2
                # Next to an edge the step is so small that rounding swamps the difference.
                bend[~(bend * steps**2 > 1e-13 * (1 + np.abs(centre))) | np.isinf(bend)] = 0
                reach = np.maximum(term.width, np.abs(own - term.centre))
                root[:, at, at] = np.sqrt(np.maximum(bend, 0.25 / reach**2))
            else:
                value += centre
                root[:, at[:, None], at] = term.precision_root
        return value, gradient, root


def _stencil(term: PriorTerm, points: Array) -> tuple[Array, Array, Array, Array]:
    """The log density at the points, and with each parameter a step up and a step down."""
    room = np.minimum(points - term.low, term.high - points)
    steps = STEP * np.minimum(term.width, room)
    steps = (points + steps) - points
    if isinstance(term, IndependentTerm):
        stacked = term.log_terms(np.concatenate([points, points + steps, points - steps]))
        centre, high, low = np.split(stacked, 3)
        return centre, high, low, steps
    shifts = steps[:, :, None] * np.eye(points.shape[1])
    high, low = (
        term.log_density((points[:, None] + side).reshape(-1, points.shape[1])).reshape(
            points.shape
        )
        for side in (shifts, -shifts)
    )
    return term.log_density(points), high, low, steps
