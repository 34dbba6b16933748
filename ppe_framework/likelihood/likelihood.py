"""The likelihood of a whole problem, for a batch of points.

Throughout, k counts points, n the free parameters of the model and then of the noise, g the
estimated noise levels, and m the residuals. Residuals are whitened with every level at 1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.likelihood.adjusted import AdjustedTerm
from ppe_framework.likelihood.base import BaseLikelihood
from ppe_framework.likelihood.log_terms import DensityTerm
from ppe_framework.likelihood.sample_terms import EventTerm, SampleTerm
from ppe_framework.likelihood.scores import at, gaussian_scores, general_scores
from ppe_framework.likelihood.terms import Term
from ppe_framework.noise.base import LEVEL, Noise, scale_of
from ppe_framework.noise.covariances import Diagonal
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.noise.wrapping import Frozen
from ppe_framework.problem.events import EventNoise
from ppe_framework.problem.levels import Level
from ppe_framework.problem.log_likelihoods import LogTerms
from ppe_framework.problem.samples import SampleNoise
from ppe_framework.problem.statement import Problem, assembled
from ppe_framework.problem.x_errors import written_out

LARGE = 20_000  # residuals
MANY = 2000  # residuals, which show even a slight bias as a pattern
MISFIT_VALUES, JACOBIAN_VALUES = 48_000, 200_000  # held at once, for each data set
INSIDE = 1e-10  # the share of its start by which a noise's parameter keeps off an open end
THINNED = 500  # values, and more with more parameters
TERMS: dict[type, type[Term]] = {
    LogTerms: DensityTerm,
    SampleNoise: SampleTerm,
    EventNoise: EventTerm,
}


@dataclass(frozen=True)
class Part:
    """A term, and where its model's parameters, its levels, residuals and data stand in the whole.

    `own` is where its noise's parameters do.
    """

    term: Term
    columns: Array
    levels: Array
    rows: slice
    data: slice
    own: Array

    def noise(self, points: Array) -> Noise:
        """The term's, at `points`, `(..., n)`."""
        return at(self.term.noise, points[..., self.own]) if len(self.own) else self.term.noise

    @cached_property
    def along_x(self) -> Array:
        """The order of its residuals in x, if there is one predictor, and else as they stand."""
        predictors = [*self.term.dataset.predictors.values()]
        if len(predictors) == 1 and len(x := predictors[0]) == self.term.size:
            return np.argsort(x) if (x[1:] < x[:-1]).any() else np.arange(len(x))
        return np.arange(self.term.size)


class Misfit(NamedTuple):
    """Minus the log likelihood of the values with `known` noise, `(k,)`, up to a constant, and
    the sum of `squares` under each level, `(k, g)`.
    """

    known: Array
    squares: Array


class Expansion(NamedTuple):
    """`misfit`, with r, `(k, m)`, and J, `(k, n, m)`, such that J r is its gradient at level 1.

    Where the noise has parameters, or widths that follow the prediction, there is an `extra` like
    J, which no level scales. Its sum adds to the gradient, and its squares to the curvature.
    """

    misfit: Misfit
    pulls: Array
    jacobian: Array
    extra: Array | None


