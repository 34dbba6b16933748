"""Which values share an estimated noise level, and what the data's freedom is."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Noise
from tests.cases import X, line

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

RNG = np.random.default_rng(0)
LARGE, SMALL = 1000 + RNG.normal(0, 50, 10), 1 + RNG.normal(0, 0.005, 10)


def constant(name, y, **keywords):
    return ppe.Problem(ppe.formula(name), X[: len(y)], y, **keywords)


def two_columns(y, **keywords):
    return ppe.Problem(
        lambda x, a, b: np.stack([a + 0 * x, b + 0 * x], -1), X[: len(y)], y, **keywords
    )


@pytest.mark.parametrize(
    ("problem", "levels"),
    [
        (ppe.Problem.joint([constant("a", LARGE), constant("b", SMALL)]), "01"),
        (
            ppe.Problem.joint(
                [constant(n, y, noise=Gaussian()) for n, y in (("a", LARGE), ("b", SMALL))]
            ),
            "01",
        ),
        (two_columns(np.column_stack([LARGE, SMALL])), "01"),
        (two_columns(pd.DataFrame({"u": LARGE, "v": SMALL})), "uv"),
    ],
)
def test_each_data_set_or_column_has_its_own_level(problem, levels):
    result = ppe.estimate(problem, "linear")
    assert result.names[2:] == tuple(f"noise.sigma[{label}]" for label in levels)
    assert (result.std["a"], result.std["b"]) == pytest.approx((st.sem(LARGE), st.sem(SMALL)))


@pytest.mark.parametrize(
    "problem",
    [
        two_columns(np.column_stack([LARGE, SMALL]), noise=Gaussian()),
        ppe.Problem.joint(
            constant(name, y, noise=Gaussian(groups="all"))
            for name, y in (("a", LARGE), ("b", SMALL))
        ),
    ],
)
def test_one_level_can_be_asked_for(problem):
    result = ppe.estimate(problem, "linear")
    assert result.std["b"] == pytest.approx(np.hypot(st.sem(LARGE), st.sem(SMALL)) / 2**0.5)
    assert "shared_noise" not in result.checks


def test_a_joint_of_joint_problems_keeps_the_levels_apart():
    pairs = [ppe.Problem.joint([constant(a, LARGE), constant(b, SMALL)]) for a, b in ("ab", "cd")]
    assert ppe.Problem.joint(pairs).names[4:] == tuple(f"noise.sigma[{i}]" for i in range(4))


@pytest.mark.parametrize(
    "problem",
    [
        ppe.Problem.joint([constant("a", LARGE), constant("b", SMALL[:1])]),
        two_columns(np.ma.masked_invalid([LARGE, [1, *[np.nan] * 9]]).T),
    ],
)
def test_all_share_a_level_if_one_could_be_fitted_exactly(problem):
    result = ppe.estimate(problem, "linear")
    assert result.mean["noise.sigma"] == pytest.approx(LARGE.std(ddof=1))
    assert not result.checks["shared_noise"].passed


def test_a_short_column_has_its_own_level_if_few_parameters_move_it():
    assert len(two_columns(np.column_stack([LARGE, SMALL])[:2]).names) == 4


@pytest.mark.parametrize("method", ["auto", "quadratic"])
def test_a_prior_that_sets_a_parameter_counts_as_an_observation(method):
    x = X[:5]
    y = 1 + 2 * x + [0.1, -0.1, 0.12, -0.11, 0.05]
    prior = {"off": st.norm(0, 0.01), "gain": st.norm(0, 0.001), "a": st.norm(0, 100)}
    problem = ppe.Problem(
        ppe.formula("a + b*(x*(1 + gain) + off)"), x, y, noise=Gaussian(0.1), prior=prior
    )
    result = ppe.estimate(problem, method, seed=1)
    p = st.chi2(3).sf(np.polyfit(x, y, 1, full=True)[1][0] / 0.01)
    assert result.dof == 3
    assert f"on 3 degrees of freedom (p = {p:.2f})" in result.checks["goodness_of_fit"].message


def test_noise_by_name():
    problem = ppe.Problem(lambda x, c: c, X, [2, 5, 3, 0, 4, 6, 1, 3, 4, 2], noise="poisson")
    assert ppe.estimate(problem, "linear").std["c"] == pytest.approx(0.3**0.5)
    with pytest.raises(ppe.InputError, match="Did you mean 'poisson'"):
        ppe.Problem(line, X, X, noise="poison")


class Stated(Noise):
    def bind(self, observations):
        return self


class Student(Stated):
    levels, groups = ("noise.sigma",), np.zeros(10, dtype=int)

    def log_terms(self, predicted, y):
        return st.t.logpdf(y - predicted, 4)

    def sample(self, predicted, scale, rng):
        return predicted + scale * rng.standard_t(4, predicted.shape)


class Boastful(Student):
    least_squares = True


class Bent(Boastful):
    def residuals(self, predicted, y):
        return np.sign(predicted - y) * np.sqrt(5 * np.log1p((predicted - y) ** 2 / 4))


@pytest.mark.parametrize("student", [Student(), Bent()])
def test_a_level_on_noise_that_is_not_gaussian_is_an_ordinary_parameter(student):
    theirs, ours = (
        ppe.estimate(ppe.Problem(line, X, LARGE, noise=noise), "ml")
        for noise in (student, ppe.noise.StudentT())
    )
    assert theirs.best == pytest.approx(ours.best, rel=1e-5)
    assert theirs.std == pytest.approx(ours.std, rel=1e-3)


def test_a_false_claim_of_least_squares_is_refused():
    with pytest.raises(ppe.PluginError, match="Boastful"):
        ppe.Problem(line, X, LARGE, noise=Boastful())


class LogNormal(Stated):
    additive, least_squares = False, True

    def residuals(self, predicted, y):
        return np.log(predicted / y) / 0.05

    def residual_jacobian(self, predicted, y, jacobian):
        return self.information(predicted, jacobian)

    def information(self, predicted, jacobian):
        return jacobian / (0.05 * predicted[:, None])

    def log_terms(self, predicted, y):
        return st.norm.logpdf(np.log(y), np.log(predicted), 0.05) - np.log(y)

    def sample(self, predicted, scale, rng):
        return predicted * rng.lognormal(0, 0.05, predicted.shape)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_goodness_of_fit_does_not_depend_on_units(unit):
    result = ppe.estimate(constant("c", unit * LARGE, noise=LogNormal(), start=[unit]), "linear")
    p = st.chi2(9).sf(10 * np.log(LARGE).var() / 0.05**2)
    assert f"(p = {p:.2g})" in result.checks["goodness_of_fit"].message
