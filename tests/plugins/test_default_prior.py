"""Jeffreys' prior against quadrature, and what is said where the data give only a limit."""

import re

import numpy as np
import pytest
import scipy.stats as st
from scipy.optimize import brentq

import ppe_framework as ppe
from ppe_framework.noise import Binomial, Gaussian
from tests import cases
from tests.cases import X, assert_draws_match, assert_mean
from tests.plugins.test_posterior import by_quadrature

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
KELVIN, RATES = np.arange(290.0, 351, 10), [0.03, -0.01, 0.06, 0.05, 0.16, 0.19, 0.36]
CONC, UNSATURATED = np.arange(1.0, 7), np.array([1.0, 2.1, 2.7, 3.9, 4.4, 5.2])
T = np.linspace(0, 10, 30)
ENERGY = (36_645, 49_574, 67_082)


def positive(*names):
    return dict.fromkeys(names, (0, None))


def arrhenius(model=lambda T, A, Ea: A * np.exp(-Ea / (8.314 * T))):
    return ppe.Problem(model, KELVIN, RATES, noise=Gaussian(0.03))


def enzyme(y=UNSATURATED, model=cases.michaelis_menten, **keywords):
    return ppe.Problem(model, CONC, y, noise=Gaussian(0.3), **keywords)


def peak(x, A, mu, w, c):
    return A * np.exp(-0.5 * ((x - mu) / w) ** 2) + c


def two_decays(t, A, a, B, b):
    return A * np.exp(-a * t) + B * np.exp(-b * t)


def assert_quantiles(result, expected):
    for name, values in expected.items():
        draws = result.chains[..., result.names.index(name)]
        for probability, value in zip((0.025, 0.5, 0.975), values, strict=True):
            assert_mean(draws < value, probability, name)


def failed(result):
    return {name for name, check in result.checks.items() if not check.passed}


BOD = {"A": (14.71, 19.38, 35.38), "k": (0.154, 0.529, 1.507)}
QUANTILES = {
    "bod": (lambda: cases.bod(bounds=positive("A", "k")), BOD),
    "bod without bounds": (cases.bod, BOD),
    "arrhenius": (arrhenius, {"Ea": ENERGY, "A": (9.5e4, 8.9e6, 3.9e9)}),
    "arrhenius in ln A": (
        lambda: arrhenius(lambda T, lnA, Ea: np.exp(lnA - Ea / (8.314 * T))),
        {"Ea": ENERGY},
    ),
    "enzyme": (lambda: enzyme(bounds=positive("V", "K")), {"K": (7.30, 21.4, 288)}),
    "enzyme without bounds": (enzyme, {"K": (7.30, 21.4, 288)}),
}


@pytest.mark.parametrize("method", ["auto", "smc", "emcee"])
@pytest.mark.parametrize("name", QUANTILES)
def test_known_quantiles(name, method):
    make, expected = QUANTILES[name]
    result = ppe.estimate(make(), method, seed=0)
    assert_quantiles(result, expected)
    assert failed(result) == ({"open_end"} if "enzyme" in name else set())


@pytest.mark.parametrize("method", ["numpyro", "pymc"])
def test_nuts_follows_a_ridge_over_decades(method):
    pytest.importorskip(method)
    result = ppe.estimate(arrhenius(), method, seed=0, draws=1000)
    assert_quantiles(result, QUANTILES["arrhenius"][1])
    assert method == "pymc" or result.checks["compiled"].value == 1


def test_a_model_that_takes_one_point_at_a_time():
    problem = enzyme(model=lambda x, V, K: float(V) * x / (float(K) + x), start=[20, 20])
    assert_quantiles(ppe.estimate(problem, seed=0, draws=1000), QUANTILES["enzyme"][1])


