"""`forward` and `lsq`, against quadrature, closed forms and brute force."""

import math

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import BlockGaussian, CorrelatedGaussian, Gaussian, Independent
from tests import cases
from tests.cases import STANDARD_ERRORS, X, line
from tests.reference import NIST

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
methods = pytest.mark.parametrize("method", ["forward", "lsq"])
Y = 1 + 2 * X + np.random.default_rng(1).normal(0, 0.5, 10)


def assert_moments(draws, mean, std):
    for values, expected in ((draws, mean), (((draws - mean) / std) ** 2, 1)):
        assert abs(values.mean() - expected) < STANDARD_ERRORS * st.sem(values)


def assert_share(hits, chance):
    assert abs(hits.mean() - chance) < STANDARD_ERRORS * math.sqrt(
        chance * (1 - chance) / len(hits)
    )


@pytest.mark.parametrize(
    ("example", "method", "mean", "std"),
    [
        ("I", "forward", 0.5718, 0.1483),
        ("I", "lsq", 0.5805, 0.1220),
        ("II", "forward", 0.7344, 0.1383),
        ("II", "lsq", 0.5488, 0.4123),
    ],
)
def test_forbes(example, method, mean, std):
    result = ppe.estimate(cases.forbes(example), method, draws=30_000, seed=1)
    assert_moments(result.samples[:, 0], mean, std)
    assert result.meaning == {"forward": "forward", "lsq": "resampled"}[method]


def test_one_start_stops_at_the_nearest_minimum():
    result = ppe.estimate(cases.forbes("II"), "lsq", seed=1, starts=1)
    assert "rival_minima" not in result.checks
    assert result.mean["alpha"] > 0.5488 + STANDARD_ERRORS * 0.4123 / math.sqrt(4000)


@methods
def test_julia_example_leaves_the_prior_out(method):
    result = ppe.estimate(cases.julia(0.01), method, draws=10_000, seed=1)
    assert_moments(result.samples[:, 0], 0.99900, 0.05568)
    assert_moments(result.samples[:, 1], 2.00500, 0.04359)
    assert not result.uses_prior


@methods
def test_half_normal_noise_loses_its_mean_once_and_keeps_its_skew(method):
    draws = ppe.estimate(cases.half_normal_noise(), method, draws=20_000, seed=1).samples[:, 0]
    assert_moments(draws, 5.01021, 0.026958)
    skew = st.halfnorm.stats(moments="s") / math.sqrt(5) * (1 if method == "forward" else -1)
    assert st.skew(draws) == pytest.approx(skew, abs=0.1)


COVARIANCE = 0.25 * 0.6 ** np.abs(X - X[:, None])
LINEAR = {
    "known": lambda: ppe.Problem(line, X, Y, noise=Gaussian(0.1 + X / 10, mean=0.3)),
    "estimated": lambda: ppe.Problem(line, X[:6], Y[:6]),
    "rescaled": lambda: ppe.Problem(line, X, Y, noise=Gaussian(1 + X, rescale=True)),
    "groups": lambda: ppe.Problem(
        lambda x, a, b: np.where(x < 5, a, b),
        X,
        Y * (1 + 9 * (X > 4)),
        noise=Gaussian(groups=X > 4),
    ),
    "blocks": lambda: ppe.Problem(
        line, X.reshape(5, 2), Y.reshape(5, 2), noise=BlockGaussian(COVARIANCE[:2, :2])
    ),
    "correlated": lambda: ppe.Problem(
        line, X, Y, noise=CorrelatedGaussian(COVARIANCE, rescale=True)
    ),
    "joint": lambda: ppe.Problem.joint(
        [
            ppe.Problem(line, X, Y, noise=Gaussian(0.5)),
            ppe.Problem(lambda x, c, b: c + b * x, X[:3], Y[:3], noise=Gaussian(0.2)),
        ]
    ),
    "errors in x": lambda: ppe.Problem(
        line, X, 1 + 2 * X, noise=Gaussian(0.01), x_noise=Gaussian(0.01)
    ),
    "complex": lambda: ppe.Problem(
        lambda x, a, b: (a + 1j * b) * np.exp(1j * x), X, np.exp(1j * X), noise=Gaussian(0.1)
    ),
    "not batched": lambda: ppe.Problem(
        ppe.pointwise(lambda x, a, b: math.fsum([a, b * x])), X[:5], Y[:5]
    ),
}


