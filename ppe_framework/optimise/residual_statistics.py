"""Tests of a series of residuals z = M e, with e white and Gaussian, and M = I - Q'Q.

Q spans what the fit took out. Each statistic is a share of the sum of squares, so the noise level
drops out, and its null distribution is close to a beta. Leading axes are a batch of series.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import betainc, chdtrc

from ppe_framework.base.types import Array

POLYNOMIALS = 12  # more would show finer patterns, and dilute the test of coarse ones
SLOPES = np.geomspace(0.2, 12, 16)[:, None]  # of the log variance in the signal's rank
VARIANCES = np.geomspace(0.01, 1, 12)  # of Student's t, over the mean square
BLOCKS = 128  # a long series is summed over about as many stretches, which loses finer patterns
RANKED = 1000  # values are enough to show any change of spread that matters
MOST_OUTLIERS = 50  # more could hide each other, and cost the cube of their number to test
SUSPECT = 0.03  # only below this p is an explanation weighed against others
SLIGHT_CORRELATION = 0.05  # changes an uncertainty by as little, however significant it is
UNREMARKABLE = 2.7  # standard deviations: a batch spares itself the exact tails above 0.0035


class Significance(NamedTuple):
    """A test's `p`, and the `size` of what it found.

    For a single series, `gain` gives about how much the log likelihood would rise if that were
    allowed for, less a toll for the freedom. It tells rival explanations apart, which p-values far
    out in their tails can't.
    """

    p: Any = 1.0
    gain: Callable[[], float] = float
    size: Any = 0.0


class Residuals(NamedTuple):
    """z as `values`, `(..., m)`, and Q as `fitted`, `(..., n, m)`, which a long series lacks.

    `total` is the sum of squares to judge by. It is more than their own where they are well below a
    stated noise, since nothing that small is a fault. They were thinned by `step`.
    """

    values: Array
    fitted: Array
    dof: Any
    total: Any
    step: int = 1

    def reordered(self, order: Array) -> Self:
        """By one `order`, `(m,)`, or by one for each series."""
        return self._replace(values=along(self.values, order), fitted=along(self.fitted, order))

    def thinned(self, count: int) -> tuple[Self, slice]:
        """About `count` of a long series, and which they are."""
        step = 1 if self.fitted.size else self.values.shape[-1] // count
        if step < 2:
            return self, slice(None)
        some = self.values[..., ::step].copy()
        share = some.shape[-1] / self.values.shape[-1]
        total = np.maximum(_squares(some), share * (self.total - _squares(self.values)))
        fewer = type(self)(
            some, self.fitted[..., ::step], share * self.dof, total, self.step * step
        )
        return fewer, slice(0, None, step)

    def leverages(self) -> Array:
        return np.einsum("...im,...im->...m", self.fitted, self.fitted)

    def in_full(self, gain: float) -> float:
        """The gain before they were thinned. What chance could give is not multiplied."""
        return gain + max(gain - 8, 0) * (self.step - 1)


def along(values: Array, order: Array) -> Array:
    """`values`, `(m,)`, `(k, m)` or `(k, n, m)`, at the places `order`, `(c,)` or `(k, c)`."""
    if order.ndim == 1 or values.ndim == 1:
        return values[..., order]
    firsts = np.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
    return values.take(firsts + (order if values.ndim == 2 else order[:, None]))


def pattern(residuals: Residuals) -> Significance:
    """Neyman's smooth test: the share that the first k polynomials in the rank explain, for the
    most telling k. Each counts for the part of a degree of freedom that the fit leaves it.
    """
    z, fitted, count, rough = residuals.values, residuals.fitted, residuals.values.shape[-1], None
    if count > 2 * BLOCKS:
        starts = np.arange(0, count, count // BLOCKS)
        roots = np.sqrt(np.diff(starts, append=count))
        z, fitted = (np.add.reduceat(one, starts, axis=-1) / roots for one in (z, fitted))
        rough = _share(residuals, _squares(z), len(starts) - _squares(fitted).sum(axis=-1))
    (basis, cumulative), used = polynomials(z.shape[-1], z.dtype), polynomial_freedom(fitted)
    shares, dof = (z @ basis) ** 2 @ cumulative / _column(residuals.total), _column(residuals.dof)
    # Each k has a smaller part of the test's level than the one before.
    p = 1.3 * (_share_tail(shares, used, dof) * np.maximum(used + 1, 1)).min(axis=-1)

    def gain() -> float:
        pairs = zip(shares.tolist(), used.tolist(), strict=True)
        gains = [_gain(s, k, residuals.dof) - math.log(k + 1) for s, k in pairs]
        return max(residuals.in_full(max(gains)), rough.gain() if rough else 0)

    return Significance(1.25 * np.minimum(p, 4 * rough.p) if rough else p, gain)


def polynomial_freedom(fitted: Array) -> Array:
    """The degrees of freedom that the fit leaves to the first k polynomials, for each k."""
    basis, cumulative = polynomials(fitted.shape[-1], fitted.dtype)
    overlap = (fitted.reshape(-1, len(basis)) @ basis).reshape(*fitted.shape[:-1], len(cumulative))
    return np.asarray((1 - np.einsum("...ij,...ij->...j", overlap, overlap)) @ cumulative)


def lack_of_fit(residuals: Residuals, is_first: Array) -> Significance:
    """The F test of the scatter between runs of replicates, which begin where `is_first`, against
    that within each.
    """
    z, count = residuals.values, is_first.shape[-1]
    starts = np.flatnonzero(np.broadcast_to(is_first, z.shape))
    lengths = np.diff(starts, append=z.size)

    def between(values: Array) -> Array:
        squares = np.add.reduceat(values.ravel(), starts) ** 2 / lengths
        return np.bincount(starts // count, squares).reshape(z.shape[:-1])

    taken = sum(between(row) for row in np.moveaxis(residuals.fitted, -2, 0))
    return _share(residuals, between(z), is_first.sum(axis=-1) - taken)


def serial_correlation(residuals: Residuals) -> Significance:
    """Whether neighbours are alike, as in Durbin and Watson's test."""
    correlation = np.vecdot(residuals.values[..., 1:], residuals.values[..., :-1]) / residuals.total
    mean, variance = neighbour_moments(residuals)
    p = np.where(correlation - mean < SLIGHT_CORRELATION, 1, _tail(correlation, mean, variance))

    def gain() -> float:
        return residuals.in_full(-residuals.dof / 2 * math.log(max(1 - correlation**2, 1e-12)))

    return Significance(p, gain, correlation)


