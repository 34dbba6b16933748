"""Ready-made models on many data sets, and on groups."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

X = np.linspace(0, 10, 60)
PLACES = np.array([5.3, 2.2, 6.5, 4.0, 6.7, 3.8])
NOISE = np.random.default_rng(0).normal(0, 0.02, (6, 60))
DOUBLETS = sum(a * stats.cauchy.pdf(X, PLACES[:, None] + s, 0.3) for a, s in ((2, -0.7), (1, 0.7)))


def in_groups(model, curves, **keywords):
    labels = np.repeat(list("abcdef"), 60)
    problem = ppe.Problem(model, np.tile(X, 6), (curves + NOISE).ravel(), by=labels, **keywords)
    return ppe.estimate(problem, "linear", seed=1)


def test_many_doublets():
    fits = ppe.estimate_many(ppe.model("lorentzian", count=2), X * 1e9, DOUBLETS + NOISE, "linear")
    assert (
        abs(fits.best["center[0]"] / 1e9 - PLACES + 0.7) < 4 * fits.std["center[0]"] / 1e9
    ).all()


def test_each_groups_peaks_are_in_order_though_their_widths_are_shared():
    result = in_groups(ppe.model("lorentzian", count=2), DOUBLETS, local=["area", "center"])
    errors = result.groups.best["center[0]"] - (PLACES - 0.7)
    assert (abs(errors) < 4 * result.groups.std["center[0]"]).all()
    width = result.derive("fwhm[0]", group="b")
    assert abs(width.mean - 0.6) < 4 * width.std


def test_shared_lifetimes_are_in_order_whatever_the_start():
    curves = PLACES[:, None] * np.exp(-X / 0.5) + np.exp(-X / 3)
    stated = {"local": ["amplitude"], "start": {"tau": [3, 0.5]}}
    result = in_groups(ppe.model("exponential", count=2), curves, **stated)
    assert result.best["tau[0]"] < result.best["tau[1]"]
    errors = result.groups.best["amplitude[0]"] - PLACES
    assert (abs(errors) < 4 * result.groups.std["amplitude[0]"]).all()


def test_one_component_alone_may_differ_between_groups():
    curves = stats.norm.pdf(X, 3, 0.4) + PLACES[:, None] * stats.norm.pdf(X, 6, 0.4)
    result = in_groups(ppe.model("gaussian", count=2), curves, local=["area[1]"])
    assert (abs(result.groups.best["area[1]"] - PLACES) < 4 * result.groups.std["area[1]"]).all()
