"""`Problem.from_distribution`, against SciPy, R and closed forms."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.numerics.survival import turnbull

sample = ppe.Problem.from_distribution
HOURS, FAILED = np.loadtxt(
    Path(__file__).parents[2] / "docs/examples/fans.csv", delimiter=",", skiprows=1
).T
FANS = HOURS, np.where(FAILED, HOURS, np.inf)
MIXED = (
    [-np.inf, -np.inf, 1.2, 2, 2, 3.5, 4, 4, 5.1, 6, 6, 7.7, 8, 10, 12, 12],
    [1, 2, 1.2, 4, 4, 3.5, 6, 8, 5.1, 8, np.inf, 7.7, 12, np.inf, np.inf, 16],
)
# The location and the scale of survreg, from SciPy's parameters.
AS_IN_R = {
    "weibull_min": lambda c, scale: (np.log(scale), 1 / c),
    "fisk": lambda c, scale: (np.log(scale), 1 / c),
    "lognorm": lambda s, scale: (np.log(scale), s),
    "expon": lambda scale: (np.log(scale), 1),
    "norm": lambda loc, scale: (loc, scale),
    "logistic": lambda loc, scale: (loc, scale),
}


def assert_draws_follow(result, name, exact):
    """To four Monte Carlo errors."""
    ess = min(result.checks[key].value for key in ("ess_bulk", "ess_tail"))
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    found = exact.cdf(np.quantile(result.samples[:, result.names.index(name)], levels))
    assert (np.abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / ess)).all()


# From survreg in R's survival 3.8-12, by Terry Therneau: the location, the scale, the maximum.
@pytest.mark.parametrize(
    ("data", "family", "expected"),
    [
        (FANS, "weibull_min", (10.17720426, 0.9447814454, -135.1527199)),
        (FANS, "lognorm", (10.14323909, 1.679592614, -134.5496482)),
        (FANS, "fisk", (9.9601579, 0.8803405471, -135.0083734)),
        (FANS, "expon", (10.26476854, 1, -135.1772225)),
        (MIXED, "weibull_min", (1.993697961, 0.8098118906, -30.85971337)),
        (MIXED, "lognorm", (1.598329368, 1.031086734, -31.52337802)),
        (MIXED, "norm", (6.256759331, 4.982271308, -31.33883939)),
        (MIXED, "logistic", (6.051123925, 2.981047384, -31.4278293)),
    ],
)
@pytest.mark.filterwarnings("ignore:The estimate of scale")
def test_censored_maxima_are_those_of_r(data, family, expected):
    result = ppe.estimate(sample(getattr(stats, family), *data), "ml", seed=1)
    found = *AS_IN_R[family](**result.best), result.log_likelihood
    assert found == pytest.approx(expected, rel=1e-6)


def test_a_function_that_returns_a_distribution_has_the_uncertainties_of_r():
    def log_normal(mu, log_sigma):
        return stats.lognorm(np.exp(log_sigma), scale=np.exp(mu))

    result = ppe.estimate(sample(log_normal, *FANS), "ml", seed=1)
    assert [*result.std.values()] == pytest.approx([0.5210957621, 0.2317568398], rel=2e-3)


def test_truncated_maxima_are_those_of_r():
    """From `optim` on R's `dpois`, `dgamma` and their distribution functions."""
    counts = [1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 9, 12]
    result = ppe.estimate(sample(stats.poisson, counts, within=(1, None)), "ml", seed=1)
    assert (result.best["mu"], result.log_likelihood) == pytest.approx((3.8579755, -43.334523))
    values = [2.3, 2.6, 2.9, 3.1, 3.4, 3.8, 4.1, 4.6, 5.2, 5.9, 6.8, 8.4]
    with pytest.warns(ppe.CheckWarning, match="bound"):
        result = ppe.estimate(sample(stats.gamma, values, within=(2, 10)), "ml", seed=1)
    found = *result.best.values(), result.log_likelihood
    assert found == pytest.approx((3.609288696, 1.129464082, -21.736106097), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "truth", "held"),
    [
        ("norm", (1e6, 0.01), {}),
        ("gamma", (2.5, 0, 3e-6), {"floc": 0}),
        ("genextreme", (-0.1, 30, 5), {}),
        ("beta", (2, 5), {"floc": 0, "fscale": 1}),
        ("gumbel_r", (-50, 4), {}),
    ],
)
def test_with_no_start_it_does_as_well_as_scipy_from_the_truth(name, truth, held):
    family = getattr(stats, name)
    values = family(*truth).rvs(80, random_state=1)
    limit = np.quantile(values, 0.8)
    values, is_above = np.minimum(values, limit), values > limit
    starts = dict(zip(("loc", "scale"), truth[family.numargs :], strict=False))
    data = stats.CensoredData.right_censored(values, is_above)
    theirs = family(*family.fit(data, *truth[: family.numargs], **starts, **held))
    highest = np.where(is_above, theirs.logsf(values), theirs.logpdf(values)).sum()
    result = ppe.estimate(sample(family, values, np.where(is_above, np.inf, values)), "ml")
    assert highest - 1e-8 <= result.log_likelihood < highest + 1e-3


