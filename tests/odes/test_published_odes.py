"""Published fits of differential equations."""

import pytest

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
    # These two are on their bounds, and the data say next to nothing of them.
    fixed = {name: reference["best"][name] for name in ("k_exp_hetero", "k_imp_homo")}
    result = ppe.estimate(published("boehm", fixed=fixed), "ml", starts=1)
    assert result.log_likelihood == pytest.approx(reference["maximum"], abs=1e-4)
    expected = [reference["best"][name] for name in result.names[:4]] + reference["sigma"]
    for name, value in zip(result.names, expected, strict=True):
        assert result.best[name] == pytest.approx(value, abs=0.01 * result.std[name])


def test_a_start_that_is_decades_off():
    result = ppe.estimate(published("pinene", start=[1] * 5), "linear")
    assert result.log_likelihood == pytest.approx(REFERENCE["pinene"]["maximum"], abs=1e-4)


def test_the_lotka_volterra_posterior():
    mean, std = errors("lotka_volterra", ppe.estimate(lotka_volterra(), seed=1))
    assert mean < 0.1
    assert std < 0.1
