import numpy as np
import pytest
import scipy.stats as st
from hypothesis import given, settings
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.plugin import Mixture, Student
from tests import cases

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


@pytest.mark.parametrize("case", ["uniform noise", "half-normal noise", "sine"])
def test_edges_and_false_optima(case):
    problem, expected = cases.POSTERIORS[case]
    cases.assert_draws_match(ppe.estimate(problem(), "emcee", seed=1), expected)


def test_separate_modes_get_their_weights():
    result = ppe.estimate(cases.square(prior={"a": st.norm(1, 2)}), "emcee", seed=1)
    cases.assert_mean(result.chains[..., 0] > 0, 0.7308)


def test_walkers():
    assert len(ppe.estimate(cases.exact_line(), "emcee", chains=7, draws=400, seed=1).chains) == 7
    with pytest.raises(ppe.InputError, match="at least 6"):
        ppe.estimate(cases.puromycin(), "emcee", chains=5)


@settings(max_examples=20)
@given(some.integers(1, 4), some.integers(1, 3), some.integers(0, 1000))
def test_jumps_report_the_ratio_of_their_densities(size, count, seed):
    rng = np.random.default_rng(seed)
    spreads = np.eye(size) + 0.2 * rng.normal(size=(count, size, size))
    parts = [Student(rng.normal(size=size), spread, 5) for spread in spreads]
    mixture = Mixture([], np.empty(0), parts, rng.dirichlet(np.ones(count)))

    def log_density(z):
        laws = [st.multivariate_t(p.centre, p.spread @ p.spread.T, 5) for p in parts]
        return np.log(mixture.weights @ [law.pdf(z) for law in laws])

    z = rng.normal(size=(5, size))
    move = mixture.jump(z, rng)
    assert move.log_ratio == pytest.approx(log_density(z) - log_density(move.z))
