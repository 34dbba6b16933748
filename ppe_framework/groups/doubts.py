"""What eliminating the groups assumes, tested: one optimum, and closed ends.

That must hold for the shared parameters, and for each group's own given those. What fails here
goes to the general engine.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import describe, listed
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.quadratics import solved
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import ROUGH, Anchor
from ppe_framework.groups.arrow import Arrow, own_covariance, shared_spread
from ppe_framework.groups.starts import Starts
from ppe_framework.groups.whole import grouped, written_out
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.descent import descend
from ppe_framework.optimise.fit import least_squares_optima
from ppe_framework.optimise.fit_checks import twin_checks
from ppe_framework.optimise.objective import Objective
from ppe_framework.problem.grouping import some_of
from ppe_framework.problem.order import group_pairs
from ppe_framework.problem.statement import Problem, assembled

FAR = 6.0  # standard deviations: a nearer test would hand on groups that are only skewed
SKEWED, MOST_SKEWED = 3.0, 50  # the same for those, and how many are worth a run each
CLOSED = 2.5  # the rise of a profile there that shows its 95% interval, at a rise of 2, to end
RIVAL = 6.0  # the rise up to which another optimum may hold a share of the mass that matters
APART = 3.0  # standard deviations, past which an optimum is another one
TRIED = 12  # of the optima of a few groups, on all of them: each costs a fit
RUN_OFF = 1e4  # a group's uncertainty, over the parameter's usual size and uncertainty


@dataclass
class Doubts:
    """`groups`, `(g,)`, marks those in doubt. A failed one of `checks` doubts what they share."""

    groups: Array
    checks: dict[str, Check] = field(default_factory=dict)


def undetermined_values(anchor: Anchor) -> Array:
    """The local values, `(l, g)`, that have run off, or that their group's curve does not show."""
    terms, local = anchor.terms, slice(anchor.terms.random, anchor.terms.own)
    variances = own_covariance(anchor).diagonal().T[local]
    alone = anchor.eliminated.curvature[:, :, 0].diagonal().T[local]
    errors = max(1e-6, 30 * terms.curves.errors.max())
    std, sizes = np.sqrt(variances), np.abs(anchor.found[local, 0])
    usual = (np.quantile(std, 0.1, axis=1) + np.median(sizes, axis=1))[:, None]
    is_sound = (variances * alone < errors**-2) & (std <= RUN_OFF * usual) & (alone > 1e-200)
    return ~is_sound & ~anchor.effects.fixed[local]


