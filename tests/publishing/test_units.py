import pickle

import numpy as np
import pandas as pd
import pint
import pytest
import scipy.stats as st
from hypothesis import given, settings
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.data.quantities import own_unit
from ppe_framework.noise import CorrelatedGaussian, Gaussian, LogNormal, Systematic
from tests.cases import X, line
from tests.results.kinds import WOBBLE, Y, fit

u = pint.UnitRegistry()
DECAY = 3 * np.exp(-X / 4) + 0.02 * WOBBLE


def decay(t, A, tau):
    return A * np.exp(-t / tau)


def units_of(result):
    return result.to_frame()["unit"].to_dict()


def axis_names(result):
    axes = result.plot_fit()
    return axes.get_xlabel(), axes.get_ylabel()


def test_stated_units_are_shown_and_saved(tmp_path):
    units, titles = {"x": "s", "y": "mV", "tau": "s", "A": "mV"}, {"y": "signal"}
    fit(ppe.Problem(decay, X, DECAY, units=units, titles=titles), "linear").save(tmp_path / "r.nc")
    result = ppe.load(tmp_path / "r.nc", model=decay)
    assert units_of(result) == {"A": "mV", "tau": "s", "noise.sigma": "mV"}
    assert [row.split()[-1] for row in repr(result).splitlines()[:3]] == ["unit", "mV", "s"]
    assert axis_names(result) == ("t (s)", "signal (mV)")
    found = result.predict(1.0), result.invert(1.0), result.derive("tau"), result.derive("1/tau")
    assert [one.unit for one in found] == ["mV", "s", "s", ""]


@pytest.mark.parametrize("noise", [Gaussian(0.02, rescale=True), LogNormal()])
def test_a_relative_noise_has_no_unit(noise):
    problem = ppe.Problem(decay, X, DECAY, noise=noise, units={"y": "V", "tau": "s"})
    assert units_of(fit(problem, "ml"))["noise.sigma"] == ""


def test_a_tables_units_stay_with_its_own_values(tmp_path):
    rows = "".join(f"{t},{y}\n" for t, y in zip(X, DECAY, strict=True))
    (tmp_path / "d.csv").write_text(f"Lag time (ms),U [mV]\n{rows}", encoding="utf-8")
    data = pickle.loads(pickle.dumps(ppe.read_table(tmp_path / "d.csv")))
    late = data[data["Lag time"] > 2]
    for problem, names in [
        (ppe.Problem(ppe.formula("A*exp(-`Lag time`/tau)"), data, data["U"]), "Lag time (ms)"),
        (ppe.Problem(decay, late["Lag time"], late["U"]), "Lag time (ms)"),
        (ppe.Problem(decay, data["Lag time"] / 10, data["U"]), "Lag time"),
    ]:
        assert axis_names(fit(problem, "linear")) == (names, "U (mV)")


def test_each_column_of_y_has_its_own_unit():
    y = pd.DataFrame({"p": Y, "q": 2 * Y[::-1]})
    problem = ppe.Problem(
        lambda x, a, b: np.stack([a + b * x, 2 * (a + b * (9 - x))], axis=-1),
        X,
        y,
        units={"p": "m", "q": "kg"},
    )
    result = fit(problem, "linear")
    assert list(units_of(result).values()) == ["", "", "m", "kg"]
    assert result.plot_fit(output=1).get_ylabel() == "q (kg)"


def test_an_ode_names_its_axes():
    y = np.column_stack([DECAY, 3 - DECAY + 0.01 * WOBBLE[::-1]])
    model = ppe.ode({"A": "-k*A", "B": "k*A"}, {"A": 3, "B": 0})
    result = fit(ppe.Problem(model, X, y, start={"k": 0.3}, units={"t": "h", "B": "mM"}), "linear")
    axes = result.plot_fit(output=1)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("t (h)", "B (mM)")
    assert list(units_of(result).values()) == ["", "", "mM"]


@settings(max_examples=8)
@given(some.sampled_from(["ms", "s", "min"]), some.sampled_from(["uV", "V"]))
def test_quantities_in_other_units_give_the_same_fit(time, volts):
    plain = {"start": {"A": 3, "tau": 2}, "bounds": {"tau": (0, 3.9)}}
    expected = fit(
        ppe.Problem(decay, X, DECAY, noise=Systematic(Gaussian(0.02), 0.01, 0.03), **plain),
        "linear",
    )
    sigma, tau = (0.02 * u.mV).to(volts), (1 * u.ms).to(time)
    problem = ppe.Problem(
        decay,
        X * u.ms,
        DECAY * u.mV,
        noise=Systematic(Gaussian(sigma), sigma / 2, 3 * u.percent),
        start=[150 * sigma, 2 * tau],
        bounds={"tau": (0, 3.9 * tau)},
    )
    result = fit(problem, "linear")
    assert units_of(result) == {"A": "mV", "tau": "ms"}
    assert result.best == pytest.approx(expected.best) and result.std == pytest.approx(expected.std)
    reading = result.predict(2 * tau, noise=sigma, x_sigma=tau / 10)
    assert reading.std == pytest.approx(expected.predict(2.0, noise=0.02, x_sigma=0.1).std)
    found = result.invert([50 * sigma, 60 * sigma], sigma, within=(0 * tau, 9 * tau), each=True)
    assert found.high == pytest.approx(expected.invert([1, 1.2], 0.02, each=True).high)


