"""Parameters that are known only in order of magnitude, against quadrature."""

import warnings

import numpy as np
import pytest
from scipy import optimize, stats

import ppe_framework as ppe

T = np.linspace(1, 12, 14)
SIGMA = 0.03
WIDE = stats.loguniform(1e-5, 1e5)


def curve(t, rise, decay, level):
    return np.exp(-decay * t) * -np.expm1(-rise * t) + level


Y = np.random.default_rng(2).normal(curve(T, 50, 0.3, -0.01), SIGMA)


def stated(**keywords):
    prior = dict.fromkeys(("rise", "decay", "level"), WIDE)
    return ppe.Problem(curve, T, Y, noise=ppe.noise.Gaussian(SIGMA), prior=prior, **keywords)


@pytest.fixture(scope="module")
def marginals():
    """The logarithms' grids, each with its distribution function; and the log evidence."""
    ends = np.log([[1, 1e5], [0.15, 0.6], [1e-5, 0.1]])
    edges = [np.linspace(*pair, 121) for pair in ends]
    grid = np.meshgrid(
        *(np.exp((one[1:] + one[:-1]) / 2) for one in edges), indexing="ij", sparse=True
    )
    density = np.exp(
        sum(stats.norm.logpdf(y, curve(t, *grid), SIGMA) for t, y in zip(T, Y, strict=True))
    )
    masses = [density.sum(axis=tuple({0, 1, 2} - {i})) for i in range(3)]
    cdfs = [np.append(0, mass.cumsum()) / mass.sum() for mass in masses]
    return edges, cdfs, np.log(density.mean() * np.prod(np.ptp(ends, axis=1) / np.log(1e10)))


@pytest.mark.parametrize("method", ["auto", "smc"])
def test_the_posterior_is_flat_where_the_data_say_nothing(marginals, method, tmp_path):
    ppe.estimate(stated(), method, seed=1).save(tmp_path / "fit.nc")
    result = ppe.load(tmp_path / "fit.nc", model=curve)
    assert result.names == ("rise", "decay", "level")
    for draws, edges, cdf in zip(result.samples.T, *marginals[:2], strict=True):
        reached = np.interp(np.log(np.quantile(draws, [0.1, 0.5, 0.9])), edges, cdf)
        assert reached == pytest.approx([0.1, 0.5, 0.9], abs=4 * 0.5 / np.sqrt(1000))
    assert result.evidence().log == pytest.approx(marginals[2], abs=0.1)


@pytest.mark.parametrize("method", ["ml", "linear"])
def test_the_best_fit_is_given_with_what_is_not_determined(method):
    def misfit(logs):
        return (curve(T, *np.exp(logs)) - Y) / SIGMA

    best = optimize.least_squares(misfit, np.log([5, 0.3, 0.01]), bounds=np.log([1e-5, 1e5]))
    with pytest.warns(ppe.CheckWarning, match="do not determine .*level"):
        result = ppe.estimate(stated(), method)
    assert (misfit(np.log([*result.best.values()])) ** 2).sum() / 2 < best.cost + 1e-3
    low, high = result.interval()["decay"]
    assert low * high == pytest.approx(result.best["decay"] ** 2) and low < 0.3 < high


def test_a_regular_fit_has_the_usual_uncertainties():
    model, y = ppe.formula("a*exp(-k*x)"), np.random.default_rng(1).normal(np.exp(-0.3 * T), 0.01)
    plain = ppe.estimate(ppe.Problem(model, T, y), "ml")
    wide = ppe.estimate(ppe.Problem(model, T, y, prior={"a": WIDE}), "ml")
    assert wide.names == plain.names
    assert wide.best == pytest.approx(plain.best, rel=1e-5)
    assert wide.cov == pytest.approx(plain.cov, rel=1e-3, abs=1e-12)


def test_an_error_carries_its_result_in_the_parameters_themselves():
    with warnings.catch_warnings(action="ignore"), pytest.raises(ppe.ConvergenceError) as caught:
        ppe.estimate(
            stated(start={"rise": 9, "decay": 0.3, "level": 0.01}), "imh", max_evaluations=30
        )
    assert caught.value.result.names == ("rise", "decay", "level")
    assert min(caught.value.result.best.values()) > 0
