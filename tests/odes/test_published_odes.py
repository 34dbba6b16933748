"""Published fits of differential equations."""

import pytest
import scipy.stats as st

import ppe_framework as ppe
from tests.odes.cases import REFERENCE, lotka_volterra, published
from tests.plugins.posteriordb import errors

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


@pytest.mark.parametrize("name", ["flu", "gasoil", "pinene"])
def test_least_squares_gives_the_published_values(name):
    result, reference = ppe.estimate(published(name), "linear"), REFERENCE[name]
    assert result.log_likelihood == pytest.approx(reference["maximum"], abs=1e-4)
    for key, std in reference["std"].items():
        assert result.best[key] == pytest.approx(reference["best"][key], abs=1e-3 * std)
        assert result.std[key] == pytest.approx(std, rel=1e-3)


def test_the_stiff_problem_has_its_published_maximum():
    reference = REFERENCE["boehm"]
    problem = published("boehm")
    residuals = problem.datasets[0].model(reference["t"], **reference["best"]) - reference["y"]
    found = st.norm.logpdf(residuals, scale=reference["sigma"]).sum()
    assert found == pytest.approx(reference["maximum"], abs=1e-5)


def test_the_lotka_volterra_posterior():
    mean, std = errors("lotka_volterra", ppe.estimate(lotka_volterra(), seed=1))
    assert mean < 0.1
    assert std < 0.1
