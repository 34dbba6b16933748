"""Each family's density, tails and draws, and what least squares and sampling make of them."""

import numpy as np
import pytest
import scipy.stats as st
from scipy.special import logsumexp

import ppe_framework as ppe
from ppe_framework import noise
from ppe_framework.data.observations import Observations
from ppe_framework.noise import binding

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

MU, Y = np.array([2.5, 4, 6, 9, 7.5]), np.array([3.0, 2, 7, 9, 12])
TIMES = np.array([0, 2.5, 1, 7, 3])
X = np.arange(1.0, 13)
WIGGLE = np.random.default_rng(3).standard_normal(len(X))
INDEPENDENT = {
    "proportional": (noise.Proportional(0.2, 0.5), MU, st.norm(MU, np.hypot(0.5, 0.2 * MU))),
    "power law": (noise.PowerLaw(0.7, 0.6), MU, st.norm(MU, 0.7 * MU**0.6)),
    "log-normal": (noise.LogNormal(0.3), MU, st.lognorm(0.3, scale=MU)),
    "gamma": (noise.Gamma(6), MU, st.gamma(6, scale=MU / 6)),
    "narrow gamma": (noise.Gamma(400), Y * 1.02, st.gamma(400, scale=Y * 1.02 / 400)),
    "student": (noise.StudentT(1.5, 3), MU, st.t(3, MU, 1.5)),
    "binomial": (noise.Binomial(12), MU / 10, st.binom(12, MU / 10)),
    "negative binomial": (noise.NegativeBinomial(3), MU, st.nbinom(3, 3 / (3 + MU))),
    "poisson": (noise.Poisson(), MU, st.poisson(MU)),
    "custom": (noise.Custom(lambda mu: st.gumbel_r(mu, 2)), MU, st.gumbel_r(MU, 2)),
    "custom counts": (noise.Custom(st.poisson), MU, st.poisson(MU)),
}
LAGS = np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
CORRELATED = {
    "rows": (noise.AR1(2, -0.6), 4 * (-0.6) ** LAGS),
    "times": (noise.AR1(2, 0.7, TIMES), 4 * 0.7 ** np.abs(np.subtract.outer(TIMES, TIMES))),
    "systematic": (
        noise.Systematic(noise.Proportional(0.1), offset=0.5, gain=0.2),
        np.diag(0.01 * MU**2) + 0.25 + 0.04 * np.outer(MU, MU),
    ),
    "both": (noise.Systematic(noise.AR1(2, 0.5), offset=3), 4 * 0.5**LAGS + 9),
}


def line(x, a, b):
    return a + b * x


def constant(x, c):
    return c


def fit(y, own, method, model=line, x=X, **keywords):
    return ppe.estimate(ppe.Problem(model, x, y, noise=own, **keywords), method, seed=1)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_densities_tails_and_draws(name):
    model, mu, law = INDEPENDENT[name]
    bound = binding.bind(model, Observations(Y))
    density = law.logpmf(Y) if bound.discrete else law.logpdf(Y)
    assert bound.log_terms(mu[None], Y)[0] == pytest.approx(density)
    at_most, at_least = np.exp(bound.log_tails(mu, Y))
    assert at_most == pytest.approx(law.cdf(Y))
    assert at_least == pytest.approx(law.sf(Y - bound.discrete))
    draws = bound.sample(np.tile(mu, (20_000, 1)), 1.0, np.random.default_rng(1))
    assert (draws <= Y).mean(axis=0) == pytest.approx(law.cdf(Y), abs=0.015)


@pytest.mark.parametrize("masked", [[], [2]])
@pytest.mark.parametrize("name", CORRELATED)
def test_correlated_densities_and_draws(name, masked):
    (model, cov), kept = CORRELATED[name], ~np.isin(np.arange(5), masked)
    bound, cov = binding.bind(model, Observations(np.ma.array(Y, mask=~kept))), cov[kept][:, kept]
    expected = st.multivariate_normal(MU[kept], cov).logpdf(Y[kept])
    assert bound.log_terms(MU[None, kept], Y[kept]).sum() == pytest.approx(expected)
    draws = bound.sample(np.tile(MU[kept], (40_000, 1)), 1.0, np.random.default_rng(1))
    assert np.cov(draws.T) == pytest.approx(cov, abs=0.03 * cov.max())


