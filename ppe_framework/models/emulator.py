"""A surrogate for a slow model's values, which the engine can use in place of its evaluator."""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.numerics.surrogate import HELD, Spline, squared_distances

TAME = 5  # times the usual change in a value, beyond which the spline follows its logarithm
ROUNDING = 1e-7  # of the largest of the values' principal components. Smaller ones are dropped
SLACKS = 1e-6, 1e-3, 1  # tried in turn. More than the first suits a model with numerical noise
WIDE = 0.05  # a parameter's spread over its size, from which its scale matters
KNEE = 30  # times below a parameter's usual size, its logarithm turns straight and crosses zero
JUDGES = 200  # nodes by which the scales are chosen. The time grows as their cube
WORTHWHILE = 0.9  # of the error, for a scale to be changed
REACH = 1.5  # times the distance to a node's neighbours. Further out a spline invents good fits
DOUBTFUL = 0.3  # of the way from failing to working, since tests see only where it gives mass

LINEAR, LOGARITHMIC, SATURATING = SCALES = range(3)


class Axes:
    """Coordinates in which `points` have unit spread, with each parameter on one of the `SCALES`.

    The last levels off, as a model does when a time constant grows without end.
    """

    def __init__(self, points: Array, scales: Array) -> None:
        self.scales, self.size = scales, np.median(np.abs(points), axis=0) + 1e-300
        self.centre, self.spread = np.zeros(len(scales)), np.ones(len(scales))
        self.centre = np.median(self(points), axis=0)
        self.spread = np.mean(np.abs(self(points)), axis=0) + 1e-300

    def __call__(self, points: Array) -> Array:
        u = points / self.size
        scaled = np.choose(self.scales, [u, np.arcsinh(KNEE * u), u / (1 + np.abs(u))])
        return (scaled - self.centre) / self.spread

    def slopes(self, points: Array) -> Array:
        u = points / self.size
        slopes = np.choose(self.scales, [1, 1 / np.hypot(1 / KNEE, u), (1 + np.abs(u)) ** -2])
        return slopes / self.spread / self.size


def fitted(z: Array, values: Array, far: Array, slack: float) -> tuple[float, Spline]:
    """A spline, after its leave-one-out error. It hardly heeds values `far` from the usual ones."""
    spline = Spline(z, values, power=5, degree=2, slack=slack * (1e-3 + far**4))
    return float(np.mean(lengths(spline.left_out) / (1 + far))), spline


