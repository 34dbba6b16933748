"""The batched solver's fast path against true minima."""

import numpy as np
import pytest
from ppe_batched.solver import Batched
from scipy.optimize import least_squares

import ppe_framework as ppe
from ppe_framework.plugin import LeastSquares, Likelihood
from tests.reference import NIST


def solve_many(model, x, truth, sigma, count):
    """Perturbed data, their solutions, the standard uncertainties, and evaluations per fit."""
    curve = model(x, *truth)
    problem = ppe.Problem(model, x, curve, noise=ppe.noise.Gaussian(sigma), start=list(truth))
    likelihood, data = (
        Likelihood(problem),
        np.random.default_rng(1).normal(curve, sigma, (count, len(x))),
    )
    root = np.linalg.inv(np.linalg.qr(likelihood.information(truth).T, mode="r"))
    found = Batched().solve(
        LeastSquares(likelihood, data, None, root, 1.5e-3), np.tile(truth, (count, 1))
    )
    assert found.converged.all()
    return data, found.points, np.linalg.norm(root, axis=1), likelihood.evaluations / count


@pytest.mark.parametrize("name", ["Misra1a", "Rat42", "Chwirut2", "Gauss1", "Lanczos3", "Thurber"])
def test_refits_are_minima_out_to_the_farthest(name):
    case = NIST[name]
    data, points, std, _ = solve_many(case.model, case.x, case.values, case.sigma, 3000)
    order = np.argsort(np.linalg.norm((points - case.values) / std, axis=1))
    for i in [*order[::200], *order[-15:]]:
        exact = least_squares(
            lambda p, y: case.model(case.x, *p) - y, points[i], "cs", args=(data[i],), x_scale=std,
            ftol=1e-14, xtol=1e-14, gtol=None,
        )  # fmt: skip
        assert (points[i] - exact.x) / std == pytest.approx(0, abs=0.01)


def test_a_smooth_model_is_evaluated_about_once_a_refit():
    case = NIST["Rat42"]
    assert solve_many(case.model, case.x, case.values, case.sigma, 5000)[3] < 1.5


@pytest.mark.parametrize("corner", [0.5, 2.5, 3.3])
def test_polynomials_do_not_smooth_a_corner_away(corner):
    def bent(x, a, b):
        return (a + 0.5 * np.maximum(a - corner, 0)) / 2 + b * x

    data, points, _, _ = solve_many(bent, np.array([1.0, -1, 0, 0]), np.zeros(2), 1.0, 6000)
    level = data.sum(axis=1) / 2
    assert points[:, 0] == pytest.approx(level - np.maximum(level - corner, 0) / 3, abs=0.01)
