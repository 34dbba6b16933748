"""One model with its data and noise. A problem has one, and a joint problem several."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.data.rows import with_columns
from ppe_framework.models.response import Response
from ppe_framework.noise.base import LEVEL, Noise, scale_of
from ppe_framework.noise.binding import renewed
from ppe_framework.noise.gaussian import GaussianNoise
from ppe_framework.problem.captions import Captions

X_GAIN = "x.gain"


@dataclass(frozen=True)
class Dataset(Response):
    """`noise` is bound to `observations`; with errors in x, `x_noise` is bound to `inputs`.

    `unnamed` has a label for each noise level that the user did not name: "" for the only one.
    `noise_names` are the problem's names for `noise.parameters`. `x_errors` has the standard
    uncertainty, in the shape of x, of each error that all x share, by the name of its parameter.
    """

    noise: Noise
    inputs: Observations | None = None
    x_noise: GaussianNoise | None = None
    unnamed: tuple[str, ...] = ()
    noise_names: tuple[str, ...] = ()
    captions: Captions = field(default_factory=Captions, kw_only=True)
    x_errors: Mapping[str, Array] = field(default_factory=dict, kw_only=True)

    @property
    def sample(self) -> Array:
        """What was observed. That is y, unless the noise holds `data` for which y only stands."""
        return getattr(self.noise, "data", self.observations.values)

    @property
    def is_curve(self) -> bool:
        """Whether y is a response at x, as it is not for a sample, events or a log likelihood."""
        return not hasattr(self.noise, "data")

    def true_x(self, x: Any, values: Mapping[str, Any]) -> Any:
        """x with its shared errors at `values`, which hold where their uncertainty is largest."""
        if isinstance(x, Mapping):
            return {name: self.true_x(column, values) for name, column in x.items()}
        return x + sum(
            values[name] * (size / size.max()) * (x if name == X_GAIN else 1)
            for name, size in self.x_errors.items()
        )

    def noise_at(self, values: Mapping[str, Any]) -> tuple[Noise, Any]:
        """The noise at the problem's `values`, and its `scale`. They are numbers, or `(k, 1)`."""
        own = zip(self.noise.parameters, self.noise_names, strict=True)
        levels = np.hstack([values[name] for name in self.noise.levels] or [1.0])
        noise = self.noise.at({one.name: values[name] for one, name in own})
        return noise, scale_of(self.noise, levels)

    def points(self, values: Mapping[str, Any]) -> Array:
        """What `predict` takes, from the problem's `values`."""
        return np.array([float(values[name]) for name in self.layout.names])

    def at_truth(
        self, truth: Mapping[str, Any], rng: np.random.Generator
    ) -> "tuple[Dataset, Array]":
        """The data set that a simulation starts from, and what the model predicts for it."""
        errors = {name: rng.normal(0, size.max()) for name, size in self.x_errors.items()}
        return self, self.predict(
            self.points(truth), self.true_x(self.x, errors) if errors else None
        )

    def with_exact_x(self) -> "Dataset":
        """Without the errors in x, for which an estimated level then makes up."""
        noise = copy(self.noise)
        noise.levels, noise.groups = (LEVEL,), np.zeros(self.observations.size, dtype=int)
        return replace(self, noise=noise, inputs=None, x_noise=None)

    def thinned(self, count: int, point: Array) -> "Dataset | None":
        """About `count` observations, if the noise, and the model at `point`, give the same for
        them alone.
        """
        total = len(self.observations.sizes)
        if self.x_noise or total != self.observations.size:
            return None
        # One from each stretch, at an irregular place, so that no period is aliased.
        shifts = np.random.default_rng(0).random(count)
        rows = np.unique(((np.arange(count) + shifts) * (total / count)).astype(int))
        y = Observations(self.observations.values[rows])
        with suppress(Exception):  # the user's x, noise and model, which may need all the rows
            x = with_columns(self.x, {k: v[rows] for k, v in self.columns.items()}, self.row_axis)
            noise = self.noise.thinned(rows) or self._noise_like(y, rows)
            some = replace(self, x=x, observations=y, noise=noise or self.noise)
            if noise and np.allclose(some.predict(point), self.predict(point)[rows], 1e-10, 0):
                return some
        return None

    def _noise_like(self, some: Observations, rows: Array) -> Noise | None:
        """That of new readings like `rows`, if it gives them the densities that they have here."""
        whole, y = self.noise, self.observations.values
        if not whole.reweighted or whole.correlated or len(whole.levels) > 1:
            return None
        if not (noise := renewed(whole, some, rows)):
            return None
        near = 0.9 * whole.observed(y)
        terms = noise.log_terms(near[rows], some.values), whole.log_terms(near, y)[rows]
        return noise if np.allclose(*terms, equal_nan=True) else None

    def simulate(
        self, expected: Array, values: Mapping[str, Any], rng: np.random.Generator
    ) -> Array:
        """Data about `expected`, `(k, d)`: y, and then any x with errors. See `noise_at`."""
        size, (noise, scale) = self.observations.size, self.noise_at(values)
        y = noise.sample(expected[:, :size], scale, rng)
        if not self.x_noise:
            return y
        return np.hstack([y, self.x_noise.sample(expected[:, size:], scale, rng)])
