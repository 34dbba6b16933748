"""The shared numerics, each against an answer from outside it."""

import math

import numpy as np
import pytest
import scipy.stats as st
from hypothesis import given
from hypothesis import strategies as hs
from scipy.optimize import minimize_scalar
from scipy.signal import lfilter

import ppe_framework as ppe
from ppe_framework.noise import BlockGaussian, Gaussian, Independent, Poisson
from ppe_framework.plugin import Draws, Likelihood
from ppe_framework.posterior.transforms import SoftBox
from tests import cases
from tests.cases import X, line

pytestmark = pytest.mark.filterwarnings(
    "ignore::ppe_framework.CheckWarning", "ignore::RuntimeWarning"
)


def guarded(x, a, b):
    return np.nan * (a + x) if np.any(a < -2) else a + b * x


@pytest.mark.parametrize(
    ("model", "batched"),
    [
        (line, True),
        (lambda x, a, b: np.exp(a * x / 9) / np.exp(b * x / 9).sum(axis=-1, keepdims=True), True),
        (ppe.pointwise(line), True),
        (lambda x, a, b: np.exp(a * x / 9) / np.sum(np.exp(b * x / 9)), True),
        (lambda x, a, b: a + b * x - np.mean(b * x), True),
        (lambda x, a, b: np.cumsum(a + b * x), True),
        (lambda x, a, b: np.interp(a + b * x, [-99, 0, 99], [0, 1, 9]), True),
        (lambda x, a, b: np.interp(a + b * x, [-99, 99], [0, 1]) / np.sum(np.exp(b * x)), False),
        (lambda x, a, b: (a if a > 0 else -a) + b * x, False),
        (lambda x, a, b: math.sqrt(a) + b * x, False),
        (guarded, False),  # it broadcasts near the start, and wrongly only further out
    ],
)
def test_a_batch_equals_plain_calls(model, batched):
    problem = ppe.Problem(model, X, X, noise=Gaussian(1))
    likelihood, points = Likelihood(problem), np.random.default_rng(0).normal(size=(200, 2))
    expected = np.full((200, 10), np.nan)
    for row, point in zip(expected, points, strict=True):
        if point[0] >= 0 or "sqrt" not in getattr(model, "__code__", line.__code__).co_names:
            row[:] = problem.datasets[0].predict(point) - X
    np.testing.assert_allclose(likelihood.residuals(points), expected, rtol=1e-12, atol=1e-12)
    assert (likelihood.affordable(1, 100) == 100) == batched
    assert likelihood.failures == np.isnan(expected).any(axis=1).sum()


@pytest.mark.parametrize(
    ("model", "slope", "start", "at"),
    [
        (lambda x, a: np.exp(a * x), lambda a: X * np.exp(a * X), 1, 0.3),
        (lambda x, a: np.abs(x - a), lambda a: np.sign(a - X), 1, 4.3),
        (lambda x, a: np.real(a**2) * x, lambda a: 2 * a * X, 0, 3),
        (lambda x, a: a * x + np.abs(np.maximum(a - 2, 0)), lambda a: X + 1, 1, 3),
        (lambda x, a: math.exp(a) * x, lambda a: np.exp(a) * X, 1, 1e-17),
        (lambda x, a: np.sin(x + float(a) - 1.7e9), lambda a: np.cos(X + a - 1.7e9), 1.7e9, 1.7e9),
        (lambda x, a: 1e7 + math.sin(a) * x, lambda a: np.cos(a) * X, 1, 1),
    ],
)
def test_derivatives_are_verified_where_they_are_used(model, slope, start, at):
    likelihood = Likelihood(ppe.Problem(model, X, X, noise=Gaussian(1), start={"a": start}))
    point = np.array([float(at)])
    likelihood.calibrate(point)
    assert likelihood.information(point)[0] == pytest.approx(slope(at), rel=1e-5, abs=1e-6)


