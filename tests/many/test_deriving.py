"""What is derived for many sets agrees with each set's own result, and with closed forms."""

import numpy as np
import pytest
from scipy import stats

import ppe_framework as ppe
from ppe_framework.estimation.many.run import SetMembers
from tests.cases import line

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")
T = np.linspace(0, 5, 20)
NOISE = np.random.default_rng(3).standard_normal((4, 20))
DECAYS = 10 * np.exp(-T / 1.5) + 2 + np.array([[0.05], [0.2], [0.5], [1.5]]) * NOISE
DECAY = ppe.model("exponential") + ppe.model("polynomial", degree=0)
DOSES = np.geomspace(0.01, 100, 10)


def five(found):
    return np.array([found.mean, found.median, found.std, found.low, found.high])


@pytest.mark.parametrize("method", ["linear", "auto"])
def test_a_line_at_some_x_has_students_distribution(method):
    y = (1 + 2 * T + NOISE).reshape(2, 2, 20)
    y[0, 1] = np.nan
    found = ppe.estimate_many(line, T, y, method).derive("a + 4*b", 0.9)
    assert found.mean.shape == (2, 2) and np.isnan(five(found)[:, 0, 1]).all()
    for at in [(0, 0), (1, 1)]:
        own = stats.linregress(T, y[at])
        u = own.stderr * np.sqrt(T.var() + (4 - T.mean()) ** 2)
        exact = stats.t(18, own.intercept + 4 * own.slope, u)
        assert five(found)[:, *at] == pytest.approx([*[exact.mean()] * 2, u, *exact.interval(0.9)])
        assert found.interval(0.99, "upper")[1][at] == pytest.approx(exact.ppf(0.99))


@pytest.mark.parametrize(
    ("method", "options", "allowed"),
    # A batch's optimum and its curvature differ a little from those of a single fit.
    # Two ends from 4,000 draws differ by 0.06 u, and first order is kept up to 0.15 u.
    [
        ("linear", {}, 0.01),
        ("ml", {}, 0.01),
        ("ml", {"noise": ppe.noise.Proportional()}, 0.05),
        ("auto", {}, 0.3),
    ],
)
def test_each_set_gets_what_it_would_alone(method, options, allowed, monkeypatch):
    model = ppe.formula("A*exp(-x/tau) + c")
    start = {"A": 10, "tau": 1, "c": 2}
    fits = ppe.estimate_many(model, T, DECAYS + 3, method, start=start, seed=1, **options)
    named = {"p": "-log10(tau)", "area": "A*tau", "first": lambda A, c: [A + c, A / c]}
    alone = [fits[i].derive(named) for i in range(4)]
    monkeypatch.delattr(SetMembers, "result")  # no set is fitted again
    for name, found in fits.derive(named).items():
        for i, own in enumerate(alone):
            width = (own[name].high - own[name].low) / 4
            ends = five(found)[[1, 3, 4], i] - five(own[name])[[1, 3, 4]]
            assert (np.abs(ends) < allowed * width).all(), (name, i, ends / width)
            assert i == 3 or found.std[i] == pytest.approx(own[name].std, rel=allowed / 2)


def test_a_function_that_turns_back_goes_through_the_sets_own_result():
    fits = ppe.estimate_many(line, T, 1 + NOISE, noise=ppe.noise.Gaussian(1), seed=1)
    found = fits.derive("b**2")
    assert found.mean == pytest.approx(fits.mean["b"] ** 2 + fits.std["b"] ** 2, rel=0.1)
    assert (found.low >= 0).all()


def test_what_rests_only_on_fixed_values_is_exact():
    fits = ppe.estimate_many(DECAY, T, DECAYS[:3], fixed={"tau": 1.5})
    assert [*fits.table["half_life[0]_low"]] == pytest.approx([1.5 * np.log(2)] * 3)


def test_tied_parameters_are_in_the_table():
    table = ppe.estimate_many(line, T, 2 * T + NOISE, "linear", tied={"a": "b/2"}).table
    assert [*table["a_high"]] == pytest.approx([*table["b_high"] / 2])


def test_fixed_values_may_differ():
    fixed = {"a": np.arange(4.0)}
    fits = ppe.estimate_many(line, T, 2 * T + NOISE, "linear", fixed=fixed)
    assert fits.derive("a + b").mean == pytest.approx(fixed["a"] + fits.mean["b"])


def test_the_table_has_what_the_model_derives_and_a_file_keeps_it(tmp_path):
    fits = ppe.estimate_many(DECAY, T, DECAYS[:3], "linear")
    table = fits.table
    for part in ("", "_mean", "_std", "_low", "_high"):
        assert [*table["half_life[0]" + part]] == pytest.approx(
            [*np.log(2) * table["tau[0]" + part]]
        )
    assert [*table["rate[0]_std"]] == pytest.approx(fits.derive()["rate"].std[:, 0])
    fits.save(tmp_path / "fits.nc")
    loaded = ppe.load(tmp_path / "fits.nc")
    assert loaded.table.equals(table)
    with pytest.raises(ppe.UnsupportedError, match="not the data"):
        loaded.derive("tau")
    with pytest.raises(ppe.UnsupportedError, match="fitted separately"):
        fits.derive("tau").budget()


def test_an_inactive_compound_has_its_limit_in_the_tables(tmp_path):
    y = 100 / (1 + np.array([[1], [1e6]]) / DOSES) + 3 * NOISE[:2, :10]
    fixed = {"bottom": 0, "top": 100, "hill": 1}
    fits = ppe.estimate_many(ppe.model("dose_response"), DOSES, y, fixed=fixed, seed=1)
    active, inactive = fits.table.to_dict("records")
    assert active["limit"] == "" and active["ec50_high"] < 2 and inactive["ec50_high"] == np.inf
    assert inactive["ec50_low"] == pytest.approx(fits[1].profile("ec50").low, rel=0.05)
    assert inactive["limit"] in fits[1].checks["open_end"].message
    assert inactive["limit"].removeprefix("ec50") in str(fits) and "$> " in fits.to_latex()
    fits.save(tmp_path / "fits.nc")
    assert ppe.load(tmp_path / "fits.nc").table.equals(fits.table)


def test_correlations_are_the_posteriors_where_the_model_is_slightly_wrong():
    """Gauss and Newton's curvature would misjudge how far the two errors in the lag cancel."""
    t = np.arange(31.0)
    y = (
        0.01
        + 0.1 * np.exp(-np.exp(2 - t / 4))
        + 3e-4 * np.maximum(t - 15, 0)
        + 1e-3 * np.sin([t, 2 * t])
    )
    fits = ppe.estimate_many(ppe.model("logistic"), t, y, seed=1)
    alone = ppe.estimate(fits.problem(0), "imh", seed=1, draws=20_000).derive("midpoint - 2/rate")
    assert not fits.marginals[0].draws
    assert fits.derive("midpoint - 2/rate").std[0] == pytest.approx(alone.std, rel=0.03)
