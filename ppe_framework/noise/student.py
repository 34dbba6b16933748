"""Noise with outliers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr

from ppe_framework.base.types import Array
from ppe_framework.data.densities import LOG_ROOT_TWO_PI
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.gamma import stirling_error
from ppe_framework.noise.parameter import Parameter, distribution, scale_parameter
from ppe_framework.noise.support import in_words

GAUSSIAN_DF = 1e6  # no data can tell more from this


class StudentNoise(Noise):
    finite_variance = False  # least squares would give the outliers their full weight

    def __init__(self, model: "StudentT", observations: Observations) -> None:
        self.declare(scale_parameter("sigma", observations.values), model.sigma, observations)
        prior = distribution("gamma", 2, 0, 10) if model.df is None else None
        df = Parameter("df", 4, low=0, prior=prior, bounds=(1, GAUSSIAN_DF))
        self.declare(df, model.df, observations)
        self.sigma = self.current["sigma"]

    def log_terms(self, predicted: Array, y: Array) -> Array:
        sigma, df = self.current["sigma"], self.current["df"]
        gammas = stirling_error((df + 1) / 2) - stirling_error(df / 2)
        peak = gammas + (df * np.log1p(1 / df) - 1) / 2 - np.log(sigma) - LOG_ROOT_TWO_PI
        return peak - (df + 1) / 2 * np.log1p((y - predicted) ** 2 / (df * sigma**2))

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        errors = rng.standard_t(self.current["df"], predicted.shape)
        return predicted + self.current["sigma"] * errors

    def log_tails(self, predicted: Array, y: Array, scale: Any = 1.0) -> tuple[Array, Array]:
        standard, df = (y - predicted) / self.current["sigma"], self.current["df"]
        return np.log(stdtr(df, standard)), np.log(stdtr(df, -standard))

    def variance(self, predicted: Array) -> Any:
        df = np.asarray(self.current["df"])
        return self.current["sigma"] ** 2 * np.where(df > 2, df / np.fmax(df - 2, 1e-300), np.inf)

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        """By the root of Fisher's information, which exists where the variance does not."""
        df = self.current["df"]
        return deviations * (np.sqrt((df + 1) / (df + 3)) / self.current["sigma"])

    def describe(self) -> str:
        return in_words(self, "Student's t")


@dataclass(frozen=True, eq=False)
class StudentT:
    """Student's t with the scale `sigma`, whose heavy tails tolerate outliers."""

    sigma: Any = None
    df: Any = 4

    def bind(self, observations: Observations) -> StudentNoise:
        return StudentNoise(self, observations)
