"""Noise models: how the data scatter about the model."""

from ppe_framework.noise.autoregressive import AR1
from ppe_framework.noise.base import Noise, NormalNoise
from ppe_framework.noise.binomial import Binomial
from ppe_framework.noise.censored import Censored
from ppe_framework.noise.custom import Custom
from ppe_framework.noise.gamma import Gamma
from ppe_framework.noise.gaussian import BlockGaussian, CorrelatedGaussian, Gaussian, GaussianNoise
from ppe_framework.noise.gaussian_process import GaussianProcess
from ppe_framework.noise.independent import Independent, IndependentNoise
from ppe_framework.noise.log_normal import LogNormal
from ppe_framework.noise.negative_binomial import NegativeBinomial
from ppe_framework.noise.parameter import Parameter
from ppe_framework.noise.poisson import Poisson, PoissonNoise
from ppe_framework.noise.proportional import PowerLaw, Proportional
from ppe_framework.noise.student import StudentT
from ppe_framework.noise.systematic import Systematic

__all__ = [
    "AR1",
    "Binomial",
    "BlockGaussian",
    "Censored",
    "CorrelatedGaussian",
    "Custom",
    "Gamma",
    "Gaussian",
    "GaussianNoise",
    "GaussianProcess",
    "Independent",
    "IndependentNoise",
    "LogNormal",
    "NegativeBinomial",
    "Noise",
    "NormalNoise",
    "Parameter",
    "Poisson",
    "PoissonNoise",
    "PowerLaw",
    "Proportional",
    "StudentT",
    "Systematic",
]