def test_a_censored_count_includes_both_its_ends():
    problem = sample(stats.poisson, [0, 2, 5], [0, 4, np.inf])
    mass = stats.poisson(3).pmf
    expected = mass(0) * mass([2, 3, 4]).sum() * (1 - mass(range(5)).sum())
    assert problem.log_likelihood({"mu": 3}) == pytest.approx(np.log(expected))


def test_late_entry_leaves_only_the_time_at_risk():
    entry, leaving = np.array([0, 1, 2, 5.0] * 3), np.array([3, 1.5, 6, 9.0] * 3)
    upper = np.where(leaving > 8, np.inf, leaving)
    result = ppe.estimate(sample(stats.expon, leaving, upper, within=(entry, None)), seed=1)
    assert_draws_follow(result, "scale", stats.invgamma(9, scale=(leaving - entry).sum()))


def test_each_value_may_have_its_own_distribution():
    x = np.linspace(0, 1, 30)
    y = np.random.default_rng(1).normal(1 + 5 * x, 0.3)
    result = ppe.estimate(sample(lambda a, b, s: stats.norm(a + b * x, s), y), "ml")
    assert [result.best["b"], result.best["a"]] == pytest.approx(np.polyfit(x, y, 1))


def test_the_default_prior_is_jeffreys():
    assert_draws_follow(
        ppe.estimate(sample(stats.poisson, [0, 1, 0, 2]), seed=1), "mu", stats.gamma(3.5, 0, 1 / 4)
    )
    result = ppe.estimate(sample(stats.binom, [1, 0, 2], fixed={"n": 5}), seed=1)
    assert_draws_follow(result, "p", stats.beta(3.5, 12.5))
    y = np.array([1.0, 2.5, 2.0, 4.0, 3.1])
    result = ppe.estimate(sample(lambda mu, s: stats.Normal(mu=mu, sigma=s), y), seed=1)
    assert_draws_follow(result, "mu", stats.t(5, y.mean(), y.std() / np.sqrt(5)))


def test_loc_is_free_only_where_it_is_stated():
    values = stats.weibull_min(3, 10, 2).rvs(30, random_state=1)
    assert sample(stats.weibull_min, values).names == ("c", "scale")
    for setting in ({"start": {"loc": 9}}, {"bounds": {"loc": (0, 10)}}):
        assert sample(stats.weibull_min, values, **setting).names == ("c", "loc", "scale")
    assert sample(stats.norm, values).names == ("loc", "scale")
    assert sample(stats.genpareto, [0, 1, 2]).names == ("c", "scale")


def test_the_ranges_of_shapes_come_from_scipy():
    """They are in a private method of its families."""
    parameters = sample(stats.nbinom, [1, 4, 9, 2]).parameters
    assert parameters.bounds.tolist() == [[0, 0], [np.inf, 1]]


def test_the_test_of_fit_tells_a_wrong_family():
    values = stats.lognorm(1).rvs(400, random_state=1)
    data = np.minimum(values, 4), np.where(values > 4, np.inf, values)
    assert ppe.estimate(sample(stats.lognorm, *data), "ml").checks["goodness_of_fit"].passed
    with pytest.warns(ppe.CheckWarning, match="does not fit"):
        ppe.estimate(sample(stats.weibull_min, *data), "ml")


@pytest.mark.parametrize(
    ("family", "right", "wrong"),
    [
        (stats.uniform, stats.uniform(0, 8), stats.uniform(5, 3)),
        (stats.pareto, stats.pareto(2.5, scale=3), stats.lognorm(0.5, scale=3)),
    ],
)
def test_the_test_of_fit_sees_past_a_support_that_is_fitted(family, right, wrong):
    def passes(source):
        values = source.rvs(200, random_state=1)
        with pytest.warns(ppe.CheckWarning):  # the best fit is at the end of the support
            return ppe.estimate(sample(family, values), seed=1).checks["goodness_of_fit"].passed

    assert passes(right)
    assert not passes(wrong)


def test_both_ends_of_a_uniform_sample():
    """With a flat loc and 1/scale, the gap below the least value has Lomax's distribution."""
    values = np.random.default_rng(3).uniform(5, 8, 40)
    with pytest.warns(ppe.CheckWarning):
        result = ppe.estimate(sample(stats.uniform, values, start={"loc": 4}), seed=1)
    gaps = values.min() - result.samples[:, 0]
    levels = stats.lomax(len(values) - 1, scale=np.ptp(values)).cdf(gaps)
    assert abs(levels.mean() - 0.5) < 4 * (12 * result.checks["ess_bulk"].value) ** -0.5
    assert len(result.samples) < 50_000


