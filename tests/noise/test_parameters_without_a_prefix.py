"""A noise's parameters under their bare names, which the model may share."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize, stats

import ppe_framework as ppe

X = np.linspace(1, 5, 30)
Y = np.random.default_rng(1).normal(2 * X + 1, 0.6)


class BoundGain(ppe.noise.NormalNoise):
    additive = True
    parameters = (
        ppe.noise.Parameter("gain", 1.0, low=0, prefix=""),
        ppe.noise.Parameter("spread", 1.0, low=0, prefix=""),
    )

    def variance(self, predicted):
        return (self.current["gain"] ** 2 * 0.01 + self.current["spread"] ** 2 * X) + 0 * predicted


@ppe.register("gain", kind="noise")
@dataclass(frozen=True)
class Gain:
    def bind(self, observations):
        return BoundGain()


def by_hand(gain, offset, spread):
    return stats.norm.logpdf(Y, gain * X + offset, np.sqrt(0.01 * gain**2 + spread**2 * X)).sum()


def stated(**keywords):
    keywords = {"start": {"gain": 1.5, "spread": 0.4}, "bounds": {"spread": (0, 9)}} | keywords
    return ppe.Problem(ppe.formula("gain*x + offset"), X, Y, noise=Gain(), **keywords)


def test_a_shared_parameter_is_one_parameter(tmp_path):
    problem = stated()
    assert problem.names == ("gain", "offset", "spread")
    assert problem.start["spread"] == 0.4
    assert problem.log_likelihood(problem.start) == pytest.approx(by_hand(**problem.start))
    best = optimize.minimize(lambda p: -by_hand(*p), [2, 1, 0.3], method="Nelder-Mead", tol=1e-9).x
    result = ppe.estimate(problem, "ml")
    assert list(result.best.values()) == pytest.approx(best, rel=1e-4)
    result.save(tmp_path / "fit.nc")
    again = ppe.load(tmp_path / "fit.nc").problem
    assert again.parameters.model_size == 2
    assert again.log_likelihood(result.best) == pytest.approx(by_hand(*best))


def test_fixing_it_holds_it_in_the_noise_too():
    problem = stated(fixed={"gain": 2.5}, start=None)
    values = {"offset": 0.5, "spread": 0.3}
    assert problem.log_likelihood(values) == pytest.approx(by_hand(2.5, **values))


def test_a_joint_problem_shares_them_by_name():
    problem, values = ppe.Problem.joint([stated()] * 2), {"gain": 2, "offset": 1, "spread": 0.3}
    assert problem.log_likelihood(values) == pytest.approx(2 * by_hand(**values))


def test_refits_are_refused():
    with pytest.raises(ppe.UnsupportedError, match="shares no parameter"):
        ppe.estimate(stated(), "forward", draws=100, seed=1)
