"""`auto`, `imh` and `smc` against quadrature and closed forms. PPE_SEEDS=20 runs more seeds."""

import os

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Independent
from tests import cases
from tests.cases import POSTERIORS, X, assert_draws_match, assert_mean, assert_meets_the_rule, line
from tests.reference import NIST

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
SEEDS = range(int(os.environ.get("PPE_SEEDS", "2")))
SAMPLERS = ["imh", "smc"]
METHODS = ["auto", *SAMPLERS]


def by_quadrature(log_density, **grids):
    """Each parameter's mean, u and 95% limits from a density on a grid, as in POSTERIORS."""
    with np.errstate(all="ignore"):
        logs = log_density(*np.meshgrid(*grids.values(), indexing="ij", sparse=True))
    density, expected = np.nan_to_num(np.exp(logs - np.nanmax(logs))), {}
    for axis, (name, grid) in enumerate(grids.items()):
        marginal = np.moveaxis(density, axis, 0).reshape(len(grid), -1).sum(axis=1)
        marginal /= marginal.sum()
        mean = marginal @ grid
        ends = {p: np.interp(p, np.cumsum(marginal) - marginal / 2, grid) for p in (0.025, 0.975)}
        expected[name] = (mean, np.sqrt(marginal @ (grid - mean) ** 2), ends)
    return expected


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", POSTERIORS)
def test_known_posteriors(name, method, seed):
    make, expected = POSTERIORS[name]
    result = ppe.estimate(make(), method, seed=seed)
    assert result.samples.shape == (4000, len(result.names))
    assert_draws_match(result, expected)
    if result.chains is not None:
        assert_meets_the_rule(result)
    if method == "auto":
        assert result.linear_holds == (name in ("julia flat", "julia wide", "sine"))
        assert result.method == ("linear" if result.linear_holds else "imh")


@pytest.mark.parametrize("proposal", ["linear", "quadratic"])
def test_gaussian_proposals(proposal):
    make, expected = POSTERIORS["julia wide"]
    assert_draws_match(ppe.estimate(make(), "imh", proposal=proposal, seed=0), expected)
    noisy = ppe.Problem(line, X, 1 + 2 * X + np.cos(3 * X))
    result = ppe.estimate(noisy, "imh", proposal=proposal, seed=0)
    assert result.checks["acceptance"].value > 0.999  # the proposal is the posterior


def test_a_proposal_that_misses_the_tail_does_not_converge():
    with pytest.raises(ppe.ConvergenceError, match="budget") as caught:
        ppe.estimate(cases.forbes("II"), "imh", proposal="linear", seed=0, max_evaluations=50_000)
    assert not caught.value.result.checks["r_hat"].passed


@pytest.mark.parametrize("method", METHODS)
def test_draws_respect_a_hard_edge(method):
    result = ppe.estimate(cases.half_normal_noise(), method, seed=0)
    assert result.all_draws.max() <= 5.02
    assert result.best["c"] == pytest.approx(5.02, abs=1e-5)


def test_many_points_with_uniform_noise():
    rng = np.random.default_rng(0)
    x = np.linspace(-1, 1, 300)
    y = 1 + 2 * x + rng.uniform(-0.5, 0.5, len(x))

    def log_density(a, b):
        return np.log((np.abs(y - a[..., None] - b[..., None] * x) <= 0.5).all(axis=-1) * 1.0)

    expected = by_quadrature(
        log_density, a=np.linspace(0.98, 1.02, 301), b=np.linspace(1.96, 2.04, 301)
    )
    problem = ppe.Problem(line, x, y, noise=Independent(st.uniform(-0.5, 1)))
    assert_draws_match(ppe.estimate(problem, seed=0), expected)


def test_data_that_the_noise_cannot_explain():
    problem = ppe.Problem(cases.constant, X[:2], [0, 5], noise=Independent(st.uniform(-0.5, 1)))
    with pytest.raises(ppe.InputError, match="inside the limits"):
        ppe.estimate(problem)


