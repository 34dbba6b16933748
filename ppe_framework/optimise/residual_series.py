"""A fit's residuals as series that are white Gaussian noise, if the model and noise are right.

A series is what shares a data set, a column of y and a noise level.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtri, ndtri_exp

from ppe_framework.base.linear_algebra import covariance_root, upper_root
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.likelihood import Likelihood, Part
from ppe_framework.noise.base import Noise
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.residual_statistics import Residuals
from ppe_framework.problem.levels import MOST_COLUMNS

LEAST_DOF = 2.5
SEED = 20_240_917
LOG_ROUNDING = -36.0  # a tail beyond this is lost in 1 - cdf
NOISE_FREE = 1e-6  # of the curve's range: what single precision or an integrator leaves
OWN = 0.55  # a series that sets more of a direction than this has it fitted to itself alone


@dataclass(frozen=True)
class Series:
    """`rows` picks its values from `observations`; `signal` and each of `predictors` match them.

    `level` is -1 where no level is estimated, and `stated` says that nothing about the noise is.
    """

    name: str
    residuals: Residuals
    signal: Array
    predictors: dict[str, Array]
    observations: Observations
    rows: Array | slice
    level: int
    stated: bool
    discrete: bool

    def place(self, index: int) -> str:
        return self.observations.place(np.arange(self.observations.size)[self.rows][index])


class Scores(NamedTuple):
    """A data set's normal scores, `(m,)`, and their Jacobian, `(n, m)`, or no rows of it."""

    values: Array
    jacobian: Array
    signal: Array
    predictors: dict[str, Array]


def residual_series(likelihood: Likelihood, best: Local) -> Iterator[Series]:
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
            if len(z) <= LEAST_DOF or _is_noise_free(y[rows], signal):
                continue
            if not len(jacobian):
                fitted, used = jacobian, float(len(part.columns))
            elif len(z) == likelihood.size:
                fitted, used = _span(jacobian), len(jacobian)
            else:
                spread = covariance_root(best.root) if spread is None else spread
                fitted, used = _own_span(jacobian, upper_root(spread[part.columns].T).T)
            z, dof = z - (fitted @ z) @ fitted if len(fitted) else z, len(z) - used
            total = max(float(z @ z), stated * dof / 2)
            if dof >= LEAST_DOF and 0 < total < np.inf:
                yield Series(
                    ", ".join([f"data set {index}"] * (len(likelihood.parts) > 1) + names),
                    Residuals(z, fitted, dof, total),
                    signal,
                    {name: x[rows] for name, x in scores.predictors.items()},
                    observations,
                    rows,
                    level,
                    stated,
                    noise.discrete,
                )


def normal_scores(part: Part, best: Local) -> Scores | None:
    """None for noise that has no cdf."""
    term, noise, point = part.term, part.noise(best.points), best.points[part.columns]
    # What the fit takes out moves a statistic by about n / sqrt(m) of its standard deviation.
    if term.size < max(300, 25 * len(point) ** 2):
        predicted, y, jacobian = term.linearise(point[None], term.data, True)
        jacobian = noise.information(predicted, jacobian)[0]
    else:
        (predicted, y), jacobian = term.compare(point[None], term.data), np.empty((0, term.size))
    scale = noise.scale(best.levels[part.levels])
    if (noise.least_squares and not noise.discrete) or noise.log_widths(predicted) is not None:
        values = noise.residuals(predicted, y)[0] / scale
    elif tails := noise.log_tails(predicted, y, scale):
        values = _from_tails(noise, predicted[0], y, tails[0][0], tails[1][0])
    else:
        return None
    return Scores(values, jacobian / scale, *_curve(part, point, predicted[0]))


def _from_tails(noise: Noise, predicted: Array, y: Array, at_most: Array, at_least: Array) -> Array:
    """From the log probabilities of each value's two tails.

    A count or a censored value gets a random place between them, though never an extreme one.
    """
    below, share = np.exp(at_most), 0.5 / len(y)
    if (own := below + np.expm1(at_least)).max() > 1e-9:
        # With one seed for all data, a design could fail every time on its random numbers alone.
        below -= own * np.random.default_rng([SEED, (y > y.mean()).nonzero()[0].sum()]).random(
            len(y)
        )
    scores, tails = ndtri(below.clip(share, 1 - share)), np.minimum(at_most, at_least)
    far = (tails < math.log(share)).nonzero()[0]
    if not len(far) or noise.edges is not None:  # a fit presses some values against an edge
        return scores
    sizes = -ndtri_exp(np.where(tails[far] > -np.inf, tails[far], LOG_ROUNDING))
    if not noise.finite_variance:  # tails this heavy already give an outlier little weight
        counts = np.abs(noise.residuals(predicted, y)[far]) < 1.4 * sizes
        far, sizes = far[counts], sizes[counts]
    scores[far] = np.copysign(sizes, scores[far])
    return scores


def _curve(part: Part, point: Array, predicted: Array) -> tuple[Array, dict[str, Array]]:
    """The model's values, and the predictors with an entry for each of them."""
    dataset, size = part.term.dataset, part.term.size
    if (
        dataset.inputs
    ):  # an observed x shares its error with the residual, but an adjusted x doesn't
        predicted, inputs = np.split(part.term.expected(point), [size])
        dataset = replace(dataset, x=dataset.inputs.unflatten(inputs))
    observations, predictors = dataset.observations, dataset.predictors
    if size != len(observations.sizes) or not observations.complete:
        predictors = {
            name: x.repeat(observations.sizes)[observations.kept] for name, x in predictors.items()
        }
    return predicted, predictors


def _splits(likelihood: Likelihood, part: Part) -> Iterator[tuple[list[str], Array | slice, int]]:
    """What to call each series of a data set, its rows, and its level."""
    observations, levels = part.term.dataset.observations, likelihood.groups[part.rows]
    shape, parts = observations.shape, 1 + observations.is_complex
    columns = shape[1] if len(shape) == 2 and shape[1] <= MOST_COLUMNS else 1
    width = columns * parts
    for offset in range(width):
        names = [f"column {offset // parts}"] * (columns > 1)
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


def _is_noise_free(y: Array, signal: Array) -> bool:
    step = len(y) // 1000 + 1
    low, high = float(signal[::step].min()), float(signal[::step].max())
    limit = NOISE_FREE * (high - low) + 1e-13 * max(high, -low)
    return bool(abs(y[0] - signal[0]) <= limit and np.abs(y - signal).max() <= limit)


def _span(jacobian: Array) -> Array:
    """Orthonormal rows that span those of `jacobian`."""
    if len(jacobian) > jacobian.shape[1]:
        return np.eye(jacobian.shape[1])
    return lapack.dorgqr(*lapack.dgeqrf(jacobian.T)[:2])[0].T


def _own_span(jacobian: Array, spread: Array) -> tuple[Array, float]:
    """The directions that a series sets by itself, and all the freedom that the fit takes from it.

    A direction that it shares with others stays in, and shows if they disagree.
    """
    whitened = jacobian.T @ spread
    if not np.isfinite(whitened).all():
        return jacobian[:0], jacobian.shape[1]
    axes, singular = lapack.dgesdd(whitened, full_matrices=False)[:2]
    own = singular**2 > OWN
    return axes.T[own], float(np.where(own, 1, singular**2).sum())
