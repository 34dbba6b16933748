"""Errors in x: chi-squared minimised over the adjusted x, for each point in parameter space.

With B the model's slope at the adjusted X, the minimum is the squared length of
f(X) - y - B (X - x) whitened by V_y + B V_x B'. Those m residuals stand in for the model, so the
rest of the numerics sees an ordinary fit with unit noise. Independent observations make that
matrix block diagonal, and it is built in full only for noise that is correlated throughout.
"""

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.likelihood.terms import Term
from ppe_framework.models.evaluation import probes_near
from ppe_framework.noise.covariances import Dense, Diagonal
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.problem.dataset import Dataset

MAX_ITERATIONS = 100  # of the adjustment: more settle a sharp bend, and prolong a stalled search
ADJUSTING_COST = 50  # about how many evaluations the adjustment takes, with its algebra
SLOPE_STEP = 1e-3  # of x's standard uncertainty


class AdjustedTerm(Term):
    """Its `data` are the values of y followed by those of x."""

    def __init__(
        self,
        dataset: Dataset,
        start: Array,
        lower: Array,
        upper: Array,
        budget: Budget | None = None,
    ) -> None:
        super().__init__(dataset, start, lower, upper, budget)
        if not (dataset.inputs and dataset.x_noise and isinstance(dataset.noise, GaussianNoise)):
            raise UnsupportedError("Adjusting x needs Gaussian noise in both x and y.")
        self.inputs, self.x_noise, self.y_noise = dataset.inputs, dataset.x_noise, dataset.noise
        self.data = np.concatenate([self.data, self.inputs.values])
        unit = Diagonal(np.ones(self.size))
        self.noise = GaussianNoise(unit, np.zeros(self.size), self.noise.levels)
        self.rows = int((~dataset.observations.unused).sum())
        self.steps = SLOPE_STEP * self.x_noise.sigma + 1e-10 * np.abs(self.inputs.values)
        self._require_rowwise(probes_near(start, lower, upper)[1:2])
        dense = any(isinstance(n.covariance, Dense) for n in (self.x_noise, self.y_noise))
        self.blocks = 1 if dense else self.rows
        self.x_covariance = _blocks(self.x_noise, self.blocks)
        self.y_covariance = _blocks(self.y_noise, self.blocks)

    def compare(self, points: Array, data: Array) -> tuple[Array, Array]:
        residuals = self._adjust(points, data)[0] if len(points) else np.empty((0, self.size))
        return residuals, np.zeros(self.size)

    def linearise(self, points: Array, data: Array, rough: bool) -> tuple[Array, Array, Array]:
        residuals, inputs, _, factor = self._adjust(points, data)
        jacobian = self.evaluator.linearise(points, self._shaped(inputs), rough)[1]
        blocked = jacobian.reshape(*points.shape, self.blocks, -1).transpose(0, 2, 3, 1)
        whitened = _solve(factor, blocked).transpose(0, 3, 1, 2).reshape(jacobian.shape)
        return residuals, np.zeros(self.size), whitened

    def expected(self, point: Array) -> Array:
        _, inputs, predicted, _ = self._adjust(point[None], self.data)
        return np.concatenate([predicted[0], inputs[0]])

    def log_volume(self, points: Array) -> Array:
        factor = self._adjust(np.atleast_2d(points), self.data)[3]
        logs = np.log(factor.diagonal(axis1=-2, axis2=-1))
        return -logs.sum(axis=(1, 2)).reshape(points.shape[:-1])

    def linear_parameters(self, point: Array) -> Array:
        return np.zeros(len(point), dtype=bool)  # the adjusted x moves with each

    @property
    def cost(self) -> float:
        return ADJUSTING_COST * self.evaluator.cost

    @property
    def noise_mean(self) -> Array:
        means = [np.broadcast_to(n.mean, n.sigma.shape) for n in (self.y_noise, self.x_noise)]
        return np.concatenate(means)

    def _adjust(self, points: Array, data: Array) -> tuple[Array, ...]:
        """The residuals, the adjusted x, the model there, and the factor that whitened."""
        data = np.broadcast_to(data - self.noise_mean, (len(points), len(self.data)))
        pieces = [
            self._minimise(points[rows], data[rows, : self.size], data[rows, self.size :])
            for rows in chunks(len(points), self.y_covariance.size)
        ]
        return tuple(np.concatenate(arrays) for arrays in zip(*pieces, strict=True))

    def _minimise(self, points: Array, y: Array, x: Array) -> tuple[Array, ...]:
        """From the observed x, and from either side of it wherever the model turns within reach."""
        found = self._descend(points, y, x, x)
        if self.blocks < self.rows:  # rows can't choose apart, so only leave a stationary point
            turns = self._turns(points, x, self.x_noise.sigma)
            return self._descend(points, y, x, x + 10 * self.steps) if turns else found
        sigma = self._blocked(np.broadcast_to(self.x_noise.sigma, x.shape))
        reach = (np.sqrt(self._squares(found[0])).clip(1, 6) * sigma).reshape(x.shape)
        if not self._turns(points, x, reach):
            return found
        for share in (0.4, -0.4, 1, -1):
            other = self._descend(points, y, x, x + share * reach)
            lower = self._squares(other[0]) < self._squares(found[0]) - 1e-9
            found = tuple(self._choose(lower, *pair) for pair in zip(other, found, strict=True))
        return found

    def _turns(self, points: Array, x: Array, reach: Array) -> bool:
        high, centre, low = (self._at_inputs(points, x + side * reach) for side in (1, 0, -1))
        bend = np.abs(high + low - 2 * centre)
        return bool(((bend > 0.5 * np.abs(high - low)) & (bend > 0.3 * self.y_noise.sigma)).any())

    def _descend(self, points: Array, y: Array, x: Array, inputs: Array) -> tuple[Array, ...]:
        """Gauss-Newton in each block, with the step halved where chi-squared would rise."""
        blocked = self._blocked

        def chi_squared(inputs: Array, predicted: Array) -> Array:
            misfit = self._squares(self.y_noise.whiten(predicted - y))
            return misfit + self._squares(self.x_noise.whiten(inputs - x))

        predicted = self._at_inputs(points, inputs)
        cost, stride = chi_squared(inputs, predicted), np.ones((len(points), self.blocks, 1, 1))
        for _ in range(MAX_ITERATIONS):
            slope, moved = self._slope(points, inputs, predicted), blocked(inputs - x)
            cross = _product(self.x_covariance, slope.swapaxes(-1, -2))
            factor = _root(self.y_covariance + _product(slope, cross))
            residuals = _solve(factor, blocked(predicted - y) - _product(slope, moved))
            step = stride * (-_product(cross, _solve(factor.swapaxes(-1, -2), residuals)) - moved)
            if not (np.abs(step).reshape(x.shape) > 1e-3 * self.steps).any():
                break
            trial = inputs + step.reshape(x.shape)
            trial_predicted = self._at_inputs(points, trial)
            trial_cost = chi_squared(trial, trial_predicted)
            better = trial_cost <= cost
            inputs = self._choose(better, trial, inputs)
            predicted = self._choose(better, trial_predicted, predicted)
            # A poor gain means overshoot, which would go on for many steps.
            promised = cost - self._squares(residuals)
            stride = np.where(cost - trial_cost > 0.25 * stride * promised, stride, stride / 2)
            cost = np.where(better, trial_cost, cost)
        # Where the search stalled, at a kink say, the linearisation promises too much.
        length = self._squares(residuals)
        stretch = np.where(cost > length * (1 + 1e-6) + 1e-9, np.sqrt(cost / length), 1)
        return (residuals * stretch).reshape(y.shape), inputs, predicted, factor

    def _blocked(self, values: Array) -> Array:
        return values.reshape(len(values), self.blocks, -1, 1)

    def _squares(self, values: Array) -> Array:
        return (self._blocked(values) ** 2).sum(axis=2, keepdims=True)

    def _choose(self, which: Array, these: Array, others: Array) -> Array:
        """Block by block."""
        return np.where(which, self._blocked(these), self._blocked(others)).reshape(these.shape)

    def _slope(self, points: Array, inputs: Array, predicted: Array) -> Array:
        """B, `(k, blocks, y values, x values)`. One difference serves a column of x in all rows."""
        count, width = len(points), self.inputs.size // self.rows
        columns = []
        for column in range(width):
            shift = np.where(np.arange(self.inputs.size) % width == column, self.steps, 0)
            up, down = (
                (self._at_inputs(points, moved) - predicted).reshape(count, self.rows, -1)
                / (moved - inputs)[:, column::width, None]
                for moved in (inputs + shift, inputs - shift)
            )
            both = (up + down) / 2
            # At the edge of the model's domain, one side has to do.
            columns.append(np.where(np.isnan(both), np.fmax(up, down), both))
        slope = np.stack(columns, axis=-1)
        if self.blocks == self.rows:
            return slope
        full = np.einsum("kiab,ij->kiajb", slope, np.eye(self.rows))
        return full.reshape(count, 1, self.size, -1)

    def _at_inputs(self, points: Array, inputs: Array) -> Array:
        return self.evaluator.values(points, self._shaped(inputs))

    def _shaped(self, inputs: Array) -> Array:
        """`(k, values)` to k arrays shaped like x."""
        if not self.inputs.complete:
            full = np.tile(self.dataset.x.ravel(), (len(inputs), 1))
            full[:, self.inputs.kept] = inputs
            inputs = full
        return inputs.reshape(len(inputs), *self.inputs.shape)

    def _require_rowwise(self, point: Array) -> None:
        observations = self.dataset.observations
        whole = observations.sizes[~observations.unused].sum() == self.size
        even = len(set(observations.sizes)) == 1 and self.inputs.size % self.rows == 0
        if not (whole and even) or self.inputs.is_complex:
            raise UnsupportedError("x_noise needs real x, and whole observations of one length.")
        x = self.inputs.values.reshape(1, self.rows, -1)
        before = self._at_inputs(point, x.reshape(1, -1))
        for parity in (0, 1):
            moves = np.arange(self.rows) % 2 == parity
            moved = x + moves[:, None] * self.x_noise.sigma.reshape(x.shape)
            change = np.abs(self._at_inputs(point, moved.reshape(1, -1)) - before)
            if ((change / self.y_noise.sigma).reshape(self.rows, -1)[~moves] > 1e-3).any():
                raise UnsupportedError(
                    "x_noise needs a model in which each observation depends on its own x alone. "
                    "Replace anything like x.mean() or x[0] in the model by its value."
                )


def _blocks(noise: GaussianNoise, count: int) -> Array:
    """The covariance's diagonal blocks, `(count, width, width)`."""
    width = len(noise.sigma) // count
    factor = noise.covariance.colour(np.tile(np.eye(width), count)).reshape(width, count, width)
    return np.einsum("cbi,cbj->bij", factor, factor, optimize=True)


# NumPy's stacked linear algebra is slow on 1 by 1 blocks, which are the common case.
def _product(first: Array, second: Array) -> Array:
    return first * second if first.shape[-1] == 1 else first @ second


def _root(matrix: Array) -> Array:
    if matrix.shape[-1] == 1:
        return np.sqrt(matrix)
    usable = (np.abs(matrix) < 1e150).all(axis=(-1, -2), keepdims=True)
    identity = np.eye(matrix.shape[-1])
    padded = np.where(usable, matrix * (1 + 1e-13 * identity), identity)
    return np.where(usable, np.linalg.cholesky(padded), np.nan)


def _solve(factor: Array, values: Array) -> Array:
    return values / factor if factor.shape[-1] == 1 else np.linalg.solve(factor, values)