class Likelihood(BaseLikelihood):
    """Residuals, densities and simulated data. It counts what it spends.

    Attributes:
        data: the observed values, `(d,)`; d is m, plus the values of x that have errors.
        groups: each residual's level, `(m,)`, and -1 where the noise is known.
        limits: `(2, n)`, the parameters' support, just inside any open end.
        supports: `(2, n)`, the open range of each of the noise's parameters, and no limit else.
        exponents: `(n,)`, the power of each that the noise's width is proportional to, or 0.
        expects_pattern: whether it stands for one whose noise drifts, or cuts values off.
        counts: how many residuals each level has, `(g,)`.
        is_bare: whether a model gives a likelihood alone. Points at which it is the same need not
            be twins, and it can be level where the data tell much.
    """

    def __init__(
        self,
        problem: Problem,
        budget: Budget | None = None,
        terms: Sequence[Term] = (),
        expects_pattern: bool = False,
    ) -> None:
        if problem.grouping:
            raise UnsupportedError("This needs a problem without groups.")
        budget, parameters = budget or Budget(), problem.parameters
        level_names = [level.name for level in problem.levels]
        self.parts: list[Part] = []
        size = data_size = 0
        for i, dataset in enumerate(written_out(problem.datasets)):
            columns = parameters.indices(dataset.layout.names)
            kind = AdjustedTerm if dataset.x_noise else TERMS.get(type(dataset.noise), Term)
            start, lower, upper = (
                one[columns] for one in (parameters.start, parameters.lower, parameters.upper)
            )
            term = terms[i] if terms else kind(dataset, start, lower, upper, budget)
            levels = np.array([level_names.index(name) for name in term.noise.levels], dtype=int)
            rows = slice(size, size + term.size)
            data = slice(data_size, data_size + len(term.data))
            self.parts.append(
                Part(term, columns, levels, rows, data, parameters.indices(dataset.noise_names))
            )
            size, data_size = rows.stop, data.stop
        super().__init__(problem, budget, [part.term.noise for part in self.parts], size)
        few = [one for one in self.parts if one.term.size < len(one.columns)]
        if len(self.parts) > 1 and not all(one.term.has_residuals for one in few):
            raise UnsupportedError("In a joint fit, a sample needs as many values as parameters.")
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
        self._least = np.inf
        self.limits = np.array([parameters.lower, parameters.upper])
        self._subsample: Likelihood | None = None
        self.is_least_squares = all(noise.least_squares for noise in self.noises)
        self.is_reweighted = any(noise.reweighted for noise in self.noises)
        self.has_residuals = all(part.term.has_residuals for part in self.parts)
        self.is_curve = all(part.term.is_curve for part in self.parts)
        self.is_bare = any(part.term.is_bare for part in self.parts)
        self.expects_pattern = expects_pattern
        self.supports = np.full(self.limits.shape, [[-np.inf], [np.inf]])
        self.exponents = np.zeros(len(self.lowest))
        for part in self.parts:
            for j, one in zip(part.own, part.term.noise.parameters, strict=True):
                self.supports[:, j], self.exponents[j] = (one.low, one.high), one.exponent
                margins = [INSIDE * abs(end or one.start - end) for end in (one.low, one.high)]
                inside = self.supports[:, j] + np.nan_to_num(margins, posinf=0) * [1, -1]
                self.limits[:, j] = self.limits[:, j].clip(*inside)
        self.limits.flags.writeable = False

    @property
    def count(self) -> int:
        """For events it is not the number of residuals."""
        return sum(len(part.term.dataset.sample) for part in self.parts)

    def rough(self) -> "Likelihood":
        """In the model's parameters alone, with fixed, rough weights for any noise that changes
        its own. Levels make up for their size.
        """
        noises, levels = list(self.noises), {level.name: level for level in self.problem.levels}
        for i, (part, noise) in enumerate(zip(self.parts, self.noises, strict=True)):
            if noise.reweighted:
                y, name = part.term.data, f"{LEVEL}[rough {i}]"
                weights, levels[name] = Diagonal(_rough_widths(part)), Level(name)
                noises[i] = GaussianNoise(weights, y - noise.observed(y) + noise.mean, (name,))
        used = [level for name, level in levels.items() if any(name in n.levels for n in noises)]
        expects_pattern = any(
            noise.reweighted and (noise.correlated or not (noise.additive or noise.finite_variance))
            for noise in self.noises
        )
        return self._with_noises(noises, tuple(used), expects_pattern)

    def frozen(self, point: Array) -> "Likelihood":
        """In the model's parameters alone, with the weights that the noise has at `point`."""
        noises = [
            Frozen(part.noise(point), part.term.expected(point[part.columns]))
            if noise.reweighted
            else noise
            for part, noise in zip(self.parts, self.noises, strict=True)
        ]
        return self._with_noises(noises, self.problem.levels)

    def _with_noises(
        self, noises: Sequence[Noise], levels: tuple[Level, ...], expects_pattern: bool = False
    ) -> "Likelihood":
        terms = [
            part.term if noise is part.term.noise else part.term.with_noise(noise)
            for part, noise in zip(self.parts, noises, strict=True)
        ]
        datasets = tuple(term.dataset for term in terms)
        problem = assembled(datasets, self.parameters.of_model(), levels)
        return Likelihood(problem, self.budget, terms, expects_pattern)

    @property
    def evaluations(self) -> int:
        own = max(part.term.evaluator.evaluations for part in self.parts)
        return own + (self._subsample.evaluations if self._subsample else 0)

    @property
    def failures(self) -> int:
        return max(part.term.evaluator.failures for part in self.parts)

    @property
    def last_failure(self) -> str:
        failure = max(part.term.evaluator.plain.failure for part in self.parts)
        return failure and f"It last raised {failure[:200]}"

    @property
    def is_batched(self) -> bool:
        return all(part.term.evaluator.batched for part in self.parts)

    @property
    def is_cost_known(self) -> bool:
        return all(part.term.evaluator.stacks for part in self.parts)

    @property
    def cost(self) -> float:
        return sum(part.term.cost for part in self.parts)

    @property
    def derivative_errors(self) -> Array:
        """The relative error of each column of the Jacobian, `(n,)`."""
        errors = 1e-9 * self.parameters.of_noise
        for part in self.parts:
            errors[part.columns] = np.maximum(errors[part.columns], part.term.errors)
        return errors

    @cached_property
    def subsample(self) -> "Likelihood | None":
        """One with nearly the same optima, on which a search costs little: that of a share of
        large data, or with x taken as exact.
        """
        dataset, levels = self.problem.datasets[0], self.problem.levels
        count = THINNED + 50 * len(self.parameters.names)
        start = self.parameters.start[: self.parameters.model_size]
        if len(self.parts) > 1 or self.budget.evaluations < np.inf:
            return None
        if dataset.x_noise and not self.is_reweighted:
            dataset, levels = dataset.with_exact_x(), (Level(LEVEL),)
        elif self.size < 8 * count or not (some := dataset.thinned(count, start)):
            return None
        else:
            dataset = some
        problem = assembled((dataset,), self.parameters, levels)
        self._subsample = Likelihood(problem, self.budget, expects_pattern=self.expects_pattern)
        return self._subsample

    def linear_parameters(self, point: Array) -> Array:
        """Which parameters enter the predictions linearly, all at once, `(n,)`."""
        linear = ~self.parameters.of_noise
        for part in self.parts:
            linear[part.columns] &= part.term.linear_parameters(point[part.columns])
            linear[part.own] = False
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
        return _join([p.noise(points).residuals(*pair) for p, pair in self._compare(points, data)])

    def linearise(
        self, points: Array, data: Array | None = None, *, rough: bool = False
    ) -> tuple[Array, Array]:
        """The residuals and their Jacobian, `(k, n, m)`. `rough` is good to about 7 digits.

        The weights are held, so the noise's parameters have rows of zeros.
        """
        residuals, jacobians = [], []
        for part, (predicted, y, jacobian) in self._linearise(points, data, rough):
            noise = part.noise(points)
            residuals.append(noise.residuals(predicted, y))
            jacobians.append(noise.residual_jacobian(predicted, y, jacobian))
        return _join(residuals), self._scatter(jacobians)

    def information(self, point: Array) -> Array:
        """The weighted Jacobian J, `(..., n, m)`, such that V_a is the inverse of J J'."""
        points, each = np.atleast_2d(point), []
        for part in self.parts:
            own = part.term.information(self._own(part, points), part.noise(point))
            missing = (part.term.size - own.shape[2]) * (len(self.parts) > 1)
            each.append(np.pad(own, [(0, 0), (0, 0), (0, missing)]) if missing else own)
        rows = self._scatter(each)
        return rows[0] if point.ndim == 1 else rows

    def deviations(self, points: Array) -> tuple[Array, Array]:
        """As `linearise`, but linear in the predictions whatever the noise is."""
        deviations, jacobians = [], []
        for part, (predicted, y, jacobian) in self._linearise(points, None, True):
            noise = part.noise(points)
            deviations.append(_deviations(noise, predicted, y))
            jacobians.append(noise.whiten(jacobian.swapaxes(0, 1)).swapaxes(0, 1))
        return _join(deviations), self._scatter(jacobians)

    def deviations_alone(self, points: Array) -> Array:
        pairs = self._compare(points, None)
        return _join([_deviations(part.noise(points), *pair) for part, pair in pairs])

    def misfit(self, points: Array, *, squares: bool = False) -> Misfit:
        """`squares` treats all noise as Gaussian."""
        known, sums = np.zeros(len(points)), np.zeros((len(points), len(self.counts)))
        for rows in chunks(len(points), self.size, MISFIT_VALUES * len(self.parts)):
            for part, (predicted, y) in self._compare(points[rows], None):
                noise, share = part.noise(points[rows]), Misfit(known[rows], sums[rows])
                self._add_misfit(part, noise, predicted, y, share, squares)
        return Misfit(known, sums)

    def expand(
        self, points: Array, *, squares: bool = False, rough: bool = False, curved: bool = True
    ) -> Expansion:
        """Unless it is `curved`, it need give only the gradient."""
        misfit = Misfit(np.zeros(len(points)), np.zeros((len(points), len(self.counts))))
        pulls, jacobians, extras = [], [], []
        for part, (predicted, y, jacobian) in self._linearise(points, None, rough):
            noise, extra = part.noise(points), None
            if noise.reweighted and not squares:
                scores = (gaussian_scores if part.term.is_gaussian else general_scores)(
                    part.term.noise, points[:, part.own], predicted, y, jacobian
                )
                misfit.known[:] += scores.terms.sum(axis=1)
                if scores.residuals is not None:
                    self._add_squares(part, scores.residuals, misfit)
                pull, rows, extra = scores.pulls, scores.rows, scores.extra
            else:
                residuals = self._add_misfit(part, noise, predicted, y, misfit, squares)
                if residuals is not None and (noise.additive or not noise.least_squares):
                    pull, rows = residuals, noise.residual_jacobian(predicted, y, jacobian)
                else:
                    pieces = predicted, y, jacobian
                    pull, rows = part.term.pull(self._own(part, points), pieces, noise, curved)
            pulls.append(pull)
            jacobians.append(rows)
            extras.append(extra)
        whole = self._scatter(extras) if self.is_reweighted and not squares else None
        return Expansion(misfit, _join(pulls), self._scatter(jacobians), whole)

    def curvature_rows(self, pulls: Array, rows: Array, extra: Array, is_free: Array) -> Array:
        """An `Expansion`'s, once weighted by the levels, as one J with J J' the curvature.

        What all the widths under a level do together, it makes up for if it `is_free`, `(k, g)`.
        """
        before = np.vecdot(rows, rows) + np.vecdot(extra, extra)
        for level, count in enumerate(self.counts):
            own = self.groups == level
            common = (extra @ own / count * is_free[:, level, None])[..., None] * own
            rows, extra = rows + common * pulls[:, None], extra - common
        whole = np.concatenate([rows, extra], axis=-1)
        whole[np.vecdot(whole, whole) < 1e-14 * before] = 0  # what is left of it is rounding
        return whole

    def log_density(self, points: Array, levels: Array) -> Array:
        """`(k,)`, up to a constant, and -inf where the model fails. `levels` is `(k, g)`."""
        return self._log_density(self.misfit(points), levels)

    def gradient(self, points: Array, levels: Array, rough: bool = False) -> tuple[Array, Array]:
        """`log_density`, and its gradient in the parameters and then the levels, `(k, n + g)`."""
        expansion = self.expand(points, rough=rough, curved=False)
        misfit, slope = expansion.misfit, -self.slope(expansion, levels)
        level_slope = (misfit.squares / levels**2 - self.counts) / levels
        return self._log_density(misfit, levels), np.concatenate([slope, level_slope], axis=1)

    def slope(self, expansion: Expansion, levels: Array) -> Array:
        """The gradient of minus the log density in the parameters, `(k, n)`."""
        slope = np.vecdot(
            expansion.jacobian, (expansion.pulls * self.weights(levels) ** 2)[:, None]
        )
        return slope if expansion.extra is None else slope + expansion.extra.sum(axis=2)

    def _log_density(self, misfit: Misfit, levels: Array) -> Array:
        total = -misfit.known
        if levels.size:
            total -= (0.5 * misfit.squares / levels**2 + self.counts * np.log(levels)).sum(axis=1)
        return np.fmax(total, -np.inf)

    def pointwise(self, points: Array, levels: Array) -> Array:
        """The log density of each value, given those before it if they are correlated: `(k, m)`."""
        terms = []
        for part, (predicted, y) in self._compare(points, None):
            noise = part.noise(points)
            terms.append(noise.log_density(predicted, y, scale_of(noise, levels[:, part.levels])))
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

    def vanished(self, point: Array) -> Array:
        """Which predictions lie on an end of what their noise allows, `(m,)`."""
        predicted = (
            part.term.expected(point[part.columns])[: part.term.size] for part in self.parts
        )
        return _join(
            [noise.vanished(own) for noise, own in zip(self.noises, predicted, strict=True)]
        )

    def simulate(self, expected: Array, noise: Array, rng: np.random.Generator) -> Array:
        """A data set about `expected`, `(d,)`, for each row of `noise`: `(k, d)`.

        A row holds the noise's parameters, if it has any, and then the levels.
        """
        if any((part.own < self.parameters.model_size).any() for part in self.parts):
            raise UnsupportedError(
                'Refits need noise that shares no parameter with the model. Use "auto" or "ml".'
            )
        tiled = np.broadcast_to(expected, (len(noise), len(expected)))
        names = self.problem.names[self.parameters.model_size :]
        values = dict(zip(names, noise.T[..., None], strict=True))
        return _join([p.term.dataset.simulate(tiled[:, p.data], values, rng) for p in self.parts])

    @property
    def noise_mean(self) -> Array:
        """The mean of the data minus `expected`, `(d,)`. `residuals` subtracts it."""
        return _join([part.term.noise_mean for part in self.parts])

    def _own(self, part: Part, points: Array) -> Array:
        return points if len(self.parts) == 1 and not len(part.own) else points[:, part.columns]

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
        self, part: Part, noise: Noise, predicted: Array, y: Array, misfit: Misfit, squares: bool
    ) -> Array | None:
        """Add a part's share in place. Returns the residuals, if it has a sum of their squares."""
        if not (noise.least_squares or (squares and part.term.has_residuals)):
            if (widths := noise.log_widths(predicted)) is None:
                misfit.known[:] -= noise.log_terms(predicted, y).sum(axis=1)
                return None
            misfit.known[:] += np.broadcast_to(widths, predicted.shape).sum(axis=1)
        residuals = noise.residuals(predicted, y)
        self._add_squares(part, residuals, misfit)
        return residuals

    def _add_squares(self, part: Part, residuals: Array, misfit: Misfit) -> None:
        if not len(part.levels):
            misfit.known[:] += 0.5 * np.vecdot(residuals, residuals)
        for i, level in enumerate(part.levels):
            own = residuals if len(part.levels) == 1 else residuals[:, part.term.noise.groups == i]
            misfit.squares[:, level] += np.vecdot(own, own)

    def _scatter(self, jacobians: Sequence[Array | None]) -> Array:
        """Each part's rows, for its model's parameters and perhaps its noise's, in one array."""
        size, first = len(self.parameters.names), next(j for j in jacobians if j is not None)
        if len(jacobians) == 1 and first.shape[1] == size:
            return first
        whole = np.zeros((len(first), size, self.size))
        for part, jacobian in zip(self.parts, jacobians, strict=True):
            if jacobian is not None:
                own = jacobian[:, len(part.columns) :]
                whole[:, part.columns, part.rows] = jacobian[:, : len(part.columns)]
                whole[:, part.own[: own.shape[1]], part.rows] += own  # the model may have them too
        return whole


def _rough_widths(part: Part) -> Array:
    """A width that follows its own y favours low values, and in large data that bias looks like
    a false optimum. So those take their neighbours', within a factor of two.
    """
    widths = np.full(len(part.term.data), part.term.noise.sigma, dtype=float)
    if len(widths) == part.term.size >= MANY and not part.term.noise.additive:
        own = widths[part.along_x]
        padded = np.pad(own, 1, mode="reflect")
        widths[part.along_x] = ((padded[:-2] + padded[2:]) / 2).clip(own / 2, 2 * own)
    return widths


def _deviations(noise: Noise, predicted: Array, y: Array) -> Array:
    return noise.whiten(predicted - noise.observed(y) + noise.mean)


def _join(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)
