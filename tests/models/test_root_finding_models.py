"""A model that solves an equation for one x at a time, against Cardano's formula."""

import numpy as np
import pytest
from scipy.optimize import brentq

import ppe_framework as ppe


def cardano(x, a, b):
    half = b * x / (2 * a)
    root = np.sqrt(half**2 + 1 / (27 * a**3))
    return np.cbrt(half + root) + np.cbrt(half - root)


@pytest.mark.parametrize("upper", [lambda x, b: 100, lambda x, b: b * x])
def test_brentq_on_one_x(upper):
    def model(x, a, b):
        return brentq(lambda y: y + a * y**3 - b * x, 0, upper(x, b))

    x = np.linspace(1, 5, 10)
    y = np.random.default_rng(1).normal(cardano(x, 1.2, 2), 0.01)
    found, expected = (ppe.estimate(ppe.Problem(one, x, y), "linear") for one in (model, cardano))
    assert found.best == pytest.approx(expected.best, rel=1e-5)
    assert found.std == pytest.approx(expected.std, rel=1e-4)
