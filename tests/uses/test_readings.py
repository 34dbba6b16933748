"""New readings under every noise, against SciPy's distributions; and the same from a file."""

import warnings
from functools import cache

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework import noise
from tests.cases import line
from tests.results.kinds import fit, four
from tests.uses.families import FAMILIES, WideningSecant, X, Y, problem_for

pytestmark = pytest.mark.filterwarnings("error")
ERROR = 4.5 * np.sqrt(0.025 * 0.975 / 2000)  # in a tail's probability


@cache
def fitted(name, method):
    return fit(problem_for(name), method)


def reading(name, result, x):
    """SciPy's distribution for each draw."""
    a, p, *own = result.samples.T
    return FAMILIES[name].about(a * x**p, x, *own)


def assert_tail(about, y, chance, error=ERROR):
    is_count = hasattr(about.dist, "pmf")
    assert about.cdf(y - is_count).mean() - error < chance < about.cdf(y).mean() + error


@pytest.mark.parametrize("method", ["imh", "ml"])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_new_reading(name, method):
    result = fitted(name, method)
    found, about = result.predict([2.2, 3.1], noise=True), reading(name, result, 3.1)
    assert_tail(about, found.low[1], 0.025)
    assert_tail(about, found.high[1], 0.975)
    std = np.sqrt(about.var().mean() + about.mean().var())
    assert found.mean[1] == pytest.approx(about.mean().mean(), abs=0.1 * std)
    # First order takes the noise at its estimate, which for `ml` is a little narrow.
    assert found.std[1] == pytest.approx(std, rel=0.06 if method == "imh" else 0.2)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_x_of_a_reading(name):
    result = fitted(name, "imh")
    with warnings.catch_warnings(action="ignore", category=ppe.CheckWarning):
        found = result.invert(15, level=0.8)
    assert found.undefined < 1e-3  # the curve ends at 0
    assert_tail(reading(name, result, found.low), 15, 0.9, 0.04)
    assert_tail(reading(name, result, found.high), 15, 0.1, 0.04)


@pytest.mark.parametrize(("name", "y"), [("binomial", 41), ("poisson", -1), ("log_normal", 0)])
def test_an_impossible_reading(name, y):
    with pytest.raises(ppe.InputError, match=f"can the noise give {y}"):
        fitted(name, "ml").invert(y)


def exact(model):
    """A fit of y = a x that is so good that only the readings' noise counts."""
    x = np.linspace(1, 100, 20_000)
    return fit(ppe.Problem(ppe.formula("a*x"), x, x, noise=model), "ml", draws=10, starts=1)


def test_repeats_under_log_normal_noise_combine_in_their_logarithms():
    y = np.array([20.0, 45, 31, 24])
    found = exact(noise.LogNormal(0.4)).invert(y)
    right = np.exp(st.norm(np.log(y).mean(), 0.2).interval(0.95))
    assert (found.low, found.high) == pytest.approx(right, rel=0.005)


def test_an_outlier_among_repeats_counts_for_little_under_heavy_tails():
    assert exact(noise.StudentT(1, 3)).invert([50, 50.2, 49.8, 65]).median == pytest.approx(
        50, 0.004
    )


def test_repeats_share_their_systematic_error():
    model = noise.Systematic(noise.Gaussian(0.3), offset=0.4)
    result = fit(ppe.Problem(ppe.formula("a*x"), X, X, noise=model), "linear")
    std = np.sqrt(0.3**2 / 4 + 0.4**2 + (2 * result.std["a"]) ** 2)
    assert result.invert([2] * 4).std == pytest.approx(std)


def test_a_new_reading_may_have_its_own_noise_model():
    trials = np.arange(30) + 30
    problem = ppe.Problem(ppe.formula("a*x"), X, Y, noise=noise.Binomial(trials), start=[0.1])
    result = fit(problem, "linear")
    with pytest.raises(ppe.InputError, match="no one noise"):
        result.predict(2, noise=True)
    share = result.predict(2)
    found = result.predict(2, noise=noise.Binomial(10))
    variance = st.binom(10, share.mean).var() + (10 * share.std) ** 2
    assert (found.mean, found.std) == pytest.approx([10 * share.mean, variance**0.5])
    assert result.predict(noise=True).mean == pytest.approx(trials * result.predict().mean)
    assert result.invert(3, noise.Binomial(10)).mean == pytest.approx(0.3 / result.best["a"])
    with pytest.raises(ppe.InputError, match="no more successes than trials"):
        result.invert(11, noise.Binomial(10))
    with pytest.raises(ppe.InputError, match=r"noise\.shape, which the fit lacks"):
        result.predict(2, noise=noise.Gamma())


def test_groups_inside_censored_noise():
    model = noise.Censored(noise.Gaussian(groups=list("ab" * 15)), below=X < 1.2)
    y = 6 * X + np.cos(9 * X) * ([0.1, 1] * 15)
    result = fit(ppe.Problem(line, X, y, noise=model), "ml")
    with pytest.raises(ppe.InputError, match="Pass group="):
        result.predict(2, noise=True)
    added = result.predict(2, noise=True, group="b").std ** 2 - result.predict(2).std ** 2
    assert added == pytest.approx(result.best["noise.sigma[b]"] ** 2)


@pytest.mark.parametrize("model", [noise.StudentT(df=2), noise.Independent(st.cauchy(0, 0.1))])
def test_a_reading_without_a_variance(model):
    found = fit(ppe.Problem(line, X, Y, noise=model), "imh", draws=400).predict(2, noise=True)
    assert found.std == np.inf and found.low < 12 < found.high < 20


@pytest.mark.parametrize("name", FAMILIES)
def test_every_noise_comes_back(name, tmp_path, registered):
    result = fitted(name, "ml")
    result.save(path := tmp_path / "r.nc")
    loaded = ppe.load(path, noise=FAMILIES[name].model if name == "custom" else None)
    assert (four(loaded.predict(2, noise=True)) == four(result.predict(2, noise=True))).all()
    again = fit(loaded.problem, "quadratic", draws=10)
    assert again.best == pytest.approx(fit(result.problem, "quadratic", draws=10).best, rel=1e-4)


def test_noise_that_is_code_is_passed_again_and_verified(tmp_path):
    stated = ppe.Problem(
        ppe.formula("a*x"), X, Y, noise=noise.StudentT(df=None), fixed={"noise.df": 5}
    )
    result = fit(ppe.Problem.joint([stated, problem_for("outsider")]), "ml")
    result.save(path := tmp_path / "r.nc")
    bare = ppe.load(path)
    assert (
        bare.predict(2, noise=True, dataset=0).high == result.predict(2, 0.95, True, dataset=0).high
    )
    bare.report(page := tmp_path / "r.html")
    assert "df 5, estimated as noise.sigma" in page.read_text(encoding="utf-8")
    with pytest.raises(ppe.UnsupportedError, match=r"WideningSecant.*noise="):
        bare.predict(2, noise=True, dataset=1)
    loaded = ppe.load(path, noise=[None, WideningSecant()])
    assert loaded.profile("noise.width").low == pytest.approx(result.profile("noise.width").low)
    for wrong in ([None, noise.Gaussian()], [noise.StudentT(df=6), None]):
        with pytest.raises(ppe.InputError, match="not the noise that was fitted"):
            ppe.load(path, noise=wrong)


def test_loaded_problems_keep_their_own_levels_when_joined(tmp_path):
    fitted("gaussian", "ml").save(path := tmp_path / "r.nc")
    assert ppe.Problem.joint([ppe.load(path).problem] * 2).names[2:] == (
        "noise.sigma[0]",
        "noise.sigma[1]",
    )
