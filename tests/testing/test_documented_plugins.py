"""The manual's plugins, as they stand there, give the right answers when chosen by name."""

import sys
import types
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.base.registry import installed
from tests import cases
from tests.manual import script_of

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module", autouse=True)
def documented():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(installed(), "plugins", installed().plugins.copy())
        patch.setitem(sys.modules, "manual", page := types.ModuleType("manual"))
        exec(script_of((DOCS / "plugin-interface.md").read_text(encoding="utf-8")), vars(page))
        yield


def summary(distribution):
    return distribution.mean(), distribution.std(), {0.9: distribution.ppf(0.9)}


def test_the_solver_finds_published_estimates():
    result = ppe.estimate(cases.puromycin(), "forward", solver="dogbox", draws=100, seed=1)
    assert result.best["V"] == pytest.approx(212.7, abs=0.05)  # Bates and Watts (1988)
    assert result.best["K"] == pytest.approx(0.0641, abs=5e-5)


def test_the_noise_model_gives_its_log_normal_posterior():
    y = np.array([3, 5, 4, 7, 2.5, 4.4])
    problem = ppe.Problem(cases.constant, y, y, noise=ppe.create("noise", "relative", spread=0.3))
    mode, variance = np.exp(np.log(y).mean()), 0.3**2 / len(y)
    result = ppe.estimate(problem, seed=1)
    assert result.best["c"] == pytest.approx(mode, rel=1e-6)
    posterior = stats.lognorm(np.sqrt(variance), scale=mode * np.exp(variance))
    cases.assert_draws_match(result, {"c": summary(posterior)})
    with pytest.raises(ppe.UnsupportedError):
        ppe.estimate(problem, "linear")


@pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
@pytest.mark.parametrize("gap", [0.3, -0.3])
def test_the_prior_orders_the_parameters(gap):
    """Each parameter is read once, so their difference is a normal, cut off at zero."""
    problem = ppe.Problem(
        lambda x, a, b: a * (1 - x) + b * x, [0, 1], [5, 5 + gap],
        noise=ppe.noise.Gaussian(0.5), prior=ppe.create("prior", "ordered", high=10),
    )  # fmt: skip
    chains, width = ppe.estimate(problem, seed=1).chains, np.sqrt(0.5)
    expected = stats.truncnorm(-gap / width, np.inf, gap, width)
    assert (np.diff(chains) > 0).all()
    cases.assert_mean(np.diff(chains)[..., 0], expected.mean())
    cases.assert_mean(chains.sum(axis=-1), 10 + gap)


def test_the_model_agrees_with_polyfit():
    y = np.cos(cases.X / 4)
    problem = ppe.Problem(ppe.create("model", "power_series", degree=2), cases.X, y)
    result = ppe.estimate(problem, "linear")
    mean, cov = np.polyfit(cases.X, y, 2, cov=True)
    assert result.names == ("c0", "c1", "c2", "noise.sigma")
    np.testing.assert_allclose(list(result.best.values())[2::-1], mean, rtol=1e-8)
    np.testing.assert_allclose(result.cov[2::-1, 2::-1], cov, rtol=1e-6)


@pytest.mark.parametrize("file", ["__init__.py", "estimator.py"])
def test_the_tutorial_shows_the_example_as_it_is(file):
    source = (DOCS / "examples/ppe-dynesty/ppe_dynesty" / file).read_text(encoding="utf-8")
    assert source in (DOCS / "plugins.md").read_text(encoding="utf-8")
