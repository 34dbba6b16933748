import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
from hypothesis import given, settings
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Systematic
from tests.cases import STANDARD_ERRORS, X, line, puromycin
from tests.reference import metrology
from tests.results.kinds import KINDS, KNOWN, Y, fit, fitted, unbatched_line

DESIGN = np.column_stack([np.ones(10), X])
UNIT_COV = np.linalg.inv(DESIGN.T @ DESIGN)
SLOPE, INTERCEPT = np.polyfit(X, Y, 1)
S = np.sqrt(((Y - line(X, INTERCEPT, SLOPE)) ** 2).sum() / 8)
SCATTER, READING = "fit's scatter", "new reading"


def column(prediction, name="contribution"):
    budget = prediction.budget()
    assert budget["share"].sum() == pytest.approx(1)
    assert np.linalg.norm(budget["contribution"]) == pytest.approx(prediction.std)
    return dict(zip(budget["source"], budget[name], strict=True))


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_the_gums_thermometer(method):
    case = metrology("gum-h3")
    t, known = np.array(case["data"]["t"]) - 20, case["recomputed"]
    result = fit(ppe.Problem(line, t, case["data"]["correction"]), method)
    correction, reading = result.predict(10.0), result.predict(10.0, noise=True)
    assert column(correction) == pytest.approx({SCATTER: 0.0041}, abs=5e-5)
    assert column(reading) == pytest.approx(
        {SCATTER: known["u_correction_30"], READING: known["s"]}
    )
    assert correction.dof == reading.dof == 9 and set(column(reading, "dof").values()) == {9}
    assert result.derive({"a": "a", "b": "b"}).corr[0, 1] == pytest.approx(known["corr_ab"])


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_eurachems_cadmium(method):
    case = metrology("eurachem-a5")
    data, known = case["data"], case["recomputed"]
    result = fit(ppe.Problem(line, data["concentration"], data["absorbance"]), method)
    found, unit = result.invert(data["sample_absorbance"]), known["s"] / known["b"]
    of_line = unit * np.sqrt(1 / 15 + (known["c0"] - 0.5) ** 2 / known["Sxx"])
    assert column(found) == pytest.approx({SCATTER: of_line, READING: unit / np.sqrt(2)})
    assert (found.std, found.dof) == pytest.approx((known["u_c0"], 13))


@pytest.mark.parametrize("method", ["linear", "ml"])
def test_stated_errors_do_not_rest_on_the_scatters_degrees_of_freedom(method, tmp_path):
    noise, unit = Systematic(Gaussian(), offset=0.8e-9), 1e-9
    result = fit(ppe.Problem(line, X, unit * Y, noise=noise), method)
    result.save(tmp_path / "fit.nc")
    scatter = S**2 * UNIT_COV.diagonal()
    variance = scatter + np.array([0.8**2, 0])
    half = unit * st.t.ppf(0.975, 8 * (variance / scatter) ** 2) * np.sqrt(variance)
    for one in (result, ppe.load(tmp_path / "fit.nc")):
        assert np.ptp([one.interval()[n] for n in "ab"], axis=1) / 2 == pytest.approx(half, 1e-3, 0)
    both = result.derive("a + 1e-9*b")
    assert (both.high - both.low) / 2 == pytest.approx(half[0], 1e-3, 0)
    draws = result.approximation.seeded_sample(200_000, 1)[:, :2]
    assert draws.std(axis=0) == pytest.approx(unit * np.sqrt(variance + scatter / 3), 0.01, 0)


def test_a_new_reading_at_an_uncertain_x():
    result = fit(ppe.Problem(line, X, Y), "linear")
    new, at = result.predict(20.0, noise=0.3, x_sigma=0.5), np.array([1, 20])
    expected = {SCATTER: S * np.sqrt(at @ UNIT_COV @ at), READING: 0.3}
    assert column(new) == pytest.approx(expected | {"uncertainty of x": 0.5 * abs(SLOPE)})
    pair = result.predict([20.0, 20.0], noise=0.3, x_sigma=0.5)
    assert pair.cov[0, 1] == pytest.approx(expected[SCATTER] ** 2)


def test_readings_keep_their_labels():
    result = fit(ppe.Problem(line, X, Y), "linear")
    found = result.invert(pd.Series(Y[3:5], ["tap", "well"]), each=True)
    assert [*found.to_frame().index] == [*found.budget().quantity.unique()] == ["tap", "well"]
    assert result.derive({"c": found}).names == ("c[tap]", "c[well]")


