"""The differences and the comparison that models and ODEs share."""

import numpy as np
import pytest

from ppe_framework.models.quotients import linear_by_trial, quotients
from ppe_framework.models.verification import agree

X = np.linspace(0, 2, 7)
OPEN = np.outer([-np.inf, np.inf], np.ones(4))


@pytest.mark.parametrize(("is_central", "error"), [(False, 1e-5), (True, 1e-9)])
def test_quotients_match_the_derivative_and_stay_inside_the_limits(is_central, error):
    def decay(points):
        assert (points[..., 1] <= 1).all()
        return points[..., :1] * np.exp(-points[..., 1:] * X)

    points, limits = np.array([[2, 0.5], [2, 1]]), np.array([[0, 0], [9, 1]])
    values, jacobian = quotients(decay, points, np.full((2, 2), 1e-6), limits, is_central)
    expected = np.stack([values / 2, -X * values], axis=1)
    np.testing.assert_allclose(jacobian[0], expected[0], rtol=error)
    np.testing.assert_allclose(jacobian[1], expected[1], rtol=1e-5)


def test_of_two_factors_only_the_first_is_linear_and_a_far_corner_shows():
    def model(points):
        a, b, c, d = np.moveaxis(points, -1, 0)[..., None]
        return a * b * X + np.maximum(c, 0) + d * X**2

    assert linear_by_trial(model, np.ones(4), OPEN, far=False).tolist() == [1, 0, 1, 1]
    assert linear_by_trial(model, np.ones(4), OPEN, far=True).tolist() == [1, 0, 0, 1]


def test_each_row_must_agree_on_its_own_scale_and_fail_in_the_same_places():
    expected = np.array([[1e9, 1], [1e-9, np.nan]])
    assert agree(expected + np.array([[1e-4], [0]]), expected)
    assert not agree(expected + 1e-15, expected)
    assert not agree(np.nan_to_num(expected), expected)