@pytest.mark.parametrize("noise", [st.cauchy(0, 0.3), st.laplace(0, 0.3), st.t(3, 0, 0.3)])
def test_heavy_tailed_noise_with_an_outlier(noise):
    y = 1 + 2 * X + 0.3 * np.cos(3 * X) + 30 * (X == 7)
    expected = by_quadrature(
        lambda a, b: noise.logpdf(y - a[..., None] - b[..., None] * X).sum(axis=-1),
        a=np.linspace(-2, 4, 500),
        b=np.linspace(1.4, 2.6, 500),
    )
    assert_draws_match(
        ppe.estimate(ppe.Problem(line, X, y, noise=Independent(noise)), seed=0), expected
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", METHODS)
def test_modes_under_a_proper_prior_are_weighed(method, seed):
    result = ppe.estimate(
        cases.square(prior={"a": st.norm(1, 2)}, start={"a": 1}), method, seed=seed
    )
    assert_mean(result.chains[..., 0] > 0, 0.7308)
    assert result.checks["modes"].value == 2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("bounds", [None, {"a": (-5, 5)}])
@pytest.mark.parametrize("start", [1, -1])
@pytest.mark.parametrize("method", METHODS)
def test_a_twin_is_named_and_left_out(method, start, bounds, seed):
    result = ppe.estimate(cases.square(start={"a": start}, bounds=bounds), method, seed=seed)
    assert (result.samples * start > 1.5).all()
    assert f"a={-2 * start}" in result.checks["twins"].message


@pytest.mark.parametrize("reading", [0.5, 0.05])
def test_twins_that_overlap_are_folded(reading):
    problem = ppe.Problem(
        lambda x, a: a**2, [0], [reading], noise=Gaussian(0.2), default_prior="flat"
    )
    expected = by_quadrature(
        lambda a: -0.5 * ((a**2 - reading) / 0.2) ** 2, a=np.linspace(0.00025, 1.99975, 4000)
    )
    assert_draws_match(ppe.estimate(problem, seed=0), expected)


@pytest.mark.parametrize("method", METHODS)
def test_an_improper_posterior_is_refused(method):
    with pytest.raises(
        ppe.IdentifiabilityError, match=r"k has no upper limit.*bound or a prior"
    ) as caught:
        ppe.estimate(cases.bod(default_prior="flat"), method)
    assert "k" in caught.value.parameters
    assert caught.value.result.best["A"] == pytest.approx(19.14258)


def test_a_bound_that_sets_the_answer_is_reported():
    with pytest.warns(ppe.CheckWarning, match="k <= 6"):
        ppe.estimate(cases.bounded_bod(), seed=0)


SMALL_X = np.array([0.25, 0.5, 1, 1.5, 2, 3, 5, 8])


def saturation_marginal(y):
    """The log density of k with A and sigma integrated out, which is exact since A is linear."""

    def log_density(k):
        shape = -np.expm1(-k[:, None] * SMALL_X)
        norm = (shape**2).sum(axis=1)
        return -0.5 * np.log(norm) - 3.5 * np.log(y @ y - (shape @ y) ** 2 / norm)

    return log_density


@pytest.mark.parametrize("method", SAMPLERS)
def test_a_low_plateau_is_cut_off_at_twice_its_level(method):
    y = cases.saturation(SMALL_X, 1, 1) + 0.07 * np.cos(5 * np.arange(8))
    grid = np.linspace(0.3, 60, 60_000)
    density = np.exp(saturation_marginal(y)(grid))
    level = density[-1] / density.max()
    result = ppe.estimate(
        ppe.Problem(cases.saturation, SMALL_X, y, default_prior="flat"),
        method,
        seed=0,
        draws=20_000,
    )
    assert 1e-6 < level < 1e-3
    assert result.checks["level"].value >= 0.9 * level
    cut = grid[density > 2 * density[-1]][-1]
    assert result.all_draws[:, 1].max() < 1.1 * cut
    expected = by_quadrature(saturation_marginal(y), k=np.linspace(0.1, cut, 20_000))
    assert_draws_match(result, expected)


@pytest.mark.parametrize("method", SAMPLERS)
def test_a_distant_bound_is_honoured_with_all_the_plateau_before_it(method):
    y = cases.saturation(SMALL_X, 1, 1) + 0.07 * np.cos(5 * np.arange(8))
    problem = ppe.Problem(
        cases.saturation, SMALL_X, y, bounds={"k": (0.1, 10_000)}, default_prior="flat"
    )
    expected = by_quadrature(saturation_marginal(y), k=np.linspace(0.1, 10_000, 500_000))
    assert_draws_match(ppe.estimate(problem, method, seed=0), expected)


@pytest.mark.parametrize("model", [cases.michaelis_menten, cases.saturation])
def test_everyday_small_data_get_an_answer(model):
    rng, repeats, refused = np.random.default_rng(0), 20 * len(SEEDS), 0
    for seed in range(repeats):
        y = model(SMALL_X, 1, 1) + 0.05 * rng.normal(size=8)
        try:
            ppe.estimate(ppe.Problem(model, SMALL_X, y), seed=seed)
        except ppe.IdentifiabilityError:
            refused += 1
    assert refused <= 0.03 * repeats


@pytest.mark.parametrize("seed", SEEDS)
def test_a_slow_model_is_confirmed_in_a_few_hundred_calls(seed):
    calls = []

    def counted(t, y0, k):
        calls.append(1)
        return cases.decay_by_ode(t, y0, k)

    result = ppe.estimate(cases.ode(counted), seed=seed)
    assert result.linear_holds
    assert result.std == pytest.approx({"y0": 0.0781, "k": 0.0058}, abs=5e-5)
    assert len(calls) < 700


@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_broadcasts_wrongly(method):
    def shares(x, k):
        return np.exp(-k * x) / np.sum(np.exp(-k * x))

    result = ppe.estimate(
        ppe.Problem(shares, X, shares(X, 0.3), noise=Gaussian(0.005)), method, seed=0
    )
    assert_draws_match(result, {"k": (0.30005, 0.006365, {})})


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize("points", [3, 4, 6, 10])
def test_an_estimated_level_gives_students_t(points, method):
    problem = ppe.Problem(line, X[:points], 1 + 2 * X[:points] + np.cos(3 * X[:points]))
    result, exact = ppe.estimate(problem, method, seed=0), ppe.estimate(problem, "linear")
    for j, (low, high) in enumerate(exact.interval().values()):
        assert_mean(result.chains[..., j] < low, 0.025)
        assert_mean(result.chains[..., j] > high, 0.025)
    assert np.isinf(list(result.std.values())).tolist() == [points <= 4] * 3


@pytest.mark.parametrize("method", METHODS)
def test_proper_priors_stand_in_for_missing_data(method):
    prior = {"c": st.norm(0, 2), "noise.sigma": st.lognorm(0.7)}
    expected = by_quadrature(
        lambda c, s: (
            st.norm(c, s).logpdf(1.5) + prior["c"].logpdf(c) + prior["noise.sigma"].logpdf(s)
        ),
        **{"c": np.linspace(-10, 10, 1500), "noise.sigma": np.linspace(0.01, 25, 2500)},
    )
    result = ppe.estimate(ppe.Problem(cases.constant, [0], [1.5], prior=prior), method, seed=0)
    assert_draws_match(result, expected)


@pytest.mark.parametrize("method", METHODS)
def test_proper_priors_make_a_product_identifiable(method):
    prior, y = st.Normal(mu=1, sigma=1), 2 * X
    problem = ppe.Problem(
        lambda x, a, b, unused: a * b * x, X, y,
        noise=Gaussian(2), prior={"a": prior, "b": prior, "unused": st.expon()},
    )  # fmt: skip
    grid = np.linspace(-5, 6, 1500)
    expected = by_quadrature(
        lambda a, b: -((a * b - 2) ** 2) * (X @ X) / 8 + prior.logpdf(a) + prior.logpdf(b),
        a=grid,
        b=grid,
    )
    assert_draws_match(ppe.estimate(problem, method, seed=0), expected | {"unused": (1, 1, {})})


def test_two_groups_that_share_a_mean():
    first, second = np.array([1.0, 1.3, 0.8, 1.1, 0.7]), np.array([2.0, 0.1, 3.5, 1.9, 2.8, 1.2])
    noise = Gaussian(groups=[0] * 5 + [1] * 6)
    expected = by_quadrature(
        lambda c: sum(
            -len(y) / 2 * np.log(((y - c[:, None]) ** 2).sum(axis=1)) for y in (first, second)
        ),
        c=np.linspace(-10, 12, 20_000),
    )
    result = ppe.estimate(ppe.Problem(cases.constant, None, [*first, *second], noise=noise), seed=0)
    assert_draws_match(result, expected)


@pytest.mark.parametrize("method", METHODS)
def test_two_thin_curved_ridges_at_once(method):
    def bananas(x, a, b, c, d):
        return np.stack(np.broadcast_arrays(a, 100 * (b - a**2), c, 100 * (d - c**2)), axis=-1)

    problem = ppe.Problem(bananas, None, np.zeros(4), noise=Gaussian(1), default_prior="flat")
    normal, square = (0, 1, {0.025: -1.96}), (1, np.sqrt(2 + 1e-4), {0.95: 3.8415})
    expected = {"a": normal, "b": square, "c": normal, "d": square}
    if method != "imh":
        assert_draws_match(ppe.estimate(problem, method, seed=0), expected)
    else:  # an independence sampler can follow only one ridge at a time, and must say so
        with pytest.raises(ppe.ConvergenceError):
            ppe.estimate(problem, method, seed=0, max_evaluations=200_000)


def test_fifty_skewed_parameters():
    counts = 3.0 + np.arange(50) % 7
    keywords = {
        "noise": ppe.noise.Poisson(),
        "start": {"rate": np.ones(50)},
        "bounds": {"rate": (0, None)},
    }
    result = ppe.estimate(ppe.Problem(lambda x, rate: rate, None, counts, **keywords), seed=0)
    assert_draws_match(
        result, {f"rate[{i}]": (n + 0.5, np.sqrt(n + 0.5), {}) for i, n in enumerate(counts)}
    )


def test_rat43_converges_inside_wide_bounds():
    case = NIST["Rat43"]
    ends = zip(case.values - 30 * case.std, case.values + 30 * case.std, strict=True)
    keywords = {"noise": Gaussian(case.sigma), "bounds": dict(zip(case.names, ends, strict=True))}
    problem = ppe.Problem(case.model, case.x, case.y, start=case.starts[1], **keywords)
    assert_meets_the_rule(ppe.estimate(problem, seed=0))


def test_auto_says_what_it_did_and_why():
    text = " ".join(ppe.estimate(cases.forbes("II"), seed=0).explain().split())
    assert "does not hold, so the posterior was sampled" in text
    assert "lower end of the 95% interval of alpha is off by 6." in text
    assert "Chi-squared" in text


@pytest.mark.parametrize("method", METHODS)
def test_the_seed_alone_decides(method):
    first = ppe.estimate(cases.forbes("I"), method, draws=501)
    again, other = (
        ppe.estimate(cases.forbes("I"), method, draws=501, seed=first.seed + i) for i in (0, 1)
    )
    assert first.samples.shape == (501, 1)
    assert np.array_equal(first.samples, again.samples)
    assert not np.array_equal(first.samples, other.samples)


@pytest.mark.parametrize("reading", [0, 0.25, 0.5])
@pytest.mark.parametrize(
    "prior", [st.gamma(0.5), st.beta(0.5, 0.5), st.loguniform(1e-9, 1e3), st.cauchy(0, 0.01)]
)
def test_priors_with_a_spike(prior, reading):
    grid = prior.ppf((np.arange(400_000) + 0.5) / 400_000)
    weights = st.norm(reading, 0.1).pdf(grid)
    mean = np.average(grid, weights=weights)
    problem = ppe.Problem(cases.constant, None, [reading], noise=Gaussian(0.1), prior={"c": prior})
    chains = ppe.estimate(problem, "imh", seed=0).chains[..., 0]
    assert_mean(chains, mean)
    assert_mean(chains < mean, np.average(grid < mean, weights=weights))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("shape", "slope"), [(0.5, 0.12), (0.1, 0.15), (0.02, 0.26)])
