"""Groups get the answer and the doubts of the same problem written out, by every route."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from tests.groups.cases import decay, design

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

NIGHTS = np.append(np.linspace(0, 1, 8), np.linspace(30, 31, 8))


def failed(result):
    return {name for name, check in result.checks.items() if not check.passed}


def wave(x, a, b, f):
    return a * np.sin(2 * np.pi * f * x) + b * np.cos(2 * np.pi * f * x)


def saturating(x, V, K):
    return V * x / (K + x)


def nights(count, sigma, f, seed=0):
    x, by = np.tile(NIGHTS, count), np.repeat(np.arange(count), 16)
    return (
        x,
        np.random.default_rng(seed).normal(wave(x, 1, 0.5, (f + np.zeros(count))[by]), sigma),
        by,
    )


@pytest.mark.parametrize(("count", "sigma"), [(2, 0.25), (9, 0.6)])
def test_rivals_of_a_shared_frequency(count, sigma):
    x, y, by = nights(count, sigma, 1.013)
    stated = {"bounds": {"f": (0.5, 1.5)}, "noise": ppe.noise.Gaussian(sigma)}
    grouped = ppe.Problem(wave, x, y, by=by, local=["a", "b"], **stated)
    grid = np.linspace(0.5, 1.5, 20_001)  # a and b are integrated out in closed form
    bases = np.stack([wave(NIGHTS, *unit, grid[:, None]) for unit in np.eye(2)], axis=-1)
    explained = ((y.reshape(count, 16) @ np.linalg.qr(bases)[0]) ** 2).sum(axis=(1, 2))
    mass = np.exp((explained - explained.max()) / (2 * sigma**2)).cumsum()
    low, high = ppe.estimate(grouped, seed=1).interval()["f"]
    assert high - low > 0.03
    assert np.interp([low, high], grid, mass / mass[-1]) == pytest.approx([0.025, 0.975], abs=0.025)
    assert "rival_optimum" in failed(ppe.estimate(grouped, "linear"))


def test_a_rival_is_named_where_the_groups_are_too_many_to_write_out():
    x, y, by = nights(60, 1.0, 1.013)
    problem = ppe.Problem(wave, x, y, by=by, local=["a", "b"], bounds={"f": (0.5, 1.5)})
    result = ppe.estimate(problem, "linear")
    assert "rival_optimum" in failed(result)
    assert result.best["f"] == pytest.approx(1.013, abs=0.04)


def test_rivals_within_each_of_many_groups():
    x, y, by = nights(18, 0.25, np.linspace(0.9, 1.1, 18))
    stated = {"bounds": {"f": (0.5, 1.5)}, "noise": ppe.noise.Gaussian(0.25)}
    grouped = ppe.Problem(wave, x, y, by=by, local=["f"], fixed={"b": 0.5}, **stated)
    result = ppe.estimate(grouped, "linear")
    alone = [
        ppe.estimate(
            ppe.Problem(
                wave, NIGHTS, y[by == i], fixed={"b": 0.5, "a": result.best["a"]}, **stated
            ),
            "linear",
        )
        for i in range(18)
    ]
    assert result.groups.best["f"] == pytest.approx([one.best["f"] for one in alone], abs=1e-4)
    rivalled = sum("rival_optimum" in failed(one) for one in alone)
    assert result.checks["rival_optimum"].value == rivalled > 5


@pytest.mark.parametrize("count", [4, 30])
def test_an_open_end_in_one_group(count):
    x, by = np.tile(np.arange(1.0, 7), count), np.repeat(np.arange(count), 6)
    K = np.where(np.arange(count) == 2, 60, 1.5)
    y = np.random.default_rng(1).normal(saturating(x, 10, K[by]), 0.1)
    result = ppe.estimate(ppe.Problem(saturating, x, y, by=by, local=["V", "K"]), seed=1)
    noise = ppe.noise.Gaussian(result.best["noise.sigma"])
    alone = ppe.estimate(ppe.Problem(saturating, x[:6], y[by == 2], noise=noise), seed=1)
    assert "open_end" in failed(result) & failed(alone)
    assert "K[2]" in result.checks["open_end"].message
    low, high = result.groups.interval()["K"]
    assert low[2] == pytest.approx(alone.interval()["K"][0], rel=0.25)
    assert np.delete(high - low, 2).max() < 0.6


def test_a_doubtful_group_allows_for_the_uncertainty_of_what_it_shares(monkeypatch):
    x, by = np.tile(np.arange(1.0, 9), 4), np.repeat(np.arange(4), 8)
    y = np.random.default_rng(0).normal(
        saturating(x, *np.where(by == 2, [[40], [90]], [[10], [1.5]])), 0.1
    )
    stated = {"by": by, "local": ["V", "K"], "noise": ppe.noise.Gaussian(0.1)}
    problem = ppe.Problem(ppe.formula("V*x/(K + x) + c"), x, y, **stated)
    whole = ppe.estimate(problem, seed=1).groups.interval()["K"][0][2]
    monkeypatch.setattr("ppe_framework.estimation.routes.FEW_LOCAL", 0)
    assert ppe.estimate(problem, seed=1).groups.interval()["K"][0][2] == pytest.approx(
        whole, rel=0.15
    )


@pytest.mark.parametrize("count", [4, 20])
def test_an_inactive_compound_leaves_the_others_their_answers(count):
    x, by = np.tile(np.geomspace(0.01, 100, 10), count), np.repeat(np.arange(count), 10)
    ec50 = np.where(np.arange(count) == 1, 1e9, np.geomspace(0.3, 3, count))
    y = np.random.default_rng(0).normal(100 * x / (ec50[by] + x), 3)
    problem = ppe.Problem(ppe.model("dose_response"), x, y, by=by, local=["ec50", "hill"])
    result = ppe.estimate(problem, seed=1)
    assert failed(result)
    others = np.arange(count) != 1
    assert result.groups.best["ec50"][others] == pytest.approx(ec50[others], rel=0.3)
    assert result.best["top"] == pytest.approx(100, abs=3)
    assert np.isfinite(np.delete(result.groups.std["ec50"], 1)).all()


def test_a_weak_compound_has_the_long_interval_that_it_has_alone():
    x, by = np.tile(np.geomspace(0.01, 100, 10), 20), np.repeat(np.arange(20), 10)
    y = np.random.default_rng(1).normal(100 * x / (np.where(by == 1, 400, 1) + x), 3)
    model, noise = ppe.model("dose_response"), ppe.noise.Gaussian(3)
    result = ppe.estimate(
        ppe.Problem(model, x, y, noise=noise, by=by, local=["ec50", "hill"]), seed=1
    )
    alone = ppe.Problem(model, x[:10], y[by == 1], noise=noise, fixed=result.best)
    ends = np.transpose(result.groups.interval()["ec50"])[1]
    assert ends == pytest.approx(ppe.estimate(alone, seed=1).interval()["ec50"], rel=0.25)


@pytest.mark.parametrize("method", ["linear", "ml", "auto"])
def test_a_group_without_an_answer_does_not_stop_many_others(method, tmp_path):
    x, by = design(20, 8)
    rows = (by != 2) | (x == 0)
    y = np.random.default_rng(0).normal(decay(x, 5, 1, 0.5), 0.1)
    result = ppe.estimate(
        ppe.Problem(decay, x[rows], y[rows], by=by[rows], local=["A", "k"]), method, seed=1
    )
    assert "k[2]" in result.checks["determined"].message
    result.save(tmp_path / "groups.nc")
    for std in (result.groups.std["k"], ppe.load(tmp_path / "groups.nc").groups.std["k"]):
        assert std[2] == np.inf and np.delete(std, 2).max() < 0.1


@pytest.mark.parametrize("count", [15, 200])
def test_binomial_pairs_are_biased(count):
    rng, x, by = np.random.default_rng(4), np.tile([0.0, 1], count), np.arange(2 * count) // 2
    y = rng.binomial(4, stats.logistic.cdf(rng.normal(-0.6, 0.3, count)[by] + 1.2 * x))
    keep = np.isin(np.bincount(by, y), range(1, 8))[by]
    stated = {"noise": ppe.noise.Binomial(4), "by": by[keep], "local": ["a"]}
    model = ppe.formula("1/(1 + exp(-a - b*x))")
    result = ppe.estimate(ppe.Problem(model, x[keep], y[keep], **stated), "ml")
    odds = np.linspace(0, 3, 3001)  # the conditional likelihood, which the intercepts leave alone
    pairs = y[keep].reshape(-1, 2)
    logs = stats.nchypergeom_fisher.logpmf(
        pairs[:, 1], 8, 4, pairs.sum(1), np.exp(odds[::50, None])
    )
    exact = odds[np.polyval(np.polyfit(odds[::50], logs.sum(axis=1), 6), odds).argmax()]
    assert "bias" in failed(result)
    bias = (result.best["b"] - exact) / result.std["b"]
    assert result.checks["bias"].value == pytest.approx(bias, rel=0.25)


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_a_joint_problem_is_the_same_as_groups(method):
    (x, by), rng = design(24, 12), np.random.default_rng(0)
    y = rng.normal(rng.uniform(3, 6, 24)[by] * np.exp(-x), 0.1)
    noise = ppe.noise.Gaussian(0.1)
    joint = ppe.Problem.joint(
        ppe.Problem(ppe.formula(f"A{i}*exp(-k*x)"), x[by == i], y[by == i], noise=noise)
        for i in range(24)
    )
    grouped = ppe.Problem(ppe.formula("A*exp(-k*x)"), x, y, noise=noise, by=by, local=["A"])
    first, second = (ppe.estimate(one, method, seed=1) for one in (joint, grouped))
    assert first.interval()["k"] == pytest.approx(second.interval()["k"], abs=0.01 * first.std["k"])
    assert first.std["A7"] == pytest.approx(second.groups.std["A"][7], rel=1e-3)
    assert failed(first) == failed(second)


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("method", ["ml", "auto"])
def test_counts_that_scatter_less_than_poissons(count, method):
    x, by = design(count, 10)
    y = np.random.default_rng(0).binomial(np.round(2 * decay(x, 40, 1, 6)).astype(int), 0.5)
    results = [
        ppe.estimate(ppe.Problem(decay, x, y, noise=noise, by=by, local=["A"]), method, seed=1)
        for noise in (ppe.noise.NegativeBinomial(), ppe.noise.Poisson())
    ]
    assert results[0].best["k"] == pytest.approx(
        results[1].best["k"], abs=0.1 * results[1].std["k"]
    )
    assert results[0].std["k"] == pytest.approx(results[1].std["k"], rel=0.15)


def test_components_keep_their_order_under_systematic_noise():
    (x, by), rng = design(3, 40), np.random.default_rng(0)
    y = rng.normal(4 * np.exp(-x / 0.3) + 3 * np.exp(-x / (2 + by)), 0.01)
    problem = ppe.Problem(
        ppe.model("exponential", count=2),
        x,
        y,
        noise=ppe.noise.Systematic(ppe.noise.Gaussian(), gain=0.01),
        by=by,
        local=["amplitude", "tau"],
        start={"tau": [3, 0.3]},
    )
    best = ppe.estimate(problem, "linear").groups.best
    assert (best["tau[0]"] < best["tau[1]"]).all()


@pytest.mark.parametrize("count", [3, 20])
def test_an_estimator_runs_once_and_says_what_it_needs(count):
    runs = []

    @dataclass(frozen=True)
    class Counted:
        needs_residuals: bool

        def estimate(self, job):
            runs.append(fit := job.fit())
            job.likelihood.residuals(fit.point[None])
            return job.closed_form(fit, meaning="both")

    x, by = design(count, 8)
    y = np.random.default_rng(0).normal(decay(x, 5, 1, 0.5), 0.1)
    problem = ppe.Problem(decay, x, y, by=by, local=["A"])
    assert ppe.estimate(problem, Counted(True)).names == problem.names
    assert len(runs) == 1
    if count == 20:
        with pytest.raises(ppe.UnsupportedError, match="needs_residuals"):
            ppe.estimate(problem, Counted(False))


@pytest.mark.parametrize("method", ["linear", "ml"])
def test_a_mean_count_of_zero_is_a_bound_for_groups_too(method):
    (x, by), rng = design(20, 12), np.random.default_rng(3)
    y = rng.poisson(rng.uniform(10, 30, 20)[by] * np.exp(-1.5 * x))
    stated = {"noise": "poisson", "start": {"A": 10, "k": 1, "c": 0.1}}
    result = ppe.estimate(ppe.Problem(decay, x, y, by=by, local=["A"], **stated), method, seed=1)
    whole = ppe.estimate(result.written_out().problem, method, seed=1)
    assert "bounds" in failed(result) == failed(whole)
    assert result.best["k"] == pytest.approx(whole.best["k"], abs=0.1 * whole.std["k"])


def test_one_inactive_compound_does_not_hold_up_a_few_others():
    (x, by), rng = design(6, 10), np.random.default_rng(8)
    x, potencies = 10 ** (x - 2.5), 10 ** rng.uniform(-1.5, 3.5, 6)
    y = rng.normal(1 / (1 + x / potencies[by]), 0.04)
    problem = ppe.Problem(ppe.formula("top/(1 + (x/e)**h)"), x, y, by=by, local=["e", "h"])
    result = ppe.estimate(problem, seed=1)
    low, high = result.groups.interval()["e"]
    assert "open_end" in failed(result)
    assert ((low < potencies) & (potencies < high)).sum() >= 5


def test_what_mends_one_groups_frequency_is_tried_on_all():
    (x, by), rng = design(120, 25), np.random.default_rng(4)
    frequencies = rng.uniform(1, 8, 120)
    y = rng.normal(np.sin(frequencies[by] * x + 0.3) + 1, 0.2)
    problem = ppe.Problem(ppe.formula("a*sin(w*x + p) + c"), x, y, by=by, local=["w", "a"])
    found = ppe.estimate(problem, "linear", seed=1).groups.best["w"]
    assert np.abs(found) == pytest.approx(frequencies, abs=0.1)
