"""A fit's residuals as series that are white Gaussian noise, if the model and noise are right.

A series is what shares a data set, a column of y and a noise level.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtri, ndtri_exp

from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.likelihood import Likelihood, Part
from ppe_framework.noise.base import Noise, scale_of
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.residual_statistics import Residuals
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.levels import MOST_COLUMNS

LEAST_DOF = 2.5  # with fewer, residuals can show no pattern
SEED, SEEDS = 20_240_917, 1009  # of the draws that break ties, which the data choose among
LARGE_COUNT = (
    4  # above this variance a deviance residual, far quicker than a tail, is biased by < 0.1
)
LOG_ROUNDING = -36.0  # a tail beyond this is lost in 1 - cdf
NOISE_FREE = 1e-6  # of the curve's range: what single precision or an integrator leaves
OWN = 0.55  # a series that sets more of a direction than this has it fitted to itself alone


class ResidualSeries(NamedTuple):
    """`rows` picks its values from `observations`; `signal` and each of `predictors` match them.

    `level` is -1 where no level is estimated. Only a message reads the data themselves, so a batch
    of series can do with the `observations` of any one.
    """

    name: str
    residuals: Residuals
    signal: Array
    predictors: dict[str, Array]
    level: int
    noise: Noise
    observations: Observations
    rows: Array | slice
    has_x_noise: bool = False
    dataset: Dataset | None = None

    @property
    def is_stated(self) -> bool:
        return not (self.noise.levels or self.noise.parameters)

    @property
    def y(self) -> Array:
        return self.observations.values[self.rows]

    @property
    def has_mean_count(self) -> bool:
        """Whether the model is on the scale of y, and not a probability."""
        return np.array_equal(self.noise.observed(y := self.observations.values), y)

    @property
    def may_be_counts(self) -> bool:
        return self.noise.additive and bool((self.y == np.abs(self.y.round())).all())

    def place(self, index: int) -> str:
        return self.observations.place(np.arange(self.observations.size)[self.rows][index])

    def whereabouts(self, index: int) -> str:
        """A value's x and its label in a table's index, by which one finds it in the data."""
        if not (dataset := self.dataset):
            return ""
        observations, labels = self.observations, self.observations.row_labels
        position = np.flatnonzero(observations.kept)[self.rows][index]
        row = np.searchsorted(observations.sizes.cumsum(), position, "right")
        columns = islice(dataset.predictors.items(), 3)
        parts = [f"{dataset.captions.of_column(name).title} = {x[row]:g}" for name, x in columns]
        if labels is not None and [*labels[: row + 1]] != [*range(row + 1)]:
            parts.append(f"index label {labels.tolist()[row]!r}")
        return ", ".join(parts)


class NormalScores(NamedTuple):
    """A data set's normal scores, `(m,)`, and their Jacobian, `(n, m)`, or no rows of it."""

    values: Array
    jacobian: Array
    signal: Array
    predictors: dict[str, Array]


def residual_series(likelihood: Likelihood, best: Local) -> Iterator[ResidualSeries]:
    """Those that have enough freedom and noise to be tested."""
    spread = None
    for index, part in enumerate(likelihood.parts):
        scores = normal_scores(part, best)
        if scores is None:
            continue
        observations, noise = part.term.dataset.observations, part.term.noise
        y, stated = noise.observed(observations.values), not (noise.levels or noise.parameters)
        for names, rows, level in _splits(likelihood, part):
            z, jacobian, signal = scores.values[rows], scores.jacobian[:, rows], scores.signal[rows]
            if len(z) <= LEAST_DOF or is_noise_free(y[rows], signal):
                continue
            if not len(jacobian):
                fitted, used = jacobian, len(part.columns)
            elif len(z) == likelihood.size:
                fitted, used = _span(jacobian), len(jacobian)
            else:
                spread = covariance_root(best.root) if spread is None else spread
                fitted, used = own_span(upper_root(spread[part.columns].T) @ jacobian)
            residuals = projected(z, fitted, used, stated)
            if residuals.dof >= LEAST_DOF and 0 < residuals.total < np.inf:
                name = ", ".join([f"data set {index}"] * (len(likelihood.parts) > 1) + names)
                predictors = {axis: x[rows] for axis, x in scores.predictors.items()}
                source = (
                    noise,
                    observations,
                    rows,
                    bool(part.term.dataset.x_noise),
                    part.term.dataset,
                )
                yield ResidualSeries(name, residuals, signal, predictors, level, *source)


def projected(z: Array, fitted: Array, used: Any, stated: bool) -> Residuals:
    """The scores z without their part along `fitted`. The fit has `used` some of their freedom."""
    if fitted.size:
        z = z - np.einsum("...i,...im->...m", np.vecdot(fitted, z[..., None, :]), fitted)
    dof = z.shape[-1] - used
    return Residuals(z, fitted, dof, np.maximum(np.vecdot(z, z), stated * dof / 2))


def is_short(count: int, size: int) -> bool:
    """Whether it matters what a fit of `size` parameters takes out of `count` values. That moves a
    statistic by about `size` / sqrt(`count`) of its standard deviation.
    """
    return count < max(300, 25 * size**2)


def normal_scores(part: Part, best: Local) -> NormalScores | None:
    """None for noise that has no cdf."""
    term, noise, point = part.term, part.noise(best.points), best.points[part.columns]
    if is_short(term.size, len(point)):
        predicted, y, jacobian = term.linearise(point[None], term.data, True)
        jacobian = noise.information(predicted, jacobian)[0]
    else:
        (predicted, y), jacobian = term.compare(point[None], term.data), np.empty((0, term.size))
    scale = scale_of(noise, best.levels[part.levels])
    if (values := quantile_residuals(noise, predicted, y, scale)) is None:
        return None
    return NormalScores(values[0], jacobian / scale, *_curve(part, point, predicted[0]))


