"""One model with its data and noise. A problem has one, and a joint problem several."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import scratch
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.models.protocol import Model
from ppe_framework.noise.base import Noise
from ppe_framework.noise.gaussian import GaussianNoise


@dataclass(frozen=True)
class Dataset:
    """`noise` is bound to `observations`; with errors in x, `x_noise` is bound to `inputs`."""

    model: Model
    layout: Layout
    x: Any
    observations: Observations
    noise: Noise
    inputs: Observations | None = None
    x_noise: GaussianNoise | None = None

    def call(self, values: dict[str, Any], x: Any) -> Array:
        """The model's output as it comes, for arguments by name."""
        with double_precision(), np.errstate(all="ignore"):
            try:
                output = self.model.predict(scratch(x), values)
            except (IndexError, TypeError) as error:
                output = self._with_integers(values, x, error)
        if output is None:
            raise InputError("The model returned None. Does it lack a return statement?")
        return np.ma.filled(output, np.nan) if np.ma.is_masked(output) else np.asarray(output)

    def _with_integers(self, values: dict[str, Any], x: Any, error: Exception) -> Any:
        """Try again with whole numbers as integers, for a model that indexes or counts by them."""
        fixed = self.layout.fixed.items()
        counts = {name: int(v) for name, v in fixed if name in values and float(v).is_integer()}
        try:
            return self.model.predict(scratch(x, integers=True), values | counts)
        except Exception:
            raise error from None

    def predict(self, point: Array, x: Any = None) -> Array:
        """The plain path: `(n,)` to `(m,)`, at the data's own x unless another is given."""
        output = self.call(self.layout.unpack(point), self.x if x is None else x)
        return self.observations.flatten(self.observations.conform(self.as_data(output, point)))

    def as_data(self, output: Array, points: Array) -> Array:
        """`output` as real numbers, unless y or the parameters are complex."""
        if self.observations.is_complex or points.dtype.kind == "c":
            return output.astype(complex, copy=False)
        if output.dtype.kind == "c":
            rounding = np.abs(output.imag) <= 1e-12 * np.abs(output.real)
            return np.where(rounding, output.real, np.nan)
        return output.astype(float, copy=False)


def double_precision() -> AbstractContextManager[Any]:
    """Make a model written with jax.numpy use float64, without touching global settings."""
    jax = sys.modules["jax"] if "jax._src" in sys.modules else None  # "jax" may be a lazy stub
    return jax.enable_x64(True) if jax and hasattr(jax, "enable_x64") else nullcontext()