@methods
@pytest.mark.parametrize("name", LINEAR)
def test_intervals_of_a_linear_model_are_those_of_linear(method, name):
    problem = LINEAR[name]()
    result, exact = (
        ppe.estimate(problem, method, draws=8000, seed=1),
        ppe.estimate(problem, "linear"),
    )
    assert result.samples.shape == (8000, len(exact.names))
    assert result.best == pytest.approx(exact.best)
    for draws, (low, high) in zip(result.samples.T, exact.interval().values(), strict=True):
        assert_share(draws < low, 0.025)
        assert_share(draws > high, 0.025)


def nist(name):
    case = NIST[name]
    return ppe.Problem(case.model, case.x, case.y, start=case.starts[1])


@methods
@pytest.mark.parametrize(
    "problem",
    [
        lambda: nist("Misra1a"),
        lambda: nist("Chwirut2"),
        lambda: cases.exact_line(bounds={"a": (1, None), "b": (1.9, 2.02)}),
        lambda: cases.forbes("II"),
    ],
)
def test_solvers_give_the_same_refits(method, problem):
    unit = np.array(list(ppe.estimate(problem(), "linear").std.values()))
    first, *others = (
        ppe.estimate(problem(), method, draws=60, seed=3, solver=solver).samples
        for solver in ("batched", "scipy", "lmfit")
    )
    for other in others:
        assert (other - first) / unit == pytest.approx(0, abs=0.01)


def test_poisson():
    draws = ppe.estimate(cases.counts(), "forward", seed=1).samples[:, 0]
    assert_moments(draws, 3.0, 0.54772)
    assert 10 * draws == pytest.approx(np.round(10 * draws), abs=0.05)  # each is a mean of counts
    with pytest.raises(ppe.UnsupportedError, match="forward"):
        ppe.estimate(cases.counts(), "lsq")


def test_few_counts_reach_the_bound():
    problem = ppe.Problem(
        cases.constant, X[:4], [1, 0, 0, 1], noise=ppe.noise.Poisson(), bounds={"c": (0, None)}
    )
    assert_share(ppe.estimate(problem, "forward", seed=1).samples[:, 0] < 1e-3, math.exp(-2))


@methods
def test_noise_without_a_variance_is_unsupported(method):
    with pytest.raises(ppe.UnsupportedError, match="finite variance"):
        ppe.estimate(ppe.Problem(line, X, Y, noise=Independent(st.cauchy())), method)


@methods
def test_exact_fit(method):
    result = ppe.estimate(cases.exact_line(noise=Gaussian()), method)
    assert result.samples == pytest.approx(np.tile([1, 2, 0], (4000, 1)), abs=1e-12)
    assert not result.checks["exact_fit"].passed


def test_refits_pile_up_at_a_bound():
    result = ppe.estimate(cases.positive_constant(), "lsq", seed=1)
    assert_share(result.samples[:, 0] == 0, st.norm.cdf(0.5))
    assert not result.checks["bounds"].passed


@methods
def test_many_rivals_against_a_grid(method):
    rng = np.random.default_rng(2)
    t, grid = np.sort(rng.uniform(0, 10, 12)), np.linspace(0.5, 8, 1501)
    y = rng.normal(np.sin(3 * t), 0.6)
    problem = ppe.Problem(
        lambda t, w: np.sin(w * t),
        t,
        y,
        noise=Gaussian(0.6),
        start={"w": 3},
        bounds={"w": (0.5, 8)},
    )
    result = ppe.estimate(problem, method, seed=1)
    best, curves = result.best["w"], np.sin(grid[:, None] * t)
    data = rng.normal(np.sin(best * t) if method == "forward" else y, 0.6, (4000, 12))
    exact = grid[((curves**2).sum(axis=1) - 2 * data @ curves.T).argmin(axis=1)]
    found, expected = (np.mean(np.abs(w - best) > 0.4) for w in (result.samples[:, 0], exact))
    assert expected > 0.03
    assert abs(found - expected) < STANDARD_ERRORS * math.sqrt(2 * expected / 4000)