@pytest.mark.parametrize("method", ["quadratic", "auto"])
def test_a_prior_that_groups_share(method):
    x, y, by = np.tile(X, 2), np.append(Y, Y[::-1] + 2 * SLOPE * X), np.repeat(["p", "q"], 10)
    prior = {"b": st.norm(SLOPE, 0.05)}
    result = fit(
        ppe.Problem(line, x, y, noise=Gaussian(0.5), prior=prior, by=by, local="a"), method
    )
    design = np.column_stack([by == "p", by == "q", x]) / 0.5
    cov = np.linalg.inv(design.T @ design + np.diag([0, 0, 400]))
    for name, i in (("b", 2), ("a[q]", 1)):
        share = column(result.derive(name), "share")["prior on b"]
        assert share == pytest.approx(400 * cov[i, 2] ** 2 / cov[i, i], rel=0.1)
    assert "prior on b" in column(result.predict(3.0, group="p"))


def test_groups_with_a_shared_gain():
    x, y, by = np.tile(X, 2), np.append(Y, Y + 1), np.repeat(["p", "q"], 10)
    noise = Systematic(Gaussian(), gain=0.02)
    result = fit(ppe.Problem(line, x, y, noise=noise, by=by, local="a"), "linear")
    slope = result.derive({"a": "a[p]", "b": "b"})["b"]
    assert column(slope) and (slope.low, slope.high) == pytest.approx(result.interval()["b"])


@pytest.mark.parametrize("sigma", [0.5, None])
def test_an_offset_and_a_gain(sigma):
    result = fit(ppe.Problem(line, X, Y, noise=Systematic(Gaussian(sigma), 0.3, 0.02)), "linear")
    at = np.array([1, 20])
    expected = {
        SCATTER: (sigma or result.best["noise.sigma"]) * np.sqrt(at @ UNIT_COV @ at),
        "systematic offset": 0.3,
        "systematic gain": 0.02 * line(20, INTERCEPT, SLOPE),
    }
    curve = result.predict(20.0)
    assert column(curve) == pytest.approx(expected, rel=1e-6)
    assert curve.dof == pytest.approx(np.inf if sigma else 8 * (curve.std / expected[SCATTER]) ** 4)
    assert column(result.derive("b"))["systematic offset"] == 0
    new = column(result.invert(line(20, INTERCEPT, SLOPE) + np.array([-0.1, 0.1]), within=(0, 30)))
    own = (sigma or result.best["noise.sigma"]) / np.sqrt(2)
    expected |= {READING: own, f"{READING}'s offset": 0.3}
    expected[f"{READING}'s gain"] = expected["systematic gain"]
    assert new == pytest.approx({name: u / SLOPE for name, u in expected.items()}, rel=1e-5)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(some.floats(0.02, 5), some.floats(0.005, 1), some.floats(-20, 20))
def test_gaussian_priors(of_a, of_b, x):
    prior = {"a": st.norm(1, of_a), "b": st.norm(2, of_b)}
    result = fit(ppe.Problem(line, X, Y, noise=KNOWN, prior=prior), "quadratic")
    weights = np.linalg.solve(DESIGN.T @ DESIGN / 0.25 + np.diag([of_a**-2, of_b**-2]), [1, x])
    expected = {
        SCATTER: np.linalg.norm(DESIGN @ weights) / 0.5,
        "prior on a": abs(weights[0]) / of_a,
        "prior on b": abs(weights[1]) / of_b,
    }
    assert column(result.predict(x)) == pytest.approx(expected, rel=1e-4, abs=1e-8)
    assert list(column(fit(result.problem, "linear").predict(x))) == [SCATTER]


def test_a_joint_prior_is_one_source():
    cov = np.array([[0.04, 0.004], [0.004, 0.0025]])
    problem = ppe.Problem(line, X, Y, noise=KNOWN, prior=st.multivariate_normal([1, 2], cov))
    weights = np.linalg.solve(DESIGN.T @ DESIGN / 0.25 + np.linalg.inv(cov), [0, 1])
    found = column(fit(problem, "quadratic").derive("b"))["prior on a, b"]
    assert found == pytest.approx(np.sqrt(weights @ np.linalg.solve(cov, weights)), rel=1e-4)


