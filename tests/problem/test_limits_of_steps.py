"""A step that lies beyond the data has a limit on one side, however steep it may be."""

import re

import numpy as np
import pytest

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
DOSES = np.geomspace(1e-3, 10, 10)


@pytest.mark.parametrize("seed", [3, 5])
def test_an_inactive_compound_has_a_lower_limit_near_the_highest_dose(seed):
    y = np.random.default_rng(seed).normal(0, 3, 10)
    problem = ppe.Problem(ppe.model("dose_response"), DOSES, y, fixed={"bottom": 0, "top": 100})
    message = ppe.estimate(problem, seed=1).checks["open_end"].message
    # A step just past the highest dose fits, and one before it misses that value by 30 sigma.
    assert 10 < float(re.search(r"ec50 > ([\d.]+):", message)[1]) < 13


@pytest.mark.parametrize("seed", range(4))
def test_the_place_of_a_rise_is_never_called_open_towards_the_data(seed):
    x, y = np.linspace(1, 10, 10), np.random.default_rng(seed).normal(0, 0.03, 10)
    problem = ppe.Problem(
        lambda x, place, rate: 1 / (1 + np.exp(rate * (place - x))),
        x,
        y,
        start={"place": 12, "rate": 2},
        bounds={"rate": (0, np.inf)},
    )
    message = ppe.estimate(problem, seed=1).checks["open_end"].message
    assert "place only an upper limit" not in message and "place no lower limit" not in message


def test_a_stretched_exponential_reaches_past_its_plateau():
    x, model = np.linspace(1, 8, 12), ppe.formula("a*exp(-(x/K)**h)")
    y = np.random.default_rng(23).normal(3 * np.exp(-((x / 1.2) ** 0.6)), 0.12)
    low, high = ppe.estimate(ppe.Problem(model, x, y), seed=1).interval()["K"]
    assert low < 1.2 < high
