"""`tied=`, against the same models written by hand."""

import copy

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import ppe_framework as ppe
from ppe_framework.noise import Gaussian

X = np.linspace(280, 292, 160)
T = np.linspace(0, 6, 25)
DOUBLET = {"area[1]": "area[0]/2", "gamma[1]": "gamma[0]", "center[1]": "center[0] + split"}
PEAKS = ppe.model("lorentzian", count=2) + ppe.model("polynomial", degree=0)


def scatter(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size)


def doublet(x, area, center, gamma, c, split):
    line = lambda at: gamma / np.pi / ((x - at) ** 2 + gamma**2)  # noqa: E731
    return area * (line(center) + line(center + split) / 2) + c


def two_decays(t, a, k, b, q):
    return a * np.exp(-k * t) + b * np.exp(-q * t)


Y = two_decays(T, 2, 0.5, 1, 1.5) + 0.01 * scatter(25)


def assert_same(result, other):
    assert [*result.best.values()] == approx([*other.best.values()], rel=1e-5)
    assert [*result.std.values()] == approx([*other.std.values()], rel=1e-3)


@pytest.mark.parametrize("split", [2.5, -2.5, 0.6, -0.6])
def test_a_doublet_needs_no_start(split):
    truth = [10, 286, 0.4, 1, split]
    y = doublet(X, *truth) + 0.05 * scatter(160)
    problem = ppe.Problem(PEAKS, X, y, tied=DOUBLET)
    assert problem.start["split"] == approx(split, rel=0.1)
    by_hand = ppe.estimate(ppe.Problem(doublet, X, y, start=truth), "linear")
    assert_same(result := ppe.estimate(problem, "linear"), by_hand)
    found, expected = result.derive("center[1]"), by_hand.derive("center + split")
    assert (found.mean, found.std) == approx((expected.mean, expected.std), rel=1e-3)
    assert "center[1]" in str(result).partition("derived:")[2]


def test_the_posterior_and_its_file(tmp_path):
    y = doublet(X, 10, 286, 0.4, 1, 1.2) + 0.3 * scatter(160)
    result = ppe.estimate(ppe.Problem(PEAKS, X, y, tied=DOUBLET), "imh", seed=1)
    by_hand = ppe.estimate(ppe.Problem(doublet, X, y, start=[10, 286, 0.4, 1, 1.2]), "imh", seed=2)
    for own, other in zip(result.names, by_hand.names, strict=True):
        assert result.mean[own] == approx(by_hand.mean[other], abs=0.15 * by_hand.std[other])
    result.save(tmp_path / "fit.nc")
    loaded = ppe.load(tmp_path / "fit.nc")
    assert str(loaded) == str(result)
    assert loaded.predict(X).mean == approx(result.predict(X).mean, rel=1e-3)
    choice = ppe.choose({"tied": result.problem, "free": ppe.Problem(PEAKS, X, y)}, seed=1)
    assert choice.best == "tied"


@pytest.mark.parametrize(
    "model",
    [
        two_decays,
        lambda t, a, k, b, q: np.array([two_decays(one, *map(float, (a, k, b, q))) for one in t]),
        ppe.formula("a*exp(-k*x) + b*exp(-q*x)"),
        ppe.ode({"A": "-k*A", "B": "-q*B"}, initial={"A": "a", "B": "b"}, observe="A + B"),
    ],
)
def test_every_kind_of_model(model):
    by_hand = lambda t, a, k, r: two_decays(t, a, k, a / 2, k * r)  # noqa: E731
    expected = ppe.estimate(ppe.Problem(by_hand, T, Y, start=[2, 0.5, 3]), "linear")
    problem = ppe.Problem(model, T, Y, tied={"b": "a/2", "q": "k*r"}, bounds={"r": (1, None)})
    result = ppe.estimate(copy.deepcopy(problem), "linear")
    assert result.best == approx(expected.best, rel=1e-4)
    assert result.std == approx(expected.std, rel=1e-3)


def test_a_vectors_name_ties_all_its_elements():
    model = ppe.model("voigt", count=3)
    names = lambda **keywords: ppe.Problem(model, T, Y, **keywords).names[6:-1]  # noqa: E731
    assert names(tied={"sigma": "s", "gamma": "gamma[0]"}) == ("gamma[0]", "s")
    assert names(tied={"sigma": "s", "gamma": "g"}, fixed={"gamma[1]": 1, "s": 1}) == ("g",)
    problem = ppe.Problem(model, T, Y, tied={"gamma": "r*sigma", "gamma[2]": "7"})
    values = problem.datasets[0].layout.unpack(np.arange(10.0))
    assert values["gamma"] == approx([9 * 6, 9 * 7, 7])


def test_a_tied_parameter_keeps_its_bounds_and_hands_on_its_start():
    straight = ppe.Problem(two_decays, T, Y, tied={"b": "1 - a"}, bounds={"b": (0, 0.25)})
    assert straight.parameters.bounds[:, 0] == approx([0.75, 1])
    keywords = {"tied": {"q": "k + gap"}, "start": [2, 0.5, 1, 1.1], "bounds": {"q": (None, 1.2)}}
    problem = ppe.Problem(two_decays, T, Y, **keywords)
    assert problem.start["gap"] == approx(0.6, rel=1e-3)
    assert problem.log_likelihood(problem.start | {"gap": 0.8}) == -np.inf


