"""Where the groups can't be taken apart, or leave a parameter open, the error that says why."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppe_framework.base.errors import (
    KNOWN_SIGMA,
    ConvergenceError,
    IdentifiabilityError,
    InputError,
    Message,
    describe,
    listed,
)
from ppe_framework.base.linear_algebra import lengths, stiffened, triangle, undetermined
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.arrow import Arrow, counts, freedom, least_level
from ppe_framework.groups.maximum import SharedMaximum
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.optimise.fit import no_freedom
from ppe_framework.problem.grouping import Grouping

MOST_SHARED = 200  # parameters of a Hessian by differences, whose cost is their square
CORNER_PROBES = 5000  # places at which a corner is looked for: fewer could miss it


def obstacle(terms: GroupTerms) -> str:
    """Why the groups can't be eliminated one by one, or nothing if they can."""
    noise, sets = terms.noise, terms.sets
    if terms.dataset.x_noise and terms.curves is terms.plain_curves:
        return "A population with x_noise needs one y to a row, and independent errors."
    if noise.edges is not None or _has_corner(terms):
        return (
            "Noise with a corner or a hard edge gives a group's parameters no curvature. For "
            "outliers, use ppe.noise.StudentT()."
        )
    if len(terms.problem.names) > MOST_SHARED and (terms.random or not noise.least_squares):
        return (
            f"The groups share {len(terms.problem.names)} parameters and noise levels, and the "
            f"limit is {MOST_SHARED}. Let more of them share a level."
        )
    # At its start a parameter may hide a correlation, as phi = 0 does.
    noise = noise.at({one.name: one.start or 0.1 for one in noise.parameters})
    for bit in range(terms.count.bit_length() if noise.correlated else 0):
        for inside in (sets >> bit & 1 == 0, sets >> bit & 1 == 1):
            whitened = np.abs(noise.weigh(terms.y, inside * (2 + np.cos(np.arange(len(sets))))))
            if whitened[~inside].max(initial=0) > 1e-10 * whitened.max():
                return (
                    "This noise ties the groups together. Use the method 'auto', or put the error "
                    "that they all share into the model, as a parameter with a prior."
                )
    return ""


def require_determined(anchor: Anchor) -> None:
    require_shared(anchor)
    noise = anchor.terms.noise
    if not anchor.terms.random:
        for name, dof, count in zip(noise.levels, freedom(anchor), counts(anchor), strict=True):
            if dof < 0.5 and not (anchor.effects.uses_prior and _has_prior(anchor, name)):
                raise no_freedom(name, count)


def require_found(found: SharedMaximum, may_be_flat: bool = False) -> SharedMaximum:
    """Unless it `may_be_flat`, no two spreads or scales may trade off against each other freely."""
    names, terms = found.coordinates.names, found.marginal.anchor.terms
    if not found.converged:
        raise not_converged(names, found.values)
    if (traded := np.array(names)[found.is_traded].tolist()) and not may_be_flat:
        raise IdentifiabilityError(
            f"The data do not tell {listed(traded)} apart: the {terms.count} groups are too short "
            "for that. State the noise, fix one of them, or make fewer parameters random.",
            traded,
        )
    return found


def not_converged(names: Sequence[str], values: Array) -> ConvergenceError:
    return ConvergenceError(
        f"The fit of the groups did not converge, and stopped at {describe(names, values, 6)}. "
        "Give a better start or bounds, or let fewer parameters differ between the groups."
    )


def require_scatter(anchor: Anchor) -> None:
    """A level that has fallen to rounding leaves no curvature to speak of."""
    levels = anchor.setting.noise[len(anchor.terms.noise.parameters) :]
    if len(levels) and levels.min() < 1.01 * least_level(anchor):
        raise InputError(
            Message(
                "The groups can be fitted exactly, so the likelihood rises without limit as the "
                "noise falls to 0. State the noise, as in ",
                KNOWN_SIGMA,
                ".",
            )
        )


def _has_corner(terms: GroupTerms) -> bool:
    """Whether second differences of the log density grow as their step shrinks."""
    noise, y = terms.noise, terms.y
    if noise.least_squares or noise.discrete or noise.log_widths(y[None]) is not None:
        return False
    places = np.random.default_rng(0).uniform(-1, 1, (1 + CORNER_PROBES // len(y), len(y)))
    centre = y - noise.mean + noise.sigma * places
    far, wide, narrow = (
        sum(
            w * noise.log_terms(centre + s * step * noise.sigma, y)
            for s, w in ((-1, 1), (0, -2), (1, 1))
        )
        / step**2
        for step in (0.1, 0.004, 0.002)
    )
    usable = np.isfinite(far + wide + narrow)
    return bool(
        usable.any() and np.abs(wide - narrow)[usable].max() > 0.3 * np.abs(wide)[usable].max()
    )


def _has_prior(anchor: Anchor, name: str) -> bool:
    return any(level.prior and level.name == name for level in anchor.terms.problem.levels)


def not_determined(grouping: Grouping, cells: Array, result: Any = None) -> IdentifiabilityError:
    """`cells`, `(l, g)`, marks the local values."""
    places = np.argwhere(cells.T)
    names = [grouping.name_of(grouping.local[i], code) for code, i in places]
    labels = grouping.labels.labels[cells.any(axis=0)]
    some = listed(dict.fromkeys(grouping.local[i] for _, i in places))
    return IdentifiabilityError(
        f"The data of group{'s' * (len(labels) > 1)} {listed(map(repr, labels.tolist()), most=8)} "
        f"do not determine {listed(names, most=8)}. Leave those rows out, give {some} a prior, or "
        "use random= in place of local=, so that the other groups inform it. If a value has run "
        "off to a huge or tiny one, the method 'auto' gives its limit.",
        names,
        result,
    )


def require_shared(anchor: Anchor) -> None:
    terms = anchor.terms
    if not len(terms.free):
        return
    root = stiffened(triangle(anchor.eliminated.rows[0]), Arrow(anchor, 0).stiffness)
    before = np.sqrt(anchor.data.curvature[terms.free, terms.free].sum(axis=(1, 2)))
    errors = terms.curves.errors[terms.order[terms.free]] + 1e-11
    errors = np.fmin(errors * np.fmax(before / lengths(root, 0), 1), 1)
    if names := np.array(terms.names)[terms.free][undetermined(root, errors)].tolist():
        raise IdentifiabilityError(
            f"The data do not determine {listed(names)}: the other parameters, or the groups' "
            "own, can make up for a change in it. Fix a parameter, as in fixed={'A[first]': 1} "
            "for one group, remove one, or give it a prior. If the fit is poor, try a better "
            "start.",
            names,
        )