@given(
    hs.sampled_from([(-np.inf, 2.0), (0.0, np.inf), (-1.0, 2.0), (-1e12, 1e12)]),
    hs.floats(0.5, 20),
    hs.floats(-5, 5),
)
def test_the_box_inverts_and_has_the_right_volume(limits, knee, free):
    box = SoftBox(np.array(limits)[:, None], np.array([knee]))
    inside, log_volume = box.constrain(free + np.array([[0], [1e-4], [-1e-4]]))
    assert limits[0] < inside[0, 0] < limits[1]
    assert box.unconstrain(inside)[0, 0] == pytest.approx(free, abs=1e-7)
    assert np.exp(log_volume[0]) == pytest.approx((inside[1, 0] - inside[2, 0]) / 2e-4, rel=1e-4)


class Inspect:
    def estimate(self, job):
        with np.errstate(all="ignore"):
            self.posterior = job.posterior()
        return job.closed_form(job.laplace(), meaning="inverse")


NOISY = 1 + 2 * X + np.cos(3 * X)


@pytest.mark.parametrize(
    "problem",
    [
        cases.bounded_bod(),
        cases.julia(0.01),
        ppe.Problem(line, X, [2, 0, 4, 8, 9, 10, 14, 13, 18, 20], noise=Poisson()),
        ppe.Problem(line, X, NOISY, noise=Independent(st.t(4)), prior={"b": st.lognorm(1)}),
        ppe.Problem(
            line, X, NOISY, noise=Gaussian(groups=X < 5), prior={"noise.sigma": st.uniform(0, 3)}
        ),
        ppe.Problem(line, X, NOISY, noise=Gaussian(1), x_noise=Gaussian(0.3)),
    ],
)
def test_the_gradient_is_that_of_the_log_density(problem):
    ppe.estimate(problem, inspect := Inspect())
    posterior = inspect.posterior
    z = posterior.initial_points(4, np.random.default_rng(0))
    density, gradient = posterior.gradient(z)
    assert density == pytest.approx(posterior.log_density(z))
    assert posterior.whitening.unconstrain(posterior.values(z)) == pytest.approx(z, abs=1e-8)
    for j, step in enumerate(1e-4 * np.eye(posterior.dimension)):
        slope = (posterior.log_density(z + step) - posterior.log_density(z - step)) / 2e-4
        assert gradient[:, j] == pytest.approx(slope, rel=1e-4, abs=1e-5)


class Scripted:
    """A sampler for a linear problem, whose whitened posterior is exactly standard normal."""

    def __init__(self, memory=0.0, offset=0.0, interrupt_after=None):
        self.memory, self.offset, self.interrupt_after = memory, offset, interrupt_after

    def estimate(self, job):
        return job.sample(self.run, max_evaluations=400_000)

    def run(self, posterior, job):
        state, offsets = np.zeros((4, 1, 2)), self.offset * np.arange(4)[:, None, None]
        for stretch in range(10**6):
            if stretch == self.interrupt_after:
                raise KeyboardInterrupt
            noise = job.rng.normal(size=(4, 250, 2))
            z, state = lfilter([np.sqrt(1 - self.memory**2)], [1, -self.memory], noise, 1, state)
            yield Draws(z + offsets, evaluations=1000)


def test_a_slow_sampler_is_run_on_until_it_meets_the_rule():
    result = ppe.estimate(cases.exact_line(), Scripted(memory=0.9), seed=0)
    cases.assert_meets_the_rule(result)
    assert result.chains.shape[1] > 8000
    cases.assert_draws_match(result, {"a": (1, 0.29388, {}), "b": (2, 0.05505, {})})


def test_chains_that_disagree_end_in_an_error_that_holds_the_draws():
    with pytest.raises(ppe.ConvergenceError, match="R-hat") as caught:
        ppe.estimate(cases.exact_line(), Scripted(offset=1), seed=0, draws=4000)
    assert caught.value.result.chains.shape == (4, 100_000, 2)