@pytest.mark.parametrize(
    ("source", "stated"),
    [
        ("prior on g", {"prior": {"g": st.uniform(0.98, 0.04)}}),
        ("bounds on g", {"bounds": {"g": (0.98, 1.02)}, "default_prior": "flat"}),
    ],
)
def test_a_rectangular_type_b_term(source, stated):
    problem = ppe.Problem(lambda x, b, g: g * b * x, X, Y - 1, noise=KNOWN, **stated)
    slope = fit(problem, "imh", draws=20_000).derive("b")
    expected = {SCATTER: 0.5 / np.linalg.norm(X), source: slope.mean * 0.02 / np.sqrt(3)}
    assert column(slope) == pytest.approx(expected, rel=4 / np.sqrt(5000))


def test_a_stated_term_keeps_its_size_where_the_model_bends():
    rate = puromycin().datasets[0]
    problem = ppe.Problem(
        lambda x, V, K, purity: V * x * purity / (K + x * purity),
        rate.x,
        rate.observations.values,
        start={"V": 200, "K": 0.05},
        prior={"purity": st.norm(1, 0.05)},
    )
    found = fit(problem, "quadratic").derive("K")
    assert column(found)["prior on purity"] == pytest.approx(0.05 * found.mean, rel=1e-4)


def test_a_cosine_error_has_no_slope_but_a_share():
    prior = {"angle": st.norm(0, 0.1)}
    problem = ppe.Problem(lambda x, b, angle: b * x + 0 * angle, X, Y - 1, noise=KNOWN, prior=prior)
    found = column(fit(problem, "imh", draws=20_000).derive("b*cos(angle)"))
    # The variance of a squared normal has the relative error sqrt(14 / draws).
    assert found["prior on angle"] == pytest.approx(
        2 * 0.01 / np.sqrt(2), rel=2 * np.sqrt(14 / 5000)
    )


def test_each_data_set_has_its_scatter():
    first, second = (
        ppe.Problem(lambda x, m: m + 0 * x, X[s], Y[s] - 2 * X[s]) for s in (np.s_[:4], np.s_[4:])
    )
    result = fit(ppe.Problem.joint([first, second]), "linear")
    weights = np.array([4, 6]) / np.array(list(result.best.values())[1:]) ** 2
    shares, mean = weights / weights.sum(), result.derive("m")
    assert list(column(mean, "share").values()) == pytest.approx(shares, rel=1e-5)
    assert mean.dof == pytest.approx(1 / (shares**2 / ([4, 6] - shares)).sum(), rel=1e-5)


def test_the_covariance_of_a_curve_and_of_new_readings():
    result = fit(ppe.Problem(line, X, Y, noise=Systematic(KNOWN, offset=0.3)), "linear")
    x, rows = X[::3], DESIGN[::3]
    curve = 0.25 * rows @ UNIT_COV @ rows.T + 0.09
    assert result.predict(x).cov == pytest.approx(curve)
    assert result.predict(x, noise=True).cov == pytest.approx(curve + 0.25 * np.eye(4) + 0.09)
    moved = result.predict(x, x_sigma=0.1)
    assert moved.cov == pytest.approx(curve + (0.1 * SLOPE) ** 2 * np.eye(4))
    budget = moved.budget().set_index(["quantity", "source"])["contribution"]
    assert budget[3, "uncertainty of x"] == pytest.approx(0.1 * SLOPE)


@pytest.mark.parametrize(
    ("model", "method"), [(line, "linear"), (line, "imh"), (unbatched_line, "imh")]
)
def test_one_x_for_each_reading(model, method):
    result, y = fit(ppe.Problem(model, X, Y, noise=KNOWN), method), np.array([3.0, 9, 18])
    found, x = result.invert(y, each=True), (y - INTERCEPT) / SLOPE
    rows = np.column_stack([np.ones(3), x])
    cov = 0.25 * (rows @ UNIT_COV @ rows.T + np.eye(3)) / SLOPE**2
    assert found.cov == pytest.approx(cov, abs=cov[0, 0] * (1e-7 if method == "linear" else 0.05))
    assert found.high == pytest.approx([result.invert(one).high for one in y], rel=1e-9)


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_many_readings_get_what_each_would_alone(method):
    result, y = fit(puromycin(), method), np.linspace(70, 160, 40)
    y[[7, 30]] = np.nan, 40
    with pytest.warns(
        ppe.CheckWarning, match=r"NaN for y\[7\]. For y\[7\]: The reading is missing"
    ):
        found = result.invert(y, each=True)
    assert len(found.origin.pieces) < 10
    for i in (0, 6, 20, 39):
        alone = result.invert(y[i])
        # They may go through other draws. An end's Monte Carlo error is 2.7 u / sqrt(draws).
        error = 1e-6 if method == "linear" else STANDARD_ERRORS * 2.7 / np.sqrt(4000)
        assert found.numbers[:, i] == pytest.approx(alone.numbers[:, 0], abs=error * alone.std)


