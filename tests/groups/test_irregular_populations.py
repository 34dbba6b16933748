"""Populations whose groups are far from Gaussian, against each group's integral on a grid."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp

import ppe_framework as ppe
from ppe_framework.groups.quadrature import gauss_hermite, logistic_height, shifted_lattice

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

Z = np.linspace(-5, 5, 601)
LOG_NORMAL = stats.norm.logpdf(Z)[:, None]


def lagged():
    """The lag puts a corner into each group's likelihood at every x."""
    rng, x = np.random.default_rng(1), np.array([0.5, 1, 1.5, 3, 6])

    def curves(lag):
        return 5 * (1 - np.exp(-2 * np.maximum(x - lag[..., None], 0)))

    y = rng.normal(curves(rng.lognormal(0, 0.5, 16)), 0.8)
    text, random = "5*(1 - exp(-2*max(x - c, 0)))", {"c": "lognormal"}
    return text, random, x, y, 0.8, lambda centre, spread: curves(centre * np.exp(spread * Z))


def walled():
    """A tenth of the population lies below 0, where the model has no value. Some groups' doses
    stop short, so that they fit a narrow peak and a long plateau about as well.
    """
    rng, x = np.random.default_rng(2), np.array([0.02, 0.05, 0.1, 0.3, 0.6])

    def curves(c):
        with np.errstate(invalid="ignore"):
            return 1 / (1 + (x / c[..., None]) ** 2.5)

    y = rng.normal(curves(np.abs(rng.normal(0.6, 0.5, 16))), 0.08)
    return (
        "1/(1 + (x/c)^2.5)",
        ["c"],
        x,
        y,
        0.08,
        lambda centre, spread: curves(centre + spread * Z),
    )


@pytest.mark.parametrize("case", [lagged, walled])
def test_the_maximum_and_the_posterior(case):
    text, random, x, y, sigma, curves = case()

    def log_likelihood(point):
        squares = ((curves(*point)[:, None] - y) ** 2).sum(axis=2) / sigma**2
        logs = -(squares + len(x) * np.log(2 * np.pi * sigma**2)) / 2
        logs = np.nan_to_num(logs, nan=-np.inf) + LOG_NORMAL
        return (logsumexp(logs, axis=0) + np.log(Z[1] - Z[0])).sum()

    by, noise = np.arange(y.size) // len(x), ppe.noise.Gaussian(sigma)
    stated = {"by": by, "random": random, "noise": noise, "default_prior": "flat"}
    problem = ppe.Problem(ppe.formula(text), np.tile(x, len(y)), y.ravel(), **stated)
    result = ppe.estimate(problem, "ml")
    best, std = (np.array([*one.values()]) for one in (result.best, result.std))
    top = minimize(lambda z: -log_likelihood(best + z * std), [0.2, 0.2], method="Nelder-Mead")
    assert np.abs(top.x).max() < 0.15
    assert result.log_likelihood == pytest.approx(-top.fun, abs=0.05)

    grid = np.stack(np.meshgrid(*(best + np.linspace(-4.5, 9, 28)[:, None] * std).T), -1)
    grid = grid[(grid > 0).all(axis=-1)]
    weights = np.exp([log_likelihood(point) + top.fun for point in grid])
    mean = np.average(grid, axis=0, weights=weights)
    spread = np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=weights))
    result = ppe.estimate(problem, seed=1)
    assert np.abs(([*result.mean.values()] - mean) / spread).max() < 0.12
    assert [*result.std.values()] == pytest.approx(spread, rel=0.1)


def test_correlated_members_need_no_start():
    rng, x = np.random.default_rng(0), np.linspace(10, 80, 8)
    cov = np.outer([4, 4, 1], [4, 4, 1]) * (0.7 + 0.3 * np.eye(3))
    top, middle, scale = rng.multivariate_normal([20, 50, 8], cov, 30).T[..., None]
    y = rng.normal(top / (1 + np.exp((middle - x) / scale)), 0.5)
    model, by = ppe.formula("a/(1 + exp((m - x)/s))"), np.arange(240) // 8
    problem = ppe.Problem(model, np.tile(x, 30), y.ravel(), by=by, random=[("a", "m", "s")])
    result = ppe.estimate(problem, draws=1000, seed=1)
    assert result.checks["surrogate"].passed
    for name, values in {"a": top, "m": middle, "s": scale}.items():
        assert result.median[name] == pytest.approx(values.mean(), abs=1.5 * result.std[name])
    sampled = np.corrcoef(top.ravel(), middle.ravel())[0, 1]
    assert result.median["corr[a,m]"] == pytest.approx(sampled, abs=0.1)


