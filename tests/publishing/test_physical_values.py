"""Quantities give the physical value or a refusal, and masks hold, whichever library has them."""

import math

import astropy.units as au
import dask.array as da
import numpy as np
import pint
import pytest
import xarray as xr
from astropy.table import MaskedColumn, QTable
from astropy.utils.masked import Masked
from scipy import stats

import ppe_framework as ppe
from ppe_framework.noise import AR1, Gaussian, LogNormal, PowerLaw

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
u = pint.UnitRegistry()
X = np.linspace(1, 8, 12)
ROUGH = 1 + 1e-5 * np.cos(np.arange(12) ** 2)
KELVIN = 283.15 + 10 * X
RATES = 1e6 * np.exp(-5e4 / (8.314462618 * KELVIN)) * ROUGH
ANGLES = 10 * X


def astropy(value, unit):
    names = {"degC": "deg_C", "dBm": "dB(mW)"}
    return value * au.Unit(names.get(unit, unit))


@pytest.fixture(params=[u.Quantity, astropy], ids=["pint", "astropy"])
def q(request):
    return request.param


def fit(model, x, y, **keywords):
    model = ppe.formula(model) if isinstance(model, str) else model
    return ppe.estimate(ppe.Problem(model, x, y, **keywords), "linear")


def physical(result, name, unit):
    row = result.to_frame().loc[name]
    return u.Quantity(row["best"], row["unit"].replace("percent2", "percent^2")).m_as(unit)


@pytest.mark.parametrize(
    ("model", "unit", "strain"),
    [
        ("E*x", "%", 1e-2),
        ("E*x", "um/m", 1e-6),
        ("E*x/100", "%", 1e-2),
        (lambda x, E: 1e-6 * x * E, "um/m", 1e-6),
    ],
)
def test_a_modulus_whatever_the_strain_is_in(q, model, unit, strain):
    result = fit(model, q(X, unit), q(2e5 * strain * X * ROUGH, "MPa"), start={"E": q(150, "GPa")})
    assert physical(result, "E", "GPa") == pytest.approx(200, 1e-4)


def test_each_term_of_a_series_gets_its_own_unit(q):
    y = q((2 + 30 * X / 100 + 400 * (X / 100) ** 2) * ROUGH * 1e3, "mV")
    start = {"a": q(1, "V"), "c": q(1, "V")}
    result = fit("a + b*x + c*x**2", q(X, "%"), y, start=start, fixed={"b": q(30, "V")})
    assert [physical(result, name, "V") for name in "ac"] == pytest.approx([2, 400], 1e-3)


def test_the_model_tells_which_length_a_parameter_is(q):
    y = q((500 + 20 * X) * ROUGH, "um")
    start = {"a": q(1e-3, "m"), "b": q(0.01, "")}
    result = fit("a + b*x", q(X, "mm"), y, start=start)
    assert physical(result, "a", "mm") == pytest.approx(0.5, 1e-3)
    assert physical(result, "b", "") == pytest.approx(0.02, 1e-3)


@pytest.mark.parametrize(
    "model",
    [
        "L*tan(x*pi/180)",
        lambda x, L: L * np.tan(np.radians(x)),
        lambda x, L: L * math.tan(math.radians(x)),
    ],
)
def test_a_model_may_convert_its_own_angle(q, model):
    y = q(1e3 * np.tan(np.radians(ANGLES)) * ROUGH, "mm")
    result = fit(model, q(ANGLES, "deg"), y, start={"L": q(2, "m")})
    assert physical(result, "L", "m") == pytest.approx(1, 1e-4)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, A, phi: A * np.cos(np.radians(x) - phi),
        lambda x, A, phi: A * np.cos(np.radians(x - phi)),
    ],
)
def test_a_phase_is_in_the_unit_that_the_model_takes(q, model):
    y = 2 * np.cos(np.radians(ANGLES - 20)) * ROUGH
    result = fit(model, q(ANGLES, "deg"), y, start={"A": 2, "phi": q(15, "deg")})
    assert physical(result, "phi", "deg") == pytest.approx(20, 1e-3)


