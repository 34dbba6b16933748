"""One-sided limits, against Student's t for a straight line by the textbook's formulas."""

import pickle

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from tests.cases import X, line
from tests.results.kinds import Y, fit, fitted

DESIGN = np.column_stack([np.ones(10), X])


def student(weights, y=Y, readings=0):
    """The distribution of `weights` times (a, b), plus the error of so many new readings."""
    best, [squares], *_ = np.linalg.lstsq(DESIGN, y)
    variance = weights @ np.linalg.inv(DESIGN.T @ DESIGN) @ weights + readings
    return stats.t(8, weights @ best, np.sqrt(variance * squares / 8))


def expected(exact, level, side):
    return (-np.inf, exact.ppf(level)) if side == "upper" else (exact.isf(level), np.inf)


@pytest.mark.parametrize("side", ["upper", "lower"])
@pytest.mark.parametrize(
    ("method", "level", "allowed"),
    # Four Monte Carlo errors of the 95% quantile of 4,000 draws are 0.18 u.
    [
        *(("linear", p, 1e-6) for p in (0.3, 0.5, 0.95, 0.999)),
        ("auto", 0.95, 1e-6),
        ("imh", 0.95, 0.2),
    ],
)
def test_parameters_derived_values_and_predictions(method, level, allowed, side):
    result = fit(ppe.Problem(line, X, Y), method)
    total, curve = result.derive("a + 3*b", level, side=side), result.predict(3, level, side=side)
    for found, exact in [
        (result.interval(level, side=side)["b"], student(np.array([0, 1]))),
        ((total.low, total.high), student(np.array([1, 3]))),
        ((curve.low, curve.high), student(np.array([1, 3]))),
        (result.derive({"s": "a + b"}).interval(level, side)["s"], student(np.array([1, 1]))),
        (result.predict(3, noise=True).interval(level, side), student(np.array([1, 3]), Y, 1)),
    ]:
        assert found == pytest.approx(expected(exact, level, side), abs=allowed * exact.std())


def test_a_limit_on_an_unknown_ends_the_interval_of_twice_the_tail():
    result = fitted("formula", "linear")
    wide, limit = result.invert(8, level=0.9), result.invert(8, side="upper")
    assert (limit.low, limit.high, limit.level) == (-np.inf, wide.high, 0.95)
    assert limit.interval(0.9) == (wide.low, wide.high) and "[-inf, " in str(limit)
    assert pickle.loads(pickle.dumps(limit)).interval(side="upper") == (-np.inf, wide.high)


def test_complex_and_masked_values_keep_their_form():
    wave = fitted("complex", "linear").predict([1, 2])
    low, high = wave.interval(0.975, "upper")
    assert (low == complex(-np.inf, -np.inf)).all() and high == pytest.approx(wave.high)
    low, high = fitted("masked", "linear").predict(noise=True).interval(0.8, "lower")
    assert np.isnan([low[-1], high[-1]]).all() and (high[:-1] == np.inf).all()


def test_many_sets_and_groups():
    sets = np.array([Y, Y[::-1], np.full(10, np.nan)])
    low, high = ppe.estimate_many(line, X, sets, method="linear").interval(side="upper")["b"]
    assert high[:2] == pytest.approx([student(np.array([0, 1]), y).ppf(0.95) for y in sets[:2]])
    assert (low[:2] == -np.inf).all() and np.isnan([low[2], high[2]]).all()
    result = fit(ppe.Problem(line, X, Y, by=list("pq") * 5, local=["a"]), "linear")
    limits = result.groups.interval(side="lower")["a"][0]
    assert limits == pytest.approx(result.groups.interval(0.9)["a"][0])
    assert result.derive("a[q]", side="lower").low == pytest.approx(limits[1])
    assert (result.predict(side="lower").high == np.inf).all()


def test_an_unknown_side():
    with pytest.raises(ppe.InputError, match="side is 'up', but must be"):
        fitted("formula", "linear").interval(side="up")
