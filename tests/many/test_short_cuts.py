"""What makes a batch quick changes neither its answers nor NumPy's settings."""

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework.models.set_graph import _by_tangent
from ppe_framework.optimise.many import checks, descents


@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_a_sine_or_cosine_from_the_half_angle_is_right_to_rounding(function):
    rng = np.random.default_rng(0)
    angles = rng.normal(size=5000) * 10.0 ** rng.uniform(-20, 15, 5000)
    angles = np.r_[angles, np.pi / 2 * np.arange(-20, 20)]
    assert abs(_by_tangent(function, angles) - function(angles)).max() < 1e-15
    assert _by_tangent(function, np.array([1 + 2j])) == function(1 + 2j)


@pytest.mark.parametrize("noise", [None, "poisson"])
def test_sets_that_start_together_end_where_those_that_start_apart_do(noise):
    def model(x, a, w, c):
        return a * np.cos(w * x) + c

    x, rng, before = np.linspace(0, 6, 30), np.random.default_rng(1), np.getbufsize()
    y = rng.poisson(model(x, rng.uniform(40, 60, (7000, 1)), 2, 100))
    together, apart = (
        ppe.estimate_many(model, x, y, "linear", start={"a": a, "w": 2.05, "c": 90}, noise=noise)
        for a in (45, rng.uniform(30, 70, len(y)))
    )
    assert together.ok.all()
    assert np.getbufsize() == before
    last = ppe.estimate(ppe.Problem(model, x, y[-1], start=[45, 2.05, 90], noise=noise), "linear")
    for name in "awc":
        assert (abs(together.best[name] - apart.best[name]) < 2e-3 * apart.std[name]).all()
        assert together.best[name][-1] == pytest.approx(last.best[name], abs=2e-3 * last.std[name])


def test_pieces_and_samples_give_what_one_piece_gives_when_every_set_is_measured(monkeypatch):
    def model(x, a, k):
        return a * (1 - np.exp(-k * x))

    x, rng = np.linspace(0.2, 3, 12), np.random.default_rng(2)
    y = rng.normal(model(x, *rng.uniform([8, 0.5], [12, 1.5], (12_000, 2)).T[..., None]), 0.15)

    def fit():
        return ppe.estimate_many(model, x, y, "linear", start=[2, 6])  # which takes many steps

    monkeypatch.setattr(descents, "STEPPED_VALUES", 5000)
    quick = fit()
    monkeypatch.setattr(descents, "STEPPED_VALUES", 10**9)
    monkeypatch.setattr(checks, "MEASURED", len(y))
    whole = fit()
    assert (abs(quick.best["k"] - whole.best["k"]) < 1e-9).all()
    first, second = (
        np.array(["curvature" in text for text in one.doubt_texts])[one.doubt_codes]
        for one in (quick, whole)
    )
    assert 0.1 < second.mean() < 0.9
    assert (first == second).all()
