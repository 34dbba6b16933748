"""The closed-form distribution of the shared parameters, about a fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppe_framework.base.linear_algebra import lengths, matrix_root, triangle
from ppe_framework.base.links import link_slope
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.arrow import freedom, leverages, shared_spread
from ppe_framework.groups.maximum import SharedMaximum
from ppe_framework.optimise.approximation import Approximation

FEW = 40  # groups, up to which their number matters to an interval as degrees of freedom do
WIDEST_LINK = 0.7  # past this, an interval in the logarithm would be far too long


def square(spread: Array) -> Array:
    """A lower triangular L with the same L L', `(n, n)`."""
    return triangle(spread).T if len(spread) else np.empty((0, 0))


def selected(found: Approximation, at: Sequence[int]) -> Approximation:
    """The closed form of the parameters at these places, and of all the levels."""
    own = {
        name: getattr(found, name) for name in ("centre", "lower", "upper", "supports", "stated")
    }
    own = {name: value[..., at] for name, value in own.items() if value is not None}
    factors = found.factors[:, at]
    if factors.shape[2] > len(at):
        factors = np.array([square(one) for one in factors])
    return replace(found, factors=factors, **own)


def of_least_squares(anchor: Anchor, values: Array) -> Approximation:
    """With Student's t for each level."""
    size, dofs = len(anchor.terms.free), freedom(anchor)
    factors = _by_source(anchor, shared_spread(anchor))
    lower, upper = anchor.terms.problem.support[:, :size]
    return Approximation(values[:size], factors, values[size:], dofs, lower, upper)


def of_maximum(found: SharedMaximum, is_corrected: bool) -> Approximation:
    """Unless the scales are corrected for the freedom that the fit took, the intervals are.

    What the groups show by their differences has one degree of freedom less than their number.
    """
    anchor, values, spread = found.marginal.anchor, found.values, found.spread
    terms, size, noise = (
        anchor.terms,
        len(anchor.terms.problem.parameters.names),
        anchor.terms.noise,
    )
    limits, supports = terms.problem.support, _supports(found)
    fitted, between = float(leverages(anchor).sum()), terms.count - 1.0
    is_scaled = noise.levels or any(one.exponent for one in noise.parameters)
    within = max(len(terms.y) - fitted, 1) if is_scaled else np.inf
    growth = np.sqrt(1 + fitted / within), np.sqrt(terms.count / max(between, 1))
    is_few = terms.count <= FEW or not terms.random
    if noise.parameters or not is_few or not noise.levels or found.is_pressed[size:].any():
        dof, shortfall = (between, growth[1]) if terms.random else (within, growth[0])
        none, shortfalls = np.empty(0), None if is_corrected else np.array([shortfall])
        factors, (lower, upper) = square(spread)[None], limits
        return Approximation(values, factors, none, none, lower, upper, supports, dof, shortfalls)
    counts = (values[size:] / lengths(spread[size:])) ** 2 / 2
    dofs = counts if terms.random else freedom(anchor)
    shortfalls = None if is_corrected else np.append(np.sqrt(counts / dofs), growth[1])
    factors, known = _by_source(anchor, spread[:size]), between if terms.random else np.inf
    (lower, upper), own = limits[:, :size], (supports[:, :size], known, shortfalls)
    return Approximation(values[:size], factors, values[size:], dofs, lower, upper, *own)


def of_reweighted(fitted: Anchor, found: SharedMaximum) -> Approximation:
    """Least squares for the model's parameters, and `found` for the noise's."""
    own = shared_spread(fitted)
    spread = np.hstack([np.eye(len(found.values))[:, : len(own)] @ own, found.spread])
    return of_maximum(replace(found, spread=spread), is_corrected=True)


def _by_source(anchor: Anchor, spread: Array) -> Array:
    """`spread`, `(n, w)`, split into what each level's values give, and all else."""
    terms, size, whole = anchor.terms, len(anchor.terms.free), square(spread)
    factors = np.zeros((len(terms.noise.levels) + 1, *whole.shape))
    factors[-1, :, size:] = whole[:, size:]
    if not size:
        return factors
    own = square(shared_spread(anchor))
    signs = np.copysign(1, own.diagonal() * whole.diagonal()[:size])
    rows, rest = (own * signs).T @ anchor.eliminated.rows[0, :, : len(terms.y)], np.eye(size)
    for level, factor in enumerate(factors[:-1]):
        share = rows[:, terms.noise.groups == level] @ rows[:, terms.noise.groups == level].T
        factor[:, :size], rest = whole[:, :size] @ matrix_root(share), rest - share
    if terms.random or not terms.noise.levels:
        factors[-1, :, :size] = whole[:, :size] @ matrix_root(rest)
    return factors


def _supports(found: SharedMaximum) -> Array:
    coordinates = found.coordinates
    supports = coordinates.supports.copy()
    supports[0, coordinates.spreads], supports[:, coordinates.correlations] = 0, [[-1], [1]]
    widths = lengths(found.spread) * link_slope(found.values, supports)
    widths[coordinates.correlations] /= 2
    supports[:, ~(widths < WIDEST_LINK)] = [[-np.inf], [np.inf]]
    return supports