def test_dear_jacobians_are_stood_in_for():
    t, y = np.arange(1.0, 7), [3.9, 2.5, 2.2, 1.3, 1.3, 0.6]

    def run(default_prior):
        keywords = {"noise": Gaussian(0.25), "start": [5, 0.3], "default_prior": default_prior}
        problem = ppe.Problem(lambda t, A, k: float(A) * np.exp(-float(k) * t), t, y, **keywords)
        return ppe.estimate(problem, "imh", seed=0)

    def log_density(A, k):
        shape = np.exp(-k[..., None] * t)
        sums = [(shape**2 * t**power).sum(axis=-1) for power in range(3)]
        misfit = ((A[..., None] * shape - y) ** 2).sum(axis=-1) / (2 * 0.25**2)
        return np.log(A * np.sqrt(sums[0] * sums[2] - sums[1] ** 2)) - misfit

    result, grids = run("jeffreys"), {"A": np.linspace(2, 9, 400), "k": np.linspace(0.1, 0.6, 400)}
    assert_draws_match(result, by_quadrature(log_density, **grids))
    assert result.evaluations < 2 * run("flat").evaluations


def test_a_stated_prior_on_an_amplitude_is_not_distorted():
    prior = st.norm(1, 0.5)
    y = np.exp(-0.3 * X) + 0.1 * np.cos(3 * X)

    def log_density(A, k):
        shape = np.exp(-k[..., None] * X)
        misfit = ((A[..., None] * shape - y) ** 2).sum(axis=-1) / (2 * 0.15**2)
        return prior.logpdf(A) + np.log(((X * shape) ** 2).sum(axis=-1)) / 2 - misfit

    keywords = {"noise": Gaussian(0.15), "prior": {"A": prior}}
    problem = ppe.Problem(lambda x, A, k: A * np.exp(-k * x), X, y, **keywords)
    grids = {"A": np.linspace(0.3, 1.8, 300), "k": np.linspace(0.03, 3, 900)}
    assert_draws_match(ppe.estimate(problem, "imh", seed=0), by_quadrature(log_density, **grids))


def profile_of_k(y, K):
    shape = CONC / (np.asarray(K)[..., None] + CONC)
    return (y @ y - (shape @ y) ** 2 / (shape**2).sum(axis=-1)) / 0.3**2


def test_an_open_end_gives_the_limit_that_the_data_support():
    result = ppe.estimate(enzyme(), seed=0)
    least = profile_of_k(UNSATURATED, result.best["K"])
    limit = brentq(lambda K: profile_of_k(UNSATURATED, K) - least - 3.8415, 1, 20)
    message = result.checks["open_end"].message
    assert "K only a lower limit" in message
    assert float(message.split("K > ")[1].split(":")[0]) == pytest.approx(limit, rel=0.01)
    assert result.std["K"] == np.inf
    assert result.median["K"] == pytest.approx(21.4, rel=0.1)
    assert re.search(r"\nK +2\d.*median; no variance", str(result))
    assert np.isfinite(result.predict().std).all()


@pytest.mark.parametrize("bounds", [None, positive("V", "K")])
def test_a_best_fit_at_or_past_infinity(bounds):
    y, K = np.array([0.9, 2, 2.9, 4.1, 5, 6.3]), np.geomspace(1, 1e7, 20_000)
    shape = CONC / (K[:, None] + CONC)
    slope, norm = shape / (K[:, None] + CONC), (shape**2).sum(axis=1)
    across = slope - shape * ((slope * shape).sum(axis=1) / norm)[:, None]
    # V is far from 0, so it integrates to its best value times the length of the slope.
    mass = K * (shape @ y) / norm
    mass *= np.linalg.norm(across, axis=1) * np.exp(-profile_of_k(y, K) / 2)
    expected = np.interp([0.025, 0.5, 0.975], mass.cumsum() / mass.sum(), K)
    result = ppe.estimate(enzyme(y, bounds=bounds), seed=0)
    assert_quantiles(result, {"K": expected})
    assert failed(result) == {"open_end"}


def test_separated_binomial_data_have_firths_estimate():
    x, y = np.array([-2.0, -1, 1, 2]), np.array([0, 0, 5, 5])

    def log_density(b):
        p = 1 / (1 + np.exp(-b[:, None] * x))
        return st.binom.logpmf(y, 5, p).sum(axis=1) + np.log((p * (1 - p)) @ x**2) / 2

    grid = np.linspace(0.05, 34, 20_000)
    problem = ppe.Problem(lambda x, b: 1 / (1 + np.exp(-b * x)), x, y, noise=Binomial(5))
    result = ppe.estimate(problem, seed=0)
    assert result.best["b"] == pytest.approx(grid[log_density(grid).argmax()], abs=0.01)
    assert_draws_match(result, by_quadrature(log_density, b=grid))