def test_an_interrupt_keeps_the_draws():
    with pytest.raises(KeyboardInterrupt) as caught:
        ppe.estimate(cases.exact_line(), Scripted(interrupt_after=2), seed=0)
    assert caught.value.result.chains.shape == (4, 500, 2)


@pytest.mark.parametrize(
    ("model", "x", "truth", "sigma"),
    [
        (lambda x, A, w, p: A * np.sin(w * x + p), np.linspace(0, 10, 60), [2, 7.3, 0.5], 0.3),
        (
            lambda x, A, m, s: A * np.exp(-(((x - m) / s) ** 2)),
            np.linspace(600, 700, 60),
            [200, 656, 4],
            5,
        ),
        (lambda t, A, tau: A * np.exp(-t / tau), 1e-9 * X, [3e-12, 2e-9], 1e-14),
        (lambda t, A, tau: A * np.exp(-t / tau), 1e9 * X, [3e20, 2e9], 1e18),
    ],
)
@pytest.mark.parametrize("known", [True, False])
def test_the_search_needs_no_start(model, x, truth, sigma, known):
    y = model(x, *truth) + sigma * np.random.default_rng(0).normal(size=len(x))
    result = ppe.estimate(
        ppe.Problem(model, x, y, noise=Gaussian(sigma if known else None)), seed=0
    )
    found = [result.best[name] for name in result.names[: len(truth)]]
    assert ((y - model(x, *found)) ** 2).sum() <= ((y - model(x, *truth)) ** 2).sum()
    assert "modes" not in result.checks


def test_one_start_turns_the_search_off():
    assert abs(ppe.estimate(cases.sine(), "linear", starts=1).best["w"] - 3) > 1


@pytest.mark.parametrize("method", ["linear", "imh"])
def test_errors_in_x_do_not_bias_a_slope(method):
    rng = np.random.default_rng(0)
    true = rng.uniform(0, 10, 10_000)
    x, y = np.array([true, 1 + 2 * true]) + 0.5 * rng.normal(size=(2, len(true)))
    problem = ppe.Problem(line, x, y, noise=Gaussian(0.5), x_noise=Gaussian(0.5))
    result = ppe.estimate(problem, method, seed=0, draws=800)
    axis = np.linalg.svd(np.array([x - x.mean(), y - y.mean()]), full_matrices=False)[0][:, 0]
    assert result.best["b"] == pytest.approx(axis[1] / axis[0], abs=1e-7)  # Deming's closed form
    assert abs(result.mean["b"] - 2) < 4 * result.std["b"]


def test_errors_in_x_on_a_curve_with_two_responses():
    def circle(t, r, k):
        return np.stack([r * np.cos(t), k * np.sin(t)], axis=-1)

    rng, cov = np.random.default_rng(0), np.array([[0.01, 0.004], [0.004, 0.02]])
    t, y = X + 0.2 * rng.normal(size=10), circle(X, 2, 1) + 0.1 * rng.normal(size=(10, 2))
    problem = ppe.Problem(circle, t, y, noise=BlockGaussian(cov), x_noise=Gaussian(0.2))

    def chi_squared(u, i):
        gap = circle(u, 2.1, 0.9) - y[i]
        return gap @ np.linalg.solve(cov, gap) + ((u - t[i]) / 0.2) ** 2

    expected = sum(
        minimize_scalar(chi_squared, (t[i] - 0.1, t[i]), args=(i,)).fun for i in range(10)
    )
    assert (Likelihood(problem).residuals(np.array([[2.1, 0.9]])) ** 2).sum() == pytest.approx(
        expected
    )


