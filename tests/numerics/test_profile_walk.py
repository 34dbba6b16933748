"""The pieces that single fits, batches and groups share for profiles and priors."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.likelihood.jeffreys import JeffreysFactor
from ppe_framework.numerics.differences import width_on_bound
from ppe_framework.optimise.profile import profile_of_refits
from ppe_framework.plugin import Weights

THRESHOLD = stats.chi2.ppf(0.95, 1)


def interval_of(fall, best, std, bounds=(-np.inf, np.inf)):
    def refit(value, state):
        return fall(value), state

    found = profile_of_refits("a", 0.95, THRESHOLD, best, std, np.array(bounds), refit, None)
    return found.low, found.high


@pytest.mark.parametrize("std", [0.02, 2, 300])
def test_a_parabola_gives_the_gaussian_interval_from_any_first_step(std):
    found = interval_of(lambda a: (a - 5) ** 2 / 8, 5.0, std)
    assert found == pytest.approx(stats.norm.interval(0.95, 5, 2), abs=1e-3)


def test_a_plateau_leaves_an_end_open_and_a_bound_cuts_one_off():
    def fall(a):
        return 50 * (1 / a - 0.1) ** 2

    low, high = interval_of(fall, 10.0, 10, (0, np.inf))
    assert (low, high) == (pytest.approx(1 / (0.1 + np.sqrt(THRESHOLD) / 10), rel=1e-3), np.inf)
    assert interval_of(fall, 10.0, 10, (5, 40)) == (5, 40)


def test_an_interval_ends_where_the_model_fails():
    found = interval_of(lambda a: a**2 / 2 if a > -0.7 else np.nan, 0.0, 1)
    assert found == pytest.approx((-0.7, np.sqrt(THRESHOLD)), abs=1e-3)


@pytest.mark.parametrize("room", [1e4, -50.0])
def test_the_width_on_a_bound_is_half_the_way_to_a_rise_of_two(room):
    column = width_on_bound(lambda p: 4 * np.abs(p[:, 1]), np.array([7.0, 0]), 1, room)
    assert column.ravel() == pytest.approx([0, 0.25], rel=0.06)


def test_jeffreys_factor_is_the_same_from_rows_and_from_their_products():
    x = np.arange(1.0, 9)
    problem = ppe.Problem(
        lambda x, a, k, c: a * np.exp(-k * x) + c, x, 1 / x, prior={"c": stats.norm(0, 1)}
    )
    factor = JeffreysFactor.of(problem.parameters, np.array([True, False, True]))
    assert factor.covered.tolist() == [True, True, False] == (~factor.held).tolist()
    rows = np.random.default_rng(0).standard_normal((5, 3, 8))
    expected = np.linalg.slogdet(rows[:, :2] @ rows[:, :2].mT)[1] / 2
    assert factor.of_rows(rows) == pytest.approx(expected)
    assert factor.of_information((rows @ rows.mT).T) == pytest.approx(expected)


def test_systematic_resampling_gives_each_point_its_share_to_within_one():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(30))
    counts = np.bincount(Weights(np.log(shares)).resampled(500, rng), minlength=30)
    assert np.abs(counts - 500 * shares).max() < 1
