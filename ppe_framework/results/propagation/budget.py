"""The covariance of predicted values, and the sources of their variance, found when asked for.

The fit gives them the covariance F F', where F is their slopes times a root of the parameters'
covariance, or else their deviations at the draws. New readings and an uncertain x add to that.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtridf, stdtrit

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.types import Array
from ppe_framework.results.propagation.components import Component, FitComponent, JointDraws, key_of
from ppe_framework.results.propagation.propagation import (
    CHEAP_VALUES,
    ENOUGH_DRAWS,
    USUAL_DRAWS,
    Propagation,
)
from ppe_framework.results.propagation.quantities import READING, Quantity, centre_of
from ppe_framework.results.propagation.readings import ReadingNoise
from ppe_framework.results.propagation.sources import sources_of
from ppe_framework.results.propagation.summaries import FIRST_ORDER, HIGH, LOW, MEAN, STD, UNDEFINED
from ppe_framework.results.record import Record, as_correlation

LOPSIDED = 0.1  # of the interval's half-width: how far off its middle a value may be, for a +- U


class Shares(NamedTuple):
    """Each source's share in each variance and its degrees of freedom, both `(sources, q)`, and
    the `effective` degrees of freedom of each value.
    """

    sources: tuple[str, ...]
    shares: Array
    dofs: Array
    effective: Array


class OwnError(NamedTuple):
    """A new reading or an uncertain x. Each run of `width` values has one such `error`, `(q,)`.

    `scales` says where the estimated noise that it rests on stands in `names`, or is -1.
    """

    name: str
    error: Array
    scales: Array
    width: int = 1


class Errors(NamedTuple):
    """What moves q values, as standard deviations with a sign.

    Attributes:
        slopes: `(q, len(names))`.
        fit: `(q, r)`, from each of r independent errors of the fit, or at each of r draws.
        shared: by name, `(q,)` from an error that all new readings have in common.
    """

    slopes: Array
    fit: Array
    own: Sequence[OwnError]
    shared: Mapping[str, Array]


@dataclass(frozen=True)
class Piece:
    """Some of a prediction's values, with their `table`. Without a `quantity`, there are none.

    Each run of `width` values has one error of x.
    """

    propagation: Propagation
    table: Array
    quantity: Quantity | None = None
    reading: ReadingNoise | None = None
    width: int = 1

    @classmethod
    def of(
        cls,
        propagation: Propagation,
        quantity: Quantity,
        reading: ReadingNoise | None = None,
        width: int = 1,
    ) -> Self:
        return cls(propagation, propagation(quantity, reading), quantity, reading, width)

    @property
    def is_drawn(self) -> Array:
        return (self.table[FIRST_ORDER] == 0) & (self.table[UNDEFINED] < 1)

    def effective_dofs(self, combined: Array) -> Array:
        """Those that go with each u and its interval, from the sources' `combined` ones, `(q,)`.

        The spread of draws already allows for the doubt in an estimated noise, so no Student's
        factor goes with it. A symmetric interval to first order has those of its own factor.
        """
        mean, std, low, high = self.table[[MEAN, STD, LOW, HIGH]]
        factor, chance = (high - low) / (2 * std), 1 - self.propagation.tail
        skew = np.abs(low + high - 2 * mean) / (high - low)
        is_student = (skew < 1e-6) | ((skew < LOPSIDED) & np.isfinite(combined))
        differs = is_student & ~np.isclose(stdtrit(combined, chance), factor, 0.01, 0)
        dofs, wide = np.where(differs, np.inf, combined), differs & (factor > ndtri(chance) + 1e-6)
        dofs[wide] = stdtridf(chance, factor[wide])
        return np.where(self.is_drawn, np.inf, dofs)

    def sample(self, draws: Array, rng: np.random.Generator | None) -> Array:
        """The values at `draws` of the parameters. Without `rng`, readings and x are exact."""
        if not (quantity := self.quantity):
            return np.full((len(draws), self.table.shape[1]), np.nan)
        extra = quantity.extra.sample(draws, rng) if rng else np.zeros(len(draws))
        values = self.propagation.values(quantity, np.column_stack([draws, extra]))
        if not self.reading:
            return values
        return self.reading.sample(draws, values, rng) if rng else values * self.reading.gain

    def errors(self, draws: Array | None) -> Errors:
        """At `draws`, or without them to first order."""
        result, quantity, size = self.propagation.result, self.quantity, self.table.shape[1]
        centre = centre_of(result)
        slopes = quantity.slopes(centre) if quantity else np.zeros((size, len(centre)))
        fit = slopes[:, :-1] @ result.cov_root if draws is None else np.zeros((size, len(draws)))
        if quantity is None:
            return Errors(slopes[:, :-1], fit, (), {})
        extra = quantity.extra
        own = slopes[:, -1] * extra.std
        if draws is not None:
            values = self.propagation.values(quantity, np.pad(draws, [(0, 0), (0, 1)]))
            fit = deviations(values)
            if extra.std:
                moved = self.propagation.values(quantity, self.propagation.points(quantity, draws))
                own = np.copysign(np.linalg.norm(deviations(moved - values), axis=1), own)
        shared = {name: slopes[:, -1] * error for name, error in extra.shared.items()}
        added = OwnError(
            extra.name, _apart_from(shared, own), np.full(size, extra.scale), self.width
        )
        if not (reading := self.reading):
            return Errors(slopes[:, :-1], fit, [added], shared)
        expected, gain = quantity(centre[None])[0], reading.gain[:, None]
        own = reading.moments(centre[:-1], expected)[1]
        if draws is not None and (std := reading.std(draws, values)) is not None:
            own = np.sqrt(np.nanmean(std**2, axis=0)) if reading.is_gaussian else own
        shared = reading.shared_errors(centre[:-1], expected)
        read = OwnError(READING, _apart_from(shared, own), reading.scale)
        added = added._replace(error=added.error * reading.gain)
        return Errors(slopes[:, :-1] * gain, fit * gain, [added, read], shared)


@dataclass(frozen=True)
class Origin:
    """What a prediction's values were propagated from: `pieces`, which all have one result."""

    pieces: Sequence[Piece]

    @property
    def result(self) -> Record:
        return self.pieces[0].propagation.result

    @property
    def size(self) -> int:
        return sum(piece.table.shape[1] for piece in self.pieces)

    @property
    def is_drawn(self) -> bool:
        return any(piece.is_drawn.any() for piece in self.pieces)

    @np.errstate(all="ignore")
    def components(self) -> dict[Hashable, Component]:
        """The error of the fit, and those of new readings and of x."""
        draws, result = self._draws(), self.result
        errors = [piece.errors(draws) for piece in self.pieces]
        slopes = np.nan_to_num(np.vstack([one.slopes for one in errors]), posinf=0, neginf=0)
        if draws is not None:  # they may show more of the fit's error than the tangent does
            drawn = np.linalg.norm(np.vstack([one.fit for one in errors]), axis=1)
            growth = drawn / np.linalg.norm(slopes @ result.cov_root, axis=1)
            slopes *= np.nan_to_num(growth, nan=1, posinf=1)[:, None]
        found: dict[Hashable, Component] = {key_of(result): FitComponent("", slopes, result)}
        for piece, one, rows in zip(self.pieces, errors, self._rows(), strict=True):
            for own in (own for own in one.own if own.error.any()):
                runs = np.arange(len(own.error)) // own.width
                loadings = np.zeros((self.size, runs[-1] + 1))
                loadings[rows] = own.error[:, None] * (runs[:, None] == np.unique(runs))
                found[id(piece), own.name] = Component(own.name, loadings, result, own.scales.max())
            for name, error in one.shared.items():
                blank = Component(f"{READING}'s {name}", np.zeros((self.size, 1)), result)
                found.setdefault((piece.propagation, name), blank).loadings[rows, 0] = error
        return found

    def sample(self, draws: JointDraws) -> Array:
        """The values at each of the joint `draws`, `(count, q)`."""
        return draws.once(id(self), lambda: self._sample(draws))

    @np.errstate(all="ignore")
    def _sample(self, draws: JointDraws) -> Array:
        at = draws.parameters(self.result)
        values = np.hstack([piece.sample(at, draws.rng) for piece in self.pieces])
        own = {k: one for k, one in self.components().items() if k != key_of(self.result)}
        if self.size == 1 or not own:
            return values
        # A piece draws one error for all its values. Reordering gives them their true correlation
        # and keeps each one's distribution (Iman and Conover, 1982).
        exact = np.hstack([piece.sample(at, None) for piece in self.pieces])
        scores = sum(draws.normals(k, c.shifts.shape[1]) @ c.shifts.T for k, c in own.items())
        ranks = np.argsort(np.argsort(scores, axis=0), axis=0)
        return exact + np.take_along_axis(np.sort(values - exact, axis=0), ranks, axis=0)

    @np.errstate(all="ignore")
    def table(self, level: float) -> Array:
        """That of all the values, propagated again for intervals of another probability."""
        tables = []
        for piece in self.pieces:
            first = piece.propagation
            again = Propagation(first.result, level, first.total, first.slow)
            tables.append(again(piece.quantity, piece.reading) if piece.quantity else piece.table)
        return np.hstack(tables)

    @np.errstate(all="ignore")
    def correlation(self) -> Array:
        draws = self._draws()
        errors = [piece.errors(draws) for piece in self.pieces]
        fit = np.nan_to_num(np.vstack([one.fit for one in errors]), posinf=0, neginf=0)
        cov, shared = fit @ fit.T, dict[tuple[Propagation, str], Array]()
        for piece, one, rows in zip(self.pieces, errors, self._rows(), strict=True):
            for own in one.own:
                runs = np.arange(len(own.error)) // own.width
                cov[rows, rows] += np.outer(own.error, own.error) * (runs[:, None] == runs)
            for name, error in one.shared.items():
                shared.setdefault((piece.propagation, name), np.zeros(len(cov)))[rows] = error
        for error in shared.values():
            cov += np.outer(error, error)
        return as_correlation(cov)

    @np.errstate(all="ignore")
    def shares(self) -> Shares:
        sources, draws, size = sources_of(self.result), self._draws(), self.size
        variances = {one.name: np.zeros(size) for one in sources.sources}
        scales = {one.name: np.full(size, one.scale) for one in sources.sources}
        for piece, rows in zip(self.pieces, self._rows(), strict=True):
            for is_drawn in set(piece.is_drawn.tolist()):
                one, kept = piece.errors(draws if is_drawn else None), piece.is_drawn == is_drawn
                shares = sources.shares(one.slopes, draws if is_drawn else None, one.fit)
                parts = dict(zip(variances, shares * np.vecdot(one.fit, one.fit), strict=False))
                present = [own for own in one.own if own.error.any()]
                parts |= {own.name: own.error**2 for own in present}
                parts |= {f"{READING}'s {name}": error**2 for name, error in one.shared.items()}
                for name, part in parts.items():
                    variances.setdefault(name, np.zeros(size))[rows][kept] = part[kept]
                    scales.setdefault(name, np.full(size, -1))
                for own in present:
                    scales[own.name][rows] = own.scales
        table, rests_on = np.array(list(variances.values())), np.array(list(scales.values()))
        total = table.sum(axis=0)
        shares = table / np.where(total == 0, 1, total)
        # Sources that rest on one estimate of the noise are one term of Welch and Satterthwaite's.
        dofs, inverse = np.full(table.shape, np.inf), np.zeros(size)
        for scale in np.unique(rests_on[rests_on >= 0]).tolist():
            dof = sources.dofs.get(scale, self.result.dof)
            dofs[rests_on == scale] = dof
            inverse += (shares * (rests_on == scale)).sum(axis=0) ** 2 / dof
        each = zip(self.pieces, self._rows(), strict=True)
        effective = np.hstack([piece.effective_dofs(1 / inverse[rows]) for piece, rows in each])
        # The sources' own change in proportion, so that the formula still gives the whole's.
        dofs *= np.where(inverse > 0, effective * inverse, 1)
        return Shares(tuple(variances), shares, dofs.round(9), effective.round(9))

    def _rows(self) -> Iterator[slice]:
        end = 0
        for piece in self.pieces:
            yield slice(end, end := end + piece.table.shape[1])

    def _draws(self) -> Array | None:
        """One set for all the pieces, unless none went through draws."""
        used = [piece.propagation.draws for piece in self.pieces if piece.is_drawn.any()]
        if not used:
            return None
        draws = max(used, key=len)
        is_quick = all(piece.quantity.batched for piece in self.pieces if piece.quantity)
        count = max(CHEAP_VALUES // self.size, ENOUGH_DRAWS)
        count = count if is_quick else min(count, USUAL_DRAWS)
        return draws[evenly_spaced(len(draws), min(len(draws), count))]


def _apart_from(shared: Mapping[str, Array], whole: Array) -> Array:
    alone = np.maximum(whole**2 - sum(error**2 for error in shared.values()), 0)
    return np.copysign(np.sqrt(alone), whole)


def deviations(values: Array) -> Array:
    """`(k, q)` to `(q, k)`, whose squares sum to the variances. What is not finite is left out."""
    shifts = np.ma.masked_invalid(values.T)
    shifts = shifts - shifts.mean(axis=1, keepdims=True)
    return shifts.filled(0) / np.sqrt(np.maximum(shifts.count(axis=1, keepdims=True) - 1, 1))