def test_each_reading_may_have_repeats_a_sigma_or_no_answer():
    result = fit(ppe.Problem(line, X, Y, noise=KNOWN), "linear")
    rows = [[3, 3.2], [9, np.nan], [90, 90], [np.nan, np.nan]]
    with pytest.warns(ppe.CheckWarning, match=r"NaN for y\[2\], y\[3\]. For y\[2\]: No x"):
        found = result.invert(rows, [0.1, 0.2, 0.3, 0.4], each=True, within=(0, 9))
    expected = [result.invert([3, 3.2], 0.1).std, result.invert(9, 0.2).std, np.nan, np.nan]
    assert found.std == pytest.approx(expected, nan_ok=True)
    assert np.isfinite(found.cov).sum() == 4 and found.budget()["share"].sum() == pytest.approx(2)
    with pytest.raises(ppe.InputError, match="No x gives the reading 90"):
        result.invert([90, 95], each=True, within=(0, 9))


@pytest.mark.parametrize("method", ["linear", "imh"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_covariance_and_shares_that_sum_to_one(kind, method):
    result = fitted(kind, method)
    own = result.derive(result.names[: result.problem.parameters.model_size])
    assert own.cov == pytest.approx(result.cov[: len(own), : len(own)], rel=1e-6, abs=1e-12)
    curve = result.predict(dataset=0)
    std, sums = curve.numbers[1], curve.budget().groupby("quantity", sort=False)["share"].sum()
    assert sums[std > 0].to_numpy() == pytest.approx(1)
    assert np.sqrt(np.diag(curve.cov)) == pytest.approx(std, nan_ok=True)


def test_named_quantities():
    from uncertainties import covariance_matrix

    result = fit(ppe.Problem(line, X, Y), "linear")
    found = result.derive({"sum": "a + b", "ends": lambda a, b: [a, a + 9 * b]}, units={"sum": "V"})
    rows = np.array([[1, 1], [1, 0], [1, 9]])
    assert found.names == tuple(found.to_frame().index) == ("sum", "ends[0]", "ends[1]")
    assert found.cov == pytest.approx(S**2 * rows @ UNIT_COV @ rows.T)
    assert found.mean["sum"] == found["sum"].mean == pytest.approx(INTERCEPT + SLOPE)
    assert repr(found).splitlines()[1].split()[::5] == ["sum", "V"]
    numbers, parameters = found.to_uncertainties(), result.to_uncertainties()
    assert covariance_matrix([numbers["sum"], *numbers["ends"]]) == pytest.approx(found.cov)
    assert (parameters["a"] + parameters["b"]).std_dev == pytest.approx(found["sum"].std)
    copy = pickle.loads(pickle.dumps(found))
    assert (copy.cov == found.cov).all() and copy.budget().equals(found.budget())
    for bad, message in (({"r": "a/c"}, "'r'.*'c'"), ({}, "Say what"), (None, "Say what")):
        with pytest.raises(ppe.InputError, match=message):
            result.derive(bad)


def test_what_has_no_variance_has_no_budget():
    result = fit(ppe.Problem(line, X, Y - 1, noise=KNOWN), "imh")
    found = result.derive({"ratio": "b/a", "b": "b"})
    assert np.isinf(found.cov[0, 0]) and np.isnan(found.cov[0, 1])
    assert list(found.budget()["quantity"]) == ["b"]
    for member in (found["ratio"].budget, found.to_uncertainties):
        with pytest.raises(ppe.UnsupportedError, match="no variance"):
            member()


def test_a_covariance_past_the_limit_is_refused():
    curve = fitted("masked", "linear").predict(np.linspace(0, 9, 5001))
    assert len(curve.budget()) == 5001
    with pytest.raises(ppe.InputError, match="limited to 5,000"):
        _ = curve.cov


def test_a_stated_offset_keeps_its_size_among_draws_of_an_uncertain_noise():
    y = 1 + 2 * X[:7] + np.array([0.3, -0.5, 0.1, 0.6, -0.2, -0.7, 0.4])
    noise = ppe.noise.Systematic(ppe.noise.Gaussian(), offset=0.5)
    budget = fit(ppe.Problem(line, X[:7], y, noise=noise), "imh").derive("a").budget()
    offset = budget.set_index("source").contribution["systematic offset"]
    assert offset == pytest.approx(0.5, rel=0.02)
