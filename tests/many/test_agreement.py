"""A set has the same intervals, and fails the same checks, in a batch as it does alone."""

import numpy as np
import pytest
from scipy import optimize, stats

import ppe_framework as ppe
from ppe_framework.estimation.many.screening import BLANK, CLIPPED, NO_SIGNAL
from ppe_framework.optimise.many import checks
from ppe_framework.optimise.residual_statistics import ranks
from tests.many.test_many import X, alone, decay, peak  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
noise = ppe.noise
COUNT = 12
START = {"start": [10, 1, 2]}


def wave(x, a, f, phase):
    return a * np.sin(2 * np.pi * f * x + phase)


def errors(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape or (COUNT, len(X)))


def assert_agree(fits, sets, tolerance=0.01):
    """Returns the names of the checks that failed."""
    seen, intervals = set(), fits.interval()
    for i in sets:
        result = ppe.estimate(fits.problem(i), fits.method, seed=fits.seed)
        failed = {name for name, check in result.checks.items() if not check.passed}
        assert set(fits.doubts[i].split(", ")) - {""} == failed
        for name, ends in result.interval().items():
            found = [end[i] for end in intervals[name]]
            assert found == pytest.approx(ends, abs=tolerance * result.std[name]), name
        seen |= failed
    return seen


def faults(count=COUNT):
    """By name: the model, x, y, keywords, and a check that some of the sets should fail."""
    rng, e = np.random.default_rng(2), errors(count, len(X))
    mean, own = decay(X, 10, rng.uniform(0.7, 1.4, (count, 1)), 2), rng.uniform(0, 5, e.shape)
    slips, repeated = np.arange(30) == rng.integers(30, size=(count, 1)), X[::3].repeat(3)
    shared, labels = (
        decay(repeated, 10, 1, 2) + 0.3 * e[:, :10].repeat(3, axis=1),
        np.arange(30) % 3,
    )
    gaps = rng.random(e.shape) < 0.1

    def two_predictors(x, a, k, b):
        return a * np.exp(-k * x[0]) + b * x[1]

    def two_columns(x, a, k, c):
        return np.stack([decay(x, a, k, c), decay(x, -a, k, a)], axis=-1)

    def in_series(x, a, k1, k2):
        return a * k1 / (k2 - k1) * (np.exp(-k1 * x) - np.exp(-k2 * x))

    known = START | {"noise": noise.Gaussian(0.2)}
    both = two_columns(X, 10, 1, 2) + errors(count, 30, 2) * [0.1, 0.25]
    uneven = two_predictors((X, labels), 10, 1, 2) + 0.1 * (1 + 2 * labels) * e
    few = rng.poisson(2 * mean * rng.gamma(5, 0.2, e.shape))
    return {
        "outliers": (decay, X, mean + 0.2 * e + slips, START, "residuals"),
        "proportional": (decay, X, mean * (1 + 0.05 * e), START, "residuals"),
        "replicates": (decay, repeated, shared + 0.2 * e[::-1], START, "residuals"),
        "misfit": (decay, X, mean + 0.2 * e + 0.3 * np.sin(2 * X), known, "goodness_of_fit"),
        "counts": (decay, X, few, START | {"noise": "poisson", "starts": 1}, "goodness_of_fit"),
        "curvature": (decay, X, mean + 0.35 * e, START, "parameter_effects_curvature"),
        "gaps": (decay, X, np.ma.array(mean + 0.2 * e + slips, mask=gaps), START, "residuals"),
        "own x": (
            decay,
            own,
            decay(own, 10, 1, 2) + np.sin(3 * own) / 3 + e / 5,
            START,
            "residuals",
        ),
        "labels": (two_predictors, (X, 1.0 * labels), uneven, START, "residuals"),
        "columns": (two_columns, X, both, START | {"noise": noise.Gaussian()}, "residuals"),
        "bound": (decay, X, mean + 0.2 * e, START | {"bounds": {"c": (1.9, None)}}, "bounds"),
        "twins": (in_series, X, in_series(X, 10, 2, 0.5) + 0.05 * e, {}, "twins"),
    }


@pytest.mark.parametrize("fault", faults())
def test_a_batch_fails_the_checks_that_single_fits_do(fault, alone):
    model, x, y, keywords, check = faults()[fault]
    fits = ppe.estimate_many(model, x, y, "linear", **keywords)
    assert not alone
    assert check in assert_agree(fits, range(COUNT))