def neighbour_moments(residuals: Residuals) -> tuple[Any, Any]:
    shifted = np.zeros_like(fitted := residuals.fitted)
    shifted[..., 1:] = fitted[..., :-1]
    shifted[..., :-1] += fitted[..., 1:]
    return _moments(residuals, shifted / 2, (fitted.shape[-1] - 1) / 2)


def spread_moments(residuals: Residuals, places: Array) -> tuple[Any, Any]:
    return _moments(residuals, residuals.fitted * places[..., None, :], _squares(places))


def spread(residuals: Residuals, signal: Array) -> Significance:
    """Whether the squares follow the rank of the signal. `size` is positive if they grow."""
    residuals, rows = residuals.thinned(RANKED)
    squares = residuals.values**2
    places = ranks(np.abs(signal[..., rows]))
    mean, variance = spread_moments(residuals, places)
    own = _squares(residuals.values)
    excess = (np.vecdot(squares, places) - mean * own) / residuals.total
    rising = _tail(mean + excess, mean, variance)

    def gain() -> float:
        least = (np.exp(-np.sign(excess) * SLOPES * (places - mean)) @ squares).min()
        return residuals.in_full(-residuals.dof / 2 * math.log(least / own) - 2)

    # Noise that grows is by far the commoner.
    return Significance(np.minimum(rising / 0.85, (1 - rising) / 0.15), gain, excess)