def test_a_slope_has_the_right_mass_inside_its_priors_spike(shape, slope, method):
    x, prior = np.linspace(0, 1, 20), st.gamma(shape)
    slopes = prior.ppf((np.arange(400_000) + 0.5) / 400_000)
    weights = st.norm(slope, 0.1 / np.linalg.norm(x - x.mean())).pdf(slopes)
    problem = ppe.Problem(line, x, 1 + slope * x, noise=Gaussian(0.1), prior={"b": prior})
    chains = ppe.estimate(problem, method, seed=1).chains
    assert_mean(chains[..., 0], 1 + x.mean() * (slope - np.average(slopes, weights=weights)))
    for edge in prior.ppf([0.1, 0.5]):
        assert_mean(chains[..., 1] < edge, np.average(slopes < edge, weights=weights))


def test_a_background_has_the_right_mass_inside_its_priors_spike():
    x, prior = np.linspace(0, 4, 15), st.gamma(0.05)
    y = 2 * np.exp(-x) + 0.15
    c = prior.ppf((np.arange(600) + 0.5) / 600)
    a, shapes = np.linspace(1.5, 2.7, 60)[:, None], np.exp(-np.outer(np.linspace(0.5, 1.9, 60), x))
    moments = shapes**2 @ x[:, None] ** np.arange(3)
    jeffreys = a * np.sqrt(moments[:, 0] * moments[:, 2] - moments[:, 1] ** 2)
    squares = ((a[..., None] * shapes + c[:, None, None, None] - y) ** 2).sum(axis=-1)
    weights = (np.exp(-squares / 2 / 0.1**2) * jeffreys).sum(axis=(1, 2))
    model = ppe.formula("a*exp(-k*x) + c")
    result = ppe.estimate(ppe.Problem(model, x, y, noise=Gaussian(0.1), prior={"c": prior}), seed=1)
    for edge in prior.ppf([0.1, 0.5]):
        assert_mean(result.chains[..., 2] < edge, np.average(c < edge, weights=weights))


