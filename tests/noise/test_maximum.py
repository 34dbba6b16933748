"""The estimator `ml`, and a result's scores, against published fits and closed forms."""

import numpy as np
import pytest
import scipy.stats as st
from scipy.optimize import minimize, minimize_scalar

import ppe_framework as ppe
from ppe_framework import noise
from tests.noise.published import FITS, STORED, published

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

X = np.arange(1.0, 21)
WIGGLE = np.random.default_rng(3).standard_normal(len(X))
Y = 1 + 2 * X + 0.3 * WIGGLE


def line(x, a, b):
    return a + b * x


def logistic(x, a, b):
    return 1 / (1 + np.exp(-a - b * x))


def fit(y, own, method="ml", model=line, x=X, **keywords):
    return ppe.estimate(ppe.Problem(model, x, y, noise=own, **keywords), method, seed=1)


@pytest.mark.parametrize("name", FITS)
def test_published_fits(name):
    result, expected = ppe.estimate(published(name), "ml", seed=1), FITS[name]
    assert set(result.names) == set(expected["values"])
    for key, (value, error) in expected["values"].items():
        assert result.best[key] == pytest.approx(value, abs=0.002 * error)
        assert result.std[key] == pytest.approx(error, rel=0.01)
    assert result.log_likelihood == pytest.approx(expected["maximum"], abs=1e-4)
    for key, (low, high) in result.interval().items():
        assert low < result.best[key] < high
        if key == "noise.phi":
            assert -1 < low < high < 1
        elif key.startswith("noise."):
            assert low >= (1 if key == "noise.df" else 1e-9)


@pytest.mark.parametrize("method", ["linear", "quadratic", "auto"])
@pytest.mark.parametrize("name", ["clotting_gamma", "ovary_mare1_ar1"])
def test_every_method_has_the_same_log_likelihood(name, method):
    result = ppe.estimate(published(name), method, seed=1)
    assert result.log_likelihood == pytest.approx(FITS[name]["maximum"], abs=1e-4)
    assert result.chi2 is None


def test_a_gaussian_level_is_at_its_maximum_and_the_intervals_are_exact():
    result, classical = fit(Y, None), fit(Y, None, "linear")
    residuals = Y - np.polyval(np.polyfit(X, Y, 1), X)
    sigma = np.sqrt(np.mean(residuals**2))
    assert result.best["noise.sigma"] == pytest.approx(sigma)
    assert result.std["noise.sigma"] == pytest.approx(sigma / np.sqrt(40))
    assert result.std["b"] == pytest.approx(sigma / np.sqrt(20 * X.var()), rel=1e-4)
    for name, ends in classical.interval().items():
        assert result.interval()[name] == pytest.approx(ends, rel=1e-5)
    assert result.predict(30.0).high == pytest.approx(classical.predict(30.0).high)
    highest = st.norm.logpdf(residuals, 0, sigma).sum()
    for one in (result, classical):
        assert one.residuals == pytest.approx(residuals)
        assert one.aic == pytest.approx(6 - 2 * highest)
        assert one.bic == pytest.approx(3 * np.log(20) - 2 * highest)


def test_scores_leave_the_prior_out_and_outlast_the_model(tmp_path):
    y = np.ma.masked_where(X == 3, Y)
    result = fit(y, noise.Gaussian(0.3), "quadratic", prior={"b": st.norm(1.9, 0.01)})
    residuals = (y - np.polyval(np.ma.polyfit(X, y, 1), X)).compressed()
    result.save(tmp_path / "fit.nc")
    for one in (result, ppe.load(tmp_path / "fit.nc")):
        assert one.log_likelihood == pytest.approx(st.norm.logpdf(residuals, 0, 0.3).sum())
        assert np.isnan(one.residuals[2])
        assert one.chi2 == pytest.approx(np.nansum(one.residuals**2) / 0.09)


