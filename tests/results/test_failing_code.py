"""The user's code may stop working without costing them a result. A fault of ours is raised."""

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.display.text import rounded
from tests.cases import X, line
from tests.results.kinds import Y, fit


@pytest.mark.parametrize("part", ["model", "noise", "prior"])
@pytest.mark.parametrize("method", ["ml", "imh"])
def test_a_result_is_saved_after_the_users_code_has_stopped_working(part, method, tmp_path):
    broken = set()

    def works(name):
        if name in broken:
            raise RuntimeError("The licence has expired.")

    def model(x, a, b):
        works("model")
        return line(x, a, b)

    def about(mu):
        works("noise")
        return st.norm(mu, 0.5)

    class Wide:
        def log_density(self, points):
            works("prior")
            return st.norm.logpdf(points[:, 0], 0, 10)

        def sample(self, count, rng):
            return rng.normal(0, 10, (count, 1))

    noise = ppe.noise.Custom(about)
    result = fit(ppe.Problem(model, X, Y, noise=noise, prior={"a": Wide()}), method, draws=500)
    broken.add(part)
    result.save(tmp_path / "r.nc")
    assert np.array_equal(ppe.load(tmp_path / "r.nc").samples, result.samples)


def test_a_fault_of_ours_is_not_passed_over():
    source = "with unless_user_code_fails(): rounded(None, 1)"
    names = {"unless_user_code_fails": unless_user_code_fails, "rounded": rounded}
    with pytest.raises(TypeError):
        exec(source, names | {"__name__": "ppe_framework.caller"})
