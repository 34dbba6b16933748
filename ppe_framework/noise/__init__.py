"""Noise models: how the data scatter about the model."""

from ppe_framework.noise.base import Noise
from ppe_framework.noise.gaussian import BlockGaussian, CorrelatedGaussian, Gaussian, GaussianNoise
from ppe_framework.noise.independent import Independent, IndependentNoise
from ppe_framework.noise.poisson import Poisson, PoissonNoise

__all__ = [
    "BlockGaussian",
    "CorrelatedGaussian",
    "Gaussian",
    "GaussianNoise",
    "Independent",
    "IndependentNoise",
    "Noise",
    "Poisson",
    "PoissonNoise",
]
