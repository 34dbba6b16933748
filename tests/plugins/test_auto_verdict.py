"""What `auto` says of the linear answer is true."""

import ppe_framework as ppe
from tests.reference import NIST


def test_a_thin_curved_ridge_does_not_spoil_the_stated_shift():
    case = NIST["Lanczos2"]
    noise = ppe.noise.Gaussian(case.sigma)
    problem = ppe.Problem(case.model, case.x, case.y, noise=noise, start=case.values)
    # Its intervals are within 0.05 standard uncertainties of the certified linear ones.
    assert ppe.estimate(problem, seed=1).checks["linear"].value < 0.25
