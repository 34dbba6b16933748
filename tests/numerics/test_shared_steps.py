"""Levenberg-Marquardt on the normal equations, and polynomial surrogates, each by itself."""

import math

import numpy as np
import pytest
from scipy.optimize import least_squares, lsq_linear

from ppe_framework.base.quadratics import QuadraticCost
from ppe_framework.numerics.rough_fits import rough_fits
from ppe_framework.numerics.stepping import FAILED, Goal, Rules, advance, iterate
from ppe_framework.numerics.surrogate import Monomials, fitted_polynomial, regressed

X = np.linspace(0, 4, 20)


def decays(points, y):
    height, rate = points.T[..., None]
    curve = np.exp(-rate * X)
    return height * curve - y, np.stack([curve, -height * X * curve], axis=1)


def solved(linearise, starts, data, rules):
    def step(state, goal, data, rules):
        r, jacobian = linearise(state.trial.T, data[0].T)
        gradient, curvature = np.vecdot(jacobian, r[:, None]), jacobian @ jacobian.mT
        there = QuadraticCost(np.vecdot(r, r), gradient.T, curvature.T, 0 * r[:, 0])
        return advance(state, there, goal, rules)

    goal = Goal(*np.outer([1e-14, 0, 0], np.ones(len(starts))))
    with np.errstate(all="ignore"):
        return iterate(step, starts.T, goal, [data.T], rules, 100)


def test_each_fit_of_a_batch_reaches_its_own_minimum_and_a_failure_stays_alone():
    rng = np.random.default_rng(0)
    y = rng.normal(decays(rng.uniform(0.5, 3, (12, 2)), 0)[0], 0.05)
    y[5] = np.nan
    end = solved(decays, np.ones((12, 2)), y, Rules())
    points, costs, converged = end.ending()
    assert end.outcome[5] == FAILED and converged.sum() == 11
    for i in np.flatnonzero(converged):
        exact = least_squares(lambda p, i=i: decays(p[None], y[i])[0][0], [1, 1], gtol=1e-14)
        assert points[:, i] == pytest.approx(exact.x, rel=1e-4)
        assert costs[i] == pytest.approx(2 * exact.cost)


def test_bounds_give_the_constrained_minimum():
    rng = np.random.default_rng(1)
    design, y = rng.normal(size=(3, 8)), 3 * rng.normal(size=(20, 8))

    def linear(points, y):
        return points @ design - y, np.broadcast_to(design, (len(points), 3, 8))

    points = solved(linear, np.zeros((20, 3)), y, Rules(-np.ones((3, 1)), np.ones((3, 1)))).points
    expected = [lsq_linear(design.T, one, (-1, 1), method="bvls").x for one in y]
    np.testing.assert_allclose(points.T, expected, atol=1e-5)


def test_rough_fits_keep_to_their_units_and_limits_and_rank_a_failure_last():
    y, seen = decays(np.array([[3.0, 0.7]]), 0)[0], []

    def linearise(points):
        seen.append(points[0].copy())
        return decays(points, y)

    limits, starts = np.array([[0, 0], [10, 5]]), np.array([[1, 9], [np.nan, 1]])
    points, costs = rough_fits(linearise, starts, limits, lambda p: 0 * p + 0.5, 1e-9, 60)
    assert points[0] == pytest.approx([3, 0.7], rel=1e-4) and costs[1] == np.inf
    assert seen[0][1] == 5 and np.abs(seen[1] - seen[0]).max() == pytest.approx(0.5)


@pytest.mark.parametrize(("size", "degree"), [(1, 4), (2, 1), (3, 3), (4, 2)])
def test_monomials_are_all_the_products_with_their_gradient(size, degree):
    monomials, rng = Monomials(size, degree), np.random.default_rng(0)
    products = monomials(np.array([2.0, 3, 5, 7])[:size])
    assert len(set(products)) == monomials.count == math.comb(size + degree, degree)
    assert not (np.prod([2, 3, 5, 7][:size]) ** degree % products).any()
    point, coefficients = rng.normal(size=(size, 1)), rng.normal(size=(monomials.count, 1))
    slopes = (coefficients.T @ monomials(point + 1e-20j * np.eye(size))).imag / 1e-20
    np.testing.assert_allclose(monomials.gradient(coefficients, monomials(point)), slopes.T)


def test_the_error_of_a_regression_is_that_of_leaving_each_point_out():
    x, y = np.random.default_rng(0).normal(size=(2, 15))
    misses = [
        np.polyval(np.polyfit(np.delete(x, i), np.delete(y, i), 2), x[i]) - y[i] for i in range(15)
    ]
    assert regressed(x[:, None], y, 2)[1] == pytest.approx(np.sqrt(np.mean(np.square(misses))))


def test_a_surrogate_has_the_lowest_degree_that_does_and_is_refused_at_a_jump():
    probes, others = np.random.default_rng(0).lognormal(size=(2, 300, 2))
    found = fitted_polynomial(lambda p: np.log(p).prod(axis=1), probes, 1e-6)
    assert found.monomials.degree == 2
    np.testing.assert_allclose(found(others[:9]), np.log(others[:9]).prod(axis=1), atol=1e-9)
    assert fitted_polynomial(lambda p: 1.0 * (p[:, 0] > 1), probes, 0.02) is None