@pytest.mark.parametrize(
    ("model", "unit", "of_y", "remedy"),
    [
        ("L*tan(x)", "deg", "m", "'x': 'rad'"),
        (lambda x, L: L * math.sin(x), "deg", "m", "'x': 'rad'"),
        ("A*cos(x - x0)**2", "arcmin", "V", "'x': 'rad'"),
        ("s*log(1 + x)", "%", "MPa", "'x': ''"),
        ("1 - exp(-k*x)", "s", "%", "'y': ''"),
        ("arctan(k*x)", "s", "deg", "'y': 'rad'"),
        ("x + a", "mm", "m", "units="),
        ("A*exp(-E/(8.314*x))", "degC", "1/s", "'x': 'K'"),
        ("a*(x**4 - b**4)", "degC", "W", "'x': 'K'"),
        ("1/(a + b*log(x))", "V", "degC", "'y': 'K'"),
        (ppe.model("arrhenius"), "degC", "1/s", "'x': 'K'"),
        (ppe.model("arrhenius"), "mK", "1/s", "'x': 'K'"),
    ],
)
def test_data_in_a_unit_that_the_model_cannot_take_are_refused(q, model, unit, of_y, remedy):
    with pytest.raises(ppe.InputError, match=remedy):
        fit(model, q(ANGLES, unit), q(X, of_y))


def test_the_remedies_give_the_physical_value(q):
    x, y = q(KELVIN - 273.15, "degC"), q(RATES, "1/s")
    result = fit(ppe.model("arrhenius"), x, y, units={"x": "K"})
    assert physical(result, "activation_energy", "kJ/mol") == pytest.approx(50, 1e-4)
    assert result.predict(q(25, "degC")).mean == pytest.approx(result.predict(298.15).mean)
    y = q(np.tan(np.radians(ANGLES)) * ROUGH, "m")
    result = fit("L*tan(x)", q(ANGLES, "deg"), y, units={"x": "rad"})
    assert result.best["L"] == pytest.approx(1, 1e-4)


def test_a_constant_with_a_unit_needs_the_parameters_unit_stated(q):
    stated = {"start": {"A": 1e6, "E": q(45, "kJ/mol")}}
    data = "A*exp(-E/(8.314462618*x))", q(KELVIN, "K"), q(RATES, "1/s")
    with pytest.raises(ppe.InputError, match="depends on a constant"):
        fit(*data, **stated)
    result = fit(*data, **stated, units={"E": "J/mol"})
    assert physical(result, "E", "kJ/mol") == pytest.approx(50, 1e-4)


def test_columns_that_the_model_cannot_combine_are_refused(q):
    x = {"t": q(X, "ms"), "f": q(X[::-1], "Hz")}
    with pytest.raises(ppe.InputError, match="gets plain numbers"):
        fit("A*sin(2*pi*f*t)", x, X)


def test_a_label_of_degrees_celsius_is_no_absolute_temperature():
    with pytest.raises(ppe.InputError, match="needs K"):
        fit(ppe.model("arrhenius"), KELVIN - 273.15, RATES, units={"x": "°C"})


@pytest.mark.parametrize(
    ("model", "unit", "of_y"),
    [
        ("R*(1 + a*x + b*x**2)", "degC", "V"),
        ("a*exp(b*x/(x + c))", "degC", "Pa"),
        ("b*(x - 20)", "degC", "um"),
        ("A*exp(-E/(8.314*(x + 273.15)))", "degC", "1/s"),
        ("c + A*exp(-k*x)", "min", "degC"),
        ("20 + A*exp(-k*x)", "min", "degC"),
        ("x + a", "degC", "degC"),
        ("100*(1 - exp(-k*x))", "h", "%"),
        ("a*x**n", "%", "MPa"),
        ("a + b*log(x)", "%", "mV"),
        ("A*exp(-x/5) + 3", "ms", "mV"),
        ("A*sin(k*x + phi)", "deg", "mV"),
        ("P - 10*n*log10(x)", "km", "dBm"),
        (ppe.model("gaussian") + ppe.model("polynomial", origin=20), "deg", "%"),
        (ppe.model("logistic"), "degC", "%"),
        (ppe.model("dose_response"), "%", "%"),
        (ppe.model("sine"), "deg", "mV"),
        (ppe.ode({"A": "-k*A"}, {"A": "A0"}), "min", "%"),
    ],
)
def test_data_keep_a_unit_that_the_model_can_take(q, model, unit, of_y):
    model = ppe.formula(model) if isinstance(model, str) else model
    dataset = ppe.Problem(model, q(X, unit), q(X * ROUGH, of_y)).datasets[0]
    assert np.ravel(dataset.x) == pytest.approx(X)
    assert dataset.observations.values == pytest.approx(X * ROUGH)


