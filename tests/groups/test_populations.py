"""Random parameters, against published maxima, closed forms and quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp

import ppe_framework as ppe
from tests.groups.cases import (
    MODELS,
    POPULATION,
    PUBLISHED,
    START,
    decay,
    decays,
    design,
    published,
    schools,
)

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


@pytest.mark.parametrize("name", MODELS)
def test_ml_is_the_exact_marginal_maximum(name):
    result, known = ppe.estimate(published(name), "ml"), PUBLISHED[name]
    assert set(result.names) == set(known["best"])
    for key, std in known["std"].items():
        assert result.best[key] == pytest.approx(known["best"][key], abs=0.02 * std)
        assert result.std[key] == pytest.approx(std, rel=0.01)
    assert result.log_likelihood == pytest.approx(known["maximum"], abs=0.005)


@pytest.mark.parametrize("name", ["dyestuff", "rail", "orthodont"])
def test_linear_is_the_restricted_maximum(name):
    result = ppe.estimate(published(name), "linear")
    for key, value in PUBLISHED[name]["restricted"].items():
        assert result.best[key] == pytest.approx(value, abs=0.005 * result.std[key])


def test_a_balanced_design_has_its_closed_form():
    result, y = (
        ppe.estimate(published("rail"), "linear"),
        np.reshape(PUBLISHED["rail"]["data"]["y"], (6, 3)),
    )
    between, within = y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    shrunk = y.mean() + (1 - within / 3 / between) * (y.mean(axis=1) - y.mean())
    assert result.groups.best["a"] == pytest.approx(shrunk, rel=1e-5)
    exact = stats.t(5, y.mean(), np.sqrt(between / 6)).interval(0.95)
    assert result.interval()["a"] == pytest.approx(exact, abs=0.2)


@pytest.mark.parametrize("method", ["auto", "smc", "emcee", "numpyro", "pymc"])
def test_eight_schools(method):
    pytest.importorskip({"auto": "numpy", "smc": "numpy"}.get(method, method))
    result, known = ppe.estimate(schools(), method, draws=800, seed=1), PUBLISHED["schools"]
    mean = [*result.mean.values(), *result.groups.mean["mu"]]
    std = [*result.std.values(), *result.groups.std["mu"]]
    error = np.array(known["std"]) / np.sqrt(min(result.checks["ess_bulk"].value, 800))
    assert (np.abs(np.subtract(mean, known["mean"])) < 4 * error).all()
    assert std == pytest.approx(known["std"], rel=0.2)


def test_the_evidence_of_eight_schools():
    found = ppe.estimate(schools(), seed=1).evidence()
    assert found.log == pytest.approx(PUBLISHED["schools"]["log_evidence"], abs=4 * found.error)


NOISES = {  # the noise, and the distribution that it stands for
    "poisson": (ppe.noise.Poisson(), stats.poisson),
    "gamma": (ppe.noise.Gamma(20), lambda mu: stats.gamma(20, scale=mu / 20)),
    "student": (ppe.noise.StudentT(1.0), lambda mu: stats.t(4, mu)),
    "proportional": (ppe.noise.Proportional(0.1), lambda mu: stats.norm(mu, 0.1 * mu)),
    "lognormal": (ppe.noise.LogNormal(0.2), lambda mu: stats.lognorm(0.2, scale=mu)),
}


@pytest.mark.parametrize("name", NOISES)
def test_any_noise_against_a_grid(name):
    (noise, family), rng, (x, by) = NOISES[name], np.random.default_rng(1), design(8, 4)
    y = family(20 * np.exp(-rng.lognormal(-1, 0.4, 8)[by] * x)).rvs(random_state=rng)
    nodes = np.linspace(-6, 6, 241)

    def depth(point):
        one = family(point[0] * np.exp(-point[1] * np.exp(point[2] * nodes[:, None]) * x))
        logs = getattr(one, "logpmf" if name == "poisson" else "logpdf")(y).reshape(-1, 8, 4)
        logs = np.nan_to_num(logs.sum(axis=2), nan=-np.inf) + stats.norm.logpdf(nodes)[:, None]
        return -(logsumexp(logs, axis=0) + np.log(0.05)).sum()

    model = ppe.formula("A*exp(-k*x)")
    problem = ppe.Problem(
        model, x, y, noise=noise, by=by, random={"k": "lognormal"}, start=[20, 0.4]
    )
    result = ppe.estimate(problem, "ml")
    best, std = (np.array([*one.values()]) for one in (result.best, result.std))
    with np.errstate(all="ignore"):
        found = minimize(lambda z: depth(best + z * std), np.zeros(3), options={"gtol": 1e-3})
    assert np.abs(found.x).max() < 0.03
    assert result.log_likelihood == pytest.approx(-found.fun, abs=0.01)


def test_each_group_is_a_series_of_its_own():
    (x, by), rng = design(10, 6), np.random.default_rng(2)
    y = rng.normal(3, 1, 10)[by] + rng.normal(0, 0.3, (10, 6)).cumsum(axis=1).ravel()
    mixed = np.argsort(x, kind="stable")  # the groups' rows take turns
    problem = ppe.Problem(
        ppe.formula("a"), x[mixed], y[mixed], by=by[mixed], random=["a"], noise=ppe.noise.AR1()
    )
    result = ppe.estimate(problem, "ml")
    a, spread, phi, sigma = result.best.values()
    cov = spread**2 + sigma**2 * phi ** np.abs(np.arange(6) - np.arange(6)[:, None])
    exact = stats.multivariate_normal(np.full(6, a), cov).logpdf(y.reshape(10, 6)).sum()
    assert result.log_likelihood == pytest.approx(exact, abs=1e-5)


def test_the_posterior_against_a_grid():
    """One nonlinear random parameter, groups of 1 to 5 values, and no spread to speak of."""
    rng, by = np.random.default_rng(3), np.repeat(np.arange(8), [1, 1, 2, 3, 5, 5, 5, 5])
    x = rng.uniform(0.3, 3, len(by))
    y = rng.normal(np.exp(-rng.normal(1, 0.1, 8)[by] * x), 0.05)
    prior = {"k": stats.norm(1, 0.5), "k.sd": stats.halfnorm(0, 0.3)}
    stated = {"noise": ppe.noise.Gaussian(0.05), "prior": prior}
    result = ppe.estimate(
        ppe.Problem(ppe.formula("exp(-k*x)"), x, y, by=by, random=["k"], **stated), seed=1
    )
    centre, spread, z = np.ix_(
        np.linspace(0.5, 1.6, 45), np.arange(0.005, 0.7, 0.01), np.linspace(-5, 5, 101)
    )
    own = centre + spread * z
    logs = -0.5 * ((np.exp(-own[..., None] * x) - y) / 0.05) ** 2
    each = np.exp(
        np.add.reduceat(logs, np.flatnonzero(np.diff(by, prepend=-1)), -1) - z[..., None] ** 2 / 2
    )
    weights = (
        each.sum(axis=2, keepdims=True).prod(axis=-1)
        * prior["k"].pdf(centre)
        * prior["k.sd"].pdf(spread)
    )
    weights /= weights.sum()
    first = weights * each[..., 0] / (each[..., 0].sum(axis=2, keepdims=True) + 1e-300)
    found = [(result.mean[n], result.std[n]) for n in result.names]
    found.append((result.groups.mean["k"][0], result.groups.std["k"][0]))
    for (mean, std), values, mass in zip(
        found, (centre, spread, own), (weights, weights, first), strict=True
    ):
        exact = (mass * values).sum()
        assert mean == pytest.approx(exact, abs=4 * std / np.sqrt(2000))
        assert std == pytest.approx(np.sqrt((mass * (values - exact) ** 2).sum()), rel=0.08)


def test_a_spread_that_the_data_do_not_show_reaches_zero():
    problem = decays(12, 8, seed=4, truth=POPULATION | {"c.sd": 0}, random=list(START))
    intervals = ppe.estimate(problem, draws=1000, seed=1).interval()
    assert intervals["c.sd"][0] == 0 < intervals["k.sd"][0]


def test_groups_too_short_to_show_their_noise():
    problem = decays(60, 2, random=["A", "c"], fixed={"k": 1})
    result = ppe.estimate(problem, draws=1000, seed=1)
    assert not result.checks["scatter"].passed
    with pytest.raises(ppe.IdentifiabilityError, match="apart"):
        y = np.random.default_rng(0).normal(size=30)
        ppe.estimate(ppe.Problem(ppe.formula("a"), y, y, by=np.arange(30), random=["a"]), "ml")


@pytest.mark.parametrize("seed", range(3))
def test_units_and_the_order_of_rows_change_nothing(seed):
    rng, problem = np.random.default_rng(seed), decays(9, 7, seed, random=[("A", "k")])
    (x, by), y = design(9, 7), problem.datasets[0].observations.values
    rows, (wide, tall) = rng.permutation(63), 10 ** rng.uniform(-8, 8, 2)
    other = ppe.Problem(decay, wide * x[rows], tall * y[rows], by=by[rows], random=[("A", "k")])
    first, second = (ppe.estimate(one, "ml") for one in (problem, other))
    for name, unit in zip(
        first.names, (tall, 1 / wide, tall, tall, 1 / wide, 1, tall), strict=True
    ):
        assert second.best[name] / unit == pytest.approx(
            first.best[name], abs=0.01 * first.std[name]
        )
        assert second.std[name] / unit == pytest.approx(first.std[name], rel=0.01)


def test_an_ode_gives_what_its_solution_does():
    (x, by), y = design(6, 6), decays(6, 6, random=["A"]).datasets[0].observations.values
    stated = {"by": by, "random": {"A": "gaussian", "k": "lognormal"}, "start": START}
    models = ppe.ode({"u": "-k*(u - c)"}, {"u": "A"}), ppe.formula("(A - c)*exp(-k*x) + c")
    ode, solved = (ppe.estimate(ppe.Problem(model, x, y, **stated), "ml") for model in models)
    assert ode.best == pytest.approx(solved.best, rel=2e-3)
    assert ode.log_likelihood == pytest.approx(solved.log_likelihood, abs=0.005)


def test_many_groups_take_the_same_maximum_by_a_shorter_way(monkeypatch):
    problem = decays(250, 6, random=["A", "k"])
    quick = ppe.estimate(problem, "ml")
    monkeypatch.setattr("ppe_framework.groups.maximum.CHEAP", np.inf)
    careful = ppe.estimate(problem, "ml")
    for name, std in careful.std.items():
        assert quick.best[name] == pytest.approx(careful.best[name], abs=0.03 * std)
    assert quick.std == pytest.approx(careful.std, rel=0.02)
