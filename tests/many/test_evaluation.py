"""A model for many sets at once, against a call for each."""

import math

import numpy as np
import pandas as pd
import pytest

import ppe_framework as ppe
from ppe_framework.data.labels import labelled
from ppe_framework.models.sets import Ragged

RNG = np.random.default_rng(0)
BY = RNG.permutation(np.repeat(np.arange(7), [3, 9, 8, 9, 4, 12, 10]))
T = RNG.uniform(0.1, 2, len(BY))
U = RNG.uniform(0.1, 2, len(BY))
FRAME = pd.DataFrame({"t": T, "u": U, "name": "word"})
LIMITS = np.array([[-np.inf] * 2, [np.inf] * 2])

MODELS = {
    "plain": (lambda x, a, k: a * np.exp(-k * x), T, True),
    "a power of zero": (lambda x, a, k: (x / a) ** k, np.where(T < 0.5, 0, T), True),
    "about its own mean": (lambda x, a, k: a * np.exp(k * (x - x.mean())), T, True),
    "a tuple": (lambda x, a, k: a * x[0] + np.sin(k * x[1]), (T, U), True),
    "a matrix": (lambda x, a, k: a * x[:, 0] + np.sin(k * x[:, 1]), np.c_[T, U], True),
    "its transpose": (lambda x, a, k: a * x[0] + np.sin(k * x[1]), np.array([T, U]), True),
    "a formula": (ppe.formula("a*t + sin(k*u)"), FRAME, True),
    "two outputs": (lambda x, a, k: np.stack([a * x, np.exp(k * x)], axis=-1), T, True),
    "complex": (lambda x, a, k: a / (1 + 1j * k * x), T, True),
    "a frame": (lambda x, a, k: a * x.t.to_numpy() + k * k * x["u"].to_numpy(), FRAME, False),
    "no graph": (lambda x, a, k: a * x * math.exp(k), T, False),
}


def rows_of(x, rows):
    if isinstance(x, tuple):
        return tuple(part[rows] for part in x)
    return x[rows] if len(x) == len(BY) else x[:, rows]


@pytest.mark.parametrize(("model", "x", "is_traced"), MODELS.values(), ids=MODELS)
def test_each_set_has_its_own_values_and_slopes(model, x, is_traced):
    labels, points = labelled(BY), np.random.default_rng(1).uniform(0.5, 1.5, (2, 7, 2))
    call = model if callable(model) else lambda x, a, k: a * x.t + np.sin(k * x.u)
    y = np.ma.array(np.asarray(call(x, 1, 1)))
    y[4] = np.ma.masked
    [dataset] = ppe.Problem(model, x, y).datasets

    def expected(points):
        whole = np.empty_like(y.data)
        for code, point in enumerate(points):
            whole[labels.codes == code] = call(rows_of(x, labels.codes == code), *point)
        return dataset.observations.flatten(whole)

    with np.errstate(all="ignore"):
        ragged = Ragged(dataset, labels, np.ones(2), LIMITS)
        ragged.calibrate(points[0])
        values, jacobian = ragged.linearise(points)
    assert all(stack.graph for _, stack in ragged.stacks) == is_traced
    assert values[1] == pytest.approx(expected(points[1]), rel=1e-12)
    assert ragged.values(points[1]) == pytest.approx(values[1], rel=1e-12)
    for step, slopes in zip(1e-6 * np.eye(2), jacobian[1], strict=True):
        difference = (expected(points[1] + step) - expected(points[1] - step)) / 2e-6
        assert slopes == pytest.approx(difference, rel=1e-6, abs=1e-8)
