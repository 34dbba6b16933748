"""`derive(inputs=)`, against first-order propagation by hand and against closed forms."""

import pickle

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from tests.cases import X, line
from tests.manual import ROOT
from tests.results.kinds import Y, fit

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
# The cadmium calibration of the EURACHEM/CITAC guide, example A5.
DATA = np.loadtxt(ROOT / "docs/examples/cadmium.csv", delimiter=",", skiprows=1).T
READINGS = [0.0712, 0.0716]
FLASK, BALANCE = stats.triang(0.5, 99.8, 0.4), stats.norm(0.5012, 0.004)
PIPETTE = stats.uniform(9.8, 0.4)
SLOPE, INTERCEPT = np.polyfit(*DATA, 1)
S = np.std(DATA[1] - INTERCEPT - SLOPE * DATA[0], ddof=2)


def calibrated(method="linear", y=DATA[1]):
    return fit(ppe.Problem(line, DATA[0], y), method)


def by_hand(readings):
    """The unknown, and its variances from the fit and from the readings."""
    c = (np.mean(readings) - INTERCEPT) / SLOPE
    leverage = 1 / 15 + (c - DATA[0].mean()) ** 2 / (15 * DATA[0].var())
    return c, (S / SLOPE) ** 2 * leverage, (S / SLOPE) ** 2 / np.size(readings)


def contributions(prediction):
    return prediction.budget().set_index("source")["contribution"].to_dict()


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_a_calibration_a_dilution_and_a_mass(method):
    result = calibrated(method)
    inputs = {"c": result.invert(READINGS), "V": FLASK, "v": PIPETTE, "m": BALANCE, "V0": 0.05}
    found = result.derive("c*V/v*V0/m", inputs=inputs)
    c, scatter, reading = by_hand(READINGS)
    value = c * 100 / 10 * 0.05 / 0.5012
    relative = {"fit's scatter": scatter**0.5 / c, "c: new reading": reading**0.5 / c}
    relative |= {"V": 0.2 / 6**0.5 / 100, "v": 0.2 / 3**0.5 / 10, "m": 0.004 / 0.5012}
    u = value * np.linalg.norm([*relative.values()])
    dof = 13 * (u / value * c) ** 4 / (scatter + reading) ** 2
    assert (found.mean, found.std, found.dof) == pytest.approx((value, u, dof), rel=1e-6)
    assert contributions(found) == pytest.approx({k: value * r for k, r in relative.items()})
    assert (found.low, found.high) == pytest.approx(stats.t(dof, value, u).interval(0.95))
    assert found.interval(0.9, "upper")[1] == pytest.approx(stats.t(dof, value, u).ppf(0.9))
    assert pickle.loads(pickle.dumps(found)).budget().equals(found.budget())


@pytest.mark.parametrize(("method", "growth", "rel"), [("linear", 1, 1e-6), ("imh", 13 / 11, 0.05)])
def test_a_sample_and_its_blank_share_the_calibration(method, growth, rel):
    result = calibrated(method)
    c, blank, both = result.invert(0.1), result.invert(0.09), result.invert([0.1] * 9, each=True)
    gap = 0.01 / SLOPE
    variance = (S / SLOPE) ** 2 * (2 + gap**2 / (15 * DATA[0].var()))
    net = result.derive("c - blank", inputs={"c": c, "blank": blank})
    assert net.std == pytest.approx(np.sqrt(growth * variance), rel=rel)
    assert contributions(net)["fit's scatter"] < 0.05 * net.std
    assert result.derive("p - q", inputs={"p": c, "q": c}).std == 0
    mean = result.derive(lambda c: c.mean(), inputs={"c": both})
    assert mean.std == pytest.approx(np.sqrt(growth * sum(by_hand([0.1] * 9)[1:])), rel=rel)
    # The curve at the unknown is the reading, in which the fit has no part.
    again = result.derive("a + b*c", inputs={"c": c})
    assert again.std == pytest.approx(growth**0.5 * S, rel=rel)


