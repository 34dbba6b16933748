"""Tests of one series of residuals z = M e, with e white and Gaussian, and M = I - Q'Q.

Q spans what the fit took out. Each statistic is a share of the sum of squares, so the noise level
drops out, and its null distribution is a beta: exactly, or with the exact mean and variance.
Small fits are timed in NumPy calls, so scalars stay in Python.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.special import betainc, chdtrc

from ppe_framework.base.types import Array

DEGREES = np.arange(12.0)[:, None]  # of the polynomials that a pattern is made of
SLOPES = np.geomspace(0.2, 12, 16)[:, None]  # of the log variance in the signal's rank
VARIANCES = np.geomspace(0.01, 1, 12)  # of Student's t, over the mean square
BLOCKS = 128  # a long series is summed over about as many stretches
RANKED = 1000  # values are enough to show any change of spread that matters
MOST_OUTLIERS = 50
SUSPECT = 0.03  # only below this p is an explanation weighed against others
SLIGHT_CORRELATION = 0.05  # changes an uncertainty by as little, however significant it is


class Evidence(NamedTuple):
    """A test's `p`, and the `size` of what it found.

    `gain` is about how much the log likelihood would rise if that were allowed for, less a toll for
    the freedom. It tells rival explanations apart, which p-values far out in their tails can't.
    """

    p: float = 1.0
    gain: float = 0.0
    size: float = 0.0


@dataclass(frozen=True)
class Residuals:
    """z as `values`, `(m,)`, and Q as `fitted`, `(n, m)`, which a long series can do without.

    `total` is the sum of squares to judge by. It is more than their own where they are well below a
    stated noise, since nothing that small is a fault.
    """

    values: Array
    fitted: Array
    dof: float
    total: float
    step: int = 1  # by which they were thinned

    def take(self, rows: Array | slice) -> Self:
        return replace(self, values=self.values[rows], fitted=self.fitted[:, rows])

    def thinned(self, count: int) -> tuple[Self, slice]:
        """About `count` of a long series, and which they are."""
        step = 1 if len(self.fitted) else len(self.values) // count
        if step < 2:
            return self, slice(None)
        some = self.values[::step].copy()
        share = len(some) / len(self.values)
        total = max(float(some @ some), share * (self.total - self.values @ self.values))
        fewer = type(self)(some, self.fitted[:, ::step], share * self.dof, total, self.step * step)
        return fewer, slice(0, None, step)

    def split(self, starts: Array) -> list[Self]:
        """The stretches that begin at `starts`, each with the freedom that the fit leaves it."""
        floor = (self.total - self.values @ self.values) / len(self.values)
        taken = np.vecdot(self.fitted.T, self.fitted.T)
        return [
            type(self)(z, np.empty((0, len(z))), len(z) - own.sum(), z @ z + floor * len(z))
            for z, own in zip(*(np.split(a, starts[1:]) for a in (self.values, taken)), strict=True)
        ]

    def in_full(self, gain: float) -> float:
        """The gain before they were thinned. What chance could give is not multiplied."""
        return gain + max(gain - 8, 0) * (self.step - 1)


def pattern(residuals: Residuals, x: Array) -> Evidence:
    """The share that the first k polynomials in a sorted x explain, for the most telling k."""
    z, fitted, dof, count = residuals.values, residuals.fitted, residuals.dof, len(x)
    low, high, rough, where = float(x[0]), float(x[-1]), Evidence(), x
    if not 0 < high - low < math.inf:
        return rough
    if count > 2 * BLOCKS:
        starts = np.arange(0, count, count // BLOCKS)
        z, fitted = _sums(residuals, starts)
        rough, where = _between(residuals, z, fitted), x[starts]
    if not 0.3 < (x[count // 2] - low) / (high - low) < 0.7:  # as for doses over decades
        where, low, high = x.searchsorted(where), 0, count - 1
    basis = np.cos(DEGREES[: len(z)] * np.arccos((where - low) / ((high - low) / 2) - 1))
    # The ridge gives no weight, and no freedom, to a polynomial that the fit already spans.
    overlap, ridge = basis @ fitted.T, 1e-9 * len(z)
    inverse = _inverse_root(basis @ basis.T - overlap @ overlap.T, ridge)
    shares = ((inverse @ (basis @ z)) ** 2).cumsum() / residuals.total
    used = (1 - ridge * np.vecdot(inverse, inverse)).cumsum()
    steps = slice(*used.searchsorted((0.5, dof - 1.5)).tolist())
    shares, used = np.minimum(shares[steps], 1), used[steps]
    if not len(used):
        return rough
    # Each k has a smaller part of the test's level than the one before.
    p = 1.3 * float((betainc((dof - used) / 2, used / 2, 1 - shares) * (used + 1)).min())
    p = 1.25 * min(p, 4 * rough.p) if count > 2 * BLOCKS else p
    if not p < SUSPECT:
        return Evidence(p)
    gains = [_gain(s, k, dof) - math.log(k + 1) for s, k in zip(shares, used, strict=True)]
    return Evidence(p, max(residuals.in_full(max(gains)), rough.gain))


def lack_of_fit(residuals: Residuals, x: Array) -> Evidence | None:
    """The scatter between the distinct values of a sorted x against that within each, if any."""
    starts = runs(x, min(len(x) - 2, 50_000))
    return None if starts is None else _between(residuals, *_sums(residuals, starts))


def runs(x: Array, most: int) -> Array | None:
    """Where each distinct value of a sorted x begins, if there are from two to `most`."""
    changes = x[1:] != x[:-1]
    if not 0 < np.count_nonzero(changes) < most:
        return None
    return np.concatenate([[0], changes.nonzero()[0] + 1])


def serial_correlation(residuals: Residuals) -> Evidence:
    """Whether neighbours are alike, as in Durbin and Watson's test."""
    z, fitted = residuals.values, residuals.fitted
    shifted = np.zeros(fitted.shape)
    shifted[:, 1:] = fitted[:, :-1]
    shifted[:, :-1] += fitted[:, 1:]
    mean, variance = _moments(residuals, shifted / 2, 0, (len(z) - 1) / 2)
    correlation = float(z[1:] @ z[:-1]) / residuals.total
    if correlation - mean < SLIGHT_CORRELATION:
        return Evidence()
    gain = -residuals.dof / 2 * math.log(max(1 - correlation**2, 1e-12))
    return Evidence(_tail(correlation, mean, variance), residuals.in_full(gain), correlation)


