"""`estimate_many` against `estimate`, set by set."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ppe_framework as ppe
from ppe_framework.estimation.many import run
from ppe_framework.estimation.many.screening import CLIPPED, CONSTANT, EMPTY, NO_SIGNAL, NOT_FINITE

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
X = np.linspace(0, 5, 30)
START = {"a": 10, "k": 1, "c": 2}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def peak(x, a, centre, width, c):
    return a * np.exp(-0.5 * ((x - centre) / width) ** 2) + c


def decays(count, x=X, sigma=0.2, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.array([10, 1, 2]) * rng.uniform(0.7, 1.4, (count, 3))
    mean = decay(x, *truth.T[..., None])
    return mean + sigma * rng.standard_normal(mean.shape), truth


@pytest.fixture
def alone(monkeypatch):
    """The sets that were left to a fit of their own."""
    sets, fit = [], run._fit_alone
    monkeypatch.setattr(run, "_fit_alone", lambda p, b: sets.append(b.sets[0]) or fit(p, b))
    return sets


def assert_as_alone(fits, problems, tolerance=1e-3, **options):
    intervals = fits.interval()
    for i, problem in problems.items():
        result = ppe.estimate(problem, fits.method, seed=fits.seed, **options)
        assert fits.names == result.names
        for name, ends in result.interval().items():
            found = [fits.best[name][i], fits.mean[name][i], fits.std[name][i]]
            found += [end[i] for end in intervals[name]]
            expected = [result.best[name], result.mean[name], result.std[name], *ends]
            assert found == pytest.approx(expected, abs=tolerance * result.std[name]), name


Y, _ = decays(4)
COUNTS = np.random.default_rng(0).poisson(10 * np.maximum(Y, 0))
COV = 0.04 * 0.5 ** abs(np.subtract.outer(*[np.arange(30)] * 2))
SHARES = np.random.default_rng(0).binomial(500, Y / 20)
noise = ppe.noise
BATCHED = {
    "an estimated level": (Y, {}),
    "a known sigma": (Y, {"noise": noise.Gaussian(0.2, mean=0.3)}),
    "weights": (Y, {"noise": noise.Gaussian(1 + X, rescale=True)}),
    "a fixed level": (Y, {"fixed": {"noise.sigma": 0.3}}),
    "correlation": (Y, {"noise": noise.CorrelatedGaussian(COV)}),
    "counts": (COUNTS, {"noise": noise.Poisson()}),
    "masked counts": (np.ma.masked_where(COUNTS % 5 == 0, COUNTS), {"noise": "poisson"}),
    "binomial": (SHARES, {"noise": noise.Binomial(500), "start": [0.5, 1, 0.1]}),
    "log-normal": (Y, {"noise": noise.LogNormal()}),
    "masks": (np.ma.masked_invalid(np.where(COUNTS % 4, Y, np.nan)), {}),
    "a fixed value": (Y, {"fixed": {"c": 2}, "start": [10, 1]}),
    "an active bound": (Y, {"bounds": {"c": (1.45, None)}}),
    "a prior": (Y, {"prior": {"k": stats.lognorm(0.5)}}),
    "no start": (1e-9 * Y, {"start": None}),
}


@pytest.mark.parametrize("method", ["linear", "ml"])
@pytest.mark.parametrize(("y", "keywords"), BATCHED.values(), ids=BATCHED)
def test_a_batch_gives_the_numbers_of_single_fits(y, keywords, method, alone):
    keywords = {"start": START} | keywords
    fits = ppe.estimate_many(decay, X, y, method, **keywords)
    assert_as_alone(fits, {i: ppe.Problem(decay, X, y[i], **keywords) for i in (0, 3)})
    assert not alone


@pytest.mark.parametrize(
    ("method", "keywords"),
    [
        ("ml", {"noise": noise.Systematic(gain=0.1)}),
        ("linear", {"noise": noise.AR1()}),
        ("auto", {"noise": noise.StudentT(0.2)}),
        ("auto", {"noise": noise.Proportional()}),
        ("linear", {"noise": noise.Gaussian(groups=X > 2)}),
        ("linear", {"noise": noise.Gaussian(0.2), "x_noise": noise.Gaussian(0.01)}),
        ("quadratic", {}),
        ("imh", {}),
    ],
)
def test_other_noise_and_methods_go_set_by_set(method, keywords):
    fits = ppe.estimate_many(decay, X, Y[:2], method, start=START, draws=500, **keywords)
    problem = ppe.Problem(decay, X, Y[1], start=START, **keywords)
    assert_as_alone(fits, {1: problem}, 1e-9, draws=500)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"default_prior": "flat", "noise": noise.Gaussian(0.4)},
        {"prior": {"k": stats.lognorm(0.15), "a": stats.norm(10, 1)}},
    ],
)
def test_auto_agrees_with_many_posterior_draws(keywords, alone):
    y, keywords = decays(3, X[::2], 0.4)[0], keywords | {"start": START}
    fits = ppe.estimate_many(decay, X[::2], y, **keywords)
    assert not alone
    result = ppe.estimate(
        ppe.Problem(decay, X[::2], y[0], **keywords), "imh", draws=100_000, seed=1
    )
    for name, ends in result.interval().items():
        found = [fits.best[name][0], fits.mean[name][0], fits.std[name][0]]
        found += [end[0] for end in fits.interval()[name]]
        expected = [result.best[name], result.mean[name], result.std[name], *ends]
        # The ends of these draws are good to about 0.02 u.
        assert found == pytest.approx(expected, abs=0.1 * result.std[name]), name


def test_a_prior_at_odds_with_the_data_widens_the_noise_level(alone):
    y = 1 + 2 * X + 0.3 * np.random.default_rng(0).standard_normal((3, 30))
    prior = {"b": stats.norm(2.17, 0.04)}
    fits = ppe.estimate_many(lambda x, a, b: a + b * x, X, y, prior=prior)
    assert not alone
    # With a and b integrated out, the fitted slope is Gaussian about the prior's mean.
    sigma, (line, squares, *_) = np.linspace(0.1, 1.2, 5000), np.polyfit(X, y.T, 1, full=True)
    for i, slope in enumerate(line[0]):
        width = np.sqrt(0.04**2 + sigma**2 / (30 * X.var()))
        mass = (
            sigma**-29 * np.exp(-squares[i] / (2 * sigma**2)) * stats.norm.pdf(slope, 2.17, width)
        )
        exact = stats.rv_discrete(values=(sigma, mass / mass.sum()))
        found = [fits.mean, fits.std, *({"noise.sigma": e} for e in fits.interval()["noise.sigma"])]
        expected = [exact.mean(), exact.std(), *exact.interval(0.95)]
        assert [one["noise.sigma"][i] for one in found] == pytest.approx(
            expected, abs=0.02 * exact.std()
        )


def test_auto_covers_the_truth():
    y, truth = decays(3000, X[::2], 0.3)
    intervals = ppe.estimate_many(decay, X[::2], y, start=START).interval()
    for name, values in zip(intervals, [*truth.T, 0.3], strict=True):
        low, high = intervals[name]
        assert np.mean((low < values) & (values < high)) == pytest.approx(0.95, abs=0.013)


def test_auto_samples_a_set_that_a_bound_cuts_off(alone):
    y = decay(X, 10, 1, np.array([[3], [0]])) + Y[:2] - decays(4, sigma=0)[0][:2]
    keywords = {"start": START, "bounds": {"c": (0, None)}}
    fits = ppe.estimate_many(decay, X, y, **keywords)
    assert alone == [1]
    assert_as_alone(fits, {1: ppe.Problem(decay, X, y[1], **keywords)}, 1e-9)


def test_x_sigma_and_starts_may_be_each_sets_own(alone):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 5, (6, 20)) * np.arange(1, 7)[:, None]
    rates, sigma = 1 / np.arange(1, 7), rng.uniform(0.1, 0.3, x.shape)
    y = decay(x, 10, rates[:, None], 2) + sigma * rng.standard_normal(x.shape)
    x, y, sigma = (one.reshape(2, 3, 20) for one in (x, y, sigma))
    start = {"a": 10, "k": rates.reshape(2, 3), "c": 1}
    fits = ppe.estimate_many(decay, x, y, "linear", noise=noise.Gaussian(sigma), start=start)
    assert fits.best["k"].shape == fits.ok.shape == (2, 3)
    own = {"noise": noise.Gaussian(sigma[1, 2]), "start": start | {"k": rates[-1]}}
    assert_as_alone(fits, {(1, 2): ppe.Problem(decay, x[1, 2], y[1, 2], **own)})
    assert fits[1, -1].best["k"] == pytest.approx(fits.best["k"][1, 2])
    assert not alone


@pytest.mark.parametrize(
    "model",
    [
        ppe.formula("a*exp(-k*t) + c"),
        lambda x, a, k, c: a * np.exp(-k * (x.t - x.t.mean())) + c,
        lambda x, a, k, c: np.array([a * math.exp(-k * t) + c for t in x["t"]]),
    ],
)
def test_a_long_table_has_sets_of_any_lengths(model, alone):
    rng = np.random.default_rng(2)
    wells = rng.permutation(np.repeat(list("pqrstu"), [9, 10, 12, 30, 31, 2]))
    table = pd.DataFrame({"well": wells, "t": rng.uniform(0, 5, len(wells))})
    table["sigma"] = rng.uniform(0.1, 0.2, len(table))
    table["y"] = decay(table.t, 10, 1, 2) + table.sigma * rng.standard_normal(len(table))

    def stated(rows):
        return {"noise": noise.Gaussian(rows.sigma), "start": START}

    fits = ppe.estimate_many(model, table, table.y, "linear", by=table.well, **stated(table))
    assert list(fits.labels) == list(table.well.unique()) == list(fits.table.index)
    assert fits.table.index.name == "well"
    assert fits.table.status["u"].startswith("the data do not determine")
    assert alone == [fits.index("u")]
    parts = {fits.index(well): table[table.well == well] for well in "pqt"}
    assert_as_alone(fits, {i: ppe.Problem(model, r, r.y, **stated(r)) for i, r in parts.items()})
    assert fits["p"].dof == 6


@pytest.mark.parametrize("start", [None, [5, 2.5, 0.2, 1]])
def test_peaks_far_from_the_start_are_found(start, alone):
    rng, x = np.random.default_rng(3), np.linspace(0, 5, 100)
    truth = np.array(
        [rng.uniform(2, 20, 2000), rng.uniform(0.3, 4.7, 2000), rng.uniform(0.07, 0.3, 2000)]
    )
    y = peak(x, *truth[..., None], 1) + 0.2 * rng.standard_normal((2000, 100))
    fits = ppe.estimate_many(peak, x, y, "linear", start=start)
    for name, values in zip(fits.names, truth, strict=False):
        assert (abs(fits.best[name] - values) < 6 * fits.std[name]).all()
    assert not alone


def test_frequencies_are_found_and_twins_are_the_plain_ones():
    rng, x = np.random.default_rng(4), np.linspace(0, 10, 80)
    rates, phases = rng.uniform(1, 20, (300, 1)), rng.uniform(-3, 3, (300, 1))
    y = 2 * np.sin(rates * x + phases) + 0.2 * rng.standard_normal((300, 80))
    fits = ppe.estimate_many(lambda x, a, w, p: a * np.sin(w * x + p), x, y, "linear")
    assert fits.best["w"] == pytest.approx(rates[:, 0], abs=0.04)
    assert fits.best["a"] == pytest.approx(2, abs=0.2)
    assert fits.best["p"] == pytest.approx(phases[:, 0], abs=0.14)


@pytest.mark.parametrize("method", ["linear", "auto"])
@pytest.mark.parametrize("counted", [False, True])
def test_sets_without_an_answer_are_flagged_and_cost_no_fit_of_their_own(method, counted, alone):
    rng, x = np.random.default_rng(5), np.linspace(0, 5, 50)
    mean = np.tile(peak(x, 200, 2.5, 0.5, 20), (600, 1))
    mean[:200] = 20
    y = rng.poisson(mean) * 1.0 if counted else mean + 4 * rng.standard_normal(mean.shape)
    y[200], y[201], y[202], y[203, 7] = 0, 4095, np.nan, np.inf
    y[204] = np.minimum(y[204], 120)
    keywords = {"noise": "poisson" if counted else None, "start": [150, 2.4, 0.6, 10]}
    fits = ppe.estimate_many(peak, x, y, method, **keywords)
    assert list(fits.status[200:205]) == [CONSTANT, CONSTANT, EMPTY, NOT_FINITE, CLIPPED]
    assert (fits.status[:200] == NO_SIGNAL).sum() >= 199
    assert fits.ok[205:].all()
    assert np.isnan(fits.table[~fits.ok].drop(columns=["ok", "status", "doubts"])).all(axis=None)
    assert len(alone) <= 1


def test_faint_sets_keep_their_answers_where_most_sets_are_faint():
    rng, x = np.random.default_rng(8), np.linspace(0, 5, 60)
    heights = np.repeat([0, 0.5, 1, 1.5, 2, 2.5], 100)[:, None]
    y = decay(x, heights, 1, 0) + 0.5 * rng.standard_normal((600, 60))
    ok = ppe.estimate_many(lambda x, a, k: a * np.exp(-k * x), x, y, "linear", start=[1, 1]).ok
    assert ok[:100].mean() < 0.05
    assert ok[200:].mean() > 0.97


def test_a_start_for_some_parameters_picks_each_sets_twin():
    y, widths = peak(X, 10, 2.5, 0.5, 1) + Y - decays(4, sigma=0)[0], np.array([1, -1, 1, -1])
    for start in ({"width": widths}, [5, 2.5, widths, 0]):
        fits = ppe.estimate_many(peak, X, y, "linear", start=start)
        assert fits.best["width"] == pytest.approx(widths / 2, abs=0.05)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(-12, 12), st.integers(-12, 12), st.permutations(range(4)))
def test_units_and_the_order_of_the_sets_change_nothing(of_x, of_y, order):
    plain = ppe.estimate_many(decay, X, Y, start=START)
    units = {"a": 10.0**of_y, "k": 10.0**-of_x, "c": 10.0**of_y}
    start = {name: value * units[name] for name, value in START.items()}
    fits = ppe.estimate_many(decay, X * 10.0**of_x, Y[order] * 10.0**of_y, start=start)
    for name, unit in units.items():
        assert fits.mean[name] / unit == pytest.approx(plain.mean[name][order], rel=1e-6)
        assert fits.std[name] / unit == pytest.approx(plain.std[name][order], rel=1e-4)


def test_a_ready_made_model_keeps_its_own_labels(alone):
    rng, doses = np.random.default_rng(9), np.append(0, np.geomspace(0.01, 100, 11))
    with np.errstate(divide="ignore"):
        y = 5 + 90 / (1 + doses ** np.array([[1.2], [-1.2]] * 5)) + rng.standard_normal((10, 12))
    fits = ppe.estimate_many(model := ppe.model("dose_response"), doses, y, "linear")
    assert_as_alone(fits, {i: ppe.Problem(model, doses, y[i]) for i in (6, 7)})
    assert not alone


def test_an_ode_gives_the_numbers_of_its_solution(alone):
    model = ppe.ode({"u": "-k*(u - c)"}, {"u": "a"}, observe="u")
    solved = ppe.estimate_many(lambda x, a, k, c: decay(x, a - c, k, c), X, Y, "ml", start=START)
    fits = ppe.estimate_many(model, X, Y, "ml", start=START)
    for name, std in solved.std.items():
        assert (abs(fits.best[name] - solved.best[name]) < 2e-3 * std).all()
        assert fits.std[name] == pytest.approx(std, rel=2e-3)
    assert not alone


def test_a_flat_set_has_an_answer_where_the_model_can_be_flat():
    y = 5 + 0.1 * np.random.default_rng(6).standard_normal((20, 30))
    for model in ("a + b*x", "a*exp(-b*x)"):
        fits = ppe.estimate_many(ppe.formula(model), X, y, "linear")
        assert (abs(fits.best["b"]) < 4 * fits.std["b"]).all()


@pytest.mark.parametrize("scatter", [noise.LogNormal(), noise.Poisson()])
def test_a_model_without_a_background_under_noise_that_rules_out_zero(scatter, alone):
    rng, kelvin = np.random.default_rng(7), np.linspace(300, 380, 9)
    y = rng.poisson(1e9 * np.exp(-rng.uniform(3000, 4500, (50, 1)) / kelvin))
    model = ppe.formula("A*exp(-E/x)")
    fits = ppe.estimate_many(model, kelvin, y, "linear", noise=scatter)
    assert_as_alone(fits, {i: ppe.Problem(model, kelvin, y[i], noise=scatter) for i in (7, 8)})
    assert not alone


def test_a_set_that_is_stated_wrongly_fails_alone():
    y = COUNTS.astype(float)
    y[2, 5] = -1
    fits = ppe.estimate_many(decay, X, y, "linear", noise="poisson", start=START)
    assert fits.ok.tolist() == [True, True, False, True]
    assert fits.status[2].startswith("y[5] is -1, but Poisson noise needs counts")


def test_failed_checks_are_doubts():
    y = Y + np.array([[0], [0], [0], [1]]) * np.sin(3 * X)
    fits = ppe.estimate_many(decay, X, y, "linear", noise=noise.Gaussian(0.2), start=START)
    assert fits.doubts.tolist() == ["", "", "", "goodness_of_fit, residuals"]
    assert "Set 3 did not pass a check: goodness_of_fit" in repr(fits)


@pytest.mark.parametrize(
    ("y", "keywords", "error", "message"),
    [
        (Y[0], {}, ppe.InputError, "one data set"),
        (Y.T, {}, ppe.InputError, r"returns shape \(30,\), but y has shape \(4,\)"),
        (Y[:0], {}, ppe.InputError, "nothing to fit"),
        (Y.astype(str), {}, ppe.InputError, "array of numbers"),
        (Y, {"strat": START}, ppe.InputError, "Did you mean 'start'"),
        (Y, {"start": {"q": 1}}, ppe.InputError, "'q', which is not a parameter"),
        (Y.ravel(), {"by": np.arange(120) // 30}, ppe.InputError, "120 rows, but x does not"),
        (Y, {"noise": noise.StudentT()}, ppe.UnsupportedError, "finite variance"),
        (Y, {"executor": 4}, ppe.InputError, "concurrent.futures"),
    ],
)
def test_a_fault_of_the_whole_call_raises(y, keywords, error, message):
    with pytest.raises(error, match=message):
        ppe.estimate_many(decay, X, y, "linear", **keywords)


def test_the_answers_are_saved_and_drawn(tmp_path):
    y = np.vstack([Y, 0 * Y[:2]]).reshape(2, 3, 30)
    fits = ppe.estimate_many(decay, X, y, start=START, units={"k": "1/s"})
    fits.save(tmp_path / "fits.nc")
    loaded = ppe.load(tmp_path / "fits.nc")
    pd.testing.assert_frame_equal(loaded.table, fits.table)
    with pytest.raises(ppe.UnsupportedError, match="not the data"):
        loaded[0, 0]
    [image] = loaded.plot(["k"]).axes[0].images
    assert np.array_equal(image.get_array().filled(np.nan), fits.best["k"], equal_nan=True)
    panels = fits.plot_fits([(0, 1), (1, 2)]).axes
    data, curve = panels[0].lines
    assert np.array_equal(data.get_ydata(), y[0, 1])
    assert curve.get_ydata()[0] == pytest.approx(fits.best["a"][0, 1] + fits.best["c"][0, 1])
    assert "blank" in panels[1].get_title()


def test_ml_has_the_observed_information():
    fits = ppe.estimate_many(decay, X, Y, "ml", start=START)
    best, steps = np.array([fits.best[name][0] for name in START]), 1e-4 * np.eye(3)

    def cost(shift):
        return len(X) / 2 * np.log(((decay(X, *(best + shift)) - Y[0]) ** 2).sum())

    bends = [[cost(u + v) - cost(u - v) - cost(v - u) + cost(-u - v) for u in steps] for v in steps]
    expected = np.sqrt(np.diag(np.linalg.inv(np.array(bends) / 4e-8)))
    assert [fits.std[name][0] for name in START] == pytest.approx(expected, rel=1e-4)
    assert [fits[0].std[name] for name in START] == pytest.approx(expected, rel=1e-4)