def test_bounds_fail_a_check_only_where_they_stand_in_for_data():
    assert not failed(ppe.estimate(cases.positive_constant(), seed=0))
    assert "K <= 100" in ppe.estimate(enzyme(bounds={"K": (0, 100)})).checks["bounds"].message
    assert "bounds" in failed(ppe.estimate(cases.exact_line(bounds={"b": (None, 1.7)}), seed=0))


def test_parameters_that_no_data_could_separate():
    with pytest.raises(ppe.IdentifiabilityError) as caught:
        ppe.estimate(ppe.Problem(lambda x, a, b, c: a * b * x + c, X, 2 * X + np.cos(3 * X)))
    assert list(caught.value.parameters) == ["a", "b"]


def test_a_width_is_folded_where_its_twins_overlap():
    y = [7, 9.6, 6.9, 6.4, 15.2, 30.7, 43.1, 22.2, 15.8, 15, 5.5, 8.7]
    model = ppe.formula("A/(1 + ((x - mu)/w)**2) + c")
    result = ppe.estimate(ppe.Problem(model, np.linspace(500, 560, 12), y), seed=0)
    assert result.all_draws[:, result.names.index("w")].min() > 0
    assert result.median["w"] == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize(
    ("model", "truth"),
    [(peak, (0, 5, 1, 2)), (peak, (0.5, 5, 1, 2)), (two_decays, (0, 9, 50, 0.7))],
)
def test_a_component_that_the_data_do_not_support(model, truth, tmp_path):
    y = np.random.default_rng(4).normal(model(T, *truth))
    ppe.estimate(ppe.Problem(model, T, y), seed=0).save(tmp_path / "fit.nc")
    result = ppe.load(tmp_path / "fit.nc")
    assert "not supported" in result.checks["component"].message
    (amplitude,) = result.faint
    low, high = result.interval()[amplitude]
    assert low <= 0 <= truth[0] <= high


def test_a_clear_peak_is_claimed():
    y = np.random.default_rng(4).normal(peak(T, 6, 5, 1, 2))
    result = ppe.estimate(ppe.Problem(peak, T, y), seed=0)
    assert not failed(result)
    assert 0 < result.interval()["A"][0] < 6 < result.interval()["A"][1]


@pytest.mark.parametrize("seed", [1, 10, 14, 34, 39])
def test_a_step_keeps_a_flat_prior_and_one_mode(seed):
    x = np.arange(100.0)
    y = (x > 49.5) + 0.5 * np.random.default_rng(seed).normal(size=100)
    squares = np.array([y[:k].var() * k + y[k:].var() * (100 - k) for k in range(1, 100)])
    keywords = {"noise": Gaussian(0.5), "bounds": {"c": (0, 99)}}
    result = ppe.estimate(ppe.Problem(lambda x, a, h, c: a + h * (x > c), x, y, **keywords), seed=0)
    weights = np.exp(-2 * (squares - squares.min()))
    assert_mean(result.chains[..., 2], np.average(x[1:] - 0.5, weights=weights))
    assert "aliases" not in result.checks
    assert "modes" not in result.checks


def test_the_choice_is_checked_and_saved(tmp_path):
    with pytest.raises(ppe.InputError, match="default_prior is 'uniform'"):
        enzyme(default_prior="uniform")
    with pytest.raises(ppe.InputError, match="differ in default_prior"):
        ppe.Problem.joint([enzyme(), enzyme(default_prior="flat")])
    for choice in ("flat", "jeffreys"):
        ppe.estimate(cases.exact_line(default_prior=choice)).save(tmp_path / "fit.nc")
        assert ppe.load(tmp_path / "fit.nc").problem.default_prior == choice


def test_a_good_fit_prints_its_table_and_one_line():
    result = ppe.estimate(ppe.Problem(cases.line, X, 1 + 2 * X + 0.3 * np.cos(2 * X**2)), seed=0)
    assert len([line for line in str(result).splitlines() if line]) == 1 + len(result.names) + 1
    assert all(name in result.explain() for name in result.checks)