def are_gaussian(noise: Noise, predicted: Array) -> Array:
    """For which rows of `predicted` the noise's own residuals will do as normal scores."""
    if noise.least_squares and noise.discrete:
        is_large = count_variances(noise, predicted).min(axis=1) > LARGE_COUNT
        return is_large & is_short(predicted.shape[1], 0)
    return np.full(len(predicted), noise.least_squares or noise.log_widths(predicted) is not None)


def count_variances(noise: Noise, predicted: Array) -> Array:
    return noise.variance(predicted) / noise.observed(np.ones(predicted.shape[1])) ** 2


def quantile_residuals(noise: Noise, predicted: Array, y: Array, scale: Any) -> Array | None:
    """Dunn and Smyth's (1996), `(k, m)`: standard Gaussian if the model and the noise are right.

    A count or a censored value gets a random place in its own range, but never an extreme one.
    """
    count = predicted.shape[1]
    if are_gaussian(noise, predicted).all():
        return noise.residuals(predicted, y) / scale
    if not (tails := noise.log_tails(predicted, y, scale)):
        return None
    below, share, y = np.exp(tails[0]), 0.5 / count, np.broadcast_to(y, predicted.shape)
    if (own := below + np.expm1(tails[1])).max() > 1e-9:
        # With one seed for all data, a design could fail every time on its random numbers alone.
        seeds = np.vecdot(y > y.mean(axis=1, keepdims=True), np.arange(count)) % SEEDS
        draws = np.random.default_rng(SEED).random(count + SEEDS)
        below -= own * draws[seeds[:, None] + np.arange(count)]
    scores, least = ndtri(below.clip(share, 1 - share)), np.minimum(*tails)
    far = least < math.log(share)
    if not far.any() or noise.edges is not None:  # a fit presses some values against an edge
        return scores
    sizes = -ndtri_exp(np.where(least[far] > -np.inf, least[far], LOG_ROUNDING))
    if not noise.finite_variance:  # tails this heavy already give an outlier little weight
        is_light = np.abs(noise.residuals(predicted, y)[far]) < 1.4 * sizes
        sizes = np.where(is_light, sizes, np.abs(scores[far]))
    scores[far] = np.copysign(sizes, scores[far])
    return scores


def _curve(part: Part, point: Array, predicted: Array) -> tuple[Array, dict[str, Array]]:
    """The model's values, and the predictors with an entry for each of them."""
    dataset, size = part.term.dataset, part.term.size
    observations, predictors = dataset.observations, dataset.predictors
    if dataset.inputs:
        predicted, inputs = np.split(part.term.expected(point), [size])
        # An observed x shares its error with the residual, unless it is a setting that repeats.
        for name, x in replace(dataset, x=dataset.inputs.unflatten(inputs)).predictors.items():
            if 2 * len(np.unique(predictors[name])) > len(x):
                predictors[name] = x
    if size != len(observations.sizes) or not observations.complete:
        predictors = {
            name: x.repeat(observations.sizes)[observations.kept] for name, x in predictors.items()
        }
    return predicted, predictors


def _splits(likelihood: Likelihood, part: Part) -> Iterator[tuple[list[str], Array | slice, int]]:
    """What to call each series of a data set, its rows, and its level."""
    observations, levels = part.term.dataset.observations, likelihood.groups[part.rows]
    width, parts = interleaved(observations), 1 + observations.is_complex
    for offset in range(width):
        names = [f"column {offset // parts}"] * (width > parts)
        names += [("the real part", "the imaginary part")[offset % 2]] * (parts > 1)
        rows: Array | slice = slice(offset, None, width)
        if not observations.complete:
            rows = (observations.kept.nonzero()[0] % width == offset).nonzero()[0]
        own = np.unique(levels[rows]) if len(part.levels) > 1 else levels[:1]
        for level in own.tolist():
            if len(own) == 1:
                yield names, rows, level
            else:
                group = f"the group of {likelihood.problem.levels[level].name}"
                yield [*names, group], np.arange(len(levels))[rows][levels[rows] == level], level


def interleaved(observations: Observations) -> int:
    """How many series take turns among the values: columns of y, and parts of complex numbers."""
    shape = observations.shape
    columns = shape[1] if len(shape) == 2 and shape[1] <= MOST_COLUMNS else 1
    return columns * (1 + observations.is_complex)


def is_noise_free(y: Array, signal: Array) -> Array:
    some = signal[..., :: y.shape[-1] // 1000 + 1]
    low, high = some.min(axis=-1), some.max(axis=-1)
    limit = NOISE_FREE * (high - low) + 1e-13 * np.maximum(high, -low)
    may_be = abs(y[..., 0] - signal[..., 0]) <= limit
    return np.abs(y - signal).max(axis=-1) <= limit if may_be.any() else may_be


def _span(jacobian: Array) -> Array:
    """Orthonormal rows that span those of `jacobian`."""
    if len(jacobian) > jacobian.shape[1]:
        return np.eye(jacobian.shape[1])
    return lapack.dorgqr(*lapack.dgeqrf(jacobian.T)[:2])[0].T


def own_span(whitened: Array) -> tuple[Array, Any]:
    """The directions that a series sets by itself, and all the freedom that the fit takes from it,
    given its part of an orthonormal basis of the Jacobian, `(..., n, m)`.

    A direction that it shares with others stays in, and shows if they disagree.
    """
    if not np.isfinite(whitened).all():
        return whitened[..., :0, :], whitened.shape[-1]
    _, singular, axes = np.linalg.svd(whitened, full_matrices=False)
    own = singular**2 > OWN
    return axes * own[..., None], np.where(own, 1, singular**2).sum(axis=-1)
