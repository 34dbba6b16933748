import itertools

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework.plugin import Check, Draws
from tests import cases

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

GOOD = np.random.default_rng(1).standard_normal((4, 1000, 2))
FAR = GOOD + 50


def run(stretches, **options):
    """On a straight line, whose posterior is a standard normal in whitened coordinates."""

    class Given:
        def estimate(self, job):
            return job.sample(lambda posterior, job: iter(stretches), **options)

    return ppe.estimate(cases.exact_line(), Given(), draws=400, seed=1)


def test_warmup_is_left_out():
    result = run([Draws(FAR, warmup=True), Draws(GOOD)])
    assert result.chains.shape == GOOD.shape
    assert "warmup" not in result.checks
    cases.assert_draws_match(result, {"b": (2, 0.05505, {})})


def test_warmup_never_meets_the_rule():
    with pytest.raises(ppe.ConvergenceError, match="during warm-up"):
        run([Draws(GOOD, warmup=True)])


def test_a_fault_found_in_a_second_warmup_stands_until_it_is_mended():
    first = Draws(GOOD[:, :30])
    fault = Draws(FAR, checks={"own": Check(1, False, "A fault.")}, warmup=True)
    with pytest.raises(ppe.ConvergenceError, match="A fault") as caught:
        run([first, fault])
    assert caught.value.result.chains.shape == first.z.shape
    mended = Draws(GOOD, checks={"own": Check(0, True, "")}, restart=True)
    assert run([first, fault, mended]).chains.shape == GOOD.shape


@pytest.mark.parametrize("budget", [8_000_000, 80_000_000])
def test_stuck_chains_are_given_up_early(budget):
    apart = GOOD[:, :50] + 10 * np.arange(4)[:, None, None]
    with pytest.raises(ppe.ConvergenceError, match="far more than") as caught:
        run(itertools.repeat(Draws(apart, evaluations=100_000)), max_evaluations=budget)
    assert budget / 16 < caught.value.result.evaluations < budget / 4
