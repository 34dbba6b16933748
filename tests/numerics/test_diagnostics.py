import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from ppe_framework.plugin import diagnose


@pytest.mark.parametrize("shape", [(6, 500), (2, 1001), (40, 20), (4, 8)])
@pytest.mark.parametrize("memory", [-0.5, 0, 0.7, 0.99])
def test_the_values_are_those_of_arviz(shape, memory):
    normal = np.random.default_rng(1).normal(size=(*shape, 4))
    chains = np.exp(lfilter([1], [1, -memory], normal, axis=1) * np.sqrt(1 - memory**2))
    chains[..., 1] = chains[..., 1].round(1)  # ties
    chains[0, :, 2] += 1
    chains[0, :, 3] = 1 + 3 * (chains[0, :, 3] - 1)
    found, columns = diagnose(chains), np.moveaxis(chains, -1, 0)
    assert found.r_hat == pytest.approx(array_stats.rhat(columns))
    assert found.ess_bulk == pytest.approx(array_stats.ess(columns, method="bulk"))
    if shape[1] % 2 == 0:  # else the middle draw, which no half holds, moves ArviZ's quantiles
        tail = array_stats.ess(columns, method="tail", prob=(0.05, 0.95))
        assert found.ess_tail == pytest.approx(tail)


def test_the_tails_of_many_chains_are_judged_from_a_share_of_them():
    chains = lfilter([1], [1, -0.3], np.random.default_rng(1).normal(size=(200, 400, 1)), axis=1)
    tail = array_stats.ess(chains[..., 0], method="tail", prob=(0.05, 0.95))
    assert diagnose(chains).ess_tail[0] == pytest.approx(tail, rel=0.15)


@pytest.mark.parametrize("chains", [np.ones((4, 1000, 1)), np.arange(12.0).reshape(4, 3, 1)])
def test_chains_that_are_stuck_or_too_short_fail_every_check(chains):
    assert not any(check.passed for check in diagnose(chains).checks(("a",), 400).values())