def spread(residuals: Residuals, signal: Array) -> Evidence:
    """Whether the squares follow the rank of the signal. `size` is positive if they grow."""
    residuals, rows = residuals.thinned(RANKED)
    signal, squares = np.abs(signal[rows]), residuals.values**2
    ordered = np.sort(signal)
    ranks = (ordered.searchsorted(signal) + ordered.searchsorted(signal, "right")) / len(signal) - 1
    mean, variance = _moments(residuals, residuals.fitted * ranks, 0, float(ranks @ ranks))
    own = float(squares.sum())
    excess = (float(squares @ ranks) - mean * own) / (residuals.total or 1)
    rising = _tail(mean + excess, mean, variance)
    p = min(rising / 0.85, (1 - rising) / 0.15)  # noise that grows is by far the commoner
    if not p < SUSPECT:
        return Evidence(p, 0, excess)
    slopes = math.copysign(1, excess) * SLOPES
    least = float((np.exp(-slopes * (ranks - mean)) @ squares).min())
    return Evidence(p, residuals.in_full(-residuals.dof / 2 * math.log(least / own) - 2), excess)


def outliers(residuals: Residuals, stated: bool) -> tuple[Evidence, Array]:
    """Each of the largest against those below it, so that they can't hide each other; and which.

    `size` is the first one's distance in the others' standard deviations, or in the `stated` ones.
    """
    z, fitted, dof, count = residuals.values, residuals.fitted, residuals.dof, len(residuals.values)
    squares = z * z
    if len(fitted):
        squares /= np.maximum(1 - np.vecdot(fitted.T, fitted.T), 1e-6)
    variance = min(residuals.total / dof, 1) if stated else residuals.total / dof
    rows = (squares > min(1.5 * math.log(count), 0.6 * dof) * variance).nonzero()[0]
    if not len(rows):
        return Evidence(), rows
    rows = rows[(-squares[rows]).argsort()[: int(min(max(dof / 5, 1), MOST_OUTLIERS))]]
    # Leaving each out in turn, and fitting again, lowers the sum of squares by these.
    own = fitted[:, rows]
    falls = ((_inverse_root(np.eye(len(rows)) - own.T @ own, 1e-6) @ z[rows]) ** 2).tolist()
    rest, tails, variances = residuals.total, [], []
    for i, fall in enumerate(falls):
        rest, left = max(rest - fall, 1e-16 * residuals.total), dof - i - 1
        if stated and chdtrc(left, rest) > 0.01:  # the others bear the stated noise out
            tail, variance = chdtrc(1, fall), 1
        else:
            tail, variance = betainc(left / 2, 0.5, rest / (rest + fall)), rest / left
        tails.append(float(tail) * (count - i) * (5 if i else 1))
        variances.append(variance)
    if not (p := min(tails)) < SUSPECT:
        return Evidence(p), rows[:0]
    found = 1 + max(i for i, tail in enumerate(tails) if tail <= max(p, SUSPECT))
    gain = _gain(sum(falls[:found]) / residuals.total, found, dof) - found * math.log(count / found)
    size = math.sqrt(falls[0] / variances[found - 1])
    return Evidence(p, max(gain, _heavy_tails(residuals)), size), rows[:found]


