"""Published fits of differential equations."""

import pytest

import ppe_framework as ppe
from tests.odes.cases import REFERENCE, published

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")


@pytest.mark.parametrize("name", ["flu", "gasoil", "pinene"])
def test_least_squares_gives_the_published_values(name):
    result, reference = ppe.estimate(published(name), "linear"), REFERENCE[name]
    assert result.log_likelihood == pytest.approx(reference["maximum"], abs=1e-4)
    for key, std in reference["std"].items():
        assert result.best[key] == pytest.approx(reference["best"][key], abs=1e-3 * std)
        assert result.std[key] == pytest.approx(std, rel=1e-3)
