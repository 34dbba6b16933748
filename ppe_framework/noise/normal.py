"""Gaussian noise whose width depends on parameters or on the prediction."""

from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.noise.base import Noise


class NormalNoise(Noise):
    """A subclass gives `variance`, and if it is correlated, `weigh`, `log_widths` and `sample`."""

    additive = False

    def log_widths(self, predicted: Array) -> Any:
        return 0.5 * np.log(self.variance(predicted))

    def log_terms(self, predicted: Array, y: Array) -> Array:
        squares = self.residuals(predicted, y) ** 2
        return -0.5 * squares - self.log_widths(predicted) - LOG_ROOT_TWO_PI

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        widths = scale * np.sqrt(self.variance(predicted))
        return predicted + self.mean + widths * rng.standard_normal(predicted.shape)
