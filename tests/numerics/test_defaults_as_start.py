"""A function's defaults choose among labellings that predict the same, as a start does."""

import numpy as np
import pytest

import ppe_framework as ppe


def peaks(x, left, right, width):
    return np.exp(-(((x - left) / width) ** 2)) + np.exp(-(((x - right) / width) ** 2))


@pytest.mark.parametrize("first, second", [(6.5, 2.5), (2.5, 6.5)])
@pytest.mark.parametrize("width", [1, 1.2])
def test_labels_follow_the_defaults(first, second, width):
    def model(x, a=first, b=second, width=width):
        return peaks(x, a, b, width)

    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(0).normal(peaks(x, 3, 7, 0.9), 0.01)
    result = ppe.estimate(ppe.Problem(model, x, y), "linear")
    found = [result.mean["a"], result.mean["b"]]
    assert found == pytest.approx([first + 0.5, second + 0.5], abs=0.02)
