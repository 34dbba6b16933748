"""A reader who multiplies u by Student's t for its degrees of freedom gets the interval."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.results.reports.certificate import certificate

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
X, Y = np.arange(6.0), np.array([10.1, 10.4, 9.8, 10.3, 9.9, 10.2])
MEAN, WITH_TYPE_B = ppe.formula("m + 0*x"), ppe.formula("m + d + 0*x")
PROBLEMS = {
    "plain": ppe.Problem(MEAN, X, Y),
    "shared": ppe.Problem(MEAN, X, Y, noise=ppe.noise.Systematic(offset=0.05)),
    "type B": ppe.Problem(WITH_TYPE_B, X, Y, prior={"d": stats.norm(0, 0.03)}),
}
CASES = [(m, "type B") for m in ("auto", "quadratic", "imh")]
CASES += [(m, n) for m in ("auto", "linear", "ml", "forward", "lsq") for n in ("plain", "shared")]


@pytest.mark.parametrize(("method", "name"), CASES)
def test_the_degrees_of_freedom_give_the_interval(method, name):
    result = ppe.estimate(PROBLEMS[name], method, seed=1)
    for found in (result.derive("m"), result.predict(1.0, noise=True)):
        half, budget = (found.high - found.low) / 2, found.budget()
        assert stats.t.ppf(0.975, found.dof) * found.std == pytest.approx(half, rel=0.06)
        estimated = budget[np.isfinite(budget.dof)]  # all rest on one noise, and are one term
        assert estimated.share.sum() * (estimated.share / estimated.dof).sum() == pytest.approx(
            1 / found.dof, rel=1e-6
        )


def test_a_certificate_has_no_degrees_of_freedom_where_none_give_its_factor():
    problem = ppe.Problem(WITH_TYPE_B, X, Y, prior={"d": stats.uniform(-5, 10)})
    (line,) = certificate(ppe.estimate(problem, seed=1).derive({"m": "m"}))["results"]
    assert float(line.factor) == pytest.approx(0.95 * np.sqrt(3), abs=0.04)
    assert line.dof == ""
