"""`auto` on a black box: few calls, and the answer of quadrature or of the model in NumPy."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.numerics.surrogate import Spline
from tests.slow_models.boxes import CASES, Box, decay, disagreement, line, two_places, two_roots

X = line(0, 4, 15)
Y = decay(X, 2, 1) + np.random.default_rng(4).normal(0, 0.2, 15)


@pytest.mark.parametrize(
    "name", ["decay", "saturation", "hill", "noisy damped cosine", "two places", "peaks on a decay"]
)
def test_a_black_box_gets_the_answer_of_numpy_in_few_calls(name):
    case, box = CASES[name], Box(CASES[name].function)
    result = ppe.estimate(case.problem(box), seed=1)
    assert disagreement(result, ppe.estimate(case.problem(), "imh", draws=8000, seed=2)) < 1
    # About one seed in twenty fails the first test of its surrogate, and needs a second.
    others = [ppe.estimate(case.problem(Box(case.function)), seed=seed) for seed in (2, 3)]
    calls = np.median([len(box.calls), *(other.evaluations for other in others)])
    assert calls < (5000 if "noisy" in name else 1500)
    assert abs(result.evaluations - len(box.calls)) < 15
    assert result.checks["ess"].value > 1000 and "surrogate" not in result.checks


@pytest.mark.parametrize("method", ["auto", "imh", "ml"])
def test_no_point_is_evaluated_twice_but_to_see_that_the_model_repeats_itself(method):
    problem = ppe.Problem(box := Box(decay), X, Y, start={"a": 1.5, "k": 2})
    box.calls.clear()
    ppe.estimate(problem, method, draws=400, seed=1)
    assert len(box.calls) - len(set(box.calls)) <= 2


def by_quadrature(function, x, y, sigma, first, second):
    """The marginal distribution functions under a flat prior, on a grid."""
    curves = function(x, first[:, None, None], second[:, None])
    density = np.nan_to_num(np.exp(-0.5 * ((curves - y) ** 2).sum(axis=2) / sigma**2))
    return [(m.cumsum() - m / 2) / m.sum() for m in (density.sum(axis=1), density.sum(axis=0))]


def assert_as_quadrature(result, grids, marginals):
    ess = result.checks["ess" if "ess" in result.checks else "ess_bulk"].value
    for draws, grid, exact in zip(result.samples.T, grids, marginals, strict=True):
        for share in (0.025, 0.25, 0.5, 0.75, 0.975):
            found = np.interp(np.quantile(draws, share), grid, exact)
            assert abs(found - share) < 4 * np.sqrt(share * (1 - share) / ess)


def jumping(x, a, k):
    return decay(x, a, k) + 0.3 * (k > 1.1) * np.cos(3 * x)


def failing(x, a, k):
    return decay(x, a, k) + 0 * np.sqrt(2.4 - a * k)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", [decay, jumping, failing])
def test_a_jump_or_a_failing_region_amid_the_mass_leaves_the_answer_right(function):
    keywords = {"noise": ppe.noise.Gaussian(0.2), "default_prior": "flat"}
    problem = ppe.Problem(Box(function), X, Y, start={"a": 2, "k": 0.8}, **keywords)
    grids = line(1, 3.2, 400), line(0.3, 2.5, 600)
    result = ppe.estimate(problem, seed=1)
    assert_as_quadrature(result, grids, by_quadrature(function, X, Y, 0.2, *grids))


@pytest.mark.filterwarnings("ignore")
def test_a_model_too_rough_for_any_surrogate_is_sampled_itself():
    def rough(x, a, k):
        return decay(x, a, k) + 0.06 * np.cos(3 * x) * (np.floor(a * 1e3 + k * 1.7e3) % 2)

    keywords = {"noise": ppe.noise.Gaussian(0.2), "default_prior": "flat"}
    problem = ppe.Problem(Box(rough), X, Y + 0.2 * np.cos(3 * X), start=[2, 1], **keywords)
    result = ppe.estimate(problem, draws=1000, seed=1)
    assert "the model itself was sampled" in result.checks["surrogate"].message
    grids = line(1, 3.5, 601), line(0.3, 3, 503)
    marginals = by_quadrature(rough, X, Y + 0.2 * np.cos(3 * X), 0.2, *grids)
    assert_as_quadrature(result, grids, marginals)


@pytest.mark.parametrize(
    "limits", [{"bounds": {"a": (-3, 3)}}, {"prior": {"a": stats.uniform(-3, 6)}}]
)
def test_a_mode_of_the_other_sign_is_found_where_the_statement_allows_it(limits):
    x = line(0, 2, 20)
    y = two_roots(x, 1, 0.5) + np.random.default_rng(0).normal(0, 0.1, 20)
    keywords = {"noise": ppe.noise.Gaussian(0.1), "default_prior": "flat", **limits}
    result = ppe.estimate(ppe.Problem(Box(two_roots), x, y, start=[1, 0], **keywords), seed=1)
    grids = line(-1.3, 1.3, 1500), line(0.2, 0.8, 150)
    assert_as_quadrature(result, grids, by_quadrature(two_roots, x, y, 0.1, *grids))


@pytest.mark.parametrize("seed", range(3))
def test_far_modes_get_their_shares_when_the_noise_is_estimated(seed):
    problem = CASES["two places"].problem()
    x, y = problem.datasets[0].x, problem.datasets[0].observations.values
    masses = []
    for places in (line(-2.2, -1.8, 80), line(1.8, 2.2, 80)):
        heights, levels = line(1.7, 2.4, 50)[:, None, None, None], line(0.1, 0.45, 40)[:, None]
        curves = two_places(x, heights, places[:, None, None], levels)
        masses.append((((curves - y) ** 2).sum(axis=3) ** (-len(y) / 2)).sum())
    share = (ppe.estimate(problem, seed=seed).samples[:, 1] > 0).mean()
    assert share == pytest.approx(masses[1] / sum(masses), abs=4 * 0.5 / np.sqrt(2000))


def test_a_budget_counts_true_calls_alone():
    problem = CASES["noisy decay"].problem(box := Box(decay))
    assert ppe.estimate(problem, seed=1, max_evaluations=900).checks["ess"].value > 1000
    box.calls.clear()
    with pytest.raises(ppe.ConvergenceError, match="budget of 300"):
        ppe.estimate(problem, seed=1, max_evaluations=300)
    assert len(box.calls) <= 300


@pytest.mark.parametrize("power", [3, 5])
def test_a_spline_has_the_slopes_and_the_left_out_errors_that_it_states(power):
    nodes, z = np.split(np.random.default_rng(0).normal(size=(45, 3)), [40])
    values = np.sin(nodes @ [[1, 0.2], [0.5, -1], [0.3, 0.4]])
    spline = Spline(nodes, values, power, degree=2)
    assert spline(nodes) == pytest.approx(values, abs=1e-8)
    differences = [(spline(z + step) - spline(z - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert spline.slopes(z) == pytest.approx(np.stack(differences, axis=1), abs=1e-6)
    without = Spline(nodes[1:], values[1:], power, degree=2)
    assert spline.left_out[0] == pytest.approx(values[0] - without(nodes[:1])[0], abs=1e-7)