def test_the_survival_curve_is_kaplan_and_meiers():
    """From `survfit` in R's survival."""
    places, shares = turnbull(*FANS, np.full(70, -np.inf), np.full(70, np.inf))
    assert places[[0, 4, -1]].tolist() == [450, 2080, 8750]
    assert shares[[0, 4, -1]] == pytest.approx([0.9857143, 0.8906218, 0.7070378], abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((stats.norm, [1, 2, 3], [1, 1.5, 3]), r"upper\[1\] is 1.5, but it can't be below"),
        ((stats.norm, [1, 2, 3], None, (0, 2.5)), r"values\[2\] is 3, but that is outside within"),
        ((stats.norm, [1, 2, 3], None, (3, 0)), "low end must be below"),
        ((stats.norm, [1, 2, 3], None, 3), r"must be \(low, high\)"),
        ((stats.norm, [1, 2, 3], [1, 2]), r"upper has shape \(2,\)"),
        ((stats.norm, [1, np.nan, 3]), r"values\[1\] is nan"),
        ((stats.norm, [1, np.inf, 3]), "must be finite"),
        ((stats.norm, [2, 2, 2]), "all the same"),
        ((stats.norm, []), "no values"),
        ((stats.weibull_min, [1, 0, 3]), r"values\[1\] is 0, but .* loc = 0"),
        ((stats.poisson, [1, 2.5]), "whole numbers"),
        ((stats.binom, [1, 2, 4]), "n can only be a whole number"),
        ((stats.norm(0, 1), [1, 2]), "no brackets"),
        ((lambda a: a, [1, 2]), "must return a scipy.stats distribution"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ppe.InputError, match=message):
        sample(*arguments)


def large_sample(kind):
    """The family, the arguments, and the log likelihood by SciPy from every value."""
    rng = np.random.default_rng(5)
    life, watch = 100 * rng.weibull(0.6, 40_000), rng.uniform(0, 400, 40_000)
    if kind == "counts":
        counts = rng.negative_binomial(4, 0.3, 40_000)
        return stats.nbinom, (counts,), lambda d: d.logpmf(counts).sum()
    if kind == "truncated":
        seen = life[life > 5]
        return (
            stats.weibull_min,
            (seen, None, (5, None)),
            lambda d: (d.logpdf(seen) - d.logsf(5)).sum(),
        )
    if kind == "corner":
        values = rng.laplace(3, 2, 8000)
        return stats.laplace, (values,), lambda d: d.logpdf(values).sum()
    failed = life < watch
    if kind == "right":
        return (
            stats.weibull_min,
            (np.fmin(life, watch), np.where(failed, life, np.inf)),
            lambda d: d.logpdf(life[failed]).sum() + d.logsf(watch[~failed]).sum(),
        )
    return (
        stats.weibull_min,
        (np.where(failed, -np.inf, watch), np.where(failed, watch, np.inf)),
        lambda d: d.logcdf(watch[failed]).sum() + d.logsf(watch[~failed]).sum(),
    )


@pytest.mark.parametrize("kind", ["counts", "truncated", "corner", "right", "inspected once"])
def test_a_large_sample_has_the_likelihood_of_all_its_values(kind):
    family, arguments, exact = large_sample(kind)
    problem = ppe.Problem.from_distribution(family, *arguments)
    result = ppe.estimate(problem, "ml")
    assert result.dof == len(arguments[0]) - 2 and len(result.residuals) == len(arguments[0])
    assert result.checks["goodness_of_fit"].passed
    for shift in (0, -3, 3):
        values = {name: result.best[name] + shift * result.std[name] for name in result.names}
        assert problem.log_likelihood(values) == pytest.approx(exact(family(**values)), abs=1e-3)


def test_a_large_samples_posterior_and_its_terms():
    values = np.random.default_rng(6).exponential(5, 3500)
    result = ppe.estimate(ppe.Problem.from_distribution(stats.expon, values), seed=1, draws=1000)
    exact = stats.invgamma(len(values), scale=values.sum())
    assert result.mean["scale"] == pytest.approx(exact.mean(), abs=4 * exact.std() / np.sqrt(500))
    data = result.to_arviz(log_likelihood=True)
    first = stats.expon.logpdf(values, scale=float(data.posterior["scale"][0, 0]))
    assert data.log_likelihood["y"][0, 0].to_numpy() == pytest.approx(first)


def test_a_corner_at_the_maximum_has_fishers_uncertainty():
    values = np.random.default_rng(3).laplace(3, 1, 21)
    with pytest.warns(ppe.CheckWarning, match="corner"):
        result = ppe.estimate(sample(stats.laplace, values), "ml")
    assert result.std["loc"] == pytest.approx(result.best["scale"] / np.sqrt(21), rel=0.05)


def test_a_large_sample_shows_a_slightly_wrong_family():
    values = np.random.default_rng(7).standard_t(30, 40_000)
    with pytest.warns(ppe.CheckWarning):
        assert not ppe.estimate(sample(stats.norm, values), "ml").checks["goodness_of_fit"].passed
