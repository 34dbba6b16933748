"""A random lag puts corners in each subject's likelihood, which no product rule follows."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import ppe_framework as ppe
from ppe_framework.base.budget import Budget
from ppe_framework.groups.fitting import Fitter
from ppe_framework.groups.marginal import Marginal, Sampled
from ppe_framework.groups.terms import GroupTerms
from ppe_framework.optimise.backends import Backends

TIMES, SUBJECTS, SIGMA = np.array([0.5, 1, 1.5, 2, 3, 5]), 8, 0.05
TRUTH = {"rate": 0.8, "lag": 0.9, "rate.sd": 0.3, "lag.sd": 0.4}


def uptake(x, rate, lag):
    return 1 - np.exp(-rate * np.maximum(x - lag, 0))


def by_grid(y, values):
    """The marginal log likelihood, by the midpoint rule over both standard normal effects."""
    z, step = np.linspace(-6, 6, 241, retstep=True)
    rate, lag = (values[name] * np.exp(values[name + ".sd"] * z) for name in ("rate", "lag"))
    curves = uptake(TIMES, rate[:, None, None], lag[:, None])
    weights = np.add.outer(*[stats.norm.logpdf(z) + np.log(step)] * 2)
    return sum(logsumexp(weights + stats.norm.logpdf(own, curves, SIGMA).sum(axis=2)) for own in y)


@pytest.mark.parametrize("change", [{}, {"lag": 1.05}, {"rate": 0.7, "lag.sd": 0.6}])
def test_sampled_integrals_match_a_dense_grid(change):
    rng = np.random.default_rng(3)
    rate, lag = rng.lognormal(np.log([0.8, 0.9]), [0.3, 0.4], (SUBJECTS, 2)).T
    y = rng.normal(uptake(TIMES, rate[:, None], lag[:, None]), SIGMA)
    problem = ppe.Problem(
        uptake,
        np.tile(TIMES, SUBJECTS),
        y.ravel(),
        noise=ppe.noise.Gaussian(SIGMA),
        by=np.repeat(np.arange(SUBJECTS), len(TIMES)),
        random={"rate": "lognormal", "lag": "lognormal"},
        start={"rate": 1, "lag": 1},
    )
    values = TRUTH | change
    with np.errstate(all="ignore"):
        fitter = Fitter(GroupTerms(problem, Budget()), uses_prior=False)
        fitter.start(Backends(), None)
        marginal = Marginal(fitter.anchor, 2).about(np.array([TRUTH[n] for n in problem.names]))
        repeats = np.tile([values[name] for name in problem.names], (200, 1))
        logs = Sampled.of(marginal).log_density(repeats)
    # Each estimate of the likelihood itself is unbiased.
    ratios = np.exp(logs - by_grid(y, values))
    assert ratios.std() < 0.5
    assert ratios.mean() == pytest.approx(1, abs=4.5 * stats.sem(ratios))