@pytest.mark.parametrize("fault", ["outliers", "proportional", "replicates", "misfit", "curvature"])
def test_a_large_batch_is_screened_and_gives_the_same_doubts(fault, monkeypatch):
    model, x, y, keywords, _ = faults(1500)[fault]
    screened = ppe.estimate_many(model, x, y, "linear", **keywords).doubts
    monkeypatch.setattr(checks, "MEASURED", 1500)
    assert list(screened) == list(ppe.estimate_many(model, x, y, "linear", **keywords).doubts)


@pytest.mark.parametrize("sigma", [0, 0.01])
def test_exact_data_and_a_single_spare_value_have_no_check_on_the_residuals(sigma, alone):
    y = decay(X[:16:4], np.linspace(5, 9, COUNT)[:, None], 1, 2) + sigma * errors(COUNT, 4)
    fits = ppe.estimate_many(decay, X[:16:4], y, "ml", **START)
    assert set(fits.doubts) == {"" if sigma else "exact_fit"}
    assert not alone


def test_auto_has_the_doubts_too(alone):
    y = decay(X, 10, 1, 2) + 0.2 * errors() + 2 * np.eye(COUNT, 30, 3)
    assert set(ppe.estimate_many(decay, X, y, **START).doubts) == {"residuals"}
    assert not alone


def test_ranks_with_ties_are_scipys():
    values = np.random.default_rng(1).integers(0, 8, (50, 9)) * 1.0
    expected = (2 * stats.rankdata(values, axis=1) - 1) / 9 - 1
    assert ranks(values) == pytest.approx(expected, abs=1e-6)
    assert ranks(values[0]) == pytest.approx(expected[0])


NIGHTS = np.append(np.linspace(0, 0.3, 15), np.linspace(10, 10.3, 15))


def test_sets_with_rival_optima_get_all_of_their_modes(alone):
    y = wave(NIGHTS, 1, 1.013, 0.3) + 0.15 * errors(3, 30)
    fits = ppe.estimate_many(wave, NIGHTS, y, start=[1, 1, 0], seed=1, draws=500)
    low, high = fits.interval()["f"]
    assert alone == [0, 1, 2]
    assert ((low < 1.013) & (high > 1.013) & (high - low > 0.05)).all()


def test_only_the_weak_sets_or_those_with_a_gap_in_x_are_left_to_single_fits(alone):
    sigma = np.where(np.arange(30) == 7, 0.15, 0.01)[:, None]
    y = wave(NIGHTS, 1, 1.013, 0.3) + sigma * errors(30, 30)
    assert (
        "rival_optimum" in ppe.estimate_many(wave, NIGHTS, y, "linear", start=[1, 1, 0]).doubts[7]
    )
    x = np.sort(np.random.default_rng(1).uniform(0, 10.3, y.shape))
    x[11] = NIGHTS
    y = wave(x, 1, 1.013, 0.3) + 0.15 * errors(30, 30)
    assert "rival_optimum" in ppe.estimate_many(wave, x, y, "ml", start=[1, 1, 0]).doubts[11]
    assert alone == [7, 11]


def test_a_start_in_the_wrong_cycle_is_left_wherever_a_single_fit_leaves_it():
    y = wave(NIGHTS, 1, 1.013, 0.3) + 0.03 * errors(4, 30)
    fits = ppe.estimate_many(wave, NIGHTS, y, "linear", start=[1, 1.11, 0.2])
    assert np.median(fits.best["f"]) == pytest.approx(1.013, abs=0.003)
    assert_agree(fits, range(4))


def test_an_alias_inside_the_bounds_is_a_doubt():
    x = np.arange(30.0)
    y = wave(x, 1, np.array([[0.2], [0.45]]), 0.3) + 0.1 * errors(2, 30)
    fits = ppe.estimate_many(wave, x, y, "linear", bounds={"f": (0.1, 0.6)})
    assert ["aliases" in doubts for doubts in fits.doubts] == [False, True]


def test_an_inactive_compound_has_its_limit():
    doses, fixed = np.geomspace(0.01, 100, 10), {"bottom": 0, "top": 100, "hill": 1}
    y = 100 / (1 + np.array([[1], [1e6], [1e6]]) / doses) + 3 * errors(3, 10)
    fits = ppe.estimate_many(ppe.model("dose_response"), doses, y, fixed=fixed, seed=1)
    assert fits.ok.all()
    assert (fits.interval()["ec50"][0][1:] > 300).all()
    assert "open_end" in assert_agree(fits, [1, 2], 1e-9)
    assert fits[1].interval()["ec50"][0] == fits.interval()["ec50"][0][1]