def test_vague_gamma_priors_on_a_decay_of_unknown_noise():
    x, prior = np.linspace(0.2, 5, 14), {"a": st.gamma(0.1, 0, 100), "k": st.gamma(0.05, 0, 20)}
    y = np.random.default_rng(22).normal(3 * np.exp(-0.6 * x), 0.4)
    a, k = (one.ppf((np.arange(1500) + 0.5) / 1500) for one in prior.values())
    squares = sum((y[i] - a[:, None] * np.exp(-k * x[i])) ** 2 for i in range(14))
    result = ppe.estimate(ppe.Problem(ppe.formula("a*exp(-k*x)"), x, y, prior=prior), seed=1)
    expected = np.average(k < 1e-3, weights=(squares**-7).sum(axis=0))
    assert_mean(result.chains[..., 1] < 1e-3, expected)


@pytest.mark.parametrize("seed", [1, 2])
def test_laplace_noise_of_unknown_width(seed):
    x, model = np.linspace(0, 5, 17), ppe.formula("a*exp(-k*x)")
    y = 3 * np.exp(-x) + np.random.default_rng(seed).laplace(0, 0.1, 17)
    noise = ppe.noise.Custom(lambda mu, b: st.laplace(mu, b), {"b": 0.1})
    prior = {"a": st.uniform(2, 2), "k": st.uniform(0.4, 1.6), "noise.b": st.loguniform(1e-3, 10)}
    problem = ppe.Problem(model, x, y, noise=noise, prior=prior)
    expected = by_quadrature(
        lambda a, k: -17 * np.log(sum(abs(y[i] - a * np.exp(-k * x[i])) for i in range(17))),
        a=np.linspace(2, 4, 800),
        k=np.linspace(0.4, 2, 800),
    )
    assert_draws_match(ppe.estimate(problem, seed=1), expected)
    # Fisher's information is 1/b^2 for each value. Those on the corner get somewhat more.
    result = ppe.estimate(problem, "ml")
    a, k, b = result.best.values()
    slopes = np.exp(-k * x) * [x**0, -a * x]
    fisher = b * np.sqrt(np.linalg.inv(slopes @ slopes.T).diagonal())
    assert [result.std["a"], result.std["k"]] == pytest.approx(fisher, rel=0.2)