def test_censored_values_count_by_their_tails_and_are_censored_anew_when_simulated():
    model, law = noise.Censored(noise.LogNormal(0.3), Y == 2, Y == 12), st.lognorm(0.3, scale=MU)
    expected = np.where(Y == 2, law.logcdf(Y), np.where(Y == 12, law.logsf(Y), law.logpdf(Y)))
    assert binding.bind(model, Observations(Y)).log_terms(MU, Y) == pytest.approx(expected)
    problem = ppe.Problem(lambda x, k: k * x, MU, Y, noise=model)
    (new,) = problem.simulate({"k": 0.4}, np.random.default_rng(1)).datasets
    y = new.observations.values
    assert y.min() == 2
    assert new.noise.log_terms(MU, y) == pytest.approx(
        np.where(y == 2, law.logcdf(y), law.logpdf(y))
    )


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (noise.LogNormal(), -1, "positive"),
        (noise.Gamma(), 0, "positive"),
        (noise.Censored(noise.Gamma(), below=Y == 2), 0, "positive"),
        (noise.Binomial(12), 13, "more successes than trials"),
        (noise.Binomial(12), 0.5, "whole numbers"),
        (noise.NegativeBinomial(), -2, "whole numbers"),
        (noise.Proportional(), 0, "floor"),
        (noise.Custom(lambda mu, k: st.gamma(k, scale=mu / k), {"k": 2}), -1, "no such value"),
    ],
)
def test_data_outside_the_support_are_refused_by_row(model, value, message):
    y = np.ma.array([np.nan, *Y[1:3], value, 1], mask=[1, 0, 0, 0, 0])
    with pytest.raises(ppe.InputError, match=rf"y\[3\] is {value}.*{message}"):
        ppe.Problem(constant, MU, y, noise=model)


def test_a_model_of_zero_under_proportional_noise_is_refused_by_row():
    with pytest.raises(ppe.InputError, match=r"gives 0 for y\[0\].*floor"):
        fit(X, noise.Proportional(), "ml", lambda x, b: b * x, X - 1)


def test_a_common_gain_scales_the_model_and_not_the_data():
    """Peelle's puzzle, where a covariance from the data gives 0.882."""
    own = noise.Systematic(noise.Gaussian([0.15, 0.10]), gain=0.2)
    result = fit([1.5, 1.0], own, "linear", constant, [0, 1])
    assert (result.best["c"], result.std["c"]) == pytest.approx((1.1538, 0.2453), abs=5e-5)


@pytest.mark.parametrize(
    ("own", "variance"),
    [
        (noise.Proportional(0.1, 0.5), lambda mu: 0.25 + 0.01 * mu**2),
        (noise.Proportional(), lambda mu: mu**2),
        (noise.PowerLaw(power=0.7), lambda mu: mu**1.4),
        (noise.Gamma(), lambda mu: mu**2),
    ],
)
def test_least_squares_has_the_weights_of_its_own_fit(own, variance):
    y = line(X, 1, 2) * (1 + 0.1 * WIGGLE)
    result = fit(y, own, "linear")
    weights = variance(y - result.residuals) ** -0.5
    scaling = True if len(result.names) > 2 else "unscaled"
    values, cov = np.polyfit(X, y, 1, w=weights, cov=scaling)
    assert [result.best["b"], result.best["a"]] == pytest.approx(values, rel=1e-5)
    # Gamma's shape is the likeliest, and not Pearson's.
    assert result.std["b"] == pytest.approx(
        cov[0, 0] ** 0.5, rel=0.05 if "noise.shape" in result.names else 1e-4
    )


def test_each_refit_has_the_weights_of_its_own_fit():
    """At the weights of the first fit, the slope would be linear in the data, and symmetric."""
    y, own = line(X, 1, 2), noise.Proportional(0.3)
    result, rng = fit(y, own, "forward"), np.random.default_rng(2)
    data = y * (1 + 0.3 * rng.standard_normal((20_000, len(X))))
    design, mu = np.vander(X, 2, increasing=True), np.tile(y, (len(data), 1))
    for _ in range(30):
        weighted = design.T / mu[:, None] ** 2
        refits = np.linalg.solve(weighted @ design, weighted @ data[..., None])[..., 0]
        mu = refits @ design.T
    expected = np.quantile(refits[:, 1], [0.025, 0.975])
    assert result.interval()["b"] == pytest.approx(expected, abs=0.15 * result.std["b"])


@pytest.mark.parametrize("method", ["linear", "forward", "lsq"])
@pytest.mark.parametrize("own", [noise.StudentT(), noise.Censored(noise.Gaussian(), X < 2)])
def test_least_squares_names_a_method_for_noise_that_it_would_get_wrong(own, method):
    with pytest.raises(ppe.UnsupportedError, match="'auto'"):
        fit(X + WIGGLE, own, method)


class Outsider(noise.Noise):
    sigma = 0.3

    def bind(self, observations):
        return self

    def log_terms(self, predicted, y):
        return st.norm.logpdf(y, predicted, 0.3)

    def sample(self, predicted, scale, rng):
        return rng.normal(predicted, 0.3)


