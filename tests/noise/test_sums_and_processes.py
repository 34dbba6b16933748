"""Sums of noise and Gaussian processes, against dense covariance matrices."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import ppe_framework as ppe
from ppe_framework.noise import (
    AR1,
    BlockGaussian,
    CorrelatedGaussian,
    Gaussian,
    GaussianProcess,
    Poisson,
    Proportional,
    Systematic,
)
from ppe_framework.testing import check_noise

KERNELS = ("exponential", "matern32", "oscillator")
RNG = np.random.default_rng(0)
T, ERR = RNG.uniform(0, 30, 41), RNG.uniform(0.1, 0.3, 41)
REPEATED = np.where(np.arange(41) % 5, T, np.roll(T, 2))
Y = 1 + 0.1 * T + 0.4 * RNG.standard_normal(41)
LINE = {"a": 1.1, "b": 0.09}


def line(x, a, b):
    return a + b * x


def covariance(kernel, t, amplitude, length, period=4.0):
    lag = np.abs(t[:, None] - t)
    d = lag / length
    shapes = {
        "exponential": np.exp(-d),
        "matern32": (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
        "oscillator": np.exp(-d) * np.cos(2 * np.pi * lag / period),
    }
    return amplitude**2 * shapes[kernel]


def dense(residuals, cov):
    factor = np.linalg.cholesky(cov)
    return (
        stats.norm.logpdf(np.linalg.solve(factor, residuals)).sum() - np.log(np.diag(factor)).sum()
    )


def drawn(t, cov, seed=0):
    noise = np.linalg.cholesky(cov) @ np.random.default_rng(seed).standard_normal(len(t))
    return line(t, **LINE) + noise


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("length", [1e-3, 0.7, 20, 1e4])
@pytest.mark.parametrize("t", [T, REPEATED, np.arange(41.0) * 2, 2.4e6 + T])
def test_a_kernel_with_error_bars(kernel, length, t):
    problem = ppe.Problem(line, T, Y, noise=Gaussian(ERR) + GaussianProcess(kernel, times=t))
    values = LINE | {"noise.amplitude": 0.5, "noise.length": length, "noise.period": 4}
    expected = dense(Y - line(T, **LINE), np.diag(ERR**2) + covariance(kernel, t, 0.5, length))
    assert problem.log_likelihood({n: values[n] for n in problem.names}) == approx(
        expected, abs=1e-8
    )


WILD = np.where(np.arange(41) == 7, 1e7, ERR)
STEPS = 0.04 * (-0.6) ** np.abs(np.arange(41)[:, None] - np.arange(41))
MATRIX = covariance("matern32", T, 0.2, 1) + 0.01 * np.eye(41)
RED = covariance("exponential", T, 0.5, 3)


@pytest.mark.parametrize(
    ("noise", "values", "cov"),
    [
        (GaussianProcess("exponential", 0.5, 3), {}, RED),
        (GaussianProcess("oscillator", 0.5, 3, period=4), {}, covariance("oscillator", T, 0.5, 3)),
        (GaussianProcess("matern32", 0.5, 0.2), {}, covariance("matern32", T, 0.5, 0.2)),
        (Gaussian(ERR) + Gaussian(0.2), {}, np.diag(ERR**2 + 0.04)),
        (Gaussian(ERR) + Gaussian(), {"sigma": 0.2}, np.diag(ERR**2 + 0.04)),
        (Gaussian(WILD) + GaussianProcess("exponential", 0.5, 3), {}, np.diag(WILD**2) + RED),
        (
            Gaussian(ERR, rescale=True) + Gaussian(),
            {"sigma[0]": 2, "sigma[1]": 0.2},
            np.diag(4 * ERR**2 + 0.04),
        ),
        (
            Gaussian(ERR) + GaussianProcess("exponential") + GaussianProcess("matern32", length=1),
            {"amplitude[1]": 0.5, "length": 3, "amplitude[2]": 0.2},
            np.diag(ERR**2) + RED + covariance("matern32", T, 0.2, 1),
        ),
        (Gaussian(ERR) + AR1(), {"sigma": 0.2, "phi": -0.6}, np.diag(ERR**2) + STEPS),
        (AR1(0.2, -0.6) + GaussianProcess("exponential", 0.5), {"length": 3}, STEPS + RED),
        (CorrelatedGaussian(MATRIX) + Gaussian(), {"sigma": 0.2}, MATRIX + 0.04 * np.eye(41)),
        (
            Proportional() + GaussianProcess("exponential", 0.5, 3),
            {"fraction": 0.1},
            np.diag((0.1 * line(T, **LINE)) ** 2) + RED,
        ),
        (
            Systematic(Gaussian(ERR), offset=0.3) + GaussianProcess("exponential", 0.5),
            {"length": 3},
            np.diag(ERR**2) + 0.09 + RED,
        ),
    ],
)
def test_sums(noise, values, cov):
    problem = ppe.Problem(ppe.formula("a + b*x"), T, y := drawn(T, cov), noise=noise)
    values = LINE | {f"noise.{name}": value for name, value in values.items()}
    assert problem.log_likelihood(values) == approx(dense(y - line(T, **LINE), cov), abs=1e-8)


@pytest.mark.parametrize(
    "noise",
    [
        Gaussian(ERR) + Gaussian(0.2),
        Gaussian() + AR1() + Systematic(Gaussian(ERR), offset=0.3),
        Gaussian(ERR) + GaussianProcess("oscillator", length=3, times=2 * T),
    ],
)
def test_a_file_holds_the_noise(noise, tmp_path):
    problem = ppe.Problem(ppe.formula("a + b*x"), T, drawn(T, RED + MATRIX), noise=noise)
    values = problem.start
    (result := ppe.estimate(problem, "ml", starts=1)).save(tmp_path / "fit.nc")
    loaded = ppe.load(tmp_path / "fit.nc")
    assert loaded.problem.log_likelihood(values) == approx(problem.log_likelihood(values))
    assert loaded.log_likelihood == approx(result.log_likelihood)


def test_columns_groups_and_masks_are_series_of_their_own():
    noise = Gaussian(0.2) + GaussianProcess("matern32", 0.5, 3)
    cov, residuals = covariance("matern32", T, 0.5, 3) + 0.04 * np.eye(41), Y - line(T, **LINE)
    both = lambda x, a, b: np.stack([line(x, a, b)] * 2, axis=-1)  # noqa: E731
    columns = ppe.Problem(both, T, np.column_stack([Y, Y]), noise=noise, where=T > 5)
    kept = np.ix_(T > 5, T > 5)
    assert columns.log_likelihood(LINE) == approx(2 * dense(residuals[T > 5], cov[kept]))
    by = np.arange(41) % 2
    groups = ppe.Problem(line, T, Y, noise=noise, by=by, local=["a"])
    assert groups.log_likelihood(LINE) == approx(dense(residuals, cov * (by[:, None] == by)))
    blocks = BlockGaussian([[1, 0.5], [0.5, 1]]) + Gaussian(0.5)
    pairs = stats.multivariate_normal(cov=[[1.25, 0.5], [0.5, 1.25]])
    assert columns.replace(noise=blocks, where=None).log_likelihood(LINE) == approx(
        pairs.logpdf(np.column_stack([residuals] * 2)).sum()
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_point_that_fails_leaves_the_others_alone(kernel):
    noise = ppe.Problem(line, T, Y, noise=Gaussian(ERR) + GaussianProcess(kernel)).datasets[0].noise
    predicted = np.tile(line(T, **LINE), (3, 1))
    predicted[1, 5] = np.nan
    terms = noise.at({"length": np.array([[np.nan], [2], [2]])}).log_terms(predicted, Y).sum(axis=1)
    assert np.isnan(terms[:2]).all()
    assert terms[2] == approx(noise.at({"length": 2}).log_terms(predicted[2], Y).sum())


def test_the_conformance_kit():
    check_noise(Gaussian(0.3) + GaussianProcess("exponential"), samplers=["imh"])


@pytest.mark.parametrize(
    ("kernel", "period"), [("matern32", 1), ("oscillator", 2.3), ("oscillator", 17)]
)
def test_the_maximum_needs_no_start(kernel, period):
    t = np.random.default_rng(1).uniform(0, 100, 120)
    y = drawn(t, covariance(kernel, t, 0.5, 20, period) + 0.04 * np.eye(120))

    def loss(p):
        return -dense(y - line(t, *p[:2]), covariance(kernel, t, *p[2:]) + 0.04 * np.eye(120))

    found = optimize.minimize(loss, [1.1, 0.09, 0.5, 20, period], method="Powell")
    problem = ppe.Problem(line, t, y, noise=Gaussian(0.2) + GaussianProcess(kernel))
    assert ppe.estimate(problem, "ml").log_likelihood == approx(-found.fun, abs=0.02)


@pytest.mark.parametrize("extra", [0, 0.3])
def test_the_posterior_of_extra_scatter(extra):
    y = drawn(T, np.diag(ERR**2 + extra**2)) - 0.09 * T
    problem = ppe.Problem(lambda x, a: a + 0 * x, T, y, noise=Gaussian(ERR) + Gaussian())
    result, grid = ppe.estimate(problem, "imh", seed=1), np.linspace(0, 1.5, 3001)
    weights = 1 / (ERR**2 + grid[:, None] ** 2)
    means = weights @ y / weights.sum(axis=1)
    logs = (np.log(weights) - weights * (y - means[:, None]) ** 2).sum(axis=1) / 2
    density = np.exp(logs) / np.sqrt(weights.sum(axis=1)) / np.hypot(grid, np.median(ERR))
    mean = density @ grid / density.sum()
    assert result.mean["noise.sigma"] == approx(mean, abs=0.1 * result.std["noise.sigma"])
    assert problem.replace(fixed={"noise.sigma": 0}).names == ("a",)


def test_joint_fits_batches_and_choice():
    t = np.sort(np.random.default_rng(2).uniform(0, 100, 100))
    sets = [drawn(t, covariance("exponential", t, 1, 5) + 0.04 * np.eye(100), i) for i in (1, 2)]
    noise = Gaussian(0.2) + GaussianProcess("exponential")
    parts = [ppe.Problem(line, t, y, noise=noise) for y in sets]
    fits = ppe.estimate_many(line, t, np.array(sets), "ml", noise=noise)
    for i, part in enumerate(parts):
        assert fits.best["b"][i] == approx(ppe.estimate(part, "ml").best["b"], abs=1e-4)
    known = Gaussian(0.2) + GaussianProcess("matern32", 1, 3)
    own_x = ppe.estimate_many(line, np.array([t, 9 * t]), np.array(sets), "linear", noise=known)
    alone = ppe.estimate(ppe.Problem(line, 9 * t, sets[1], noise=known), "linear")
    assert own_x.std["b"][1] == approx(alone.std["b"])
    twice = parts[0].replace(noise=noise + GaussianProcess("matern32", length=1))
    assert len(ppe.Problem.joint([twice, twice]).names) == 2 + 2 * 3
    white = parts[0].replace(noise=Gaussian(0.2) + Gaussian())
    assert ppe.choose({"white": white, "red": parts[0]}, seed=1).best == "red"


@pytest.mark.parametrize("is_stated", [True, False])
@pytest.mark.parametrize("arrange", [np.sort, np.array])
def test_the_advice_of_the_residual_check_works(is_stated, arrange):
    rng = np.random.default_rng(3)
    t, sigma = arrange(rng.uniform(0, 200, 200).round(1)), rng.uniform(0.15, 0.25, 200)
    y = drawn(t, covariance("exponential", t, 0.5, 4) + np.diag(sigma**2))
    problem = ppe.Problem(line, t, y, noise=Gaussian(sigma) if is_stated else None)
    message = ppe.estimate(problem, "ml").checks["residuals"].message
    advised = eval(message.partition("drifts, use ")[2][:-1], {"ppe": ppe, "sigma": sigma})
    assert ppe.estimate(problem.replace(noise=advised), "ml").checks["residuals"].passed


def test_a_length_is_in_the_unit_of_the_times():
    u = pytest.importorskip("pint").UnitRegistry()
    noise = Gaussian(200 * u.mV) + GaussianProcess("oscillator", length=3000 * u.ms)
    fixed = {"noise.period": 0.1 * u.min, "noise.amplitude": 500 * u.mV}
    problem = ppe.Problem(line, T * u.s, Y * u.V, noise=noise, fixed=fixed)
    cov = covariance("oscillator", T, 0.5, 3, 6) + 0.04 * np.eye(41)
    assert problem.log_likelihood(LINE) == approx(dense(Y - line(T, **LINE), cov))


@pytest.mark.parametrize(
    ("make", "x", "words"),
    [
        (lambda: GaussianProcess("matern"), T, "no kernel 'matern'.*matern32"),
        (lambda: GaussianProcess("exponential", period=2), T, "has no period"),
        (lambda: GaussianProcess("exponential", length=-1), T, "length is -1"),
        (lambda: GaussianProcess("exponential", length=ERR), T, "one number"),
        (lambda: GaussianProcess("exponential"), REPEATED, "same time.*Add white noise"),
        (lambda: GaussianProcess("exponential"), 0 * T, "different times"),
        (lambda: GaussianProcess("exponential"), {"t": T, "u": T}, "Give it times="),
        (lambda: GaussianProcess("exponential", times=T[1:]), T, "times has shape"),
        (lambda: Gaussian() + 0.1, T, "adds only to a noise model"),
        (lambda: Poisson() + Gaussian(), T, "Only Gaussian noises add"),
    ],
)
def test_bad_input(make, x, words):
    with pytest.raises(ppe.InputError, match=words):
        ppe.Problem(lambda x, a: a, x, np.abs(Y).round(), noise=make())
