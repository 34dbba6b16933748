"""A rough fit of all the groups, from which the likelihood itself can be climbed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ppe_framework.base.batches import chunks, evenly_spaced
from ppe_framework.base.errors import Error, InputError, describe, listed
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.groups.anchor import ROUGH, Anchor
from ppe_framework.groups.arrow import least_level, settled
from ppe_framework.groups.effects import Effects
from ppe_framework.groups.terms import Setting
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.fit import least_squares_optima
from ppe_framework.optimise.least_squares import Solver
from ppe_framework.optimise.objective import Objective
from ppe_framework.problem.grouping import some_of
from ppe_framework.problem.levels import Level
from ppe_framework.problem.order import groups_in_order
from ppe_framework.problem.start import working_start
from ppe_framework.problem.statement import assembled

POOLED_VALUES = 2000
SEARCHED, FIRST_SEARCHED = 24, 3  # groups in a round, and those that must show it to be worthwhile
SEEDS = 24
CLEAR_GAIN = 5.0  # in the log likelihood. Less is no reason to leave where the user started.
WIDEST_LOGARITHM = 1.0


class Starts:
    """The noise of `effects` has no parameters but levels. `starts` is as for any fit."""

    def __init__(self, effects: Effects, solver: Solver, starts: int | None) -> None:
        self.effects, self.terms, self.solver, self.starts = effects, effects.terms, solver, starts
        self.grouping = self.terms.grouping
        self.parameters = self.grouping.parameters

    def best(self) -> Anchor:
        best, least = None, np.inf
        is_plain = self.starts == 1 or self.terms.is_linear.all()
        for points in self._candidates():
            if not np.isfinite((anchor := self.fitted(points)).value).all():
                continue
            anchor = anchor if is_plain else self._mended(anchor)
            if (depth := self._depth(anchor)) < least - CLEAR_GAIN or best is None:
                best, least = anchor, depth
            if is_plain or not (self.starts or self._is_poor(best)):
                break
        if best is None:
            raise self.no_density(self.anchored(self.for_all(self.parameters.start)))
        return self._in_order(best)

    def _in_order(self, anchor: Anchor) -> Anchor:
        """With the model's components in order in every group, unless that fits clearly worse."""
        points, at = anchor.points, self.parameters.indices(self.grouping.local)
        if (ordered := groups_in_order(self.terms.dataset, points)) is points:
            return anchor
        ordered[:, at] = ordered[:, at].clip(*self.grouping.limits)
        new = self.fitted(ordered)
        return new if self._depth(new) < self._depth(anchor) + CLEAR_GAIN else anchor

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

    def _candidates(self) -> Iterator[Array]:
        """The user's start, the longest group by itself, all as one, and other groups."""
        terms, start = self.terms, self.parameters.start
        if is_first := self.parameters.has_start or self.starts == 1 or self.terms.is_linear.all():
            yield self.for_all(start)
        ample = np.flatnonzero(terms.sizes > len(start) + 1)
        ample = ample[np.argsort(-terms.sums(np.abs(terms.y))[ample])]
        chosen = [
            [code] for code in ample[evenly_spaced(len(ample), min(len(ample), self.starts or 3))]
        ]
        count = np.clip(POOLED_VALUES * terms.count // len(terms.y), 2, terms.count)
        chosen.insert(1, list(evenly_spaced(terms.count, count)))
        for codes in chosen:
            if (found := self._alone(codes, start, self.parameters.names)) is not None:
                yield self.for_all(found)
        if not is_first:
            yield self.for_all(start)

    def for_all(self, point: Array) -> Array:
        grouping, points = self.grouping, np.tile(point, (self.terms.count, 1))
        at = self.parameters.indices(grouping.local)
        own = np.where(np.isnan(grouping.starts), points[:, at], grouping.starts)
        points[:, at] = own.clip(*grouping.limits)
        return points

    def _alone(self, codes: Sequence[int], point: Array, free: Sequence[str]) -> Array | None:
        """The ordinary fit, with its search, of the `free` parameters to these groups as one."""
        parameters, (dataset, _) = self.parameters, self.terms.dataset.part(codes)
        rest = {n: v for n, v in zip(parameters.names, point, strict=True) if n not in free}
        layout = Layout(dataset.layout.shapes, dataset.layout.fixed | rest)
        at = parameters.indices(layout.names)
        own = some_of(parameters, layout.names)
        if rest:  # it is a start that has failed already
            own = replace(own, start=point[at], given=own.given & False, suggested=frozenset())
        with suppress(Error, ArithmeticError, ValueError):
            dataset, own = working_start(replace(dataset, layout=layout), own)
            levels = tuple(map(Level, dataset.noise.levels))
            objective = Objective(Likelihood(assembled((dataset,), own, levels)), posterior=False)
            found = point.copy()
            found[at] = least_squares_optima(objective, self.solver, own.start, None).best.points
            return found
        return None

    def _mended(self, anchor: Anchor) -> Anchor:
        """Search again in the groups that fit poorly, and try what that finds in the others."""
        for _ in range(0 if self.terms.is_linear[: self.terms.own].all() else 4):
            suspects, points = self._suspects(anchor), anchor.points.copy()
            if not len(suspects):
                break
            for some in np.split(suspects[:SEARCHED], [FIRST_SEARCHED]):
                for code in some:
                    found = self._alone([code], points[code], self.grouping.names)
                    points[code] = points[code] if found is None else found
                points = self._better(anchor, points)
                if not (is_new := (points != anchor.points).any(axis=1)).any():
                    break
            if len(suspects) > SEARCHED and is_new.any():
                points = self._seeded(anchor, points, points[is_new])
            if (
                not is_new.any()
                or self._depth(new := self.fitted(points)) > self._depth(anchor) - 1
            ):
                break
            anchor = new
        return anchor

    def _better(self, anchor: Anchor, points: Array) -> Array:
        """`points`, in the groups where they clearly fit better than the anchor's."""
        terms, at = self.terms, self.parameters.indices(self.grouping.local)
        points[:, at] = points[:, at].clip(*self.grouping.limits)
        misfit = terms.misfit(terms.predict(terms.links(points[None])), anchor.setting)
        least = np.minimum(CLEAR_GAIN, anchor.squares / 6) + 0.5
        return np.where((anchor.data.value - misfit > least)[0, :, None], points, anchor.points)

    def _seeded(self, anchor: Anchor, points: Array, seeds: Array) -> Array:
        """Each group from its own point and from each seed, hardly held to its population."""
        terms, own = self.terms, self.terms.own
        seeds = np.vstack([seeds, points[evenly_spaced(len(points), SEEDS // 3)]])[:SEEDS]
        starts = np.concatenate([points[None], np.repeat(seeds[:, None], len(points), axis=1)])
        wide, links = (
            self.anchored(points).setting._replace(noise=anchor.setting.noise),
            terms.links(starts),
        )
        wide.mixing[: terms.random] *= 10
        starts = (links - wide.centres[..., None])[:own] / wide.mixing.diagonal().T[..., None]
        best, least = starts[:, :1].copy(), np.full(terms.count, np.inf)
        for some in chunks(starts.shape[1], len(terms.y), 100_000):
            modes = self.effects.solve(
                wide.take([0] * len(starts[0, some])), [starts[:, some]], 0.01
            )
            for effects, value in zip(modes.effects.swapaxes(0, 1), modes.value, strict=True):
                is_lower = value < least - 0.5
                best[:, 0, is_lower], least[is_lower] = effects[:, is_lower], value[is_lower]
        return self._better(anchor, terms.points(self.effects.links(wide, best))[0].copy())

    def _suspects(self, anchor: Anchor) -> Array:
        """The groups whose residuals are large or follow a pattern, the worst first."""
        terms, squares = self.terms, anchor.squares
        dofs = np.maximum(terms.sizes - terms.own / 2, 1)
        typical = np.median(squares / dofs) * dofs
        reach = np.sqrt(2 * np.log(20 * terms.count))
        is_large = squares > typical * (1 + reach * np.sqrt(2 / 9 / dofs)) ** 3
        is_patterned = self._neighbours(anchor) > (0.2 + reach / 2 / np.sqrt(dofs)) * squares
        suspects = np.flatnonzero((is_large | is_patterned) & (squares > 1))
        return suspects[np.argsort(-(squares / dofs)[suspects])]

    def _neighbours(self, anchor: Anchor) -> Array:
        """The sum of the products of neighbouring residuals in each group."""
        terms = self.terms
        residuals, sets = anchor.residuals[terms.in_order], terms.sets[terms.in_order]
        products = residuals[1:] * residuals[:-1] * (sets[1:] == sets[:-1])
        return np.bincount(sets[1:], products, terms.count)

    def _is_poor(self, anchor: Anchor) -> bool:
        """Whether the fit leaves a strong pattern, or much of how the data vary within groups."""
        terms, (noise, scale) = self.terms, self.terms.noise_at(anchor.setting)
        y = noise.observed(terms.y)
        if not noise.levels and anchor.squares.sum() < len(y) + 2 * np.sqrt(2 * len(y)):
            return False
        within = y - (terms.sums(y) / np.maximum(terms.sizes, 1))[terms.sets]
        signal, left = (
            ((noise.weigh(y + (y == 0), within) / scale) ** 2).sum(),
            anchor.squares.sum(),
        )
        return bool(left > 0.2 * signal or self._neighbours(anchor).sum() > 0.45 * left)

    def _depth(self, anchor: Anchor) -> float:
        """About minus the log likelihood."""
        pivots = anchor.eliminated.pivots[: self.terms.random]
        return float(np.fmin(anchor.value.sum() + np.log(pivots).sum() / 2, np.inf))

    def no_density(self, anchor: Anchor) -> InputError:
        lost = np.flatnonzero(~np.isfinite(anchor.value))
        return InputError(
            f"The model fails, or gives what the noise can't explain, in group "
            f"{listed(self.grouping.labels.labels[lost], most=5)} at the start, "
            f"{describe(self.parameters.names, self.parameters.start, 6)}. Choose a start= or "
            "bounds= where it can explain the data."
        )


def retried(anchor: Anchor) -> Anchor:
    """Each group again from the typical local values, in case it ran off on the way here."""
    terms, effects, local = anchor.terms, anchor.effects, slice(anchor.terms.random, None)
    if terms.is_linear[: terms.own][local].all():
        return anchor
    start = anchor.found.copy()
    start[local] = np.median(start[local], axis=2, keepdims=True)
    other = effects.solve(anchor.setting, [start, anchor.found], ROUGH)
    is_better = other.value < anchor.value - 10 * ROUGH
    return Anchor(effects, anchor.setting, np.where(is_better, other.effects, anchor.found))