def test_errors_in_x_take_any_gaussian_noise():
    y = line(X, 1, 2) + WIGGLE
    theirs = fit(y, Outsider(), "linear", x_noise=Outsider())
    ours = fit(y, noise.Gaussian(0.3), "linear", x_noise=noise.Gaussian(0.3))
    assert theirs.std == pytest.approx(ours.std)
    with pytest.raises(ppe.InputError, match="must be Gaussian"):
        fit(y, noise.StudentT(0.3), "linear", x_noise=Outsider())


def ar1_density(y, c, phi):
    """With 1/sigma integrated out."""
    errors = y - c
    steps = errors[..., 1:] - phi * errors[..., :-1]
    squares = errors[..., :1] ** 2 + (steps**2).sum(axis=-1, keepdims=True) / (1 - phi**2)
    return -len(y) / 2 * np.log(squares) - (len(y) - 1) / 2 * np.log(1 - phi**2)


def summed(terms):
    return terms.sum(axis=-1, keepdims=True)


READINGS = 10 + WIGGLE
LIMITED = np.maximum(READINGS, 9.6)
COUNTS = np.array([3, 11, 0, 7, 19, 4, 8, 2, 14, 6, 5, 9.0])
SCALES = np.geomspace(0.1, 20, 300)
POSTERIORS = {  # the data, the noise, a grid of its parameter, and the log density on that grid
    "noise.fraction": (
        READINGS,
        noise.Proportional(),
        SCALES / 10,
        lambda y, c, f: summed(st.norm.logpdf(y, c, f * c)) + st.norm.logpdf(np.log(f / 0.1) / 3),
    ),
    "noise.sigma": (
        READINGS,
        noise.StudentT(),
        SCALES,
        lambda y, c, s: summed(st.t.logpdf(y, 4, c, s)),
    ),
    "noise.sigma censored": (
        LIMITED,
        noise.Censored(noise.Gaussian(), below=LIMITED == 9.6),
        SCALES * 3,
        lambda y, c, s: summed(
            np.where(y == 9.6, st.norm.logcdf(y, c, s), st.norm.logpdf(y, c, s))
        ),
    ),
    "noise.phi": (READINGS, noise.AR1(), np.linspace(-1, 1, 601)[1::2], ar1_density),
    "noise.theta": (
        COUNTS,
        noise.NegativeBinomial(),
        np.geomspace(0.05, 1e4, 300),
        lambda y, c, t: (
            summed(st.nbinom.logpmf(y, t, t / (t + c))) + st.norm.logpdf(np.log(t / 10) / 2.5)
        ),
    ),
}


@pytest.mark.parametrize("name", POSTERIORS)
def test_the_posterior_against_quadrature(name):
    y, own, grid, density = POSTERIORS[name]
    prior, values = st.norm(9, 3), np.linspace(0.5, 22, 700)
    table = density(y, values[:, None, None], grid[:, None])[..., 0] + prior.logpdf(values)[:, None]
    table = np.exp(table - logsumexp(table))
    problem = ppe.Problem(constant, X, y, noise=own, prior={"c": prior})
    result = ppe.estimate(problem, seed=1, draws=20_000)
    for key, axis, mass in (("c", values, table.sum(1)), (name.split()[0], grid, table.sum(0))):
        reached = np.interp(result.interval()[key], axis, np.cumsum(mass) - mass / 2)
        assert reached == pytest.approx([0.025, 0.975], abs=0.006)


def test_a_power_law_is_sampled_alike_in_any_units():
    y = line(X, 1, 2) * (1 + 0.05 * WIGGLE)
    plain, large = (fit(unit * y, noise.PowerLaw(), "imh") for unit in (0.1, 1e9))
    assert large.interval()["noise.power"] == pytest.approx(
        plain.interval()["noise.power"], abs=0.1
    )


@pytest.mark.parametrize("gap", [1, 0.15])
def test_a_line_in_drifting_noise_against_quadrature(gap):
    """The correlation across the median gap is uniform, and all else integrates in closed form."""
    rng = np.random.default_rng(5)
    times = np.cumsum(rng.exponential(size=40))
    times /= np.median(np.diff(times))
    lags, design = np.abs(times[:, None] - times), np.vander(times, 2)
    y = 1 + 2 * times + np.linalg.cholesky(0.5**lags) @ rng.standard_normal(40)
    grid, density = np.linspace(0, 1, 401)[1::2], []
    for correlation in grid:
        root = np.linalg.cholesky(correlation**lags)
        left = np.abs(np.linalg.qr(np.linalg.solve(root, np.c_[design, y]), mode="r").diagonal())
        density.append(-np.log(root.diagonal()).sum() - np.log(left) @ [1, 1, 38])
    mass = np.exp(density - logsumexp(density))
    ends = fit(y, noise.AR1(times=gap * times), "auto", x=times).interval()["noise.phi"]
    reached = np.interp(np.power(ends, gap), grid, np.cumsum(mass) - mass / 2)
    assert reached == pytest.approx([0.025, 0.975], abs=0.012)
