"""`linear` and `quadratic` against certified, published and closed-form values."""

import math

import numpy as np
import pytest
import scipy.stats as st
from hypothesis import given, settings
from hypothesis import strategies as hs

import ppe_framework as ppe
from ppe_framework.noise import CorrelatedGaussian, Gaussian, Independent
from tests import cases
from tests.cases import X, exact_line, line
from tests.reference import NIST, NIST_LINEAR, metrology

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
CLOSED_FORM = ["linear", "quadratic", "auto"]


def values(mapping, names):
    return np.array([mapping[name] for name in names])


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST)
def test_nist_nonlinear(name, start):
    case = NIST[name]
    result = ppe.estimate(
        ppe.Problem(case.model, case.x, case.y, start=case.starts[start]), "linear"
    )
    assert values(result.best, case.names) == pytest.approx(case.values, rel=1e-6, abs=0)
    digits = 2 if name == "Lanczos1" else 5
    assert values(result.std, case.names) == pytest.approx(case.std, rel=10.0**-digits, abs=0)
    assert result.dof == case.dof


@pytest.mark.parametrize("name", NIST_LINEAR)
def test_nist_linear(name):
    case = NIST_LINEAR[name]
    result = ppe.estimate(ppe.Problem(case.model, case.x, case.y), "linear")
    assert values(result.best, case.names) == pytest.approx(case.values, rel=1e-6, abs=0)
    assert values(result.std, case.names) == pytest.approx(case.std, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(
    ("example", "method", "mean", "std"),
    [
        ("I", "linear", 0.58998, 0.13833),
        ("I", "quadratic", 0.58998, 0.12743),
        ("II", "linear", 0.75460, 0.10907),
        ("II", "quadratic", 0.75460, 0.12424),
    ],
)
def test_forbes(example, method, mean, std):
    result = ppe.estimate(cases.forbes(example), method)
    assert (result.mean["alpha"], result.std["alpha"]) == pytest.approx((mean, std), abs=5e-6)


@pytest.mark.parametrize(
    ("variance", "method", "mean", "std", "correlation"),
    [
        (None, "linear", (0.99900, 2.00500), (0.05568, 0.04359), -0.6181),
        (0.01, "linear", (0.99900, 2.00500), (0.05568, 0.04359), -0.6181),
        (None, "quadratic", (0.99900, 2.00500), (0.05568, 0.04359), -0.6181),
        (4, "quadratic", (0.99898, 2.00442), (0.05565, 0.04357), -0.6178),
        (0.01, "quadratic", (0.96951, 1.80708), (0.04748, 0.03839), -0.5356),
    ],
)
def test_julia(variance, method, mean, std, correlation):
    result = ppe.estimate(cases.julia(variance), method)
    assert result.names == ("p[0]", "p[1]")
    assert tuple(result.mean.values()) == pytest.approx(mean, abs=5e-6)
    assert tuple(result.std.values()) == pytest.approx(std, abs=5e-6)
    assert result.corr[0, 1] == pytest.approx(correlation, abs=5e-5)
    assert ("prior" in result.checks) == (method == "linear" and variance is not None)


def shifts_x(x, a, b):
    x += 1
    return a + b * (x - 1)


def raises_far_off(x, a, b):
    return a + math.exp(math.log(b)) * x


KNOWN = Gaussian(0.5)
WILD = np.ma.array([*(1 + 2 * X), np.nan], mask=[0] * 10 + [1])
LINES = {
    "plain": exact_line,
    "column": lambda: ppe.Problem(line, X, (1 + 2 * X)[:, None], noise=KNOWN),
    "column x": lambda: ppe.Problem(line, X[:, None], 1 + 2 * X, noise=KNOWN),
    "masked": lambda: ppe.Problem(line, [*X, np.nan], WILD, noise=Gaussian([0.5] * 10 + [0])),
    "int16": lambda: ppe.Problem(line, X.astype("i2"), (1 + 2 * X).astype("i2"), noise=KNOWN),
    "float32": lambda: ppe.Problem(line, X.astype("f4"), (1 + 2 * X).astype("f4"), noise=KNOWN),
    "lists": lambda: ppe.Problem(line, X.tolist(), (1 + 2 * X).tolist(), noise=KNOWN),
    "noise mean": lambda: ppe.Problem(line, X, 1.3 + 2 * X, noise=Gaussian(0.5, mean=0.3)),
    "any distribution": lambda: ppe.Problem(
        line, X, 1.3 + 2 * X, noise=Independent(st.norm(0.3, 0.5))
    ),
    "start on a bound": lambda: exact_line(bounds={"b": (0, None)}, start={"b": 0}),
    "zero start": lambda: exact_line(start=[0, 0]),
    "changes x": lambda: ppe.Problem(shifts_x, X, 1 + 2 * X, noise=KNOWN),
    "raises far off": lambda: ppe.Problem(raises_far_off, X, 1 + 2 * X, noise=KNOWN),
    "formula": lambda: ppe.Problem(ppe.formula("a + b*x"), X, 1 + 2 * X, noise=KNOWN),
}


@pytest.mark.parametrize("method", CLOSED_FORM)
@pytest.mark.parametrize("variant", LINES)
def test_line_however_it_is_given(variant, method):
    result = ppe.estimate(LINES[variant](), method, seed=0)
    assert result.mean == pytest.approx({"a": 1, "b": 2}, abs=1e-7)
    assert result.std == pytest.approx({"a": 0.29388, "b": 0.05505}, abs=5e-6)


def test_known_sigma_is_not_rescaled_and_a_bad_fit_is_reported():
    problem = ppe.Problem(line, X, X**2, noise=KNOWN)
    with pytest.warns(ppe.CheckWarning, match="does not fit") as caught:
        result = ppe.estimate(problem, "linear")
    assert len(caught) == 1
    assert result.std["a"] == pytest.approx(0.29388, abs=5e-6)
    assert result.checks["goodness_of_fit"].value == pytest.approx(528 / 0.25)


T = np.arange(1, 11) * 1e-6
EPOCH = 1.7e9 + 60 * np.arange(100)
PHASE = np.linspace(0, 6, 50)
SCALES = {
    "two points": (line, X[:2], [1, 2], 0.5, {}, [0.5, 0.70711]),
    "zero optimum": (line, X[:5] - 2, [0, 3], 0.1, {}, [0.044721, 0.031623]),
    "picofarads": (
        lambda t, C: np.exp(-t / (1e6 * C)), T, [2e-12], 0.01,
        {"bounds": {"C": (0, None)}, "start": [1e-12]}, [2.8364e-14],
    ),
    "epoch": (line, EPOCH, [-1.7e6, 1e-3], 0.05, {}, [4907.7, 2.8869e-6]),
    "abs": (lambda x, a, b: a * np.abs(x - b), X, [2, 4.3], 0.1, {}, [0.011010, 0.015852]),
    "complex": (
        lambda x, a, b: (a + 1j * b) * np.exp(1j * x), PHASE, [1, 2], 0.1, {}, [0.014142] * 2,
    ),
}  # fmt: skip


@pytest.mark.parametrize("plain", [False, True], ids=["numpy", "no fast path"])
@pytest.mark.parametrize("method", CLOSED_FORM)
@pytest.mark.parametrize("name", SCALES)
def test_awkward_scales(name, method, plain):
    model, x, truth, sigma, keywords, std = SCALES[name]
    y = model(x, *truth)
    if plain:
        keywords = {"start": [1e-12] if name == "picofarads" else [1] * len(truth)}
        model = lambda x, *p, f=model: f(x, *map(float, p))  # noqa: E731
    result = ppe.estimate(
        ppe.Problem(model, x, y, noise=Gaussian(sigma), **keywords), method, seed=1
    )
    assert np.abs((list(result.best.values()) - np.array(truth)) / std).max() < 1e-4
    if result.approximation:
        assert list(result.std.values()) == pytest.approx(std, rel=3e-4, abs=0)
    assert result.approximation or name in ("picofarads",)


def test_a_jax_model_gets_double_precision():
    jax = pytest.importorskip("jax")
    y = 1e7 + 0.001 * np.random.default_rng(0).normal(size=25)
    problem = ppe.Problem(
        lambda x, c: c * jax.numpy.ones_like(x), np.arange(25), y, noise=Gaussian(0.001)
    )
    result = ppe.estimate(problem, seed=0)
    assert result.std["c"] == pytest.approx(0.0002)
    assert result.mean["c"] == pytest.approx(y.mean(), abs=1e-7)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("method", [*CLOSED_FORM, "imh"])
@pytest.mark.parametrize("noise", [KNOWN, None])
@pytest.mark.parametrize(
    ("model", "names"),
    [
        (lambda x, a, b, c: a * b * x + c, ("a", "b")),
        (lambda x, a, b, c: float(a) * math.exp(b) * x + c, ("a", "b")),
        (lambda x, a, unused, c: a * x + c, ("unused",)),
    ],
)
def test_unidentifiable_parameters_are_named(model, names, noise, method):
    problem = ppe.Problem(model, X, 1 + 2 * X + 0.1 * np.cos(3 * X), noise=noise)
    with pytest.raises(ppe.IdentifiabilityError) as caught:
        ppe.estimate(problem, method)
    assert caught.value.parameters == names
    assert caught.value.result.best["c"] == pytest.approx(
        np.polyfit(X, problem.datasets[0].observations.values, 1)[1]
    )
    assert caught.value.result.std[names[0]] == np.inf


@pytest.mark.parametrize("method", [*CLOSED_FORM, "imh"])
def test_no_degrees_of_freedom(method):
    with pytest.raises(ppe.InputError, match="no degrees of freedom"):
        ppe.estimate(ppe.Problem(line, X[:2], [1, 3]), method)


@pytest.mark.parametrize("method", [*CLOSED_FORM, "imh", "smc"])
def test_zero_residuals(method):
    result = ppe.estimate(exact_line(noise=None), method)
    assert result.mean == pytest.approx({"a": 1, "b": 2, "noise.sigma": 0}, abs=1e-12)
    assert max(result.std.values()) < 1e-12
    assert not result.checks["exact_fit"].passed


def assert_published(found, reference):
    for key, value in found.items():
        assert abs(value - reference["published"][key]) <= 0.501 * reference["last_digit"][key], key


def line_summary(result):
    mean, std = result.mean, result.std
    return {"a": mean["a"], "b": mean["b"], "u_a": std["a"], "u_b": std["b"]}


@pytest.mark.parametrize("method", CLOSED_FORM)
def test_gum_h3_estimates_the_noise(method):
    reference = metrology("gum-h3")
    x, y = np.array(reference["data"]["t"]) - 20, reference["data"]["correction"]
    result = ppe.estimate(ppe.Problem(line, x, y), method, seed=0)
    more = {"s": result.mean["noise.sigma"], "corr_ab": result.corr[0, 1], "dof": result.dof}
    assert_published(line_summary(result) | more, reference)
    s, interval = result.mean["noise.sigma"], result.interval()
    assert interval["b"] == pytest.approx(st.t(9, result.mean["b"], result.std["b"]).interval(0.95))
    assert interval["noise.sigma"] == pytest.approx(s * np.sqrt(9 / st.chi2(9).ppf([0.975, 0.025])))
    standardised = (result.samples[:, 1] - result.mean["b"]) / result.std["b"]
    assert st.kstest(standardised, st.t(9).cdf).pvalue > 1e-4


ISO = {
    "iso28037-6": lambda d: {"noise": Gaussian(d["u_y"])},
    "iso28037-7": lambda d: {"noise": Gaussian(d["u_y"]), "x_noise": Gaussian(d["u_x"])},
    "iso28037-9": lambda d: {"noise": CorrelatedGaussian(d["U_y"])},
    "iso28037-10": lambda d: {
        "noise": CorrelatedGaussian(d["U_y"]),
        "x_noise": CorrelatedGaussian(d["U_x"]),
    },
    "iso28037-e": lambda d: {"noise": Gaussian(d["relative_u_y"], rescale=True)},
}


@pytest.mark.parametrize("clause", ISO)
def test_iso_28037(clause):
    reference = metrology(clause)
    data = reference["data"]
    result = ppe.estimate(ppe.Problem(line, data["x"], data["y"], **ISO[clause](data)), "linear")
    found = line_summary(result) | {"cov_ab": result.cov[0, 1]}
    if "goodness_of_fit" in result.checks:
        found["chi2"] = result.checks["goodness_of_fit"].value
    assert_published(found, reference)


def test_puromycin_curvatures():
    expected = metrology("puromycin")["recomputed"]
    checks = ppe.estimate(cases.puromycin(), seed=0).checks
    assert checks["intrinsic_curvature"].value == pytest.approx(expected["rms_intrinsic"], abs=5e-6)
    assert "0.0920" in checks["intrinsic_curvature"].message
    assert "0.2121" in checks["parameter_effects_curvature"].message


def test_linear_doubts_itself_where_the_model_is_curved():
    result = ppe.estimate(cases.bounded_bod(), "linear")
    assert (result.mean["k"], result.std["k"]) == pytest.approx((0.531, 0.203), abs=5e-4)
    check = result.checks["parameter_effects_curvature"]
    assert not check.passed
    assert check.value == pytest.approx(
        metrology("bod")["recomputed"]["rms_parameter_effects"], rel=1e-4
    )


@pytest.mark.parametrize("method", ["linear", "quadratic"])
def test_counts(method):
    result = ppe.estimate(cases.counts(), method)
    assert (result.mean["c"], result.std["c"]) == pytest.approx((3, math.sqrt(0.3)), abs=1e-6)


def test_least_squares_subtracts_the_mean_of_any_noise():
    result = ppe.estimate(cases.half_normal_noise(), "linear")
    assert (result.mean["c"], result.std["c"]) == pytest.approx((5.01021, 0.026958), abs=5e-6)


def test_what_has_no_closed_form_is_refused():
    with pytest.raises(ppe.UnsupportedError, match=r"finite variance.*auto"):
        ppe.estimate(exact_line(noise=Independent(st.cauchy(0, 1))), "linear")
    with pytest.raises(ppe.UnsupportedError, match="no curvature"):
        ppe.estimate(cases.uniform_noise(), "quadratic")


def test_laplace_approximation_under_other_noise():
    # The log density of gamma(5) noise peaks at 4, where its curvature is 1/4.
    problem = ppe.Problem(cases.constant, [0], [10], noise=Independent(st.gamma(5)))
    result = ppe.estimate(problem, "quadratic")
    assert (result.mean["c"], result.std["c"]) == pytest.approx((6, 2), rel=1e-5)


@pytest.mark.parametrize("method", ["linear", "quadratic"])
@pytest.mark.parametrize("size", [1, 14])
def test_samples_stay_inside_active_bounds(method, size):
    keywords = {"noise": Gaussian(0.1), "start": [np.ones(size)][0], "bounds": {"p": (0, None)}}
    model = lambda x, p: p[np.arange(size)]  # noqa: E731
    result = ppe.estimate(
        ppe.Problem(model, None, np.full(size, -0.05), **keywords), method, seed=0
    )
    assert not result.checks["bounds"].passed
    assert st.kstest(result.samples[:, -1], st.halfnorm(0, 0.1).cdf).pvalue > 1e-4


def test_each_group_has_its_own_level():
    rng = np.random.default_rng(1)
    first, second = 5 + 0.1 * rng.normal(size=6), 7 + 3 * rng.normal(size=9)
    labels = ["fine"] * 6 + ["coarse"] * 9
    model = lambda x, a, b: np.where(x < 6, a, b)  # noqa: E731
    problem = ppe.Problem(model, np.arange(15), [*first, *second], noise=Gaussian(groups=labels))
    result = ppe.estimate(problem, "linear")
    assert result.names == ("a", "b", "noise.sigma[fine]", "noise.sigma[coarse]")
    for name, label, data in (("a", "fine", first), ("b", "coarse", second)):
        assert result.mean[f"noise.sigma[{label}]"] == pytest.approx(data.std(ddof=1))
        expected = st.t(len(data) - 1, data.mean(), st.sem(data)).interval(0.95)
        assert result.interval()[name] == pytest.approx(expected)


@settings(max_examples=25)
@given(hs.integers(0, 2**32), hs.integers(1, 5), hs.integers(-12, 12))
def test_generalised_least_squares_in_any_units(seed, size, exponent):
    rng = np.random.default_rng(seed)
    units = 10.0 ** (exponent * rng.random(size))
    design, root = rng.normal(size=(12, size)), rng.normal(size=(12, 20))
    y, weight = rng.normal(size=12), np.linalg.inv(root @ root.T)
    cov = np.linalg.inv(design.T @ weight @ design)
    problem = ppe.Problem(
        lambda x, beta: x @ beta, design / units, y,
        noise=CorrelatedGaussian(root @ root.T), start={"beta": np.ones(size)},
    )  # fmt: skip
    result = ppe.estimate(problem, "linear")
    assert list(result.mean.values()) / units == pytest.approx(
        cov @ design.T @ weight @ y, abs=1e-7
    )
    assert result.cov / np.outer(units, units) == pytest.approx(cov, abs=1e-7)
    assert result.distribution().cov == pytest.approx(result.cov)


def test_large_data_tell_ill_conditioned_from_unidentifiable():
    t = 1.7e9 + np.arange(30_000.0)
    y = 1e-3 * (t - t[0]) + 0.05 * np.random.default_rng(0).normal(size=len(t))
    result = ppe.estimate(ppe.Problem(line, t, y, noise=Gaussian(0.05)), "linear")
    assert result.std["b"] == pytest.approx(0.05 / t.std() / np.sqrt(len(t)), rel=1e-6)
    assert result.mean["b"] == pytest.approx(np.polyfit(t - t[0], y, 1)[0], rel=1e-8)
    with pytest.raises(ppe.IdentifiabilityError):
        ppe.estimate(ppe.Problem(lambda x, a, b: a * np.exp(b) * x, t - t[0], y), "linear")


def test_a_mean_count_of_zero_is_a_bound():
    result = ppe.estimate(
        ppe.Problem(cases.constant, X, 0 * X, noise=ppe.noise.Poisson()), "linear"
    )
    assert result.std["c"] == pytest.approx(0.1)  # the posterior's
    assert not result.checks["bounds"].passed
