"""The likelihood of a whole problem, for a batch of points.

Throughout, k counts points, n the model's free parameters, g the estimated noise levels, and m
the residuals. Residuals are whitened with every level at 1.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.budget import Budget
from ppe_framework.base.types import Array
from ppe_framework.likelihood.adjusted import AdjustedTerm
from ppe_framework.likelihood.terms import Term
from ppe_framework.noise.base import LEVEL
from ppe_framework.problem.levels import Level
from ppe_framework.problem.statement import Problem, assembled

LARGE = 20_000  # residuals
MISFIT_VALUES, JACOBIAN_VALUES = 48_000, 200_000  # held at once, for each data set
THINNED = 500  # values, and more with more parameters


@dataclass(frozen=True)
class Part:
    """A term, and where its parameters, levels, residuals and data stand in the whole."""

    term: Term
    columns: Array
    levels: Array
    rows: slice
    data: slice


class Misfit(NamedTuple):
    """Minus the log likelihood of the values with `known` noise, `(k,)`, up to a constant, and
    the sum of `squares` under each level, `(k, g)`.
    """

    known: Array
    squares: Array


class Expansion(NamedTuple):
    """`misfit`, with r, `(k, m)`, and J, `(k, n, m)`, such that J r is its gradient at level 1."""

    misfit: Misfit
    pulls: Array
    jacobian: Array


class Likelihood:
    """Residuals, densities and simulated data. It counts what it spends.

    Attributes:
        data: the observed values, `(d,)`; d is m, plus the values of x that have errors.
        groups: each residual's level, `(m,)`, and -1 where the noise is known.
        lowest: the point with the least squares so far, for a run that is cut short.
        walls: `(2, n)`, the values beyond which the model was found to fail.
        limits: `(2, n)`, the parameters' support, just inside those, and within `bands`.
        bands: by name, the limits of each frequency that the user left open.
        counts: how many residuals each level has, `(g,)`.
    """

    def __init__(self, problem: Problem, budget: Budget | None = None) -> None:
        self.problem, self.budget = problem, budget or Budget()
        self.parameters = parameters = problem.parameters
        level_names = [level.name for level in problem.levels]
        self.parts: list[Part] = []
        self.size = data_size = 0
        for dataset in problem.datasets:
            at = parameters.indices(dataset.layout.names)
            kind = AdjustedTerm if dataset.x_noise else Term
            term = kind(
                dataset,
                parameters.start[at],
                parameters.lower[at],
                parameters.upper[at],
                self.budget,
            )
            levels = np.array([level_names.index(name) for name in term.noise.levels], dtype=int)
            rows = slice(self.size, self.size + term.size)
            data = slice(data_size, data_size + len(term.data))
            self.parts.append(Part(term, at, levels, rows, data))
            self.size, data_size = rows.stop, data.stop
        self.data = _join([part.term.data for part in self.parts])
        self.groups = np.full(self.size, -1, dtype=np.int32)
        self.counts = np.zeros(len(level_names), dtype=int)
        for part in self.parts:
            if len(part.levels) == 1:
                self.groups[part.rows] = part.levels[0]
                self.counts[part.levels] += part.term.size
            elif len(part.levels):
                self.groups[part.rows] = part.levels[part.term.noise.groups]
                self.counts += np.bincount(self.groups[part.rows], minlength=len(level_names))
        self.lowest, self._least = parameters.start, np.inf
        self.walls = np.full((2, len(self.lowest)), [[-np.inf], [np.inf]])
        self.limits = np.array([parameters.lower, parameters.upper])
        self.bands: dict[str, Array] = {}
        self.noises = [part.term.noise for part in self.parts]
        self.has_edges = any(noise.edges is not None for noise in self.noises)
        self.is_least_squares = all(noise.least_squares for noise in self.noises)

    @property
    def evaluations(self) -> int:
        """How many points the model has been evaluated at."""
        own, other = (
            max(p.term.evaluator.evaluations for p in self.parts),
            vars(self).get("stand_in"),
        )
        return own + (other.evaluations if other else 0)

    @property
    def failures(self) -> int:
        """At how many of those it raised or gave NaN."""
        return max(part.term.evaluator.failures for part in self.parts)

    @property
    def last_failure(self) -> str:
        """A sentence on what the model last raised, if it ever did."""
        failure = max(part.term.evaluator.plain.failure for part in self.parts)
        return failure and f"It last raised {failure[:200]}"

    def affordable(self, least: int, most: int) -> int:
        """How many to take of something that costs evaluations: `most` if they are cheap, falling
        to `least` for large data or a model that takes one point at a time.
        """
        thrift = min(max(math.log(self.cost / 2000, 5), 0), 1)
        return round(most * (least / most) ** thrift)

    @property
    def is_batched(self) -> bool:
        return all(part.term.evaluator.batched for part in self.parts)

    @property
    def cost(self) -> float:
        """Of one point, as an `Evaluator` counts it. A clock would make results irreproducible."""
        return sum(part.term.cost for part in self.parts)

    @property
    def derivative_errors(self) -> Array:
        """The relative error of each column of the Jacobian, `(n,)`."""
        errors = np.zeros(len(self.parameters.names))
        for part in self.parts:
            errors[part.columns] = np.maximum(errors[part.columns], part.term.evaluator.errors)
        return errors

    @cached_property
    def stand_in(self) -> "Likelihood | None":
        """One with nearly the same optima, on which a search costs little: that of a share of
        large data, or with x taken as exact.
        """
        dataset, levels = self.problem.datasets[0], self.problem.levels
        count = THINNED + 50 * len(self.parameters.names)
        if len(self.parts) > 1 or self.budget.evaluations < np.inf:
            return None
        if dataset.x_noise:
            dataset, levels = dataset.with_exact_x(), (Level(LEVEL),)
        elif self.size < 8 * count or not (some := dataset.thinned(count, self.parameters.start)):
            return None
        else:
            dataset = some
        return Likelihood(assembled((dataset,), self.parameters, levels), self.budget)

    def linear_parameters(self, point: Array) -> Array:
        """Which parameters enter the predictions linearly, all at once, `(n,)`."""
        linear = np.ones(len(point), dtype=bool)
        for part in self.parts:
            linear[part.columns] &= part.term.linear_parameters(point[part.columns])
        return linear

    def batches(self, count: int) -> Iterator[slice]:
        """Slices over `count` points, of as many as can have their Jacobians held at once."""
        width = self.size * len(self.parameters.names)
        return chunks(count, width, JACOBIAN_VALUES * min(len(self.parts), 25))

    def note(self, point: Array, residuals: Array) -> None:
        if (squares := float(residuals @ residuals)) < self._least:
            self.lowest, self._least = point.copy(), squares

    def calibrate(self, point: Array, *, thorough: bool = False) -> None:
        """Verify the model's fast paths and derivatives at `point`."""
        lean = self.size > LARGE and not thorough
        for part in self.parts:
            part.term.calibrate(point[part.columns], lean=lean, thorough=thorough)

    def residuals(self, points: Array, data: Array | None = None) -> Array:
        """`(k, m)`, against the observed data or against `data`, `(k, d)`."""
        return _join([p.term.noise.residuals(*pair) for p, pair in self._compare(points, data)])

    def linearise(
        self, points: Array, data: Array | None = None, *, rough: bool = False
    ) -> tuple[Array, Array]:
        """The residuals and their Jacobian, `(k, n, m)`. `rough` is good to about 7 digits."""
        residuals, jacobians = [], []
        for part, (predicted, y, jacobian) in self._linearise(points, data, rough):
            residuals.append(part.term.noise.residuals(predicted, y))
            jacobians.append(part.term.noise.residual_jacobian(predicted, y, jacobian))
        return _join(residuals), self._scatter(jacobians)

    def information(self, point: Array) -> Array:
        """The weighted Jacobian J, `(n, m)`, such that V_a is the inverse of J J'."""
        pieces = self._linearise(point[None], None, False)
        return self._scatter([p.term.noise.information(f, j) for p, (f, _, j) in pieces])[0]

    def deviations(self, points: Array) -> tuple[Array, Array]:
        """As `linearise`, but linear in the predictions whatever the noise is."""
        pieces = [
            (
                part.term.noise.whiten(predicted - y + part.term.noise.mean),
                part.term.noise.whiten(jacobian),
            )
            for part, (predicted, y, jacobian) in self._linearise(points, None, True)
        ]
        return _join([piece[0] for piece in pieces]), self._scatter([piece[1] for piece in pieces])

    def misfit(self, points: Array, *, squares: bool = False) -> Misfit:
        """`squares` treats all noise as Gaussian."""
        known, sums = np.zeros(len(points)), np.zeros((len(points), len(self.counts)))
        for rows in chunks(len(points), self.size, MISFIT_VALUES * len(self.parts)):
            for part, (predicted, y) in self._compare(points[rows], None):
                self._add_misfit(part, predicted, y, Misfit(known[rows], sums[rows]), squares)
        return Misfit(known, sums)

    def expand(self, points: Array, *, squares: bool = False, rough: bool = False) -> Expansion:
        misfit = Misfit(np.zeros(len(points)), np.zeros((len(points), len(self.counts))))
        pulls, jacobians = [], []
        for part, (predicted, y, jacobian) in self._linearise(points, None, rough):
            noise, residuals = (
                part.term.noise,
                self._add_misfit(part, predicted, y, misfit, squares),
            )
            if residuals is not None and (noise.additive or not noise.least_squares):
                pull, rows = residuals, noise.whiten(jacobian)
            else:
                pull, rows = noise.pull(predicted, y, jacobian)
            pulls.append(pull)
            jacobians.append(rows)
        return Expansion(misfit, _join(pulls), self._scatter(jacobians))

    def log_density(self, points: Array, levels: Array) -> Array:
        """`(k,)`, up to a constant, and -inf where the model fails. `levels` is `(k, g)`."""
        return self._log_density(self.misfit(points), levels)

    def gradient(self, points: Array, levels: Array, rough: bool = False) -> tuple[Array, Array]:
        """`log_density`, and its gradient in the parameters and then the levels, `(k, n + g)`."""
        misfit, pulls, jacobian = self.expand(points, rough=rough)
        slope = -np.vecdot(jacobian, (pulls * self.weights(levels) ** 2)[:, None])
        level_slope = (misfit.squares / levels**2 - self.counts) / levels
        return self._log_density(misfit, levels), np.concatenate([slope, level_slope], axis=1)

    def _log_density(self, misfit: Misfit, levels: Array) -> Array:
        total = -misfit.known
        if levels.size:
            total -= (0.5 * misfit.squares / levels**2 + self.counts * np.log(levels)).sum(axis=1)
        return np.fmax(total, -np.inf)

    def pointwise(self, points: Array, levels: Array) -> Array:
        """The log density of each value, given those before it if they are correlated: `(k, m)`."""
        terms = []
        for part, (predicted, y) in self._compare(points, None):
            noise = part.term.noise
            terms.append(noise.log_terms(predicted, y))
            if noise.levels:
                scale = noise.scale(levels[:, part.levels])
                squares = noise.residuals(predicted, y) ** 2
                terms[-1] += squares * (1 - scale**-2) / 2 - np.log(scale)
        return _join(terms)

    def weights(self, levels: Array) -> Array:
        """The factor that takes residuals to units of the `levels`: `(..., g)` to `(..., m)`."""
        if len(self.counts) == 1 and self.counts[0] == self.size:
            return 1 / levels
        padded = np.concatenate([1 / levels, np.ones((*levels.shape[:-1], 1))], axis=-1)
        return padded[..., self.groups] if len(self.counts) else padded

    def expected(self, point: Array) -> Array:
        """The data without their noise, `(d,)`."""
        return _join([part.term.expected(point[part.columns]) for part in self.parts])

    def simulate(self, expected: Array, levels: Array, rng: np.random.Generator) -> Array:
        """A data set about `expected`, `(d,)`, for each row of `levels`: `(k, d)`."""
        tiled = np.broadcast_to(expected, (len(levels), len(expected)))
        samples = [
            p.term.dataset.simulate(tiled[:, p.data], levels[:, p.levels], rng) for p in self.parts
        ]
        return _join(samples)

    @property
    def noise_mean(self) -> Array:
        """The mean of the data minus `expected`, `(d,)`. `residuals` subtracts it."""
        return _join([part.term.noise_mean for part in self.parts])

    def _own(self, part: Part, points: Array) -> Array:
        return points if len(self.parts) == 1 else points[:, part.columns]

    def _compare(
        self, points: Array, data: Array | None
    ) -> Iterator[tuple[Part, tuple[Array, Array]]]:
        data = self.data if data is None else data
        for part in self.parts:
            yield part, part.term.compare(self._own(part, points), data[..., part.data])

    def _linearise(
        self, points: Array, data: Array | None, rough: bool
    ) -> Iterator[tuple[Part, tuple[Array, Array, Array]]]:
        data = self.data if data is None else data
        for part in self.parts:
            yield part, part.term.linearise(self._own(part, points), data[..., part.data], rough)

    def _add_misfit(
        self, part: Part, predicted: Array, y: Array, misfit: Misfit, squares: bool
    ) -> Array | None:
        """Add a part's share in place. Returns the residuals, if it is a sum of their squares."""
        noise, (known, sums) = part.term.noise, misfit
        if not (noise.least_squares or squares):
            known -= noise.log_terms(predicted, y).sum(axis=1)
            return None
        residuals = noise.residuals(predicted, y)
        if not noise.levels:
            known += 0.5 * np.vecdot(residuals, residuals)
        for i, level in enumerate(part.levels):
            own = residuals if len(part.levels) == 1 else residuals[:, noise.groups == i]
            sums[:, level] += np.vecdot(own, own)
        return residuals

    def _scatter(self, jacobians: list[Array]) -> Array:
        if len(jacobians) == 1:
            return jacobians[0]
        whole = np.zeros((len(jacobians[0]), len(self.parameters.names), self.size))
        for part, jacobian in zip(self.parts, jacobians, strict=True):
            whole[:, part.columns, part.rows] = jacobian
        return whole


def _join(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)