def outliers(residuals: Residuals, stated: bool) -> tuple[Significance, Array]:
    """Rosner's test of each of the largest against those below it, so that they can't hide each
    other; and for a single series, which they are.

    `size` is the first one's distance in the others' standard deviations, or in the `stated` ones.
    """
    z, fitted, dof, total, _ = residuals
    count = z.shape[-1]
    squares = z * z / np.maximum(1 - residuals.leverages(), 1e-6) if fitted.size else z * z
    variance = np.minimum(total / dof, 1) if stated else total / dof
    is_far = squares > _column(np.minimum(1.5 * math.log(count), 0.6 * dof) * variance)
    numbers = is_far.sum(axis=-1)
    if not numbers.any():
        return Significance(), np.empty(0, dtype=int)
    tested = np.minimum(np.minimum(numbers, MOST_OUTLIERS), np.maximum(dof // 5, 1)).astype(int)
    if z.ndim > 1:
        p, dofs = np.ones(len(z)), np.broadcast_to(dof, len(z))
        for number in np.unique(tested[tested > 0]):
            some = np.flatnonzero(tested == number)
            rows = (-squares[some]).argsort()[:, :number]
            own = Residuals(z[some], fitted[some], dofs[some], total[some])
            p[some] = _deletions(own, rows, stated)[0].min(axis=-1)
        return Significance(p), np.empty(0, dtype=int)
    rows = is_far.nonzero()[0]
    rows = rows[(-squares[rows]).argsort()[:tested]]
    tails, falls, variances = _deletions(residuals, rows, stated)
    found = 1 + int(np.flatnonzero(~(tails > max(tails.min(), SUSPECT)))[-1])

    def gain() -> float:
        toll = found * math.log(count / found)
        return max(_gain(falls[:found].sum() / total, found, dof) - toll, _heavy_tails(residuals))

    return Significance(tails.min(), gain, math.sqrt(falls[0] / variances[found - 1])), rows[:found]


def unequal_spread(dofs: Array, totals: Array) -> Significance:
    """Bartlett's test of sums of squares, `(..., g)`. `size` is each one's standard deviation."""
    variances, dof, count = totals / dofs, dofs.sum(axis=-1), dofs.shape[-1]
    gain = (dof * np.log(totals.sum(axis=-1) / dof) - np.vecdot(dofs, np.log(variances))) / 2
    correction = 1 + ((1 / dofs).sum(axis=-1) - 1 / dof) / (3 * count - 3)
    least = variances.min(axis=-1)
    matters = (dofs.min(axis=-1) >= 2) & (least > 0) & (variances.max(axis=-1) > 1.1**2 * least)
    p = np.where(matters, chdtrc(count - 1, 2 * gain / correction), 1)
    return Significance(p, lambda: float(gain) - count + 2, np.sqrt(variances))


def _deletions(residuals: Residuals, rows: Array, stated: bool) -> tuple[Array, Array, Array]:
    """Leave out each of `rows` in turn, and fit again: Bonferroni's tail for how much the sum of
    squares falls, that fall, and the variance of the others.
    """
    own, order = along(residuals.fitted, rows), np.arange(rows.shape[-1])
    ridge = 1e-6 + 1000 * float(np.finfo(own.dtype).eps)
    gram, z = (1 + ridge) * np.eye(len(order)) - own.mT @ own, along(residuals.values, rows)
    if len(order) == 1:
        falls = z**2 / gram[..., 0]
    else:
        falls = np.linalg.solve(np.linalg.cholesky(gram), z[..., None])[..., 0] ** 2
    total, left = _column(residuals.total), _column(residuals.dof) - order - 1
    rest = np.maximum(total - falls.cumsum(axis=-1), 1e-16 * total)
    tails, variances = betainc(left / 2, 0.5, rest / (rest + falls)), rest / left
    if stated:
        is_borne_out = chdtrc(left, rest) > 0.01
        tails, variances = np.where(
            is_borne_out, [chdtrc(1, falls), 0 * rest + 1], [tails, variances]
        )
    return tails * (residuals.values.shape[-1] - order) * np.where(order, 5, 1), falls, variances


def _column(values: Any) -> Any:
    return values[:, None] if getattr(values, "ndim", 0) else values


def _squares(values: Array) -> Any:
    return np.vecdot(values, values)


@lru_cache(maxsize=64)
def polynomials(count: int, dtype: Any) -> tuple[Array, Array]:
    """Orthonormal columns on `count` even steps, and the matrix that sums the first k of them."""
    angles = np.arccos(np.linspace(-1, 1, count))[:, None]
    basis = np.linalg.qr(np.cos(angles * np.arange(min(count, POLYNOMIALS))))[0]
    return basis.astype(dtype), np.tri(basis.shape[1], dtype=dtype).T.copy()


def ranks(values: Array) -> Array:
    """From -1 to 1, with equal values at the middle of their ranks."""
    count = values.shape[-1]
    if values.ndim == 1:
        ordered = np.sort(values)
        return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / count - 1
    places = (values.argsort() + count * np.arange(len(values))[:, None]).ravel()
    ordered, found = values.take(places), np.empty(values.shape, np.float32)
    middles = np.tile((2 * np.arange(count, dtype=np.float32) + 1) / count - 1, len(values))
    is_tied = ordered[1:] == ordered[:-1]
    is_tied[count - 1 :: count] = False
    edges = np.flatnonzero(np.diff(is_tied, prepend=False, append=False))
    firsts, lengths = edges[::2], edges[1::2] - edges[::2] + 1
    runs = np.repeat(firsts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
    middles[runs] = np.repeat((middles[firsts] + middles[edges[1::2]]) / 2, lengths)
    found.ravel()[places] = middles
    return found


def _share(residuals: Residuals, squares: Any, used: Any) -> Significance:
    """The F test of `squares` that lie along `used` directions."""
    share, dof = squares / residuals.total, residuals.dof
    p = _share_tail(share, used, dof)
    return Significance(p, lambda: residuals.in_full(_gain(float(share), float(used), dof)))


def _share_tail(shares: Any, used: Any, dof: Any) -> Any:
    """That `used` of `dof` directions hold so much of the squares. 1 if too few are either side."""
    left, is_tested = dof - used, (used > 0.5) & (used < dof - 1.5)
    if np.size(shares) <= POLYNOMIALS:
        return np.where(is_tested, betainc(left / 2, used / 2, np.maximum(1 - shares, 0)), 1)
    is_tested = is_tested & (
        shares * left > (1 - shares) * (used + UNREMARKABLE * (2 * used) ** 0.5)
    )
    tails, left, used = np.ones(shares.shape), *np.broadcast_arrays(left, used, shares)[:2]
    rest = np.maximum(1 - shares[is_tested], 0)
    tails[is_tested] = betainc(left[is_tested] / 2, used[is_tested] / 2, rest)
    return tails


def _moments(residuals: Residuals, product: Array, squares: Any) -> tuple[Any, Any]:
    """The mean and variance of z'Az / z'z, for a traceless A, from QA and the trace of AA."""
    inner, dof, flat = product @ residuals.fitted.mT, residuals.dof, (*product.shape[:-2], -1)
    first = -inner.trace(axis1=-2, axis2=-1)
    second = squares - 2 * _squares(product.reshape(flat)) + _squares(inner.reshape(flat))
    return first / dof, 2 * (second - first**2 / dof) / (dof * (dof + 2))


def _tail(value: Any, mean: Any, variance: Any) -> Any:
    """Above `value`, of the beta distribution on (-1, 1) with these moments."""
    weight = ((1 - mean**2) / variance - 1) / 2
    rest = np.minimum(np.maximum(1 - value, 0) / 2, 1)
    tail = betainc(weight * (1 - mean), weight * (1 + mean), rest)
    return np.where((variance > 1e-12) & (weight > 0), tail, 0.5)


def _gain(share: float, used: float, dof: float) -> float:
    """From giving `used` directions, which hold `share` of the squares, a variance of their own."""
    if not 0.5 < used < min(share * dof, dof - 1.5):
        return 0.0
    rest = max(1 - share, 1e-16) * dof / (dof - used)
    return -(used * math.log(share * dof / used) + (dof - used) * math.log(rest)) / 2


def _heavy_tails(residuals: Residuals) -> float:
    """The gain from Student's t with 3 degrees of freedom, at its best scale."""
    some = residuals.thinned(4 * RANKED)[0].values
    terms = np.log1p(some**2 / (3 * residuals.total / len(residuals.values) * VARIANCES[:, None]))
    best = float((-2 * terms.mean(axis=1) - np.log(VARIANCES) / 2).max())
    return residuals.dof * (best + math.log(8 * math.e / (3 * math.pi)) / 2)
