"""Every noise, and a third party's prior, against all that uses them. The kit holds the checks."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.estimation.job import Job
from ppe_framework.models.response import double_precision
from ppe_framework.testing import check_noise, check_prior, parametrize_with_checks
from ppe_framework.testing.runner import rules_for
from tests.results.kinds import fit
from tests.uses.families import FAMILIES, problem_for

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

BACKENDS = ["emcee", "numpyro", "pymc"]
NO_LEAST_SQUARES = {"linear", "forward"}
REFUSED = {
    **dict.fromkeys(("poisson", "binomial", "negative_binomial"), frozenset({"other_units"})),
    **dict.fromkeys(("student_t", "censored"), NO_LEAST_SQUARES),
    **dict.fromkeys(("custom", "outsider"), NO_LEAST_SQUARES | {"study_file"}),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_every_use_of_every_noise(name):
    report = check_noise(FAMILIES[name].model, FAMILIES[name].y, samplers=["auto", "imh", "smc"])
    assert {one.name for one in report if one.status == "refused"} == REFUSED.get(name, set())


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", FAMILIES)
def test_every_backend_with_every_noise(name, backend):
    rules = rules_for("noise", y=FAMILIES[name].y, samplers=[backend])
    (rule,) = (one for one in rules if one.name == backend)
    assert rule(FAMILIES[name].model).status == "passed"


def route(problem):
    """Whether the posterior compiles, and calls nothing in NumPy."""
    rng = np.random.default_rng(1)
    with np.errstate(all="ignore"), double_precision():
        posterior = Job(problem, 1, 1, rng, "numpyro", {}, {}).posterior(starts=1)
        target, z = posterior.compiled(jax.numpy), posterior.initial_points(3, rng)
        assert target.check.value == (0.5 if target.calls_numpy else 1), target.check.message
        found = np.diff(jax.device_get(target.gradient(z)[0]))
        assert found == pytest.approx(np.diff(posterior.log_density(z)), abs=1e-7)
    return target.check.message.partition("NumPy ran ")[2]


@pytest.mark.parametrize("name", FAMILIES)
def test_every_noise_compiles(name):
    assert route(problem_for(name)) == ("Jeffreys' prior." if name == "custom" else "")


@dataclass(frozen=True)
class Banana:
    """It leaves out its constant, which is 2 pi `width`."""

    width: float = 0.3

    def log_density(self, points):
        first, second = points.T
        return -(first**2) / 2 - ((second - first**2 / 2) / self.width) ** 2 / 2

    def sample(self, count, rng):
        first, second = rng.standard_normal((2, count))
        return np.column_stack([first, first**2 / 2 + self.width * second])


def with_prior(prior):
    x = np.linspace(0, 1, 5)
    return ppe.Problem(ppe.formula("a + b*x"), x, x, noise=ppe.noise.Gaussian(1), prior=prior)


def test_every_use_of_a_third_partys_prior():
    assert {one.status for one in check_prior(Banana(), samplers=["auto", "imh", "smc"])} == {
        "passed"
    }
    assert route(with_prior(Banana())) == ""


@pytest.mark.slow
@parametrize_with_checks([Banana()], kind="prior", samplers=BACKENDS)
def test_every_backend_with_a_third_partys_prior(prior, check):
    assert check(prior).status == "passed"


def test_a_prior_is_normalised():
    class Whole(Banana):
        def log_density(self, points):
            return super().log_density(points) - np.log(2 * np.pi * self.width)

    point = np.array([[0.5, 0.2]])
    right = st.norm.logpdf(0.5) + st.norm.logpdf(0.2, 0.125, 0.3)
    for prior, error in ((Banana(), 0.05), (Whole(), 1e-12)):
        (term,) = with_prior(prior).parameters.priors
        assert term.log_density(point) == pytest.approx(right, abs=error)


def test_a_prior_is_passed_again_and_verified(tmp_path):
    result = fit(with_prior(Banana()), "quadratic")
    result.save(path := tmp_path / "r.nc")
    with pytest.raises(ppe.UnsupportedError, match=r"Banana.*prior="):
        fit(ppe.load(path).problem, "quadratic")
    assert fit(ppe.load(path, prior=Banana()).problem, "quadratic").std == pytest.approx(result.std)
    with pytest.raises(ppe.InputError, match="not the prior that a, b had"):
        ppe.load(path, prior=Banana(0.31))
    with pytest.raises(ppe.InputError, match="prior names 'c'"):
        ppe.load(path, prior={"c": Banana()})