def test_errors_in_x_do_not_flatten_a_populations_lines():
    """With its x adjusted, a line's residual is (y - a - b x)/hypot(sy, b sx)."""
    rng, by = np.random.default_rng(0), np.repeat(np.arange(12), 8)
    true = np.tile(np.linspace(0, 4, 8), 12)
    x, y = rng.normal(true, 0.4), rng.normal(rng.normal(3, 1, 12)[by] + 2 * true, 0.3)
    stated = {"noise": ppe.noise.Gaussian(0.3), "x_noise": ppe.noise.Gaussian(0.4)}
    problem = ppe.Problem(ppe.formula("a + b*x"), x, y, by=by, random=["a"], **stated)

    def depth(point, normalised=False):
        a, b, spread = point
        width = np.hypot(0.3, 0.4 * b)
        each = stats.multivariate_normal(cov=spread**2 + width**2 * np.eye(8))
        return -each.logpdf((y - a - b * x).reshape(12, 8)).sum() - (not normalised) * 96 * np.log(
            width
        )

    top, result = minimize(depth, [3, 2, 1]), ppe.estimate(problem, "ml")
    assert [*result.best.values()] == pytest.approx(top.x, abs=0.005)
    assert result.log_likelihood == pytest.approx(-depth(top.x, True), abs=0.02)
    sampled = ppe.estimate(problem, draws=1000, seed=1)
    assert sampled.mean["b"] == pytest.approx(top.x[1], abs=0.3 * result.std["b"])
    assert sampled.groups.std["a"] == pytest.approx(result.groups.std["a"], rel=0.2)


@pytest.mark.parametrize("sigma", [0.2, None])
def test_a_common_error_widens_the_centre_and_cancels_between_groups(sigma, tmp_path):
    rng, by = np.random.default_rng(0), np.repeat(np.arange(10), 6)
    y = rng.normal(rng.normal(20, 0.5, 10)[by], 0.2)
    own, common = (
        ppe.estimate(ppe.Problem(ppe.formula("a"), by, y, by=by, random=["a"], noise=noise), seed=1)
        for noise in (
            ppe.noise.Gaussian(sigma),
            ppe.noise.Systematic(ppe.noise.Gaussian(sigma), 0.3, 0.02),
        )
    )
    added = 0.3**2 + (0.02 * y.mean()) ** 2
    assert common.names == own.names and "a.sd" in str(common)
    assert common.std["a"] == pytest.approx(np.sqrt(own.std["a"] ** 2 + added), rel=0.07)
    common.save(tmp_path / "population.nc")
    common = ppe.load(tmp_path / "population.nc")
    assert common.groups.std["a"] == pytest.approx(
        np.sqrt(own.groups.std["a"] ** 2 + added), rel=0.07
    )
    assert common.derive("a[1] - a[0]").std == pytest.approx(own.derive("a[1] - a[0]").std, rel=0.1)


@pytest.mark.parametrize("method", ["linear", "ml"])
def test_a_common_offset_adds_its_variance_without_priors(method):
    rng, by = np.random.default_rng(1), np.repeat(np.arange(40), 6)
    y = rng.normal(rng.normal(20, 0.5, 40)[by], 0.2)
    noise = ppe.noise.Systematic(ppe.noise.Gaussian(0.2), offset=0.1)
    prior = {"a": stats.norm(19, 0.01)}
    problem = ppe.Problem(ppe.formula("a"), by, y, by=by, random=["a"], noise=noise, prior=prior)
    result, means = ppe.estimate(problem, method, seed=1), y.reshape(40, 6).mean(axis=1)
    assert result.best["a"] == pytest.approx(y.mean(), abs=1e-3)
    assert result.best["a.sd"] == pytest.approx(np.sqrt(means.var() - 0.2**2 / 6), rel=0.02)
    assert result.std["a"] == pytest.approx(np.sqrt(means.var() / 40 + 0.1**2), rel=0.06)


@pytest.mark.parametrize("size", [1, 3])
def test_both_rules_integrate_a_gaussian(size):
    nodes, log_weights = gauss_hermite(size, 2)
    assert np.exp(log_weights - (nodes**2).sum(axis=0) / 2).sum() == pytest.approx(1)
    nodes = shifted_lattice(np.arange(512), 512, np.random.default_rng(0).random((size, 1, 5)))
    ratios = np.exp(-(nodes**2).sum(axis=0) / 2) / logistic_height(nodes)
    assert ratios.mean(axis=0) == pytest.approx(1, abs=0.005)
