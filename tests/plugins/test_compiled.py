"""`posterior.compiled`, as the author of an adapter meets it."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework.estimation.job import Job
from ppe_framework.testing import check_estimator

jax = pytest.importorskip("jax")

X = np.arange(6.0)
Y = np.array([0.1, 2.2, 3.9, 6.1, 7.8, 10.3])


def posterior_of(model):
    problem = ppe.Problem(model, X, Y, noise=ppe.noise.Gaussian(0.2), start=[2])
    with np.errstate(all="ignore"):
        return Job(problem, 1, 1, np.random.default_rng(1), "test", {}, {}).posterior(starts=1)


@pytest.mark.parametrize(
    ("model", "is_traced"), [(lambda x, a: a * x, True), (lambda x, a: math.fabs(a) * x, False)]
)
def test_a_line_is_a_standard_normal_in_either_namespace(model, is_traced):
    posterior, z = posterior_of(model), np.array([[0.0], [1.0], [-2.0]])
    density, plain = posterior.compiled(jax.numpy), posterior.compiled(np)
    assert density.check.value == is_traced
    with density.running():
        found, slopes = density(z), jax.jit(jax.vmap(jax.grad(density)))(z)
    assert np.array(found) == pytest.approx(plain(z[0]) - z[:, 0] ** 2 / 2)
    assert np.array(slopes) == pytest.approx(-z, abs=1e-3)


def test_what_would_lose_digits_or_has_no_version_is_refused():
    posterior = posterior_of(lambda x, a: a * x)
    with pytest.raises(ppe.InputError, match="float64"):
        posterior.compiled(jax.numpy)(jax.numpy.zeros(1))
    with pytest.raises(ppe.UnsupportedError, match=r"jax\.numpy"):
        posterior.compiled(math)


def test_the_blackjax_example_passes_the_kit():
    pytest.importorskip("blackjax")
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/blackjax_nuts.py"))
    check_estimator(example["BlackJaxNuts"](), draws=1000)