def unequal_spread(series: list[Residuals]) -> Evidence:
    """Bartlett's test. `size` is the ratio of the largest standard deviation to the least."""
    dofs, totals = np.array([(one.dof, one.total) for one in series]).T
    variances, dof, count = totals / dofs, dofs.sum(), len(series)
    gain = float(dof * np.log(totals.sum() / dof) - dofs @ np.log(variances)) / 2
    p = chdtrc(count - 1, max(2 * gain, 0) / (1 + ((1 / dofs).sum() - 1 / dof) / (3 * count - 3)))
    ratio = math.sqrt(variances.max() / variances.min())
    return Evidence(float(p), gain - count + 2, ratio) if ratio > 1.1 else Evidence()


def _inverse_root(gram: Array, ridge: float) -> Array:
    """The triangular map that whitens each variable in turn, given those before it."""
    gram.flat[:: len(gram) + 1] += ridge
    return lapack.dtrtri(lapack.dpotrf(gram, lower=True)[0], lower=True)[0]


def _sums(residuals: Residuals, starts: Array) -> tuple[Array, Array]:
    """z and Q summed over stretches, and scaled so that noise keeps its variance."""
    roots = np.sqrt(np.concatenate([starts[1:], [len(residuals.values)]]) - starts)
    return (
        np.add.reduceat(residuals.values, starts) / roots,
        np.add.reduceat(residuals.fitted, starts, axis=1) / roots,
    )


def _between(residuals: Residuals, sums: Array, fitted: Array) -> Evidence:
    used, dof = len(sums) - float(np.vdot(fitted, fitted)), residuals.dof
    if not 0.5 < used < dof - 1.5:
        return Evidence()
    share = min(float(sums @ sums) / residuals.total, 1)
    p = float(betainc((dof - used) / 2, used / 2, 1 - share))
    return Evidence(p, residuals.in_full(_gain(share, used, dof)))


def _moments(
    residuals: Residuals, product: Array, trace: float, squares: float
) -> tuple[float, float]:
    """The mean and variance of z'Az / z'z, from the `product` QA and the traces of A and AA."""
    inner, dof = product @ residuals.fitted.T, residuals.dof
    first = trace - float(inner.trace())
    second = squares - 2 * float(np.vdot(product, product)) + float(np.vdot(inner, inner))
    return first / dof, 2 * (second - first**2 / dof) / (dof * (dof + 2))


def _tail(value: float, mean: float, variance: float) -> float:
    """Above `value`, of the beta distribution on (-1, 1) with these moments."""
    if not 1e-12 < variance < 1 - mean**2:
        return 0.5
    weight = ((1 - mean**2) / variance - 1) / 2
    return float(betainc(weight * (1 - mean), weight * (1 + mean), min(max(1 - value, 0) / 2, 1)))


def _gain(share: float, used: float, dof: float) -> float:
    """From giving `used` directions, which hold `share` of the squares, a variance of their own."""
    if share * dof <= used:
        return 0.0
    rest = max(1 - share, 1e-16) * dof / (dof - used)
    return -(used * math.log(share * dof / used) + (dof - used) * math.log(rest)) / 2


def _heavy_tails(residuals: Residuals) -> float:
    """The gain from Student's t with 3 degrees of freedom, at its best scale."""
    some = residuals.thinned(4 * RANKED)[0].values
    terms = np.log1p(some**2 / (3 * residuals.total / len(residuals.values) * VARIANCES[:, None]))
    best = float((-2 * terms.mean(axis=1) - np.log(VARIANCES) / 2).max())
    return residuals.dof * (best + math.log(8 * math.e / (3 * math.pi)) / 2)