@pytest.mark.parametrize("bounds", [None, {"c": (0, None)}])
def test_no_counts_at_all(bounds):
    problem = ppe.Problem(
        cases.constant, X, 0 * X, noise=ppe.noise.Poisson(), bounds=bounds, default_prior="flat"
    )
    assert_draws_match(ppe.estimate(problem, seed=0), {"c": (0.1, 0.1, {0.95: 0.29957})})


def test_a_phase_under_a_wide_prior_has_all_its_modes():
    x = np.linspace(0, 6, 20)
    keywords = {"noise": Gaussian(0.1), "prior": {"phase": st.norm(0, 8)}}
    problem = ppe.Problem(lambda x, phase: np.sin(x + phase), x, np.sin(x + 1), **keywords)
    expected = by_quadrature(
        lambda p: -50 * ((np.sin(x + p[:, None]) - np.sin(x + 1)) ** 2).sum(axis=1) - p**2 / 128,
        phase=np.linspace(-50, 50, 40_000),
    )
    assert_draws_match(ppe.estimate(problem, seed=0), {"phase": (*expected["phase"][:2], {})})


def test_a_rate_that_may_not_go_below_zero():
    counts = np.array([0, 0, 1, 0, 3, 2, 6, 4, 5, 9])

    def log_density(a, b):
        rate = a[..., None] + b[..., None] * X
        return (counts * np.log(rate) - rate).sum(axis=-1)

    expected = by_quadrature(
        log_density, a=np.arange(0.002, 5, 0.004), b=np.linspace(-0.2, 1.6, 300)
    )
    problem = ppe.Problem(line, X, counts, noise=ppe.noise.Poisson(), default_prior="flat")
    assert_draws_match(ppe.estimate(problem, seed=0), expected)


