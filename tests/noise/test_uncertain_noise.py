"""A closed form leaves out the uncertainty of the noise's shape, and says so where it matters."""

import numpy as np
import pytest
from scipy.signal import lfilter

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


def drifting_line(size, phi, seed):
    x, white = np.linspace(0, 10, size), np.random.default_rng(seed).normal(0, 0.3, size + 100)
    y = 1 + 2 * x + lfilter([1], [1, -phi], white)[100:]
    return ppe.Problem(lambda x, a, b: a + b * x, x, y, noise=ppe.noise.AR1())


@pytest.mark.parametrize("method", ["ml", "linear", "quadratic"])
def test_a_short_series_fails_a_check_that_names_auto(method):
    for seed in range(8):
        check = ppe.estimate(drifting_line(30, 0.8, seed), method).checks["noise"]
        assert not check.passed and "'auto'" in check.message


@pytest.mark.parametrize("method", ["ml", "linear"])
def test_a_long_series_does_not(method):
    assert "noise" not in ppe.estimate(drifting_line(1000, 0.5, 1), method).checks


def test_auto_needs_no_such_check():
    assert "noise" not in ppe.estimate(drifting_line(30, 0.8, 1), seed=1).checks
