"""What the NUTS adapters share, through PyMC, which starts fastest."""

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.estimation.job import Job
from ppe_framework.noise import Gaussian
from ppe_framework.sampling.stiffness import MARGIN, stable_step
from tests import cases

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


def posterior_of(problem):
    return Job(problem, 1, 1, np.random.default_rng(1), "pymc", {}, {}).posterior()


@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
@pytest.mark.parametrize(
    "problem",
    [
        cases.uniform_noise,
        cases.half_normal_noise,
        lambda: cases.square(prior={"a": st.norm(1, 2)}),
    ],
)
def test_edges_and_separate_modes_are_refused(backend, problem):
    with pytest.raises(ppe.UnsupportedError, match="'emcee'"):
        ppe.estimate(problem(), backend)


def test_divergences_bring_smaller_steps():
    """With a flat top and steep sides, the density is exp(-c^6/2) but for a wide prior."""
    problem = ppe.Problem(
        lambda x, c: c**3, [0], [0], noise=Gaussian(1), prior={"c": st.norm(0, 2)}
    )
    result = ppe.estimate(problem, "pymc", draws=400, target_accept=0.5, seed=1)
    assert result.sampler_stats["acceptance_rate"].mean() > 0.8
    assert not result.sampler_stats["diverging"].any()
    c = np.linspace(-3, 3, 2001)
    std = np.sqrt(np.average(c**2, weights=np.exp(-(c**6) / 2 - c**2 / 8)))
    cases.assert_draws_match(result, {"c": (0, std, {})})


@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
def test_divergences_that_persist_are_an_error(backend):
    def cliff(x, a, b):
        return np.where(b < 2.03, a + b * x, 1e3)

    problem = ppe.Problem(cliff, cases.X, 1 + 2 * cases.X, noise=Gaussian(0.5))
    with pytest.raises(ppe.ConvergenceError, match="diverged") as caught:
        ppe.estimate(problem, backend, draws=400, warmup=20, seed=1)
    assert caught.value.result.sampler_stats["diverging"].any()


def test_options_reach_the_sampler():
    options = {"chains": 3, "target_accept": 0.97, "warmup": 200}
    result = ppe.estimate(cases.exact_line(), "pymc", draws=400, seed=1, **options)
    assert len(result.chains) == 3
    assert result.sampler_stats["acceptance_rate"].mean() == pytest.approx(0.97, abs=0.015)


@pytest.mark.parametrize("problem", [cases.puromycin, cases.bounded_bod, cases.counts])
def test_the_gradient_is_that_of_the_density(problem):
    with np.errstate(all="ignore"):
        posterior = posterior_of(problem())
        z = posterior.initial_points(8, np.random.default_rng(1))
        shifts = 1e-5 * np.eye(posterior.dimension)
        changes = [posterior.log_density(z + h) - posterior.log_density(z - h) for h in shifts]
        assert posterior.gradient(z)[1] == pytest.approx(np.transpose(changes) / 2e-5, abs=1e-4)


def test_the_step_is_stable_where_a_ridge_is_narrow():
    """At A = 45, far out in the tail, the ridge is much narrower than at the mode."""
    with np.errstate(all="ignore"):
        posterior = posterior_of(cases.bounded_bod())
        step = stable_step(posterior, np.ones(3), np.random.default_rng(1))
        z = posterior.whitening.unconstrain(np.array([[45, 0.105, 4.5]]))
        shifts = 1e-4 * np.eye(3)
        hessian = (posterior.gradient(z - shifts)[1] - posterior.gradient(z + shifts)[1]) / 2e-4
    limit = 2 / np.sqrt(np.linalg.eigvalsh(hessian).max())
    assert MARGIN * limit / 3 < step < limit