def test_parameters_take_units_that_agree_with_the_data_and_each_other():
    problem = ppe.Problem(
        ppe.formula("a*exp(-t/(R*C)) + k*t + c*sin(phi)"),
        {"t": X * u.ms},
        u.Quantity(Y, "degC"),
        noise=CorrelatedGaussian(np.eye(10) * 1e4 * u.mK**2),
        start={"a": 9 * u.delta_degF, "R": 2 * u.kohm, "k": 500 * u.K / u.s, "phi": 90 * u.deg},
        fixed={"C": 470 * u.nF, "c": u.Quantity(1, "degC")},
    )
    assert problem.parameters.start == pytest.approx([5, 2, 0.5, np.pi / 2])
    assert problem.datasets[0].layout.fixed == pytest.approx({"C": 0.47, "c": 1})
    assert problem.datasets[0].noise.sigma == pytest.approx(0.1)


def test_stated_units_convert_quantities():
    problem = ppe.Problem(
        decay, X * u.ms, DECAY, units={"x": u.s, "tau": "s"}, start={"tau": 4 * u.ms}
    )
    assert problem.datasets[0].x == pytest.approx(X / 1000)
    assert problem.parameters.start[1] == pytest.approx(0.004)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"units": {"tua": "s"}}, "Did you mean 'tau'"),
        ({"units": {"tau": 1}}, "must be text"),
        ({"units": "s"}, "must be a dict"),
        ({"titles": {"z": "time"}}, "neither x nor y"),
        ({"units": {"tau": "s"}}, "the model takes it in ms"),
        ({"units": {"x": "V"}}, "x is in ms, but can't be converted to V"),
        ({"noise": Gaussian(1 * u.s)}, "sigma is in s"),
        ({"noise": Gaussian(1 * u.percent)}, "sigma is in %"),
        ({"start": {"tau": 1 * u.s}, "prior": {"tau": st.norm(1, 1)}}, "unclear"),
        ({"start": {"tau": 1 * u.s}, "bounds": {"tau": (0, 5)}}, "unclear"),
    ],
)
def test_what_disagrees_is_refused(keywords, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.Problem(decay, X * u.ms, DECAY * u.mV, **keywords)


def test_what_could_mean_two_things_is_refused():
    parts = [ppe.Problem(decay, X * one, DECAY, start={"tau": 1 * u.s}) for one in (u.s, u.ms)]
    with pytest.raises(ppe.InputError, match="tau is in ms in one problem, and in s"):
        ppe.Problem.joint(parts)
    with pytest.raises(ppe.InputError, match="as a difference"):
        ppe.Problem(line, X, u.Quantity(Y, "degC"), start={"a": 1 * u.K})


def test_a_unit_is_not_a_sum_to_work_out():
    read = own_unit(1 * u.m).read
    assert read("9**9**9") is None and read("2*m") is None
    assert read("1/m**2").own == read("m^-2").own == u.m**-2


def test_a_ready_made_model_knows_its_units():
    x = np.linspace(-5, 5, 50)
    y = 3 * np.exp(-(x**2)) + 1 + 0.02 * np.cos(11 * x)
    peak, slope, units = ppe.model("gaussian"), ppe.model("polynomial"), {"x": "1/cm", "y": "V"}
    result = fit(ppe.Problem(peak + slope, x, y, units=units), "linear")
    assert list(units_of(result).values()) == ["V·(1/cm)", "1/cm", "1/cm", "V", "V/(1/cm)", "V"]
    assert result.derive("fwhm[0]").unit == "1/cm"
    assert repr(result).split("derived:\n")[1].split()[::5][:2] == ["height[0]", "V"]
    assert result.derive("fwhm[0]/sigma[0]").mean == pytest.approx(np.sqrt(8 * np.log(2)))
    assert result.derive().names == ("height[0]", "fwhm[0]")
    assert set((peak * slope).dimensions) == {"center", "sigma", "fwhm"}
    assert "area" in (2 * peak + 1).dimensions
    start = {"activation_energy": 50 * u("kJ/mol")}
    rates = ppe.Problem(ppe.model("arrhenius"), (300 + X) * u.K, Y / u.s, start=start)
    assert rates.parameters.start[1] == pytest.approx(5e4)


def test_a_spread_has_the_unit_of_its_parameter_unless_it_is_of_the_logarithm():
    rng, group, x = np.random.default_rng(1), np.repeat(np.arange(6), 5), np.tile(np.arange(5), 6)
    y = rng.normal(rng.normal(5, 1, 6)[group] + rng.lognormal(0, 0.3, 6)[group] * x, 0.1)
    stated = {"random": {"a": "gaussian", "b": "lognormal"}, "units": {"a": "V", "b": "V/s"}}
    problem = ppe.Problem(ppe.formula("a + b*x"), x, y, by=group, **stated)
    units = ppe.estimate(problem, "ml").to_frame().unit
    assert (units["a.sd"], units["b.sd"]) == ("V", "")