def open_values(anchor: Anchor, far: float = FAR) -> Array:
    """The local values, `(l, g)`, that are undetermined or may have an open end.

    Each nonlinear one is moved `far` along its profile's tangent, and one Gauss-Newton step in
    the group's other parameters gives the profile there. In a curved valley the tangent takes
    other nonlinear parameters too far, so those also go only a share of their way.
    """
    terms, effects, covariance = anchor.terms, anchor.effects, own_covariance(anchor)
    is_open, bent = undetermined_values(anchor), np.flatnonzero(~terms.is_linear[: terms.own])
    shares = np.array([1.0, 1.0, 0.3, 0.3][: 4 if len(bent) > 1 else 2])[:, None]
    for j in bent:
        std, others = np.sqrt(covariance[j, j]), np.delete(np.arange(terms.own), j)
        room = np.abs(effects.limits[:, j, 0] - anchor.found[j]) / std
        reach = np.tile(np.fmin(far, 0.99 * room) * [[-1], [1]], (len(shares) // 2, 1))
        shifts = reach * np.nan_to_num(covariance[:, j] / std)[:, None]
        shifts[others] *= shares
        moved = (anchor.found + shifts).clip(*effects.limits)
        value, slope, curvature = effects.expand(anchor.setting.take([0] * len(shares)), moved)
        if len(others):
            step = solved(curvature[np.ix_(others, others)], slope[others, None])[0][:, 0]
            value = value - (step * slope[others]).sum(axis=0) / 2
        is_level = (value - anchor.value < CLOSED * (reach / far) ** 2) & (np.abs(reach) > 1)
        is_open[j] |= (is_level.any(axis=0) | (room.sum(axis=0) < 2)) & ~effects.fixed[j]
    return is_open


def skewed_groups(anchor: Anchor) -> Array:
    """Those, `(g,)`, whose intervals end too far out for draws about their best values to reach,
    or that press on a bound.

    If there are many, none is handed on, since each would cost a whole run.
    """
    is_pressed = (anchor.found == anchor.effects.limits).any(axis=(0, 2))
    is_skewed = (open_values(anchor, SKEWED) | is_pressed).any(axis=0)
    return is_skewed & (is_skewed.sum() <= MOST_SKEWED)


def open_end_check(anchor: Anchor) -> dict[str, Check]:
    """The same test for the shared parameters. Only where the tangent fails is a profile found."""
    terms, spread, names = anchor.terms, shared_spread(anchor), []
    for j in np.flatnonzero(~terms.is_linear[terms.free]):
        surface, std = Arrow(anchor, ROUGH), lengths(spread[j])
        centre = anchor.setting.centres[terms.free, 0]
        room = np.abs([surface.lower[j], surface.upper[j]] - centre[j]) / std
        for reach in np.fmin(FAR, 0.99 * room) * [-1, 1]:
            point = (centre + reach * spread @ spread[j] / std).clip(surface.lower, surface.upper)
            least, rise = surface.rough_values(np.array([centre, point]))
            if abs(reach) < 1 or abs(rise - least - reach**2 / 2) < reach**2 / 4:
                continue
            held = (np.arange(len(point)) == j)[None]
            found = descend(Arrow(anchor, ROUGH), point[None], held=held, tolerance=0.05)[0]
            names += [terms.names[terms.free[j]]] * int(
                found.values[0] - least < CLOSED * (reach / FAR) ** 2
            )
    message = (
        f"The data may give {listed(dict.fromkeys(names))} no limit: far from its best value the "
        "fit is hardly worse. Don't report that end. Measure over a wider range, or give a prior."
    )
    return {"open_end": Check(len(names), False, message)} if names else {}


def tamed(anchor: Anchor) -> Array:
    """The anchor's points, but typical ones in the groups whose values have run off."""
    is_held = anchor.effects.fixed & ~anchor.terms.dataset.grouping.is_fixed.T
    is_lost = (undetermined_values(anchor) | is_held).any(axis=0)
    return np.where(is_lost[:, None], np.median(anchor.points, axis=0), anchor.points)


def kept_in_order(anchor: Anchor) -> Problem:
    """The problem, with a bound between a group's components wherever they lie far apart.

    The general engine sees no components in groups that are written out, and might swap them.
    """
    terms, problem = anchor.terms, anchor.terms.problem
    grouping, limits = terms.dataset.grouping, terms.dataset.grouping.limits.copy()
    for pair in group_pairs(terms.dataset):
        names = [grouping.parameters.names[one[0]] for one in pair]
        if names[0] in grouping.local:
            first, second = map(grouping.local.index, names)
            low, high = anchor.found[[first, second], 0]
            std = np.sqrt(own_covariance(anchor)[[first, second], [first, second]].max(axis=0))
            some = (high - low > 2 * FAR * std) & ~grouping.is_fixed[:, [first, second]].any(axis=1)
            middle = (low + high)[some] / 2
            limits[1, some, first] = np.minimum(limits[1, some, first], middle)
            limits[0, some, second] = np.maximum(limits[0, some, second], middle)
    dataset = replace(terms.dataset, grouping=replace(grouping, limits=limits))
    return assembled((dataset,), problem.parameters, problem.levels)


class Rivals:
    """Other optima, from the ordinary search on the groups that are most likely to show them.

    `anchor` becomes the best fit that turns up.
    """

    def __init__(self, search: Starts, anchor: Anchor) -> None:
        self.search, self.terms, self.anchor = search, anchor.terms, anchor
        terms, self.doubts = anchor.terms, Doubts(np.zeros(anchor.terms.count, dtype=bool))
        if search.searches and not terms.random:
            if not terms.is_linear[terms.free].all():
                self._of_shared()
            if not terms.is_linear[: terms.own].all():
                self._of_groups()

    def _of_shared(self) -> None:
        """Three groups are searched, with those that say most about each shared parameter."""
        terms, search, first = self.terms, self.search, self.anchor
        information = np.nan_to_num(first.data.curvature[terms.free, terms.free, 0])
        ranks = np.argsort(-information, axis=1)
        codes = [*dict.fromkeys(ranks.T.ravel().tolist())][: max(3, len({*ranks[:, 0]}))]
        names = [terms.names[i] for i in terms.free]
        at, found = search.parameters.indices(names), [first]
        for other in self._optima(sorted(codes), names):
            points = first.points.copy()
            points[:, at] = other[-len(names) :]
            if self._distance(first, terms.links(points[None])[..., 0]) > APART:
                found.append(search.fitted(points))
        self.anchor, *others = sorted(found, key=search.depth)
        for other in others:
            gap = search.depth(other) - search.depth(self.anchor)
            if gap < RIVAL and self._distance(self.anchor, other.setting.centres) > APART:
                if lengths(other.residuals - first.residuals) < 0.3:
                    self.anchor = first if first in (other, self.anchor) else self.anchor
                    continue  # a twin
                message = (
                    "Another optimum fits nearly as well: "
                    f"{describe(names, other.points[0, at], 6)}. This result leaves it out. Give "
                    "bounds or a prior that choose one."
                )
                self.doubts.checks["rival_optimum"] = Check(np.exp(-gap), False, message)
                break

    def _of_groups(self) -> None:
        """The group with the least signal is searched. Its moves are tried on all the others."""
        terms, search, anchor = self.terms, self.search, self.anchor
        variances = own_covariance(anchor).diagonal()[:, ~terms.is_linear[: terms.own]]
        vagueness = np.nan_to_num(np.log(variances), neginf=0).sum(axis=1)
        is_fit = ~open_values(anchor).any(axis=0)
        if not len(codes := np.flatnonzero(is_fit & ~anchor.effects.fixed.any(axis=0))):
            return
        code, at = codes[vagueness[codes].argmax()], search.parameters.indices(terms.grouping.local)
        moves = self._optima([code], []) - anchor.points[code, at]
        moves = moves[(moves**2 > APART**2 * own_covariance(anchor).diagonal()[code]).any(axis=1)]
        starts = np.repeat(anchor.points[None], 3 * len(moves), axis=0)
        starts[: 2 * len(moves), :, at] += np.vstack([moves, -moves])[:, None]
        starts[2 * len(moves) :, :, at] = (anchor.points[code, at] + moves)[:, None]
        for other in search.tried(anchor.setting, starts):
            shift, gap = other.effects - anchor.found, other.value[0] - anchor.value
            squares = np.einsum("ikg,ijkg,jkg->g", shift, anchor.eliminated.curvature, shift)
            is_twin = np.abs(gap) < 10 * ROUGH
            self.doubts.groups |= (gap < RIVAL) & (squares > APART**2) & ~is_twin

    def _optima(self, codes: list[int], shared: list[str]) -> Array:
        """Those of some groups written out, the best first, with these `shared` parameters free."""
        terms, search = self.terms, self.search
        part, free = search.part(self.anchor, codes), some_of(terms.problem.parameters, shared)
        dataset = grouped(kept_in_order(self.anchor))
        problem = written_out(dataset, part, codes, self.anchor.points, free, ())
        objective = Objective(Likelihood(problem), posterior=False)
        optima = least_squares_optima(objective, search.backends, problem.parameters.start, None)
        self.doubts.checks |= twin_checks(optima)
        ranked = [optima.best, *sorted(optima.others, key=lambda one: float(one.values))]
        return np.array([one.points for one in ranked[:TRIED]])

    def _distance(self, anchor: Anchor, centres: Array) -> float:
        """Of the shared parameters from the anchor's, in its standard deviations."""
        shift = (centres - anchor.setting.centres)[self.terms.free, 0]
        return float(lengths(shift @ anchor.eliminated.rows[0]))
