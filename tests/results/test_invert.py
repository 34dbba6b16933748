import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
from hypothesis import given, settings
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Independent, Poisson
from tests import cases, reference
from tests.cases import X, line
from tests.results.kinds import Y, fit, fitted, four

pytestmark = pytest.mark.filterwarnings("error", "ignore:This is an extrapolation")


def exact(model, x, *values, sigma=0.01, method="linear"):
    y = ppe.pointwise(model).predict(
        x, dict(zip(ppe.pointwise(model).parameters, values, strict=True))
    )
    problem = ppe.Problem(ppe.pointwise(model), x, y, noise=Gaussian(sigma), start=values)
    return fit(problem, method, starts=1, draws=1000)


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_eurachem_cadmium(method):
    case = reference.metrology("eurachem-a5-cadmium")
    data, right = case["data"], case["recomputed"]
    result = fit(ppe.Problem(line, data["concentration"], data["absorbance"]), method)
    found = result.invert(data["sample_absorbance"])
    assert (found.mean, found.std) == pytest.approx([right["c0"], right["u_c0"]])
    assert found.high - found.mean == pytest.approx(st.t.ppf(0.975, 13) * right["u_c0"])


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_iso_28037_inverse_evaluation(method):
    case = reference.metrology("iso28037-6-equal-weights")
    data, right = case["data"], case["published"]
    result = fit(ppe.Problem(line, data["x"], data["y"], noise=Gaussian(data["u_y"])), method)
    for sigma in (data["u_y1"], None):
        found = result.invert(data["y1"], sigma)
        assert (found.mean, found.std) == pytest.approx([right["x1"], right["u_x1"]], abs=1e-8)


@pytest.mark.parametrize("method", ["auto", "imh"])
def test_a_skewed_answer_has_fiellers_interval(method):
    """Far beyond the data, where the slope's uncertainty skews it."""
    with pytest.warns(ppe.CheckWarning, match="extrapolation: x = 44.5, .* from 0 to 9"):
        found = fit(cases.exact_line(noise=Gaussian(2.5)), method, draws=20_000).invert(90)
    x = np.array([found.low, found.high])
    pivot = (1 + 2 * x - 90) / (2.5 * np.sqrt(1.1 + (x - 4.5) ** 2 / 82.5))
    count = 10_000 if method == "imh" else 1500  # effective draws
    error = np.sqrt(0.025 * 0.975 / count) / st.norm.pdf(1.96)
    assert pivot == pytest.approx([-1.96, 1.96], abs=4.5 * error) and not found.first_order


def test_readings_are_weighted_and_lose_the_noise_mean():
    result = fitted("weights", "linear")
    pooled = result.invert([10, 11], sigma=[1, 2])
    assert four(pooled) == pytest.approx(four(result.invert(10.2, sigma=0.8**0.5)))
    assert result.predict(pooled.mean).mean == pytest.approx(10.2 - 0.3)
    assert result.invert(10.2, 0).std == pytest.approx(
        result.predict(pooled.mean).std / result.mean["b"]
    )


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        *((kind, {}) for kind in ("formula", "masked", "column", "partly fixed", "errors in x")),
        ("counts", {}),
        ("student", {}),
        ("groups", {"group": "a"}),
        ("joint", {"dataset": 1}),
    ],
)
def test_it_undoes_predict(kind, keywords):
    result, y = fitted(kind, "linear"), 200 if kind == "counts" else 8
    slope = list(result.mean.values())[kind != "partly fixed"]
    found = result.invert(y, **keywords)
    back = result.predict(found.mean, noise=True, **keywords)
    assert (back.mean, back.std) == pytest.approx([y, found.std * slope], rel=1e-6)
    assert fitted(kind, "imh").invert(y, **keywords).mean == pytest.approx(
        found.mean, abs=0.3 * found.std
    )


def test_one_of_several_outputs():
    result = fitted("multivariate", "linear")
    assert result.predict(result.invert(4, output=1).mean).mean[1] == pytest.approx(4)
    with pytest.raises(ppe.InputError, match="output=0 to 1"):
        result.invert(4)


def test_a_data_frame_and_an_integrator():
    problem = ppe.Problem(lambda x, a, b: a + b * x.t, pd.DataFrame({"t": X}), Y)
    right = fit(ppe.Problem(line, X, Y), "imh").invert(8)
    assert four(fit(problem, "imh").invert(8)) == pytest.approx(four(right))
    assert fit(cases.ode(), "linear").invert(1).mean == pytest.approx(np.log(5) / 0.3, rel=1e-6)


def test_several_solutions_are_listed_until_one_is_chosen():
    result = exact(lambda x, a, b: a * (x - b) ** 2, X, 1, 4)
    with pytest.raises(ppe.InputError, match="Several x give the reading 4: 2, 6"):
        result.invert(4)
    assert result.invert(4, within=(4, 9)).mean == pytest.approx(6)
    assert result.invert(20).mean == pytest.approx(4 + 20**0.5)
    with pytest.raises(ppe.InputError, match="Several x give the reading 100: -6, 14"):
        result.invert(100)
    with pytest.raises(ppe.InputError, match="No x gives the reading -1"):
        result.invert(-1)