def test_the_log_likelihood_with_errors_in_x_has_the_effective_variance():
    result = fit(Y, noise.Gaussian(0.3), "linear", x_noise=noise.Gaussian(0.1))
    width = np.hypot(0.3, 0.1 * result.best["b"])
    assert result.log_likelihood == pytest.approx(st.norm.logpdf(result.residuals, 0, width).sum())


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(
    "own",
    [
        noise.Proportional(floor=None),
        noise.PowerLaw(),
        noise.Gamma(),
        noise.StudentT(),
        noise.AR1(),
        noise.Censored(noise.LogNormal(), above=X > 18),
        noise.Systematic(noise.Gaussian(), gain=0.01),
    ],
    ids=lambda own: type(own).__name__,
)
def test_a_change_of_units(own, unit):
    y = line(X, 1, 2) + np.hypot(0.5, 0.1 * X) * WIGGLE
    plain, scaled = fit(y, own), fit(unit * y, own)
    assert scaled.best["b"] / unit == pytest.approx(plain.best["b"], abs=0.002 * plain.std["b"])
    assert scaled.std["b"] / unit == pytest.approx(plain.std["b"], rel=0.01)
    exact = len(y) - np.sum(getattr(own, "above", 0))
    assert scaled.log_likelihood + exact * np.log(unit) == pytest.approx(plain.log_likelihood)


def test_noise_that_the_data_do_not_need_ends_on_its_limit():
    uniform = line(X, 1, 2) + np.resize([0.3, -0.3, 0.2, -0.2], 20)
    counts = np.round(line(X, 10, 5) + WIGGLE)
    shrinking = line(X, 1, 2) + WIGGLE / np.sqrt(X)
    growing = line(X, 1, 2) * (1 + 0.002 * X * WIGGLE)
    for y, rich, plain in (
        (uniform, noise.StudentT(df=None), None),
        (counts, noise.NegativeBinomial(), noise.Poisson()),
        (shrinking, noise.Proportional(floor=None), None),
        (growing, noise.Proportional(floor=None), noise.Proportional()),
    ):
        result, expected = fit(y, rich), fit(y, plain)
        assert result.log_likelihood == pytest.approx(expected.log_likelihood, abs=0.002)
        assert result.std["b"] == pytest.approx(expected.std["b"], rel=0.01)
        assert np.isfinite(result.samples).all()


@pytest.mark.parametrize("method", ["ml", "auto"])
def test_a_scale_that_collapses_is_no_optimum(method):
    tied = np.where(X < 19, 5.0, X)
    with pytest.raises(ppe.InputError, match=r"noise\.sigma takes the scatter to 0"):
        fit(tied, noise.StudentT(), method, lambda x, c: c)
    blank = np.append(0, 2 * X + np.hypot(1, 0.1 * X) * WIGGLE)  # fitted exactly by a = 0
    result = fit(blank, noise.Proportional(floor=None), method, x=np.append(0, X))
    assert 0.3 < result.best["noise.floor"] < 3


@pytest.mark.parametrize("method", ["ml", "linear"])
@pytest.mark.parametrize("middle", [0, 2])
def test_separated_outcomes_have_no_maximum(method, middle):
    x, y = np.arange(-3.0, 4), [0, 0, 0, middle, 5, 5, 5]
    with pytest.raises(ppe.IdentifiabilityError, match=r"separated.*'auto'"):
        fit(y, noise.Binomial(5), method, logistic, x)


def test_noise_parameters_take_a_start_bounds_and_a_fixed_value():
    y = line(X, 1, 2) * (1 + 0.05 * WIGGLE)
    free = fit(y, noise.Proportional())
    started = fit(y, noise.Proportional(), start={"noise.fraction": 3})
    assert started.best == pytest.approx(free.best, rel=1e-4)
    known = fit(y, noise.Proportional(0.02))
    fixed = fit(y, noise.Proportional(), fixed={"noise.fraction": 0.02})
    bounded = fit(y, noise.Proportional(), bounds={"noise.fraction": (None, 0.02)})
    assert fixed.best == pytest.approx(known.best)
    assert bounded.best == pytest.approx(known.best | {"noise.fraction": 0.02}, rel=1e-4)
    level = fit(Y, noise.AR1(), bounds={"noise.sigma": (1, None)})
    held = fit(Y, noise.AR1(), fixed={"noise.sigma": 1})
    assert level.best == pytest.approx(held.best | {"noise.sigma": 1}, rel=1e-3)
    with pytest.raises(ppe.InputError, match=r"Did you mean 'noise\.fraction'"):
        fit(y, noise.Proportional(), start={"noise.fractoin": 1})


