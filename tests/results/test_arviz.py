import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import CorrelatedGaussian, Gaussian
from ppe_framework.results.files import arviz as exporting
from tests import cases
from tests.cases import X, line
from tests.results.kinds import COVARIANCE, KINDS, Y, fit, fitted

az = pytest.importorskip("arviz")


def pointwise(data):
    return data.log_likelihood["y"].values.reshape(-1, data.log_likelihood["y"].shape[-1])


def loo_by_point(data):
    loo = az.loo(data, pointwise=True)
    return (loo.loo_i if hasattr(loo, "loo_i") else loo.elpd_i).values


@pytest.mark.parametrize("kind", KINDS)
def test_summary_and_loo_work_on_every_kind(kind, tmp_path):
    result = fitted(kind, "imh")
    data = result.to_arviz()
    summary = az.summary(data, round_to=12)
    assert tuple(summary.index) == result.names
    assert summary["mean"].astype(float).to_dict() == pytest.approx(result.mean)
    assert (data.sample_stats["accepted"].values == result.sampler_stats["accepted"]).all()
    assert np.isfinite(loo_by_point(data)).all()
    result.save(tmp_path / "r.nc")
    opened = az.from_netcdf(tmp_path / "r.nc")
    assert az.summary(opened, round_to=12).equals(summary)
    assert opened.sample_stats["accepted"].dtype == bool


def test_a_closed_form_is_one_chain_with_normalised_densities():
    result = fitted("formula", "linear")
    a, b, sigma = result.samples.T[..., None]
    data = result.to_arviz()
    assert data.posterior["a"].shape == (1, 1000)
    assert pointwise(data) == pytest.approx(st.norm.logpdf(Y, a + b * X, sigma))
    assert (data.observed_data["y"] == Y).all() and (data.constant_data["t"] == X).all()
    data.posterior["a"].values[:] = 0
    assert result.samples[:, 0].all()


@pytest.mark.parametrize("shape", [(10,), (5, 2)])
def test_correlated_observations_are_conditioned_on_all_the_others(shape):
    noise = CorrelatedGaussian(COVARIANCE, rescale=True)
    result = fit(
        ppe.Problem(line, X.reshape(shape), Y.reshape(shape), noise=noise), "linear", draws=3
    )
    for (a, b, sigma), found in zip(result.samples, pointwise(result.to_arviz()), strict=True):
        errors, cov = Y - a - b * X, sigma**2 * COVARIANCE
        whole = st.multivariate_normal.logpdf(errors, cov=cov)
        others = [np.setdiff1d(np.arange(10), row) for row in np.arange(10).reshape(shape)]
        rest = [st.multivariate_normal.logpdf(errors[o], cov=cov[np.ix_(o, o)]) for o in others]
        assert found == pytest.approx(whole - np.array(rest))


def test_loo_matches_refitting_without_each_point():
    """With a flat prior, the density of y_i given the rest is Gaussian with precision Q_ii."""
    design, precision = np.vander(X, 2), np.linalg.inv(COVARIANCE)
    weighted = precision @ design
    q = precision - weighted @ np.linalg.solve(design.T @ weighted, weighted.T)
    right = st.norm.logpdf(q @ Y / np.diag(q), scale=np.diag(q) ** -0.5)
    data = fit(KINDS["correlated"](), "linear", draws=40_000).to_arviz()
    weights = np.exp(-pointwise(data))
    error = weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(len(weights))
    assert (np.abs(loo_by_point(data) - right) < 4.5 * error).all()


def test_a_vector_observation_is_left_out_whole():
    result = fitted("multivariate", "linear")
    dataset = result.problem.datasets[0]
    errors = (dataset.observations.values - dataset.predict(result.samples[0])).reshape(5, 2)
    right = st.multivariate_normal.logpdf(errors, cov=[[0.01, 0.006], [0.006, 0.04]])
    assert pointwise(result.to_arviz())[0] == pytest.approx(right)


def test_a_file_has_the_log_likelihood_without_the_model(tmp_path):
    result = fit(cases.exact_line(), "imh")
    result.save(tmp_path / "r.nc")
    for data in (az.from_netcdf(tmp_path / "r.nc"), ppe.load(tmp_path / "r.nc").to_arviz()):
        assert pointwise(data) == pytest.approx(pointwise(result.to_arviz()))


def test_a_log_likelihood_that_is_left_out_is_announced(monkeypatch):
    monkeypatch.setattr(exporting, "MOST_LOG_LIKELIHOOD", 100)
    result = fitted("formula", "linear")
    with pytest.warns(ppe.CheckWarning, match="log_likelihood=True"):
        assert not hasattr(result.to_arviz(), "log_likelihood")
    assert pointwise(result.to_arviz(log_likelihood=True)).shape == (1000, 10)
    problem = ppe.Problem(line, X, Y, noise=CorrelatedGaussian(COVARIANCE), x_noise=Gaussian(0.1))
    with pytest.raises(ppe.UnsupportedError, match="errors in x"):
        fit(problem, "linear").to_arviz(log_likelihood=True)
