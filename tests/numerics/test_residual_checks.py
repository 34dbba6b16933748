"""The residual tests against outside values, and what the check says of right and wrong models."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.optimise import residual_statistics as statistics
from tests.benchmarks.residual_checks import (
    DECAY,
    KNOWN,
    RIGHT,
    WRONG,
    causes,
    decay,
    drift,
    line,
    on_decay,
)

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
X = np.linspace(0, 10, 40)


def of_a_line(x, y):
    fitted = np.linalg.qr(np.vander(x, 2))[0].T
    z = y - fitted @ y @ fitted
    return statistics.Residuals(z, fitted, len(x) - 2, z @ z)


def squares(x, y, degree):
    return ((y - np.polyval(np.polyfit(x, y, degree), x)) ** 2).sum()


def check_of(problem, method="linear"):
    return ppe.estimate(problem, method, seed=1).checks.get("residuals")


def test_lack_of_fit_is_the_f_test():
    x = np.repeat(np.arange(6.0), 3)
    y = np.random.default_rng(1).normal(x + 0.2 * x**2)
    pure = 3 * y.reshape(6, 3).var(axis=1).sum()
    expected = stats.f.sf((squares(x, y, 1) - pure) / 4 / (pure / 12), 4, 12)
    is_first = np.arange(18) % 3 == 0
    assert statistics.lack_of_fit(of_a_line(x, y), is_first).p == pytest.approx(expected)


def test_a_bend_is_judged_by_the_f_test_of_a_quadratic():
    y = np.random.default_rng(1).normal(0.1 * X**2)
    expected = stats.f.sf((squares(X, y, 1) / squares(X, y, 2) - 1) * 37, 1, 37)
    assert statistics.pattern(of_a_line(X, y)).p == pytest.approx(2.6 * expected, rel=1e-4)


def test_an_outlier_is_judged_by_a_fit_without_it():
    y = np.random.default_rng(1).normal(X) + 7 * (X == 0)
    t = np.sqrt((squares(X, y, 1) / squares(X[1:], y[1:], 1) - 1) * 37)
    evidence, rows = statistics.outliers(of_a_line(X, y), stated=False)
    assert rows.tolist() == [0]
    assert evidence.size == pytest.approx(t, rel=1e-5)
    assert evidence.p == pytest.approx(40 * 2 * stats.t.sf(t, 37), rel=1e-4)


def test_unequal_spread_is_bartletts_test():
    rng = np.random.default_rng(1)
    samples = [rng.normal(0, sigma, count) for sigma, count in ((1, 8), (2, 15), (3, 10))]
    dofs, totals = np.transpose([(len(z) - 1, len(z) * z.var()) for z in samples])
    assert statistics.unequal_spread(dofs, totals).p == pytest.approx(
        stats.bartlett(*samples).pvalue
    )


@pytest.mark.parametrize("x", [np.arange(8.0), np.append(np.arange(11.0), 300), X])
def test_each_test_holds_its_level_whatever_the_leverage(x):
    tails = []
    for y in np.random.default_rng(1).standard_normal((1500, len(x))):
        residuals = of_a_line(x, y)
        found = (
            statistics.pattern(residuals),
            statistics.serial_correlation(residuals),
            statistics.spread(residuals, x),
            statistics.outliers(residuals, stated=False)[0],
        )
        tails.append([evidence.p for evidence in found])
    rates = np.mean(np.less(tails, 0.05), axis=0)
    assert ((rates > 0.02) & (rates < 0.065)).all()


def test_right_models_of_every_kind_seldom_fail():
    named = [causes(make, 8, seed) for seed, make in enumerate(RIGHT.values())]
    refused = sum(one.pop("refused", 0) for one in named)
    assert refused <= 16
    assert sum(one.total() for one in named) <= 0.03 * (8 * len(RIGHT) - refused)
    assert max(one.total() for one in named) <= 2


@pytest.mark.parametrize(
    ("fault", "noise"),
    [
        ("AR(1), 0.9", ppe.noise.AR1()),
        ("proportional, 100", ppe.noise.Proportional()),
        ("three 10 sigma out of 30", ppe.noise.StudentT()),
    ],
)
def test_the_remedy_that_is_named_cures_the_fault(fault, noise):
    problem = WRONG[fault][0](np.random.default_rng(1))
    assert f"ppe.noise.{type(noise).__name__}()" in check_of(problem).message
    data = problem.datasets[0]
    start = dict(zip(problem.parameters.names, problem.parameters.start, strict=True))
    cured = ppe.Problem(data.model, data.x, data.observations.values, start=start, noise=noise)
    assert check_of(cured, "ml").passed
    assert check_of(cured, "auto").passed


def test_a_stray_count_is_named_and_the_verdict_repeats():
    y = np.random.default_rng(1).poisson(0.5 + 0.1 * X)
    y[7] = 9
    problem = ppe.Problem(line, X, y, start=[1, 0.1], noise=ppe.noise.Poisson())
    assert check_of(problem).message.startswith("y[7] is an outlier")
    assert check_of(problem) == check_of(problem)


def test_a_fit_that_presses_on_the_edges_of_its_noise_has_no_outliers():
    y = 1 + 2 * X + np.random.default_rng(1).uniform(-1, 1, 40)
    problem = ppe.Problem(line, X, y, noise=ppe.noise.Independent(stats.uniform(-1, 2)))
    assert check_of(problem).passed
    assert check_of(problem, "auto").passed


def test_counts_without_noise_raise_no_alarm():
    y = np.round(decay(X, 500, 0.8, 0.3))
    problem = ppe.Problem(decay, X, y, start=[400, 1, 1], noise=ppe.noise.Poisson())
    assert check_of(problem).passed


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_is_named_for_what_it_is(name):
    make, cause = WRONG[name]
    assert causes(make, 20)[cause] >= 15


@pytest.mark.parametrize("method", ["linear", "quadratic", "auto", "forward"])
def test_every_kind_of_method_names_the_remedy(method):
    rng = np.random.default_rng(1)
    assert "ppe.noise.AR1()" in check_of(on_decay(rng, 100, drift(rng, 100, 0.7)), method).message


def test_drift_along_an_unsorted_x_names_a_process():
    rng = np.random.default_rng(1)
    order = rng.permutation(200)
    problem = on_decay(rng, 200, drift(rng, 200, 0.6)[order], np.linspace(0, 10, 200)[order])
    assert 'ppe.noise.GaussianProcess("exponential")' in check_of(problem).message


def test_an_outlier_is_named_by_its_place_in_y():
    def pair(x, a, b):
        return np.stack([a + b * x, a - b * x], axis=-1)

    rng = np.random.default_rng(1)
    y = np.ma.array(rng.normal(pair(X, 1, 2)))
    y[3, 0], y[5] = np.ma.masked, np.ma.masked
    y[20, 1] += 12
    problem = ppe.Problem(pair, X, y)
    assert check_of(problem).message.startswith("y[20, 1] is an outlier")
    both = ppe.Problem.joint([ppe.Problem(line, X, rng.normal(1 + 2 * X)), problem])
    assert check_of(both).message.startswith("In data set 1, y[20, 1] is an outlier")


def test_data_sets_that_disagree_on_a_shared_parameter_fail():
    rng = np.random.default_rng(1)
    parts = [
        ppe.Problem(line, X, rng.normal(a + 2 * X), noise=ppe.noise.Gaussian(1)) for a in (0, 2)
    ]
    assert "follow a pattern" in check_of(ppe.Problem.joint(parts)).message


@pytest.mark.parametrize("shuffled", [False, True])
def test_long_data_pass_and_show_their_faults(shuffled):
    rng, count = np.random.default_rng(1), 200_000
    x = 10 * rng.random(count) if shuffled else np.linspace(0, 10, count)
    errors = rng.standard_normal(count)
    assert check_of(on_decay(rng, count, errors, x)).passed
    assert "pattern" in check_of(on_decay(rng, count, errors + 0.2 * np.sin(3 * x), x)).message
    errors[123_457] = 7
    assert check_of(on_decay(rng, count, errors, x)).message.startswith("y[123457] is an outlier")


@pytest.mark.parametrize("noise", [None, KNOWN])
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_noise_free_data_raise_no_alarm(noise, precision):
    y = decay(X, **DECAY).astype(precision)
    assert check_of(ppe.Problem(decay, X, y, start=[4, 0.5, 1], noise=noise)) is None


def test_a_pattern_far_below_the_stated_noise_passes():
    assert check_of(on_decay(None, 40, 0.1 * np.sin(2 * X), noise=KNOWN)).passed


def test_the_verdict_does_not_depend_on_units():
    y = np.random.default_rng(3).normal(1 + 2 * X + 0.03 * X**2)
    plain = check_of(ppe.Problem(line, X, y))
    scaled = check_of(ppe.Problem(line, 1e6 * X, 1e-9 * y))
    assert plain.value < 1
    assert scaled.value == pytest.approx(plain.value, rel=1e-4)


def test_replicates_with_an_uncertain_x_raise_no_alarm():
    x, rng = np.repeat(np.arange(5.0), 8), np.random.default_rng(1)
    stated = {"noise": ppe.noise.Gaussian(0.1), "x_noise": ppe.noise.Gaussian(0.01)}
    problems = [ppe.Problem(line, x, rng.normal(1 + 2 * x, 0.1), **stated) for _ in range(10)]
    assert sum(check_of(problem).passed for problem in problems) >= 9


@pytest.mark.parametrize(("width", "background"), [(0.2, 2), (0.6, 0.1), (1.5, 20)])
def test_whole_numbers_whose_scatter_grows_are_told_poisson(width, background):
    def peak(x, a, centre, width, c):
        return a * np.exp(-0.5 * ((x - centre) / width) ** 2) + c

    x, rng, truth = np.linspace(0, 10, 200), np.random.default_rng(1), [500, 5, width, background]
    for _ in range(5):
        problem = ppe.Problem(peak, x, rng.poisson(peak(x, *truth)), start=truth)
        assert "use ppe.noise.Poisson()" in check_of(problem).message


def test_advice_that_the_data_would_refuse_is_not_given():
    x, rng = np.linspace(0, 1, 200), np.random.default_rng(1)
    y = (5 * x * rng.normal(1, 0.1, 200)).round(2)
    assert "Proportional(floor=None)" in check_of(ppe.Problem(line, x, y)).message
    uncertain = ppe.Problem(
        line, x, y, x_noise=ppe.noise.Gaussian(1e-4), noise=ppe.noise.Gaussian(0.2)
    )
    assert check_of(uncertain).message.endswith("Give each value its own sigma.")
    order = rng.permutation(200)
    problem = on_decay(rng, 200, drift(rng, 200, 0.6)[order], x[order])
    assert "GaussianProcess" in check_of(problem).message
    successes = rng.binomial(100, 0.2 + 0.5 * x)
    successes[50] = 95
    problem = ppe.Problem(line, x, successes, start=[0.2, 0.5], noise=ppe.noise.Binomial(100))
    assert check_of(problem).message.endswith("Look for a slip at x = 0.251256.")
