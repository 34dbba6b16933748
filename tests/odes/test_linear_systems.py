"""The matrix exponential against LSODA and closed forms."""

import numpy as np
import pytest
from ppe_scipy import lsoda
from ppe_scipy.exponential import propagate
from scipy.integrate import odeint

import ppe_framework as ppe


@pytest.mark.parametrize("seed", range(12))
def test_random_systems_match_lsoda(seed):
    rng = np.random.default_rng(seed)
    size, sign = rng.integers(1, 6), (1, 1, -1)[seed % 3]
    matrices = rng.normal(size=(3, size, size + 1))
    matrices[..., :-1] = np.tril(matrices[..., :-1]) if seed % 2 else matrices[..., :-1]
    matrices[..., -1] *= seed % 4 < 2
    states, times = rng.normal(size=(3, size)), sign * np.sort(rng.uniform(0, 4, 7))
    found = propagate(matrices * times[-1], states, np.tile(times / times[-1], (3, 1)))
    for i, matrix in enumerate(matrices):
        options = {"args": (matrix,), "rtol": 1e-12, "atol": 1e-14}
        path = odeint(lambda u, t, m: m @ np.append(u, 1), states[i], [0, *times], **options)
        np.testing.assert_allclose(found[:, i], path[1:], atol=1e-9 * np.abs(path).max())


@pytest.mark.parametrize("fast", [0.3, 50, 1e8])
def test_a_chain_is_right_to_rounding_with_equal_or_stiff_rates(fast):
    model = ppe.ode({"A": "-fast*A", "B": "fast*A - k*B"}, [1, 0], observe="B")
    t = np.geomspace(1e-3, 200, 12)
    gap = fast - 0.3
    expected = fast * np.exp(-0.3 * t) * (-np.expm1(-gap * t) / gap if gap else t)
    np.testing.assert_allclose(model(t, fast=fast, k=0.3), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("rate", "is_linear"),
    [
        ("k - A/k^2 + exp(k)*(B - A)", True),
        ("-k*A*B", False),
        ("k/A", False),
        ("-k*abs(A)", False),
        ("-k*A*t", False),
        ("-k*A*(B > 2)", False),
    ],
)
def test_only_constant_coefficients_take_this_way(rate, is_linear, monkeypatch):
    runs = []
    monkeypatch.setattr(lsoda, "propagate", lambda *given: runs.append(1) or propagate(*given))
    model = ppe.ode({"A": rate, "B": "A"}, [1, 1], integrator="lsoda")
    assert np.isfinite(model([1, 2], k=0.7)).all()
    assert bool(runs) == is_linear


def test_a_wild_member_fails_alone_and_only_from_where_it_overflows():
    rates, times = np.array([0.5, -100, 1e20, 1e200, np.nan]), np.array([1.0, 3, 10])
    matrices = np.multiply.outer(rates, [[-1, 0, 0], [1, 0, 0]])
    with np.errstate(all="ignore"):
        found = propagate(10 * matrices, np.tile([1.0, 0], (5, 1)), times[None] / 10)[..., 1].T
        expected = -np.expm1(-np.outer(rates, times))
    expected[1, 2] = expected[3] = np.nan
    np.testing.assert_allclose(found, expected, rtol=1e-12)