def best_axes(points: Array, values: Array, far: Array) -> Axes:
    """Those in which a spline predicts best, as far as changing one scale at a time shows."""
    some = slice(None, None, len(points) // JUDGES + 1)

    def error(scales: Array) -> float:
        return fitted(Axes(points, scales)(points[some]), values[some], far[some], SLACKS[0])[0]

    is_wide = points.std(axis=0) > WIDE * np.median(np.abs(points), axis=0)
    scales = np.where(is_wide & (points * points[0] > 0).all(axis=0), LOGARITHMIC, LINEAR)
    least = error(scales)
    for j in np.flatnonzero(is_wide):
        for scale in [one for one in SCALES if one != scales[j]]:
            other = np.where(np.arange(len(scales)) == j, scale, scales)
            if (found := error(other)) < WORTHWHILE * least:
                scales, least = other, found
    return Axes(points, scales)


class Patch:
    """A spline through the principal components of `values`, `(k, m)`, at `points`, `(k, n)`.

    It is NaN far from them all, and where a second spline tells that the model fails.
    """

    def __init__(self, points: Array, values: Array) -> None:
        works: Array = np.asarray(np.isfinite(values).all(axis=1))
        self.middle = np.median(values[works], axis=0)
        shifts = values[works] - self.middle
        usual = np.median(np.abs(shifts), axis=0)
        self.units = TAME * np.maximum(usual, np.median(usual[usual >= usual.max() / 1e6])) + 1e-300
        far = lengths(shifts / self.units)
        far = np.fmin(far / np.median(far), 1e4)
        left, sizes, right = np.linalg.svd(np.arcsinh(shifts / self.units), full_matrices=False)
        kept = sizes >= ROUNDING * sizes[0]
        self.shapes, components = right[kept], left[:, kept] * sizes[kept]
        self.axes = best_axes(points[works], components, far)
        z = self.axes(points[works])
        self.spline = min((fitted(z, components, far, s) for s in SLACKS), key=itemgetter(0))[1]
        self.reaches = REACH**2 * np.sort(squared_distances(z, z))[:, : z.shape[1] + 2][:, -1]
        self.works: Spline | None = None
        if not works.all():
            self.works = Spline(self.axes(points), 1.0 * works[:, None], degree=1, slack=1e-9)

    def values(self, points: Array) -> Array:
        z, nodes = self.axes(points), self.spline.nodes
        values = self.middle + self.units * np.sinh(self.spline(z) @ self.shapes)
        for rows in chunks(len(z), len(nodes), HELD):
            values[rows][(squared_distances(z[rows], nodes) > self.reaches).all(axis=1)] = np.nan
        return np.where(self.works(z) > DOUBTFUL, values, np.nan) if self.works else values

    def jacobian(self, points: Array, values: Array) -> Array:
        slopes = self.spline.slopes(self.axes(points)) * self.axes.slopes(points)[..., None]
        slopes = (slopes.reshape(points.size, -1) @ self.shapes).reshape(*points.shape, -1)
        return slopes * np.hypot(self.units, values - self.middle)[:, None]


class Emulator:
    """It stands for the `exact` evaluator, with a `Patch` about each of the `centres`, `(c, n)`.

    A point belongs to the nearest, in units of `std`. Its `evaluations` count against no budget.
    """

    batched = stacks = True
    failures, jitter = 0, 0.0

    def __init__(self, exact: VerifiedEvaluator, centres: Array, std: Array) -> None:
        self.exact, self.plain, self.errors = exact, exact.plain, exact.errors
        self.centres, self.std, self.evaluations = centres, std, 0
        self.points, self.known = centres[:0], np.empty((0, exact.size))
        self.patches: dict[int, Patch] = {}

    @property
    def cost(self) -> float:
        first = next(iter(self.patches.values()))
        return 2 * len(first.spline.nodes) + self.exact.size * (1 + len(first.shapes) / 16)

    def learn(self, points: Array) -> None:
        """Call the model at `points`, and pass through its values there too."""
        points = np.vstack([self.points, points])
        self.points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
        self.known = np.vstack([self.known, self.exact.values(self.points[len(self.known) :])])
        owners, works = self._owners(self.points), np.isfinite(self.known).all(axis=1)
        self.patches = {
            i: Patch(self.points[owners == i], self.known[owners == i])
            for i in np.unique(owners[works]).tolist()
        }

    def values(self, points: Array) -> Array:
        values = np.full((len(points), self.exact.size), np.nan)
        for rows, patch in self._shares(points):
            values[rows] = patch.values(points[rows])
        self.evaluations += len(points)
        return values

    def linearise(self, points: Array, rough: bool = False) -> tuple[Array, Array]:
        values, jacobian = self.values(points), np.full((*points.shape, self.exact.size), np.nan)
        for rows, patch in self._shares(points):
            jacobian[rows] = patch.jacobian(points[rows], values[rows])
        return values, jacobian

    def linear_parameters(self, point: Array) -> Array:
        return np.zeros(len(point), dtype=bool)

    def _shares(self, points: Array) -> Iterator[tuple[Array, Patch]]:
        owners = self._owners(points)
        shares = ((np.flatnonzero(owners == i), patch) for i, patch in self.patches.items())
        return (share for share in shares if len(share[0]))

    def _owners(self, points: Array) -> Array:
        return np.argmin([lengths((points - one) / self.std) for one in self.centres], axis=0)