def test_errors_in_x_with_a_bound_in_reach():
    keywords = {"noise": Gaussian(1), "x_noise": Gaussian(0.3), "bounds": {"b": (1.9, 9)}}
    problem = ppe.Problem(lambda x, b: float(b) * x, X, NOISY, **keywords)
    grid = np.linspace(1.9, 3, 2000)
    chi_squared = ((NOISY - grid[:, None] * X) ** 2).sum(axis=1) / (1 + 0.09 * grid**2)
    chains = ppe.estimate(problem, "imh", seed=0, draws=800).chains
    cases.assert_mean(chains[..., 0], np.average(grid, weights=np.exp(-chi_squared / 2)))


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda x, a: a * np.exp(-(x**2) / 2), np.linspace(-3, 3, 13)),
        (lambda x, a: a * np.clip(x, -1, 1.2), np.linspace(-2, 2, 13)),
        (lambda x, a: a * np.sqrt(x), np.linspace(0, 3, 13)),
    ],
)
def test_the_adjusted_x_is_the_best_and_not_the_nearest(model, x):
    y = model(np.maximum(x + 0.3 * np.cos(7 * np.arange(13)), x[0]), 1)
    problem = ppe.Problem(model, x, y, noise=Gaussian(0.02), x_noise=Gaussian(0.3))
    shifts = np.linspace(-5, 5, 100_001)[:, None]
    expected = np.nanmin(((model(x + 0.3 * shifts, 1.05) - y) / 0.02) ** 2 + shifts**2, axis=0)
    assert Likelihood(problem).residuals(np.array([[1.05]]))[0] ** 2 == pytest.approx(
        expected, abs=1e-4
    )


def test_the_profile_of_an_exact_fit_is_a_point():
    profile = ppe.estimate(cases.exact_line(noise=None)).profile("a")
    assert (profile.low, profile.high) == pytest.approx((1, 1))


@pytest.mark.parametrize("origin", [np.mean, np.min, lambda x: x[0]])
def test_errors_in_x_need_each_row_to_stand_alone(origin):
    problem = ppe.Problem(
        lambda x, a: a * (x - origin(x)), X, X, noise=Gaussian(1), x_noise=Gaussian(1)
    )
    with pytest.raises(ppe.UnsupportedError, match="its own x alone"):
        ppe.estimate(problem)


@pytest.mark.parametrize("noise", [Gaussian(0.5), None])
def test_the_profile_of_a_line_is_its_linear_interval(noise):
    result = ppe.estimate(ppe.Problem(line, X, NOISY, noise=noise), "linear")
    profile = result.profile("b", 0.9)
    assert (profile.low, profile.high) == pytest.approx(result.interval(0.9)["b"])


def test_a_profile_shows_an_open_end_as_open():
    result = ppe.estimate(cases.bod(), "linear")
    data = result.problem.datasets[0]

    def squares(k):
        shape, y = cases.saturation(data.x, 1, k), data.observations.values
        return y @ y - (shape @ y) ** 2 / (shape @ shape)

    profile = result.profile("k")
    limit = squares(result.best["k"]) * (1 + st.f(1, 4).ppf(0.95) / 4)
    assert [squares(profile.low), squares(profile.high)] == pytest.approx([limit, limit])
    assert result.profile("k", 0.99).high == np.inf
    assert "open" in str(result.profile("k", 0.99))
    assert ppe.estimate(cases.bounded_bod(), "linear").profile("k", 0.99).high == 6


def test_the_profile_of_the_noise_level():
    result = ppe.estimate(ppe.Problem(line, X, NOISY), "linear")
    profile, s = result.profile("noise.sigma"), result.best["noise.sigma"]
    for end in (profile.low, profile.high):
        assert 8 * (s**2 / end**2 - 1 + 2 * np.log(end / s)) == pytest.approx(st.chi2(1).ppf(0.95))


@pytest.mark.parametrize("text", ["a*b*x", "a*x/b + c"])
def test_the_best_value_of_an_unseen_rectangular_input_is_its_middle(text):
    x = np.linspace(0, 1, 10)
    y = np.random.default_rng(0).normal(7 * x, 0.1)
    problem = ppe.Problem(ppe.formula(text), x, y, prior={"b": st.uniform(1, 2)})
    assert ppe.estimate(problem, seed=1).best["b"] == pytest.approx(2)
