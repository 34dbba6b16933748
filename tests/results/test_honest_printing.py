"""What is skewed, open or unknown is not printed as if it were narrow."""

import re

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework.results.sets.marginals import Closed
from ppe_framework.results.sets.sets import Sets

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
T = np.linspace(0, 5, 30)
DECAY = ppe.formula("A*exp(-k*x)")
Y = np.random.default_rng(1).normal(3 * np.exp(-T), 0.3)


@pytest.mark.parametrize("std", [np.inf, 40.0])
@pytest.mark.parametrize("count", [2, 50])
def test_sets_with_long_tails_keep_their_digits(std, count):
    centre = np.linspace(0.05, 0.07, count)[:, None] + 1e-5 * np.pi
    logs = Closed(centre, centre, supports=np.array([[0], [np.inf]]))
    best = {"k": centre[:, 0]}
    text = str(Sets(best=best, mean=best, std={"k": np.full(count, std)}, marginals=(logs,)))
    assert "0.05" in text and "+-" not in text and not re.search(r"\d{7}", text)
    assert count > 2 or "[0.0070, 0.36]" in text  # 0.05 times exp(-+1.96)


def test_a_run_without_draws_has_open_intervals():
    with pytest.raises(ppe.ConvergenceError) as caught:
        ppe.estimate(ppe.Problem(DECAY, T, Y, start=[3, 1]), seed=1, max_evaluations=100)
    result = caught.value.result
    assert result.interval()["k"] == result.interval(0.99)["k"] == (-np.inf, np.inf)
    assert "[-inf, inf]" in str(result)
    for found in (result.derive("1/k"), result.predict(1.0)):
        assert (found.std, found.low, found.high) == (np.inf, -np.inf, np.inf)


@pytest.mark.parametrize("grouping", [{}, {"by": np.arange(30) % 3, "random": ["A"]}])
def test_further_draws_are_kept(grouping):
    calls = []

    def decay(t, A, k):
        calls.append(1)
        return A * np.exp(-k * t)

    problem = ppe.Problem(decay, T, Y, start={"A": 3, "k": 1}, **grouping)
    result = ppe.estimate(problem, "imh", seed=1, draws=400)
    first = result.derive("k", 0.99)
    assert any(draws is not None for draws in result.redrawn.values())
    calls.clear()
    assert result.derive("2*k", 0.99).high == pytest.approx(2 * first.high)
    assert not calls