def test_rivals_are_found_for_a_model_that_cannot_be_batched():
    keywords = {"noise": Gaussian(0.2), "prior": {"a": st.norm(1, 2)}, "start": {"a": 1}}
    result = ppe.estimate(ppe.Problem(lambda x, a: float(a) ** 2, None, [4], **keywords), seed=0)
    assert_mean(result.chains[..., 0] > 0, 0.7308)


def test_independent_choices_multiply_into_many_modes():
    keywords = {"noise": Gaussian(0.2), "prior": {"p": st.norm(1, 2)}, "start": [1] * 5}
    result = ppe.estimate(ppe.Problem(lambda x, p: p * p, None, [4] * 5, **keywords), seed=0)
    assert result.checks["modes"].value == 32
    for j in range(5):
        assert_mean(result.chains[..., j] > 0, 0.7308)


def test_more_modes_than_can_be_weighed_are_refused():
    keywords = {"noise": Gaussian(0.2), "prior": {"p": st.norm(0.05, 2)}, "start": [1] * 8}
    with pytest.raises(ppe.UnsupportedError, match="more than 100 modes"):
        ppe.estimate(ppe.Problem(lambda x, p: p * p, None, [4] * 8, **keywords))


def test_a_narrow_rival_in_a_wide_range():
    def peak(x, m):
        return np.exp(-0.5 * ((x - m) / 0.3) ** 2)

    x, keywords = np.arange(2000) / 2, {"noise": Gaussian(0.2), "bounds": {"m": (0, 1000)}}
    problem = ppe.Problem(peak, x, peak(x, 200) + peak(x, 800), start=[200], **keywords)
    assert_mean(ppe.estimate(problem, seed=0).chains[..., 0] > 500, 0.5)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_with_rounded_output(method):
    problem = ppe.Problem(lambda x, a, b: np.round(a + b * x, 3), X, 1 + 2 * X, noise=Gaussian(0.5))
    result = ppe.estimate(problem, method, seed=0)
    assert_draws_match(result, {"a": (1, 0.29388, {}), "b": (2, 0.05505, {})})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("limit", [{"bounds": {"c": (0, 99)}}, {"prior": {"c": st.uniform(0, 99)}}])
def test_a_change_point(limit, seed):
    x = np.arange(100.0)
    y = (x > 49.5) + 0.5 * np.random.default_rng(seed).normal(size=100)
    squares = np.array([y[:k].var() * k + y[k:].var() * (100 - k) for k in range(1, 100)])
    weights = np.exp(-2 * (squares - squares.min())) / np.sqrt(x[1:] * (100 - x[1:]))
    problem = ppe.Problem(
        lambda x, a, h, c: a + h * (x > c), x, y, noise=Gaussian(0.5), **limit, default_prior="flat"
    )
    assert_mean(
        ppe.estimate(problem, seed=0).chains[..., 2], np.average(x[1:] - 0.5, weights=weights)
    )


def test_a_periodic_prior_covers_one_period():
    x, prior = np.linspace(0, 6, 20), st.vonmises(2, loc=2)
    keywords = {"noise": Gaussian(0.5), "prior": {"phase": prior}}
    problem = ppe.Problem(lambda x, phase: np.sin(x + phase), x, np.sin(x + 4), **keywords)
    expected = by_quadrature(
        lambda p: (
            -2 * ((np.sin(x + p[:, None]) - np.sin(x + 4)) ** 2).sum(axis=1) + prior.logpdf(p)
        ),
        phase=np.linspace(2 - np.pi, 2 + np.pi, 5000),
    )
    assert_draws_match(ppe.estimate(problem, "imh", seed=0), expected)


def test_a_spike_too_sharp_for_floating_point_is_refused_only_where_it_matters():
    def problem(reading):
        prior = {"c": st.gamma(0.001, scale=1000)}
        return ppe.Problem(cases.constant, None, [reading], noise=Gaussian(0.1), prior=prior)

    with pytest.raises(ppe.UnsupportedError, match="floating point"):
        ppe.estimate(problem(0.4))
    assert ppe.estimate(problem(5), seed=0).mean["c"] == pytest.approx(4.998, abs=0.01)