def test_noise_in_decibels_and_in_per_cent(q):
    result = fit("a + 0*x", X, q(-3 * ROUGH, "dBm"), noise=Gaussian(q(0.1, "dB")))
    assert result.std["a"] == pytest.approx(0.1 / np.sqrt(12))
    result = fit("a + 0*x", X, q(40 * ROUGH, "%"), noise=LogNormal(q(2, "%")))
    assert result.std["a"] == pytest.approx(40 * 0.02 / np.sqrt(12), 1e-4)
    result = fit("a + 0*x", X, q(40 * ROUGH, "mV"), noise=PowerLaw(q(2, "%"), 1))
    assert result.std["a"] == pytest.approx(40 * 0.02 / np.sqrt(12), 1e-4)


@pytest.mark.parametrize(
    ("unit", "keywords"),
    [
        ("dBm", lambda q: {"noise": Gaussian(q(0.1, "mW"))}),
        ("mW", lambda q: {"noise": Gaussian(q(0.1, "dB"))}),
        ("mW", lambda q: {"noise": LogNormal(q(0.1, "dB"))}),
        ("mW", lambda q: {"noise": LogNormal(q(0.1, "mW"))}),
        ("mW", lambda q: {"noise": PowerLaw(q(0.1, "mW"))}),
        ("dBm", lambda q: {"start": {"a": q(1, "mW")}}),
        ("mW", lambda q: {"prior": {"a": stats.norm(q(1, "W"), q(0.1, "W"))}}),
    ],
)
@pytest.mark.filterwarnings("ignore::pint.UnitStrippedWarning")
def test_what_has_no_one_conversion_is_refused(q, unit, keywords):
    with pytest.raises(ppe.InputError):
        fit("a + b*x", X, q(X, unit), **keywords(q))


def test_every_argument_is_converted(q):
    y, plain = 2 * X + 0.1 * np.cos(9 * X), {"noise": Gaussian(0.1), "x_noise": Gaussian(0.02)}
    expected = fit("a + b*x", X, y, bounds={"b": (0, 5)}, **plain)
    noises = {"noise": Gaussian(q(100, "mV")), "x_noise": Gaussian(q(20, "ms"))}
    result = fit("a + b*x", q(X, "s"), q(y, "V"), bounds={"b": (0, q(5, "mV/ms"))}, **noises)
    assert result.std == pytest.approx(expected.std)
    assert result.predict(q(2e3, "ms")).mean == pytest.approx(expected.predict(2.0).mean)
    assert result.invert(q(5e3, "mV"), q(50, "mV")).std == pytest.approx(
        expected.invert(5, 0.05).std
    )
    drift = AR1(q(100, "mV"), 0.5, [q(1.0, "s")] + [q(1e3 * t, "ms") for t in range(2, 13)])
    assert fit("b*x", X, q(y, "V"), noise=drift).std == pytest.approx(
        fit("b*x", X, y, noise=AR1(0.1, 0.5)).std
    )


def test_quantities_inside_other_containers():
    expected, y = 0.02 / np.linalg.norm(X), 2 * X * ROUGH
    sigma = xr.DataArray(np.full(12, 20) * u.mV)
    assert fit("b*x", X, xr.DataArray(y * u.V), noise=Gaussian(sigma)).std["b"] == pytest.approx(
        expected
    )
    table = QTable({"t": X * au.s, "U": y * au.V})
    result = fit("b*t", table, table["U"], noise=Gaussian(20 * u.mV), start={"b": 1 * au.mV / au.s})
    assert result.std["b"] == pytest.approx(expected) and physical(
        result, "b", "V/s"
    ) == pytest.approx(2, 1e-4)


