"""Quantities without a variance, and levels that need more draws."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats as st
from scipy.optimize import brentq

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Poisson
from tests import cases
from tests.cases import X, line
from tests.results.kinds import fit, four, unbatched_line

pytestmark = pytest.mark.filterwarnings("error")
U_A, U_B = 0.29388, 0.05505


def sloping(distance, method, seed, model=line):
    """A line through a = 1, whose slope is `distance` standard uncertainties from 0."""
    problem = ppe.Problem(model, X, 1 + distance * U_B * X, noise=Gaussian(0.5))
    return fit(problem, method, seed, starts=1)


@pytest.mark.parametrize("method", ["auto", "imh"])
@pytest.mark.parametrize("seed", range(3))
def test_a_ratio_has_a_median_and_an_interval_but_no_variance(method, seed):
    result = sloping(2, method, seed)
    a, b = np.random.default_rng(0).multivariate_normal([1, 2 * U_B], result.cov, 400_000).T
    found = result.derive("-a/b", 0.9)
    assert found.std == np.inf and found.mean == found.median
    right = np.quantile(-a / b, [0.05, 0.5, 0.95])
    assert [found.low, found.median, found.high] == pytest.approx(right, rel=0.08)
    assert "median" in repr(found) and f"{found:.0f}".startswith("-9 [")


@pytest.mark.parametrize("model", [line, unbatched_line])
@pytest.mark.parametrize("distance", [0, 3])
def test_the_verdict_is_the_same_for_every_seed(distance, model):
    for seed in range(4):
        found = sloping(distance, "auto", seed, model).derive(
            lambda a, b: (a / b, b**-2, np.log(abs(b)), np.exp(6 * a), a**6, 1 / (1 + a))
        )
        assert np.isinf(found.std).tolist() == [True, True, False, False, False, False]


def test_a_reciprocal_has_a_variance_if_the_density_vanishes_fast_enough():
    """The posterior of a rate with a flat prior is a gamma distribution."""
    for count, exists in ((0, False), (4, True)):
        problem = ppe.Problem(
            cases.constant, [0], [count], noise=Poisson(), bounds={"c": (0, None)}
        )
        assert np.isfinite(fit(problem, "imh").derive("1/c").std) == exists


@pytest.mark.parametrize("method", ["auto", "imh"])
def test_a_level_gets_the_draws_that_it_needs(method):
    result, z = sloping(8, method, 1), st.norm.ppf(0.99865)
    found = result.derive("exp(3*a)", 0.9973)
    assert np.log([found.low, found.high]) / 3 == pytest.approx(
        [1 - z * U_A, 1 + z * U_A], abs=0.12 * U_A
    )
    assert result.interval(0.9973)["a"] == pytest.approx([1 - z * U_A, 1 + z * U_A], abs=0.12 * U_A)
    band = result.predict(0, 0.9973)
    assert (band.low, band.high) == pytest.approx(result.interval(0.9973)["a"], abs=0.01 * U_A)

    def pivot(x, side):
        return (8 * U_B * x - 2) / (0.5 * np.sqrt(1.1 + (x - 4.5) ** 2 / 82.5)) - side * z

    unknown = result.invert(3, level=0.9973)
    right = [brentq(pivot, -20, 30, (side,)) for side in (-1, 1)]
    assert (unknown.low, unknown.high) == pytest.approx(right, abs=0.2 * unknown.std)


def test_autos_linear_answer_is_checked_at_the_level():
    """A bound 2.9 u away leaves the 95% interval alone, and moves the lower end at 99.9%."""
    low = 1 - 2.9 * U_A
    result = fit(cases.exact_line(bounds={"a": (low, None)}))
    assert result.linear_holds
    right = st.truncnorm(-2.9, np.inf, 1, U_A).interval(0.999)
    assert result.interval(0.999)["a"] == pytest.approx(right, abs=0.1 * U_A)


def test_a_level_is_refused_where_no_draws_can_be_had(tmp_path):
    result = sloping(8, "imh", 1)
    result.save(tmp_path / "r.nc")
    bare = ppe.load(tmp_path / "r.nc")
    assert bare.interval(0.99) == bare.own_interval(0.99)
    for call in (
        lambda: bare.interval(0.9973),
        lambda: bare.derive("a", 0.9973),
        lambda: replace(result, redraw=None).predict(1, 0.9973),
        lambda: result.invert(3, level=1 - 1e-9),
    ):
        with pytest.raises(ppe.UnsupportedError, match=r"needs [\d,]+ draws"):
            call()
    whole = ppe.load(tmp_path / "r.nc", line)
    assert (four(whole.derive("a", 0.9973)) == four(result.derive("a", 0.9973))).all()
