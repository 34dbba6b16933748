"""An offset or a gain that the standards of a calibration share, and an unknown does not."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Poisson, Systematic

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
LINE = ppe.formula("a + b*x")
X = np.repeat([0.1, 0.3, 0.5, 0.7, 0.9], 3)
Y = np.random.default_rng(1).normal(0.01 + 0.24 * X, 0.005)
READINGS = [0.0712, 0.0716]


def contributions(prediction):
    return dict(prediction.budget().set_index("source").contribution)


@pytest.mark.parametrize("method", ["auto", "linear", "ml", "quadratic", "forward"])
@pytest.mark.parametrize(
    ("sigma", "own"), [(None, None), (None, Gaussian(1e-6)), (0.005, Gaussian(1e-4))]
)
def test_a_gain_reaches_the_unknown(method, sigma, own):
    def unknown(**more):
        problem = ppe.Problem(LINE, X, Y, noise=Gaussian(sigma), **more)
        return ppe.estimate(problem, method, seed=1).invert(READINGS)

    plain, found = unknown(), unknown(x_noise=Systematic(own, gain=0.2))
    assert found.mean == pytest.approx(plain.mean, abs=0.003)
    assert found.std == pytest.approx(np.hypot(plain.std, 0.2 * plain.mean), rel=0.05)
    assert contributions(found)["systematic gain of x"] == pytest.approx(0.2 * plain.mean, rel=0.05)


def test_a_curve_with_counts_and_both_errors_is_saved_whole(tmp_path):
    y = np.random.default_rng(1).poisson(1e6 * np.exp(-2 * X))
    shared, model = Systematic(gain=0.1, offset=0.03), ppe.formula("A*exp(-k*x)")
    problem = ppe.Problem(model, X, y, noise=Poisson(), x_noise=shared, start=[1e6, 2])
    ppe.estimate(problem, "ml").save(tmp_path / "fit.nc")
    result = ppe.load(tmp_path / "fit.nc")
    parts = contributions(result.invert(round(1e6 / np.e)))
    assert parts["systematic gain of x"] == pytest.approx(0.05, rel=0.01)
    assert parts["systematic offset of x"] == pytest.approx(0.03, rel=0.01)
    assert result.std["k"] == pytest.approx(0.2, rel=0.01)
    assert result.residuals.shape == y.shape


def test_data_that_show_the_gain_correct_it():
    y = np.random.default_rng(1).normal(3 * np.sin(1.1 * 6 * X), 0.01)
    problem = ppe.Problem(ppe.formula("A*sin(6*x)"), X, y, x_noise=Systematic(gain=0.1))
    result = ppe.estimate(problem, "linear")
    assert result.best["x.gain"] == pytest.approx(0.1, abs=0.002)
    assert np.abs(result.residuals).max() < 0.04


def test_simulations_draw_a_new_gain_each_time():
    problem = ppe.Problem(LINE, X, Y, x_noise=Systematic(gain=0.1))
    truth, rng = {"a": 0, "b": 1, "x.gain": 0, "noise.sigma": 1e-6}, np.random.default_rng(1)
    slopes = [problem.simulate(truth, rng).datasets[0].observations.values[-1] for _ in range(400)]
    assert np.std(slopes) / X[-1] == pytest.approx(0.1, rel=0.15)


def test_a_batch_has_the_same_answer():
    shared = Systematic(gain=0.1)
    alone = ppe.estimate(ppe.Problem(LINE, X, Y, x_noise=shared), "linear")
    fits = ppe.estimate_many(LINE, X, np.array([Y, Y]), method="linear", x_noise=shared)
    assert fits.std["b"] == pytest.approx(alone.std["b"], rel=1e-4)


def test_what_could_be_one_error_or_several_is_refused():
    problem = ppe.Problem(LINE, X, Y, x_noise=Systematic(gain=0.1))
    with pytest.raises(ppe.UnsupportedError, match="may or may not be one error"):
        ppe.estimate(ppe.Problem.joint([problem, problem]))
    with pytest.raises(ppe.UnsupportedError, match="by="):
        ppe.Problem(LINE, X, Y, x_noise=Systematic(gain=0.1), by=X > 0.4, local=["a"])


@pytest.mark.parametrize(
    ("formula", "centre", "kind"),
    [("a + b*x*p", 1, "gain"), ("a + b*x/(1 + p)", 0, "gain"), ("a + b*(x - p)", 0, "offset")],
)
def test_a_tolerance_inside_the_model_is_not_inverted(formula, centre, kind):
    problem = ppe.Problem(ppe.formula(formula), X, Y, prior={"p": stats.norm(centre, 0.05)})
    with pytest.raises(ppe.InputError, match=rf"Systematic\({kind}="):
        ppe.estimate(problem, seed=1).invert(READINGS)


@pytest.mark.parametrize(("formula", "centre"), [("a + b*x + p", 0), ("a + p*x", 0.24)])
def test_other_priors_are_inverted(formula, centre):
    problem = ppe.Problem(ppe.formula(formula), X, Y, prior={"p": stats.norm(centre, 0.001)})
    assert ppe.estimate(problem, seed=1).invert(READINGS).mean == pytest.approx(0.256, abs=0.01)