def test_each_data_set_of_a_joint_problem_has_its_own_noise():
    def other(x, c, d):
        return c + d * x

    parts = [
        ppe.Problem(line, X, Y, noise=noise.StudentT()),
        ppe.Problem(other, X, 100 * Y[::-1], noise=noise.AR1()),
        ppe.Problem(lambda x, e: e * x, X, Y, noise=noise.StudentT()),
    ]
    whole = ppe.estimate(ppe.Problem.joint(parts), "ml", seed=1)
    alone = [ppe.estimate(part, "ml", seed=1) for part in parts]
    assert whole.log_likelihood == pytest.approx(sum(one.log_likelihood for one in alone))
    for i, one in enumerate(alone):
        assert whole.std[f"noise.sigma[{i}]"] == pytest.approx(one.std["noise.sigma"], rel=0.01)
    assert whole.best["noise.phi"] == pytest.approx(alone[1].best["noise.phi"], abs=1e-4)
    assert len(whole.residuals) == 3


@pytest.mark.parametrize("name", ["b", "noise.phi", "noise.sigma"])
def test_a_profile_refits_the_noise(name):
    result = ppe.estimate(published("lakehuron_ar1"), "ml", seed=1)
    profile = result.profile(name)
    for end in (profile.low, profile.high):
        held = ppe.estimate(published("lakehuron_ar1", fixed={name: end}), "ml", seed=1)
        fall = 2 * (result.log_likelihood - held.log_likelihood)
        assert fall == pytest.approx(profile.threshold, abs=1e-3)


def test_a_custom_distribution():
    ours = fit(Y, noise.StudentT())
    theirs = fit(Y, noise.Custom(lambda mu, width: st.t(4, mu, width), {"width": 100}))
    assert list(theirs.best.values()) == pytest.approx(list(ours.best.values()), rel=1e-4)
    assert list(theirs.std.values()) == pytest.approx(list(ours.std.values()), rel=1e-3)
    corners = fit(
        Y, noise.Custom(lambda mu, b: st.laplace(mu, b), {"b": 1}), "ml", lambda x, k: k * x
    )
    least = minimize_scalar(lambda k: np.abs(Y - k * X).mean(), (2, 2.1), tol=1e-12)
    assert corners.log_likelihood == pytest.approx(-20 * (1 + np.log(2 * least.fun)), abs=1e-3)


def test_separated_outcomes_have_a_posterior_whose_mode_is_firths_estimate():
    x, y = np.arange(-3.0, 4), np.array([0, 0, 0, 0, 5, 5, 5])
    design = np.vander(x, 2, increasing=True)

    def penalised(point):
        p = logistic(x, *point)
        information = design.T * (5 * p * (1 - p)) @ design
        return -st.binom.logpmf(y, 5, p).sum() - np.linalg.slogdet(information)[1] / 2

    result = fit(y, noise.Binomial(5), "auto", logistic, x)
    expected = minimize(penalised, [0, 1], method="Nelder-Mead").x
    assert list(result.best.values()) == pytest.approx(expected, abs=0.05)
    assert result.log_likelihood == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("own", "y", "name"),
    [(noise.Gamma(), line(X, 1, 2), "shape"), (noise.AR1(), Y[:3], "phi")],
)
def test_other_ways_to_no_scatter_are_no_optimum_either(own, y, name):
    with pytest.raises(ppe.InputError, match=rf"noise\.{name} takes the scatter to 0"):
        fit(y, own, x=X[: len(y)])


def test_a_constant_does_not_determine_a_power():
    for method in ("ml", "linear"):
        with pytest.raises(ppe.IdentifiabilityError, match=r"noise\.power"):
            fit(5 + WIGGLE, noise.PowerLaw(), method, lambda x, c: c)
    result = fit(5 + WIGGLE, noise.PowerLaw(), "auto", lambda x, c: c)
    assert result.interval()["noise.power"] == pytest.approx((-0.96, 2.96), abs=0.3)  # its prior


def test_the_interval_of_a_correlation_hardly_depends_on_the_unit_of_time():
    data = {key: np.array(values) for key, values in STORED["data"]["lakehuron"].items()}
    plain, short = (
        fit(data["y"], noise.AR1(times=gap * data["x"]), x=data["x"]) for gap in (1, 0.05)
    )
    assert short.std["b"] == pytest.approx(plain.std["b"], rel=0.01)
    ends = np.power(short.interval()["noise.phi"], 0.05)
    assert ends == pytest.approx(plain.interval()["noise.phi"], abs=0.05)