def test_a_branch_beyond_a_pole_is_no_solution():
    result = fit(cases.puromycin(), "linear")
    V, K = result.mean["V"], result.mean["K"]
    for y in (5, 210):
        assert result.invert(y).mean == pytest.approx(K * y / (V - y))
    with pytest.raises(ppe.InputError, match="No x gives the reading 300"):
        result.invert(300)
    with pytest.raises(ppe.InputError, match="No x gives"):
        exact(lambda x, a: a / (x - 4.37), X, 1).invert(0)


def test_the_end_of_the_models_domain():
    result = exact(lambda x, a: a * math.log(x), X + 1, 2)
    assert result.invert(-10).mean == pytest.approx(math.exp(-5))


def test_readings_near_saturation_are_not_passed_off_as_determined():
    result = fit(cases.puromycin(), "imh")
    with pytest.raises(ppe.InputError, match=r"does not determine x.*inf\]"):
        result.invert(205)
    with pytest.warns(ppe.CheckWarning, match="% of the draws"):
        assert 0 < result.invert(178).undefined < 0.025


def test_refusals():
    result = fitted("masked", "linear")
    for arguments in ((np.nan,), ([],), ("a",), (1, -1), ([1, 2], [1, 2, 3])):
        with pytest.raises(ppe.InputError):
            result.invert(*arguments)
    with pytest.raises(ppe.InputError, match="own standard deviation"):
        fitted("weights", "linear").invert(3)
    with pytest.raises(ppe.UnsupportedError, match="one real predictor"):
        fitted("tuple", "linear").invert(3)
    with pytest.raises(ppe.UnsupportedError, match="depend on the others"):
        fit(ppe.Problem(lambda x, a, b: a + b * (x - x.mean()), X, Y), "linear").invert(3)
    with pytest.raises(ppe.InputError, match="No x gives"):
        fit(cases.counts(), "linear").invert(5)


@settings(max_examples=25)
@given(some.integers(-12, 12), some.sampled_from([0, 1e3, 1.7e8]), some.floats(-30, 30))
def test_units_and_offsets_do_not_matter(power, offset, at):
    unit = 10.0**power
    x = (offset + X) * unit
    problem = ppe.Problem(
        lambda t, a, b: a + b * (t - x[0]) / unit, x, 1 + 2 * X, noise=Gaussian(0.5)
    )
    found = fit(problem, "linear", draws=10, starts=1).invert(1 + 2 * at)
    assert found.mean / unit - offset == pytest.approx(at, abs=1e-5)
    assert found.std / unit == pytest.approx(0.25 * np.sqrt(1.1 + (at - 4.5) ** 2 / 82.5), rel=1e-4)


NOISES = {
    "known": (Gaussian(0.01), st.norm(0, 0.01)),
    "estimated": (Gaussian(), st.norm(0, 0.01)),
    "uniform": (Independent(st.uniform(-0.02, 0.04)), st.uniform(-0.02, 0.04)),
    "cauchy": (Independent(st.cauchy(0, 0.01)), st.cauchy(0, 0.01)),
}


@pytest.mark.parametrize("name", NOISES)
def test_readings_must_be_repeats(name):
    (noise, errors), rng = NOISES[name], np.random.default_rng(3)
    y = 2 * X + errors.rvs(10, random_state=rng)
    result = fit(ppe.Problem(line, X, y, noise=noise, start=[0, 2]), "imh", draws=400)
    for sigma in (None, 0.01, [0.01, 0.1, 0.01], 0):
        with pytest.raises(ppe.InputError, match="not repeats of one reading"):
            result.invert([2, 10, 16], sigma)
    for count in (2, 3, 8, 40):
        readings = 10 + errors.rvs(count, random_state=rng)
        middle = np.median(readings) if name == "cauchy" else readings.mean()
        assert result.invert(readings).median == pytest.approx(middle / 2, abs=0.02)
    assert result.invert([2, 10, 16], sigma=6).median == pytest.approx(14 / 3, abs=0.3)


def test_counts_must_be_repeats():
    result = fit(ppe.Problem(line, X, 20 + 40 * X, noise=Poisson(), start=[20, 40]), "linear")
    assert result.invert([180, 200, 220]).mean == pytest.approx(4.5)
    with pytest.raises(ppe.InputError, match="not repeats"):
        result.invert([100, 200, 300])


def test_readings_twice_as_scattered_as_their_noise_are_found_out_by_their_number():
    readings = 10 + st.norm(0, 1).ppf((np.arange(50) + 0.5) / 50)
    with pytest.raises(ppe.InputError, match="not repeats"):
        fit(cases.exact_line(), "linear").invert(readings)
