"""The reference data agree with themselves, so a failure elsewhere is the library's."""

import numpy as np
import pytest

from tests.reference import NIST, NIST_LINEAR, metrology, posteriordb

EVERY_SET = NIST | NIST_LINEAR


def test_no_set_is_missing():
    assert (len(NIST), len(NIST_LINEAR)) == (27, 4)
    assert all(len(case.starts) == 2 for case in NIST.values())


@pytest.mark.parametrize("case", EVERY_SET.values(), ids=EVERY_SET)
def test_models_reproduce_the_certified_uncertainties(case):
    residuals = case.y - case.model(case.x, *case.values)
    # Lanczos1's sigma lies below what parameters rounded to 11 digits can give.
    assert np.sqrt(residuals @ residuals / case.dof) == pytest.approx(case.sigma, 1e-7, 1e-10)
    steps = case.values * (1 + 1e-30j * np.eye(len(case.names)))
    jacobian = np.transpose([case.model(case.x, *step).imag / 1e-30 for step in steps])
    std = case.sigma * np.abs(case.values) * np.linalg.norm(np.linalg.pinv(jacobian), axis=1)
    np.testing.assert_allclose(std, case.std, rtol=1e-7)


@pytest.mark.parametrize(
    "name",
    ["bod", "eurachem", "gum-h3", "puromycin", *(f"iso28037-{c}" for c in (6, 7, 9, 10, "e"))],
)
def test_published_values_match_the_recomputed_ones(name):
    example = metrology(name)
    for key, value in example["published"].items():
        half_digit = example["last_digit"][key] / 2
        assert example["recomputed"][key] == pytest.approx(value, rel=0, abs=half_digit)


@pytest.mark.parametrize("name", ["eight_schools", "kidiq", "mesquite", "sblrc"])
def test_reference_draws_match_quadrature(name):
    example = posteriordb(name)
    for key, exact in example["recomputed"].items():
        error = exact["sd"] / np.sqrt(example["draws"])
        assert example["reference"][key]["mean"] == pytest.approx(exact["mean"], abs=4 * error)
