"""A fitted curve, solved for the x at which it gives a reading."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric, require
from ppe_framework.data.units import in_unit
from ppe_framework.noise.base import NoiseModel
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.calibration.roots import Roots
from ppe_framework.results.calibration.signal import signal_from_noise, signal_from_sigmas
from ppe_framework.results.propagation import readings
from ppe_framework.results.propagation.curves import Curve, Shifted, evaluate
from ppe_framework.results.propagation.inputs import Abscissa
from ppe_framework.results.propagation.quantities import Extra, ModelOutput, centre_of
from ppe_framework.results.propagation.sources import gaussian_priors
from ppe_framework.results.record import Record


class Signal(NamedTuple):
    """The curve's value as readings show it, its error, and how their noise may vary with x."""

    target: float
    extra: Extra
    log_widths: Callable[[Array], Array] | None = None


class Calibration:
    """A fitted curve of one predictor, at one of an observation's values, to be solved for x."""

    @np.errstate(all="ignore")
    def __init__(self, result: Record, dataset: Dataset, output: int | None, within: Any) -> None:
        abscissa, observations = Abscissa.of(dataset), dataset.observations
        if abscissa is None or np.ptp(observations.sizes):
            raise UnsupportedError(
                "invert needs a model of one real predictor. Use derive instead."
            )
        width = int(observations.sizes[0])
        output = 0 if output is None and width == 1 else output
        if not isinstance(output, int | np.integer) or not 0 <= output < width:
            raise InputError(
                f"Say which of an observation's values was read: output=0 to {width - 1}."
            )
        self.result, self.dataset, self.abscissa, self.output = result, dataset, abscissa, output
        self.within = _range(in_unit(within, abscissa.caption.unit, "within"))
        self.centre, self.known = centre_of(result), abscissa.values[~observations.unused]
        self.span, self._fit = (self.known.min(), self.known.max()), Curve(result, dataset)
        probe = np.quantile(self.known, [0.23, 0.41, 0.87])
        self.rowwise = self._fit.is_rowwise(abscissa.as_x(probe))
        placed, values = self.placed(probe)
        single = Shifted.of(placed, abscissa, np.zeros(1), np.ones(1))
        near = np.append(self.centre[:-1], self.known.mean())
        self.curve = ModelOutput(result, single, values[:1], near)
        self.roots = Roots(self._fitted, self.known, self.within)
        self._require_no_tolerance(probe)

    def signal(self, y: Array, sigma: Any, group: Any, x: float) -> Signal:
        """From readings `y` at `x`."""
        result, abscissa, output, y = self.result, self.abscissa, self.output, np.atleast_1d(y)
        require(np.isfinite(y), y, "y", "readings must be finite.")
        dataset, new = abscissa.dataset, readings.taken_at(abscissa.as_x(np.full(len(y), x)), y)
        if sigma is None:
            remedy = "Give the reading's own standard deviation or noise model, as in sigma=0.1."
            pattern = readings.data_pattern(result, dataset, group, remedy)
            places = [output] * len(y)
        elif isinstance(sigma, NoiseModel):
            pattern = readings.given_pattern(result, dataset, sigma, new, "sigma")
            places = list(range(len(y)))
        else:
            target, extra = signal_from_sigmas(result, y, readings.given_sigma(sigma, new, "sigma"))
            mean = np.resize(readings.common_mean(dataset), output + 1)[output]
            return Signal(target - mean, extra)
        scatter = pattern.scatter(new, np.array(places))
        target, extra = signal_from_noise(result, y, scatter)
        errors = scatter.shared_errors(centre_of(result)[:-1], np.full(len(y), target))
        shared = {name: float(error.mean()) for name, error in errors.items()}
        extra = replace(extra, scale=int(scatter.scale[0]), shared=shared)

        def log_widths(x: Array) -> Array:
            others = readings.taken_at(abscissa.as_x(x), np.ones(len(x)))
            scatter = pattern.scatter(others, np.full(len(x), places[0]))
            noise, scale = scatter.at(centre_of(result)[:-1])
            expected = np.full((1, len(x)), target)
            return -noise.log_density(expected, (expected + noise.mean) * scatter.gain, scale)[0]

        is_given = sigma is not None and not pattern.dataset.noise.correlated
        return Signal(target, extra, log_widths if is_given or pattern.rows is None else None)

    def at(self, points: Array, x: Array) -> Array:
        """The curve for each point at its own x."""
        return self.curve(np.column_stack([points[:, :-1], x]))[:, self.output]

    def slopes(self, x: Array) -> Array:
        """The fitted curve's, in the parameters and then in x, `(len(x), N + 1)`.

        They are found together, if that gives at both ends what each has by itself.
        """
        points, curve = self._fitted_points(x), self.curve
        if len(x) > 1:
            ends = [x.argmin(), x.argmax()]
            alone = [curve.slopes(point)[self.output] for point in points[ends]]
            together = curve.slopes_at(points)[:, self.output]
            if np.allclose(together[ends], alone, 1e-6, 0):
                return together
        return np.array([curve.slopes(point)[self.output] for point in points])

    def placed(self, values: Array) -> tuple[Dataset, Array]:
        """The data set at these x, and the fitted curve there."""
        x = self.abscissa.as_x(values)
        placed = self._fit.dataset if self.rowwise else self._fit.at(x)
        return replace(placed, x=x), evaluate(self.result, placed, x, self.centre)

    def _require_no_tolerance(self, x: Array) -> None:
        """Refuse a gain or an offset of x that is written into the model and known by its prior
        alone. It would move the unknown's x with the standards', and so drop out of the answer.
        """
        for prior in gaussian_priors(self.result):
            column, name = prior.columns[0], self.result.names[prior.columns[0]]
            left = self.result.std[name] * prior.root[0, 0]  # of the prior's standard deviation
            if len(prior.columns) > 1 or column not in self.curve.columns or not left > 0.5:
                continue
            if (kind := self._action_on_x(column, x)) and self._is_redundant(column):
                raise InputError(
                    f"{name} acts as the {kind} of x, so it would apply to the unknown too, and "
                    "its prior would drop out of the answer. If it is the tolerance of the "
                    "standards, take it out of the model and state "
                    f"x_noise=ppe.noise.Systematic({kind}=...). If it does apply to the unknown, "
                    "hold it with fixed=."
                )

    def _action_on_x(self, column: int, x: Array) -> str | None:
        """Whether a parameter is the "gain" or the "offset" of x, whatever the others are."""
        points = np.repeat(self._fit.points[:3], len(x), axis=0)
        points[:, column], points[:, -1] = self.centre[column], np.tile(x, 3)
        slopes = np.array([self.curve.slopes(point)[self.output] for point in points])
        moves = slopes[:, column] / slopes[:, -1]
        kinds = {"gain": moves / points[:, -1], "offset": moves}
        return next((k for k, v in kinds.items() if np.ptp(v) < 1e-5 * np.abs(v).min()), None)

    def _is_redundant(self, column: int) -> bool:
        """Whether the other parameters can make up for a change in this one."""
        x = np.quantile(self.known, np.linspace(0.02, 0.98, 2 * len(self.centre)))
        slopes = self.curve.slopes_at(self._fitted_points(x))[:, self.output, :-1]
        slopes = np.nan_to_num(slopes / np.linalg.norm(slopes, axis=0), posinf=0, neginf=0)
        own, others = slopes[:, column], np.delete(slopes, column, axis=1)
        return bool(np.linalg.norm(own - others @ np.linalg.lstsq(others, own)[0]) < 1e-5)

    def _fitted(self, x: Array) -> Array:
        if len(x) > 4 and not self.curve.batched:
            with unless_user_code_fails():  # one x may be outside the model's domain
                values = np.ascontiguousarray(self.placed(x)[1]).view(float)
                return values.reshape(len(x), -1)[:, self.output]
        return self.curve(self._fitted_points(x))[:, self.output]

    def _fitted_points(self, x: Array) -> Array:
        return np.column_stack([np.tile(self.centre[:-1], (len(x), 1)), x])


def _range(within: Any) -> Array | None:
    if within is None:
        return None
    ends = numeric(within, "within")
    if ends.shape != (2,) or not (np.isfinite(ends).all() and ends[0] < ends[1]):
        raise InputError(f"within is {within!r}, but must be two finite numbers: (low, high).")
    return ends
