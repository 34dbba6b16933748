"""Each noise model's density and draws, against scipy.stats."""

import numpy as np
import pytest
import scipy.stats as st
from hypothesis import given
from hypothesis import strategies as hs
from scipy.linalg import block_diag

from ppe_framework.data.observations import Observations
from ppe_framework.noise import BlockGaussian, CorrelatedGaussian, Gaussian, Independent, Poisson

BLOCKS = np.array([[[1, 0.6], [0.6, 4]], [[2, -1], [-1, 1]], [[0.5, 0], [0, 3]]])
SIGMA = np.array([[1, 2], [0.5, 3], [4, 1.5]])
DENSE = block_diag(*BLOCKS) + 0.7
GAUSSIANS = {
    "per value": (Gaussian(SIGMA, mean=0.3), np.diag(SIGMA.ravel() ** 2)),
    "per row": (Gaussian([1, 2, 3], mean=0.3), np.diag([1, 1, 4, 4, 9, 9])),
    "per column": (Gaussian([1, 2], mean=0.3), np.diag([1, 4] * 3)),
    "blocks": (BlockGaussian(BLOCKS, mean=0.3), block_diag(*BLOCKS)),
    "dense": (CorrelatedGaussian(DENSE, mean=0.3), DENSE),
    "array parameters": (Independent(st.norm(0.3, SIGMA)), np.diag(SIGMA.ravel() ** 2)),
    "new style": (Independent(st.Normal(mu=0.3, sigma=[1, 2])), np.diag([1, 4] * 3)),
    "a list": (Independent([st.norm(0.3, s) for s in SIGMA.flat]), np.diag(SIGMA.ravel() ** 2)),
}


@pytest.mark.parametrize("masked", [[], [1], [2, 3]])
@pytest.mark.parametrize("name", GAUSSIANS)
def test_gaussian_density_and_draws(name, masked):
    model, cov = GAUSSIANS[name]
    rng, kept = np.random.default_rng(0), ~np.isin(np.arange(6), masked)
    observations = Observations(np.ma.array(rng.normal(size=(3, 2)), mask=~kept.reshape(3, 2)))
    noise, cov, predicted = (
        model.bind(observations),
        cov[kept][:, kept],
        rng.normal(size=(1, kept.sum())),
    )
    expected = st.multivariate_normal(predicted[0] + 0.3, cov).logpdf(observations.values)
    assert noise.log_terms(predicted, observations.values).sum() == pytest.approx(expected)
    count = 20_000
    errors = noise.sample(np.tile(predicted, (count, 1)), 1.0, rng) - predicted - 0.3
    whitened = np.linalg.solve(np.linalg.cholesky(cov), errors.T)
    assert np.abs(whitened.mean(axis=1)).max() < 4.5 / np.sqrt(count)
    assert np.abs(np.cov(whitened) - np.eye(len(cov))).max() < 4.5 * np.sqrt(2 / count)


def test_a_mixed_list_of_distributions():
    dists = [st.t(3, 0, 2), st.laplace(1, 1), st.t(5, 0, 1), st.Normal()]
    y = np.array([0.5, -1, 2, 0.1])
    terms = Independent(dists).bind(Observations(y)).log_terms(np.zeros((1, 4)), y)
    assert terms[0] == pytest.approx([d.logpdf(v) for d, v in zip(dists, y, strict=True)])


def test_a_complex_sigma_gives_each_part_its_own():
    assert Gaussian(1 + 2j).bind(Observations([1j, 2j])).sigma.tolist() == [1, 2, 1, 2]


@given(hs.integers(0, 10**6), hs.floats(-8, 3), hs.sampled_from([-1, 1]))
def test_poisson_residuals_square_to_the_deviance(count, exponent, sign):
    y = np.array([float(count)])
    mean = np.array([[max(count, 1) * np.exp(sign * min(10**exponent, 50))]])
    residual = Poisson().bind(Observations(y)).residuals(mean, y).item()
    deviance = 2 * (st.poisson.logpmf(count, count) - st.poisson.logpmf(count, mean.item()))
    assert residual**2 == pytest.approx(deviance, rel=1e-9, abs=1e-13 * (1 + count))
    assert np.sign(residual) == np.sign(mean.item() - count)