@methods
@pytest.mark.parametrize("sign", [1, -1])
def test_refits_stay_with_their_twin(method, sign):
    problem = ppe.Problem(lambda x, a: a**2, [0], [4], noise=Gaussian(2), start={"a": sign})
    draws = sign * ppe.estimate(problem, method, seed=1).samples[:, 0]
    assert draws.min() > -0.01
    assert_share(draws < 1, st.norm.cdf(-1.5))


def test_a_phase_keeps_its_period_when_the_frequency_jumps():
    t = np.linspace(0, 10, 25)
    problem = ppe.Problem(
        lambda t, a, w, phase: a * np.sin(w * t + phase), t, np.sin(2 * t + 1), noise=Gaussian(0.7),
        start=[1, 2, 1], bounds={"w": (0.5, 6)},
    )  # fmt: skip
    result = ppe.estimate(problem, "forward", draws=2000, seed=1)
    assert result.checks["rival_minima"].value > 10
    assert np.abs(result.samples[:, 2] - 1).max() < 2 * np.pi


def saturating(distance, **keywords):
    """One reading of 1 - exp(-k), `distance` sigma below 1, above which k is infinite."""
    noise = Gaussian(0.1)
    return ppe.Problem(
        lambda x, k: -np.expm1(-k), [0], [1 - 0.1 * distance], noise=noise, **keywords
    )


@pytest.mark.parametrize("solver", ["batched", "scipy", "lmfit"])
def test_many_runaways_raise(solver):
    with pytest.raises(ppe.ConvergenceError, match="ran off to infinity in k") as caught:
        ppe.estimate(saturating(1), "forward", draws=200, seed=1, solver=solver)
    assert caught.value.result.samples.max() < 12


def test_a_few_runaways_are_counted():
    result = ppe.estimate(saturating(2.8), "forward", draws=20_000, seed=1)
    expected = 20_000 * st.norm.sf(2.8)
    assert abs(result.checks["failed_refits"].value - expected) < STANDARD_ERRORS * expected**0.5
    assert not result.checks["failed_refits"].passed
    assert len(result.samples) == 20_000


@pytest.mark.parametrize("solver", ["batched", "scipy"])
def test_a_bound_catches_runaways(solver):
    problem = saturating(1, bounds={"k": (0, 500)})
    draws = ppe.estimate(problem, "forward", draws=500, seed=1, solver=solver).samples[:, 0]
    assert_share(draws > 499.9, st.norm.sf(1))


@pytest.mark.parametrize("solver", ["batched", "scipy", "lmfit"])
def test_refits_that_end_where_the_model_fails_raise(solver):
    problem = ppe.Problem(
        lambda x, a, b: np.where(b > 2.03, np.nan, a + b * x), X, 1 + 2 * X, noise=Gaussian(0.5)
    )
    with pytest.raises(ppe.ConvergenceError, match="where the model fails"):
        ppe.estimate(problem, "forward", draws=8, seed=1, solver=solver)


def test_bod_needs_bounds():
    with pytest.raises(ppe.ConvergenceError, match="Give bounds"):
        ppe.estimate(cases.bod(), "forward", seed=1)
    assert ppe.estimate(cases.bounded_bod(), "forward", seed=1).checks["failed_refits"].passed


@pytest.mark.parametrize("model", [cases.michaelis_menten, cases.saturation])
def test_everyday_small_data_get_an_answer(model):
    x, rng = np.array([0.25, 0.5, 1, 1.5, 2, 3, 5, 8]), np.random.default_rng(1)
    for method in ["forward", "lsq"] * 4:
        result = ppe.estimate(
            ppe.Problem(model, x, rng.normal(model(x, 1, 1), 0.05)), method, seed=1
        )
        assert result.checks["failed_refits"].passed
        assert not any("curvature" in name for name in result.checks)


def test_heavy_tails_are_named():
    problem = ppe.Problem(lambda x, a: 1 / a, [0], [1], noise=Gaussian(0.36))
    assert not ppe.estimate(problem, "forward", draws=20_000, seed=1).checks["heavy_tails"].passed


@pytest.mark.parametrize("draws", [1, 2, 700])
def test_a_seed_repeats(draws):
    first, same, other = (
        ppe.estimate(cases.puromycin(), "lsq", draws=draws, seed=seed).samples for seed in (1, 1, 2)
    )
    assert first.shape == (draws, 3)
    assert (first == same).all()
    assert (first != other).all()