@pytest.mark.parametrize(
    ("model", "unit", "fixed", "expected"),
    [
        ("a*x*(1 - b)", "%", (50, "%"), 2),
        ("a*x*cos(b)", "deg", (60, "deg"), 2),
        ("a*x*b", "s", (26.85, "degC"), 1 / 300),
    ],
)
def test_a_free_parameter_does_not_hide_the_unit_of_a_fixed_one(q, model, unit, fixed, expected):
    result = fit(model, q(X, unit), q(X * ROUGH, "m"), fixed={"b": q(*fixed)})
    assert result.best["a"] == pytest.approx(expected, 1e-4)


def test_an_element_and_a_slope_in_decibels_are_converted(q):
    start = {"p[0]": q(100, "GPa"), "p[1]": 0}
    result = fit(lambda x, p: p[0] * x + p[1], q(X, "%"), q(2e3 * X * ROUGH, "MPa"), start=start)
    assert physical(result, "p[0]", "GPa") == pytest.approx(200, 1e-4)
    result = fit("P - a*x", q(X, "km"), q(3 * ROUGH - 0.2 * X, "dBm"), fixed={"a": q(2e-4, "dB/m")})
    assert result.best["P"] == pytest.approx(3, 1e-4)


def test_a_parameter_has_a_unit_where_x_has_none(q):
    start = {"tau": q(1, "ms"), "c": q(-10, "degC")}
    y = q(np.exp(-X / 2) * ROUGH + X + 20, "V")
    result = fit("exp(-x/tau) + a*(x - c)", X, y, start={"c": start["c"]})
    assert result.best["c"] == pytest.approx(-20, 1e-3)
    result = fit("A*exp(-x/tau)", X, q(np.exp(-X / 2) * ROUGH, "V"), start={"tau": start["tau"]})
    assert physical(result, "tau", "ms") == pytest.approx(2, 1e-3)


def test_joint_data_in_two_units_share_only_what_is_free_of_them(q):
    def parts(*units):
        model = "A{}*exp(-x/tau)".format
        return [
            ppe.Problem(ppe.formula(model(i)), q(X, of_x), q(np.exp(-X) * ROUGH, of_y))
            for i, (of_x, of_y) in enumerate(units)
        ]

    assert "tau" in ppe.Problem.joint(parts(("s", "V"), ("s", "mV"))).names
    with pytest.raises(ppe.InputError, match="share tau"):
        ppe.Problem.joint(parts(("s", "V"), ("ms", "V")))


def test_a_batch_is_judged_alike(q):
    y = q(np.outer([2e3, 7e2], X * ROUGH), "MPa")
    for x in (X, np.tile(X, (2, 1))):
        start = {"E": q(np.array([150, 50]), "GPa")}
        fits = ppe.estimate_many(lambda x, E: E * x, q(x, "%"), y, "linear", start=start)
        found = u.Quantity(fits.best["E"], fits.units["E"]).m_as("GPa")
        assert found == pytest.approx([200, 70], 1e-4)
    with pytest.raises(ppe.InputError, match="rad"):
        ppe.estimate_many(ppe.formula("L*tan(x)"), q(X, "deg"), y)


def test_attributes_give_no_unit():
    with xr.set_options(keep_attrs=True):
        t = 1000 * xr.DataArray(X, attrs={"units": "s"})
    result = fit(ppe.model("exponential"), t, np.exp(-X) * ROUGH)
    assert "unit" not in result.to_frame()


@pytest.mark.parametrize(
    "masked",
    [
        da.ma.masked_array,
        Masked,
        lambda y, mask: Masked(y, mask) * au.V,
        lambda y, mask: MaskedColumn(y, mask=mask, unit="V"),
        lambda y, mask: u.Quantity(np.ma.array(y, mask=mask), "V"),
        lambda y, mask: list(np.ma.array(y, mask=mask)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*converting a masked element")
def test_masks_hold(masked):
    y = masked(np.where(X > 6, 999, 2 * X * ROUGH), X > 6)
    assert fit("b*x", X, y).best["b"] == pytest.approx(2, 1e-4)
    with pytest.raises(ppe.InputError, match="finite"):
        fit("b*x", y, X)


def test_a_netcdf_variables_fill_values_are_left_out(tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(tmp_path / "data.nc", "w") as file:
        file.createDimension("t", len(X))
        y = file.createVariable("y", "f8", ("t",), fill_value=-999.0)
        y[:] = np.ma.array(2 * X * ROUGH, mask=X > 6)
        assert fit("b*x", X, y).best["b"] == pytest.approx(2, 1e-4)
