"""A rough fit of all the groups, from which the likelihood itself can be climbed.

The ordinary search works on a few groups at a time. What it finds is tried on all, in one batch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ppe_framework.base.batches import chunks, evenly_spaced
from ppe_framework.base.errors import InputError, describe, listed
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.groups.anchor import ROUGH, Anchor
from ppe_framework.groups.arrow import least_level, settled
from ppe_framework.groups.effects import Effects, Modes
from ppe_framework.groups.terms import Setting
from ppe_framework.groups.whole import stated_starts
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.noise.covariances import Diagonal
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.impression import Residue
from ppe_framework.optimise.backends import Backends
from ppe_framework.optimise.fit import least_squares_optima
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import rough_noise, some_of
from ppe_framework.problem.levels import Level
from ppe_framework.problem.order import groups_in_order
from ppe_framework.problem.start import working_start
from ppe_framework.problem.statement import assembled

POOLED_VALUES = 2000  # fitted as one curve: more would cost time, and give much the same start
ROUNDS, SEARCHED = 4, 24  # of mending, and groups in each: more would mend more, at a search each
PATIENCE = 2  # groups in a row that need no mending, after which the rest are trusted
SEEDS = 24  # solutions that are tried on every group, each at the cost of a fit
MEMBER_STARTS = 12  # for a member of a population, whose other members are a start too
CLEAR_GAIN = 5.0  # in the log likelihood. Less is no reason to leave where the user started.
WIDEST_LOGARITHM = 1.0  # a first lognormal spread: a wider one lets short groups run off


class Starts:
    """The noise of `effects` has no parameters but levels. `starts` is as for any fit."""

    def __init__(self, effects: Effects, backends: Backends, starts: int | None) -> None:
        self.effects, self.terms = effects, effects.terms
        self.backends, self.starts = backends, starts
        self.grouping = self.terms.grouping
        self.parameters = self.grouping.parameters
        self.searches = starts != 1 and not self.terms.is_linear.all()

    def best(self) -> Anchor:
        """Candidates are tried until one fits well, or leads to the best fit again."""
        best, least = None, np.inf
        for tried, points in enumerate(self._candidates()):
            if not np.isfinite((anchor := self.fitted(points)).value).all():
                continue
            anchor = self._mended(anchor) if self.searches else anchor
            gain = least - self.depth(anchor)
            if gain > CLEAR_GAIN or best is None:
                best, least = anchor, self.depth(anchor)
            if not self.searches:
                break
            if not self.starts and (abs(gain) < CLEAR_GAIN or not _is_poor(best, tried > 0)):
                break
        if best is None:
            raise self.no_density(self.anchored(self.for_all(self.parameters.start)))
        return self._in_order(best)

    def fitted(self, points: Array) -> Anchor:
        """From the model's parameters in each group, `(g, p)`."""
        anchor = self.anchored(points)
        if not np.isfinite(anchor.value).all():
            return anchor
        found = self.effects.solve(anchor.setting, [anchor.found], ROUGH).effects
        return settled(Anchor(self.effects, anchor.setting, found), 0.02, 0.2, 8)[0]

    def anchored(self, points: Array) -> Anchor:
        """With spreads that are wide enough for any one parameter to explain all the misfit."""
        terms, random = self.terms, np.arange(self.terms.random)
        links = terms.links(points[None])
        centres = np.median(links, axis=2)
        centres[terms.random : terms.own] = 0
        for name, value in self.grouping.held.items():
            if name in terms.names:
                i = terms.names.index(name)
                centres[i] = np.log(value) if terms.logged[i] else value
        levels = np.ones((len(terms.noise.levels), 1))
        setting = Setting(centres, np.eye(terms.own)[..., None], levels)
        anchor = Anchor(self.effects, setting, (links - centres[..., None])[: terms.own])
        level = np.fmax(
            np.sqrt(np.mean(anchor.residuals**2)), least_level(anchor) if len(levels) else 1
        )
        slopes = np.sqrt(anchor.data.curvature[random, random].sum(axis=(1, 2)) / len(terms.y))
        sizes = np.where(terms.logged[random], WIDEST_LOGARITHM, np.inf)
        spreads = np.fmin(level / slopes, np.where(slopes > 0, sizes, 1))
        spreads = np.fmax(spreads, np.sqrt(np.mean(anchor.found[random] ** 2, axis=(1, 2))))
        setting.mixing[random, random, 0], found = spreads, anchor.found.copy()
        found[random] /= spreads[:, None, None]
        return Anchor(self.effects, setting._replace(noise=levels * level), found)

    def for_all(self, point: Array) -> Array:
        return stated_starts(self.terms.dataset, point)

    def depth(self, anchor: Anchor) -> float:
        """Minus the log likelihood, with random effects integrated out by Laplace's method."""
        pivots = anchor.eliminated.pivots[: self.terms.random]
        return float(np.fmin(anchor.value.sum() + np.log(pivots).sum() / 2, np.inf))

    def part(self, anchor: Anchor, codes: Sequence[int]) -> Dataset:
        """Some groups as one plain data set, with Gaussian noise of the size that it has here."""
        terms, (dataset, rows) = self.terms, self.terms.dataset.part(codes)
        rough, scale = rough_noise(terms.noise, terms.y), terms.noise_at(anchor.setting)[1]
        sigma, mean = np.ravel(rough.sigma * scale)[rows], (rough.mean + 0 * terms.y)[rows]
        return replace(dataset, noise=GaussianNoise(Diagonal(sigma), mean, ()))

    def tried(self, setting: Setting, starts: Array) -> Iterator[Modes]:
        """Each group's descent from each of `starts`, `(k, g, p)`, one start at a time."""
        terms = self.terms
        shifts = (terms.links(starts) - setting.centres[..., None])[: terms.own]
        effects = shifts / setting.mixing.diagonal().T[..., None]
        for some in chunks(len(starts), len(terms.y), 100_000):
            every = setting.take([0] * len(starts[some]))
            found = self.effects.solve(every, [effects[:, some]], ROUGH)
            for i in range(len(found.value)):
                yield Modes(*(part[..., [i], :] for part in found))

    def no_density(self, anchor: Anchor) -> InputError:
        lost = np.flatnonzero(~np.isfinite(anchor.value))
        return InputError(
            f"The model fails, or gives what the noise can't explain, in group "
            f"{listed(self.grouping.labels.labels[lost], most=5)} at the start, "
            f"{describe(self.parameters.names, self.parameters.start, 6)}. Choose a start= or "
            "bounds= where it can explain the data."
        )

    def _candidates(self) -> Iterator[Array]:
        """The user's start, the strongest group, all as one, and other groups. A population's
        members are alike, so there all as one come first.
        """
        terms, start = self.terms, self.parameters.start
        # A backend that the user gave works on the start, in the fits of the other candidates.
        is_given = self.backends.solver or (self.backends.searcher and self.starts != 1)
        if is_first := (self.parameters.has_start or not self.searches) and not is_given:
            yield self.for_all(start)
        ample = np.flatnonzero(terms.sizes > len(start) + 1)
        ample = ample[np.argsort(-terms.sums(np.abs(terms.y))[ample])]
        chosen = [
            [code] for code in ample[evenly_spaced(len(ample), min(len(ample), self.starts or 3))]
        ]
        count = np.clip(POOLED_VALUES * terms.count // len(terms.y), 2, terms.count)
        chosen.insert(0 if terms.random else 1, list(evenly_spaced(terms.count, count)))
        for codes in chosen:
            if (found := self._searched(terms.dataset.part(codes)[0])) is not None:
                yield self.for_all(found)
        if not is_first:
            yield self.for_all(start)

    def _searched(self, dataset: Dataset) -> Array | None:
        """The ordinary fit of a plain data set, with its search, if that has a start."""
        try:
            dataset, own = working_start(dataset, some_of(self.parameters, self.parameters.names))
        except (ArithmeticError, ValueError):  # the model's own, or the refusal of every start
            return None
        levels, starts = tuple(map(Level, dataset.noise.levels)), 1 if self.starts == 1 else None
        objective = Objective(Likelihood(assembled((dataset,), own, levels)), posterior=False)
        return least_squares_optima(objective, self.backends, own.start, starts).best.points

    def _mended(self, anchor: Anchor) -> Anchor:
        """Search again in the groups that fit poorly, and try what that finds in the others."""
        terms = self.terms
        for _ in range(0 if terms.is_linear[: terms.own].all() else ROUNDS):
            points, idle = anchor.points.copy(), 0
            for code in _suspects(anchor)[:SEARCHED]:
                points[code] = self._mended_group(anchor, code)
                points = self._better(anchor, points)
                idle = 0 if (points[code] != anchor.points[code]).any() else idle + 1
                if idle == PATIENCE:
                    break
            if not (is_new := (points != anchor.points).any(axis=1)).any():
                break
            if idle < PATIENCE and terms.count > SEARCHED:
                points = self._seeded(anchor, points, points[is_new])
            if self.depth(new := self.fitted(points)) > self.depth(anchor) - 1:
                break
            anchor = new
        return anchor

    def _mended_group(self, anchor: Anchor, code: int) -> Array:
        dataset, point = self.part(anchor, [code]), anchor.points[code]
        shared = zip(self.parameters.names, point, strict=True)
        fixed = dataset.layout.fixed | {n: v for n, v in shared if n not in self.grouping.names}
        dataset = replace(dataset, layout=Layout(dataset.layout.shapes, fixed, dataset.layout.tied))
        at, found = self.parameters.indices(dataset.layout.names), point.copy()
        own = some_of(self.parameters, dataset.layout.names)
        own = replace(own, start=point[at], given=own.given & False, suggested=frozenset())
        objective = Objective(Likelihood(assembled((dataset,), own, ())), posterior=False)
        objective = objective.within(objective.domain.banded(objective.likelihood))
        near, converged = descend(objective, objective.clip(own.start[None]), iterations=5)
        optima = Optima.reached(objective, near[0], bool(converged[0]))
        starts = MEMBER_STARTS if self.terms.random else None
        found[at] = self.backends.search(optima, starts).best.points
        return found

    def _better(self, anchor: Anchor, points: Array) -> Array:
        """`points`, in the groups where they clearly fit better than the anchor's."""
        terms, at = self.terms, self.parameters.indices(self.grouping.local)
        points[:, at] = points[:, at].clip(*self.grouping.limits)
        misfit = terms.misfit(terms.predict(terms.links(points[None])), anchor.setting)
        least = np.minimum(CLEAR_GAIN, anchor.squares / 6) + 0.5
        return np.where((anchor.data.value - misfit > least)[0, :, None], points, anchor.points)

    def _seeded(self, anchor: Anchor, points: Array, seeds: Array) -> Array:
        """Each group from its own point and from each seed, hardly held to its population."""
        seeds = np.vstack([seeds, points[evenly_spaced(len(points), SEEDS // 3)]])[:SEEDS]
        starts = np.concatenate([points[None], np.repeat(seeds[:, None], len(points), axis=1)])
        wide = self.anchored(points).setting._replace(noise=anchor.setting.noise)
        wide.mixing[: self.terms.random] *= 10
        best, *others = self.tried(wide, starts)
        for other in others:
            is_lower = other.value < best.value - 0.5
            best = Modes(*(np.where(is_lower, *pair) for pair in zip(other, best, strict=True)))
        found = self.terms.points(self.effects.links(wide, best.effects))[0]
        return self._better(anchor, found.copy())

    def _in_order(self, anchor: Anchor) -> Anchor:
        """With the model's components in order in every group, unless that fits clearly worse."""
        points, at = anchor.points, self.parameters.indices(self.grouping.local)
        if (ordered := groups_in_order(self.terms.dataset, points)) is points:
            return anchor
        ordered[:, at] = ordered[:, at].clip(*self.grouping.limits)
        new = self.fitted(ordered)
        return new if self.depth(new) < self.depth(anchor) + CLEAR_GAIN else anchor


def _residue(anchor: Anchor) -> Residue:
    """Of each group, for the shared test of a poor fit."""
    terms, (noise, scale) = anchor.terms, anchor.terms.noise_at(anchor.setting)
    residuals, sets = anchor.residuals[terms.in_order], terms.sets[terms.in_order]
    products = residuals[1:] * residuals[:-1] * (sets[1:] == sets[:-1])
    y, sizes = noise.observed(terms.y), np.maximum(terms.sizes, 1)
    within = noise.weigh(y + (y == 0), y - (terms.sums(y) / sizes)[terms.sets]) / scale
    neighbours, signal = (
        np.bincount(sets[1:], products, terms.count),
        terms.sums(within.ravel() ** 2),
    )
    return Residue(anchor.squares, neighbours, signal, sizes, np.full(terms.count, terms.own))


def _suspects(anchor: Anchor) -> Array:
    """Groups that look poorly fitted, the worst first. A pattern must beat chance in them all."""
    left, terms = _residue(anchor), anchor.terms
    poor = np.flatnonzero(left.looks_poor(False, np.sqrt(2 * np.log(7 * terms.count))))
    poor = poor[left.squares[poor] > np.maximum(left.count[poor] - terms.own, 1)]
    return poor[np.argsort(-((left.squares + left.neighbours) / left.count)[poor])]


def _is_poor(anchor: Anchor, is_tried: bool) -> bool:
    """Real residuals show a pattern, which counts only until another start `is_tried`."""
    left = Residue(*(part.sum() for part in _residue(anchor)))
    is_explained = not anchor.terms.noise.levels and left.squares < left.count
    return bool(left.is_weak and not is_explained if is_tried else left.looks_poor(is_explained))