def test_priors_jacobians_and_units():
    def slopes(x, a, b):
        return np.column_stack([1 + 0 * x, x])

    line, tied = (lambda x, a, b: a + b * x), {"a": "c", "b": "-c/7"}
    prior = {"c": stats.norm(2, 0.05)}
    problem = ppe.Problem(line, T, Y, noise=Gaussian(0.5), tied=tied, prior=prior, jacobian=slopes)
    result, basis = ppe.estimate(problem.replace(units={"c": "V"}), "quadratic"), 1 - T / 7
    precision = basis @ basis / 0.25 + 400
    assert result.mean["c"] == approx((basis @ Y / 0.25 + 800) / precision)
    assert result.std["c"] == approx(precision**-0.5)


def test_batches_and_groups():
    truths = [[10, 286, 0.4, 1, 2.5], [6, 286.3, 0.4, 1, 2.5], [8, 285, 0.4, 1, 2.5]]
    y = np.array([doublet(X, *truth) for truth in truths]) + 0.05 * scatter((3, 160))
    fits = ppe.estimate_many(PEAKS, X, y, "linear", tied=DOUBLET)
    by_hand = ppe.estimate_many(doublet, X, y, "linear", start=truths[0])
    assert fits.best["split"] == approx(by_hand.best["split"], rel=1e-4)
    assert fits.std["split"] == approx(by_hand.std["split"], rel=1e-3)
    x, by = np.tile(X, 3), np.repeat(["a", "b", "c"], 160)
    problem = ppe.Problem(PEAKS, x, y.ravel(), tied=DOUBLET, by=by, local=["area", "center"])
    start = {"area": 8, "center": [286, 286.3, 285], "gamma": 0.4, "split": 2.5}
    other = ppe.Problem(doublet, x, y.ravel(), start=start, by=by, local=["area", "center"])
    result, expected = ppe.estimate(problem, "linear"), ppe.estimate(other, "linear")
    assert_same(result, expected)
    assert "gamma[1]" in str(result)
    assert result.derive("center[1]", group="b").mean == approx(
        expected.derive("center[b] + split").mean, abs=1e-3
    )


def test_a_joint_fit_derives_each_data_sets_own():
    def part(kelvins):
        y = 2 * np.exp(-T * 40 * np.exp(-1200 / kelvins)) + 0.002 * scatter(25, kelvins)
        keywords = {"tied": {"k": "k0*exp(-E/T)"}, "fixed": {"T": kelvins}, "start": {"E": 1000}}
        return ppe.Problem(ppe.formula("a*exp(-k*x)"), T, y, **keywords)

    result = ppe.estimate(ppe.Problem.joint([part(280), part(320)]), "linear")
    for i, kelvins in enumerate([280, 320]):
        assert result.derive(f"k[{i}]").std == approx(result.derive(f"k0*exp(-E/{kelvins})").std)
    assert result.best["E"] == approx(1200, abs=4 * result.std["E"])
    assert "k[1]" in str(result)
    with pytest.raises(ppe.InputError, match="different values"):
        result.derive("k")
    with pytest.raises(ppe.InputError, match="tied in one problem and free"):
        ppe.Problem.joint([part(280), ppe.Problem(ppe.formula("a*exp(-k*x)"), T, Y)])


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"tied": {"area[0]": "area[1]", "area[1]": "2*area[0]"}}, "cycle: area.* needs area"),
        ({"tied": {"area[0]": "area[0] + 1"}}, "cycle"),
        ({"tied": {"gama[1]": "gamma[0]"}}, "not in the model.*gamma"),
        ({"tied": {"gamma[1]": "gama[0]"}}, r"no gama\[0\].*gamma"),
        ({"tied": {"gamma[1]": "gamma[2]"}}, r"no gamma\[2\]"),
        ({"tied": {"gamma[1]": "gamma"}}, "is a vector"),
        ({"tied": {"gamma[1]": "x"}}, "can't read x"),
        ({"tied": {"gamma[1]": "2 +"}}, r"gamma\[1\]"),
        ({"tied": {"gamma[1]": 2}}, "use fixed="),
        ({"tied": {"gamma[1]": "fwhm/2"}}, "derives"),
        ({"tied": {"gamma[1]": "-1"}}, "no value between 0 and inf"),
        ({"tied": {"noise.sigma": "gamma[0]"}}, "not in the model"),
        ({"tied": ["gamma"]}, "must be a dict"),
        ({"tied": DOUBLET, "fixed": {"gamma[1]": 1}}, "both tied and fixed"),
        ({"tied": DOUBLET, "prior": {"gamma[1]": stats.expon()}}, "prior can't name it"),
        ({"tied": DOUBLET, "by": T > 3, "local": ["gamma[1]"]}, "local can't name it"),
    ],
)
def test_bad_ties(keywords, words):
    with pytest.raises(ppe.InputError, match=words):
        ppe.Problem(PEAKS, T, Y, **keywords)