MEAN = decay(X, 10, 1, 2)
HEAVY = MEAN + 0.2 * np.random.default_rng(1).standard_t(3, (COUNT, 30))
GROWING = MEAN * (1 + 0.05 * errors())
SCATTERED = np.random.default_rng(1).poisson(20 * MEAN * np.exp(0.3 * errors()))
WITH_PARAMETERS = {
    "Student": (HEAVY, {"noise": noise.StudentT()}),
    "masked": (np.ma.masked_where(errors() > 1.5, HEAVY), {"noise": noise.StudentT(0.2)}),
    "proportional": (GROWING, {"noise": noise.Proportional()}),
    "a known fraction": (GROWING, {"noise": noise.Proportional(0.03)}),
    "a fixed power": (GROWING, {"noise": noise.PowerLaw(), "fixed": {"noise.power": 1}}),
    "power law": (GROWING, {"noise": noise.PowerLaw()}),
    "gamma": (GROWING, {"noise": noise.Gamma()}),
    "drift": (MEAN + 0.1 * (errors() + np.roll(errors(), 1, axis=1)), {"noise": noise.AR1()}),
    "counts": (SCATTERED, {"noise": noise.NegativeBinomial(), "start": [200, 1, 40]}),
}


@pytest.mark.parametrize(("y", "keywords"), WITH_PARAMETERS.values(), ids=WITH_PARAMETERS)
def test_noise_with_parameters_runs_in_a_batch(y, keywords, alone):
    fits = ppe.estimate_many(decay, X, y, "ml", **START | keywords)
    assert len(alone) <= 1
    assert_agree(fits, range(4))


def test_a_robust_batch_is_at_the_maximum_of_scipys_density():
    def cost(point):
        return -stats.t.logpdf(HEAVY[0], 4, decay(X, *point[:3]), point[3]).sum()

    fits = ppe.estimate_many(decay, X, HEAVY, "ml", noise=noise.StudentT(), **START)
    expected = optimize.minimize(cost, [10, 1, 2, 0.2], method="Nelder-Mead", tol=1e-9).x
    assert [best[0] for best in fits.best.values()] == pytest.approx(expected, rel=1e-4)


def test_wells_that_only_drift_are_blank_but_a_small_peak_is_not(alone):
    rng, x = np.random.default_rng(1), np.linspace(0, 5, 80)
    y = peak(x, 1, rng.uniform(2, 3, (40, 1)), 0.4, 0.1) + 0.001 * errors(40, 80)
    y[:10] = 0.1 + rng.uniform(5e-4, 1e-3, (10, 1)) * x + 0.001 * errors(10, 80)
    y[10] = peak(x, 0.005, 2.5, 0.4, 0.1) + 0.001 * errors(80)
    fits = ppe.estimate_many(peak, x, y, seed=1)
    assert BLANK in fits.status
    assert np.isin(fits.status[:10], [BLANK, NO_SIGNAL]).sum() >= 8
    assert fits.ok[10:].all()
    assert len(alone) <= 3


def test_equal_readings_in_a_lag_phase_are_not_saturation_but_a_floor_is():
    t = np.arange(25.0)
    growth = 1 / (1 + 19 * np.exp(-0.6 * np.maximum(t - 4, 0)))
    y = (growth * (1 + 0.02 * errors(COUNT, 25))).round(3)
    y[:, :3] = y.min(axis=1)[:, None]
    assert ppe.estimate_many(ppe.model("logistic"), t, y, "linear").ok.all()
    floored = np.maximum(MEAN - 3 + 0.05 * errors(), -0.5)
    fits = ppe.estimate_many(decay, X, floored, "linear", **START)
    assert set(fits.status) == {CLIPPED}


def test_a_fault_of_the_batch_engine_raises(monkeypatch):
    monkeypatch.setattr(checks, "joint_test", None)
    with pytest.raises(TypeError, match="not callable"):
        ppe.estimate_many(decay, X, HEAVY, "linear", **START)


def test_a_model_that_raises_for_one_set_fails_only_that_one():
    def fussy(x, a, k, c):
        if float(x[0]) < 0:
            raise RuntimeError("x is negative")
        return decay(x, a, k, c)

    x = X - np.array([[0], [0], [1], [0]])
    fits = ppe.estimate_many(fussy, x, GROWING[:4], "linear", **START)
    assert fits.ok.tolist() == [True, True, False, True]
    assert "x is negative" in fits.status[2]