@pytest.mark.parametrize(("method", "rel"), [("linear", 1e-6), ("imh", 0.02)])
def test_other_results_are_independent_even_with_the_same_seed(method, rel):
    first, second = calibrated(method), calibrated(method, DATA[1] + 0.01 * DATA[0])
    found = first.derive("other - b", inputs={"other": second.derive("b")})
    assert found.std == pytest.approx(np.hypot(first.std["b"], second.std["b"]), rel=rel)
    assert set(contributions(found)) == {"fit's scatter", "other: fit's scatter"}
    assert found.dof == (pytest.approx(26) if method == "linear" else np.inf)


def test_steps_keep_their_correlations(tmp_path):
    result = calibrated()
    c = result.invert(READINGS)
    amount = result.derive("c*v", inputs={"c": c, "v": PIPETTE})
    result.save(tmp_path / "r.nc")
    back = ppe.load(tmp_path / "r.nc").derive("n/c", inputs={"n": amount, "c": c})
    assert back.std == pytest.approx(PIPETTE.std())
    assert (back.low, back.high) == pytest.approx(PIPETTE.interval(0.95), abs=0.05 * back.std)
    several = result.derive({"c": c, "n": "c*v", "v": "v"}, inputs={"c": c, "v": PIPETTE})
    parts = [10 * c.std / amount.std, 1, c.mean * PIPETTE.std() / amount.std]
    assert several.corr[1] == pytest.approx(parts) and several.corr[0, 2] == 0
    result.report(tmp_path / "r.html", include={"c": c, "amount": amount})
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "c: new reading" in page and "Correlations of the results" in page


def test_the_default_method_sees_what_first_order_misses():
    result = fit(ppe.Problem(line, X, Y, noise=ppe.noise.Gaussian(1e-3)))
    found = result.derive("b*cos(angle)", inputs={"angle": stats.norm(0, 0.1)})
    b, shrunk = result.mean["b"], np.exp(-0.005)
    std = b * np.sqrt((1 + np.exp(-0.02)) / 2 - shrunk**2)
    assert (found.mean, found.std) == pytest.approx((b * shrunk, std), rel=0.01)
    assert contributions(found)["angle"] == pytest.approx(std, rel=0.01) and not found.first_order
    for wild in (stats.norm(1, 1), stats.cauchy(1, 0.01)):
        assert result.derive("b/d", inputs={"d": wild}).std == np.inf


def test_an_input_from_draws_keeps_its_own_budget():
    x = np.array([0.5, 1, 2, 4, 8, 16])
    y = 10 * x / (2 + x) + 0.4 * np.cos(3 * x)
    result = fit(
        ppe.Problem(ppe.formula("V*x/(K + x)"), x, y, noise=ppe.noise.Gaussian(0.4)), "imh"
    )
    found = result.derive("k[1]*c", inputs={"c": (c := result.invert(7)), "k": np.array([1, 3])})
    assert [*found.budget()["share"]] == pytest.approx([*c.budget()["share"]], abs=0.01)


def test_maximum_likelihood_keeps_its_wider_interval():
    result = calibrated("ml")
    found = result.derive("b*k", inputs={"k": stats.norm(1, 1e-9)})
    assert (found.low, found.high) == pytest.approx(result.interval()["b"], rel=1e-5)


def test_groups():
    result = fit(ppe.Problem(line, X, Y, by=list("pq") * 5, local=["a"]), "linear")
    p, q = (result.invert(8, group=label) for label in "pq")
    assert result.derive("k*p", inputs={"p": p, "k": 2}).std == pytest.approx(2 * p.std)
    gap = result.derive("k*(a[p] - a[q])", inputs={"k": 2})
    assert gap.std == pytest.approx(2 * result.derive("a[p] - a[q]").std)
    with pytest.raises(ppe.UnsupportedError, match="different groups of one fit"):
        result.derive("p - q", inputs={"p": p, "q": q})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([1], "must be a dict"),
        ({"V": (10, 0.1)}, "V is of type tuple"),
        ({"V": stats.norm(10, -1)}, "invalid parameters"),
        ({"V": stats.poisson(3)}, "continuous"),
        ({"V": np.nan}, "real and finite"),
        ({"V": 1, "a": 2}, "a has the name of a parameter"),
        ({"W": 1}, "'V', which is not a parameter"),
    ],
)
def test_bad_inputs(inputs, message):
    with pytest.raises(ppe.InputError, match=message):
        calibrated().derive("b*V", inputs=inputs)
