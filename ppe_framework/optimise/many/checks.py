"""The checks of a single fit, made on many sets at once. Each gives which sets fail, by name."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ppe_framework.base.batches import chunks, evenly_spaced
from ppe_framework.base.quadratics import diagonal, taken
from ppe_framework.base.types import Array
from ppe_framework.noise.base import Noise
from ppe_framework.optimise import curvature
from ppe_framework.optimise import residual_series as series
from ppe_framework.optimise.fit_checks import BINDING
from ppe_framework.optimise.goodness import SIGNIFICANCE, chi_squared_tail
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.information import axes_of
from ppe_framework.optimise.many.sieve import Sieve, suits_sieve
from ppe_framework.optimise.residual_checks import OVERALL, joint_test
from ppe_framework.optimise.residual_series import ResidualSeries
from ppe_framework.optimise.residual_statistics import along

CHECKED_VALUES = 100_000  # at once: fewer add NumPy's overhead, and more leave the cache
MEASURED = 100  # sets whose geometry stands for the others'. Fewer would understate its range


def data_checks(
    curves: Curves, sets: Array, points: Array, fitted: Array | int
) -> dict[str, Array]:
    """Those on the residuals at `points`, `(n, k)`, where the data set `fitted` parameters."""
    failed: dict[str, Array] = defaultdict(lambda: np.zeros(len(sets), dtype=bool))
    for alike in _alike(curves, sets):
        alike = (
            alike[_sifted(curves, sets, points)]
            if len(sets) > 5 * MEASURED and suits_sieve(curves)
            else alike
        )
        for some in (alike[part] for part in chunks(len(alike), curves.size, CHECKED_VALUES)):
            used = np.broadcast_to(fitted, len(sets))[some]
            for name, fails in _data_checks(curves, sets[some], points[:, some], used):
                failed[name][some] = fails
    return dict(failed)


def _sifted(curves: Curves, sets: Array, points: Array) -> Array:
    sample, suspects = evenly_spaced(len(sets), MEASURED), np.empty(len(sets), dtype=bool)
    values, _, _, rows = curves.standardised(points[:, sample], taken(curves.data, sets[sample]))
    sieve, data = Sieve(curves, _orthonormal(rows), values), curves.of(sets)
    for some in curves.chunks(len(sets)):
        own = taken(data, some)
        model = curves.values(points[:, some], own)
        noise = curves.noise_of(points, own[3], np.arange(curves.size))
        suspects[some] = sieve(model, curves.scatter.score(model, own[0]).roots, noise)
    return suspects


def _alike(curves: Curves, sets: Array) -> list[Array]:
    """The places among `sets` of those whose series have the same lengths."""
    if curves.kept is None:
        return [np.arange(len(sets))]
    width = series.interleaved(curves.stack.response.observations)
    lengths = curves.kept[sets].reshape(len(sets), -1, width).sum(axis=1)
    kinds = np.unique(lengths, axis=0, return_inverse=True)[1].ravel()
    return [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]


def _data_checks(
    curves: Curves, sets: Array, points: Array, fitted: Array
) -> Iterator[tuple[str, Array]]:
    """For sets with as many values, once their gaps are closed up."""
    places: Array = np.arange(curves.size)
    values, y, z, rows = curves.standardised(points, taken(curves.data, sets))
    predictors = {name: x if x.ndim == 1 else x[sets] for name, x in curves.predictors.items()}
    if curves.kept is not None:
        places = curves.kept[sets].nonzero()[1].reshape(len(sets), -1)
        values, y, z, *rows = (along(one, places) for one in (values, y, z, *rows))
        predictors = {name: along(x, places) for name, x in predictors.items()}

    def noise_of(some: Array) -> Noise:
        own = places if places.ndim == 1 else places[some]
        return curves.noise_of(points[:, some], sets[some], own)

    noise, squares, basis = noise_of(np.arange(len(sets))), np.vecdot(z, z), _orthonormal(rows)
    if not curves.has_level and curves.noise.has_chi_squared(y[0]):
        yield "goodness_of_fit", _misfit(noise_of, values, squares, z.shape[1] - fitted)
    if len(some := np.flatnonzero(~series.are_gaussian(noise, values))):
        scores = series.quantile_residuals(noise_of(some), values[some], y[some], 1.0)
        z[some] = 0 if scores is None else scores
    if curves.has_level:  # single precision has a narrow range
        z *= np.sqrt(z.shape[1] / squares)[:, None]
    parts = [z.astype(np.float32), noise.observed(y), values, *predictors.values()]
    yield "residuals", joint_test([*_series(curves, places, basis, parts)])[0] < OVERALL
    if (vanished := noise.vanished(values)).any():  # a mean count of zero acts as a bound
        yield "bounds", np.vecdot((basis**2).sum(axis=1), vanished) > BINDING


def _misfit(noise_of: Callable[[Array], Noise], values: Array, squares: Array, dof: Array) -> Array:
    """The deviance of small counts is not chi-squared. That of a count with the variance v has a
    mean over min(2.5 v, 1) and a variance over min(v, 2), which clear most sets.
    """
    moments, shares = np.array([dof, 2 * dof], float), dof / values.shape[1]
    if (noise := noise_of(np.arange(len(values)))).discrete:
        v = series.count_variances(noise, values)
        mean, variance = (shares * one.sum(axis=1) for one in (np.fmin(2.5 * v, 1), np.fmin(v, 2)))
        for i in np.argwhere((squares > mean + 3 * np.sqrt(variance)) & (v.min(axis=1) < 10)):
            moments[:, i] += np.outer(noise_of(i).excess_over_chi_squared(values[i]), shares[i])
    return np.asarray((chi_squared_tail(squares, *moments) < SIGNIFICANCE) & (dof >= 0.5))


def _series(
    curves: Curves, places: Array, basis: Array, parts: list[Array]
) -> Iterator[ResidualSeries]:
    """One for each column of y. `parts` are the scores, y, the model, and the predictors."""
    observations, noise, (_, size, count) = (
        curves.stack.response.observations,
        curves.noise,
        basis.shape,
    )
    stated, level = not (noise.levels or noise.parameters), len(noise.levels) - 1
    for offset in range(width := series.interleaved(observations)):
        rows = np.nonzero(places % width == offset)[-1].reshape(*places.shape[:-1], -1)
        if rows.shape[-1] <= series.LEAST_DOF:
            continue
        z, y, signal, *xs = [along(part, rows) for part in parts] if width > 1 else parts
        if not series.is_short(count, size):
            fitted, used = np.empty((len(z), 0, z.shape[1]), z.dtype), size
        else:
            fitted, used = series.own_span(along(basis, rows)) if width > 1 else (basis, size)
        residuals = series.projected(z, fitted, used, stated)
        is_tested = (residuals.dof >= series.LEAST_DOF) & ~series.is_noise_free(y, signal)
        residuals = residuals._replace(total=np.where(is_tested, residuals.total, np.inf))
        predictors = dict(zip(curves.predictors, xs, strict=True))
        if is_tested.any():
            yield ResidualSeries(
                str(offset), residuals, signal, predictors, level, noise, observations, rows
            )


def _orthonormal(rows: list[Array]) -> Array:
    """By the modified Gram-Schmidt method, `(k, n, m)`. Single precision does for the result."""
    basis: list[Array] = []
    for row in rows:
        for unit in basis:
            row = row - unit * np.vecdot(unit, row)[:, None]
        basis.append(row * np.vecdot(row, row)[:, None] ** -0.5)
    return np.stack(basis, axis=1, dtype=np.float32)


def near_bounds(points: Array, std: Array, limits: Array, reach: float = 2) -> Array:
    """Whether a bound is within `reach` standard uncertainties of `points`, `(n, k)`."""
    near = np.zeros(points.shape[1], dtype=bool)
    for side, j in np.argwhere(np.isfinite(limits)):
        near |= abs(points[j] - limits[side, j]) < reach * std[j]
    return near


def curvature_checks(
    curves: Curves, sets: Array, points: Array, cov: Array, levels: Array, limits: Array
) -> dict[str, Array]:
    """A set's curvatures cost more than its fit. But they are smooth functions of the parameters
    and their uncertainties, so a regression on a sample settles those far from the threshold.
    """
    size, stack, std = len(points), curves.stack, np.sqrt(diagonal(cov))
    if not (curves.noise.additive and curvature.is_affordable(size, stack.cost, curves.size)):
        return {}

    def residuals(some: Array, stencil: Array) -> Array:
        own = sets[some].repeat(stencil.shape[1])
        values = stack.values(stencil.reshape(-1, size), own).T
        found = curves.scatter.score(values, taken(curves.data[0], own)).residuals
        return found.T.reshape(*stencil.shape[:2], -1) / levels[some, None, None]

    def measured(chosen: Array) -> Array:
        """The log of each over the threshold, `(2, k)`."""
        found = np.empty((2, len(chosen)))
        for part in chunks(len(chosen), curves.size * size * (size + 1), CHECKED_VALUES):
            axes = axes_of(cov[..., some := chosen[part]]).transpose(2, 0, 1)
            found[:, part] = curvature.relative_curvatures(
                partial(residuals, some), points.T[some], axes, limits, bool(stack.graph)
            )
        dofs = (curves.counts[sets[chosen]] - size) * curves.has_level
        return np.log(found * curvature.region_radius(size, dofs) / curvature.ACCEPTABLE + 1e-3)

    excess = np.full((2, len(sets)), np.nan)
    is_unsure = np.ones(len(sets), dtype=bool)
    if len(sets) > MEASURED:
        known = measured(sample := evenly_spaced(len(sets), MEASURED))
        if (is_known := np.isfinite(known[0])).sum() > MEASURED / 2:
            features = np.log([*std, *(abs(points) + std), levels, curves.counts[sets]])
            excess = _regressed(features, sample[is_known], known[:, is_known])
        is_unsure = np.isnan(excess).any(axis=0) | near_bounds(points, std, limits, 0.3)
        excess[:, sample], is_unsure[sample] = known, False
    excess[:, is_unsure] = measured(np.flatnonzero(is_unsure))
    return dict(zip(curvature.CAUSES, excess > 0, strict=True))


def _regressed(features: Array, sample: Array, known: Array) -> Array:
    """From the `features`, `(f, k)`, of all the sets, and what is `known` for a `sample`.

    It is NaN within twice the largest error of zero, or where a set is unlike the sample.
    """
    own = features[:, sample]
    features = features - own.mean(axis=1)[:, None]
    features /= own.std(axis=1)[:, None] + 1e-9
    mean, own = known.mean(axis=1)[:, None], features[:, sample]
    predicted = mean + np.linalg.lstsq(own.T, (known - mean).T, 1e-4)[0].T @ features
    error = abs(predicted[:, sample] - known).max(axis=1)[:, None]
    is_alike = (abs(features) < abs(own).max(axis=1)[:, None] + 1).all(axis=0)
    return np.where(is_alike & (abs(predicted) > 2 * error), predicted, np.nan)
