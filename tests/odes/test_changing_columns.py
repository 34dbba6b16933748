"""A column that changes in time is an input if `experiment` says so, and is refused otherwise."""

import numpy as np
import pandas as pd
import pytest

import ppe_framework as ppe

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

T = np.arange(1.0, 13)
TANK = {"A": "feed - k*A"}


def filled(t, stop, k=0.3):
    """With a feed of 2 until `stop`."""
    return 2 / k * (np.exp(-k * (t - stop).clip(0)) - np.exp(-k * t))


def tanks(stops):
    t, stop = np.tile(T, len(stops)), np.repeat(stops, len(T))
    x = pd.DataFrame({"t": t, "feed": 2.0 * (t < stop), "id": [f"tank {one}" for one in stop]})
    return x, stop, np.random.default_rng(1).normal(filled(t, stop), 0.05)


def assert_same_fit(found, expected):
    assert found.best["k"] == pytest.approx(expected.best["k"], abs=1e-3 * expected.std["k"])
    assert found.std["k"] == pytest.approx(expected.std["k"], rel=1e-3)


@pytest.mark.parametrize(
    "x",
    [
        tanks([6])[0],
        tanks([6])[0][::-1],
        tanks([6])[0].sample(frac=1, random_state=0),
        tanks([4, 9])[0],
        {"t": T, "feed": np.repeat([2, 0, 2], 4)},
        {"t": [0, 1, 2], "feed": [100, 0, 0]},
        {"t": [0, 1, 2, 2, 3, 4], "feed": [2, 2, 2, 0, 0, 0]},
    ],
)
def test_a_fit_is_refused_where_a_column_changes_within_a_series(x):
    with pytest.raises(ppe.InputError, match=r"'feed' goes from .* experiment="):
        ppe.Problem(ppe.ode(TANK, [0]), x, np.ones(len(x["t"])))


def test_a_set_among_many_is_refused_too():
    x, _, y = tanks([12.5, 12.5, 12.5, 6] * 2)
    by = np.arange(8).repeat(12)
    fits = ppe.estimate_many(ppe.ode(TANK, [0]), x[["t", "feed"]], y, "linear", by=by)
    assert np.isnan(fits.best["k"]).tolist() == [False, False, False, True] * 2


@pytest.mark.parametrize("order", ["by feed", "by time", "shuffled"])
def test_experiments_side_by_side_are_not_refused(order):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"t": np.tile(T, 3), "feed": np.repeat([1.0, 2, 3], 12)}).drop([1, 14, 26])
    shuffled = x.iloc[rng.permutation(len(x))]
    x = {"by feed": x, "by time": x.sort_values("t"), "shuffled": shuffled}[order]
    y = rng.normal(x["feed"] / 2 * filled(x["t"].to_numpy(), np.inf), 0.05)
    result = ppe.estimate(ppe.Problem(ppe.ode(TANK, [0]), x, y), "linear")
    assert result.best["k"] == pytest.approx(0.3, abs=4 * result.std["k"])


def test_each_value_may_start_afresh():
    x, fresh = tanks([6])[0], filled(T, np.inf) * (T < 6)
    assert ppe.ode(TANK, [0])(x, k=0.3) == pytest.approx(fresh)
    problem = ppe.Problem(ppe.ode(TANK, [0], experiment="feed"), x, fresh + 1e-4 * np.cos(T))
    assert ppe.estimate(problem, "linear").best["k"] == pytest.approx(0.3, rel=1e-3)


@pytest.mark.parametrize(("stops", "experiment"), [([6], []), ([4, 9, 6], "id"), ([4, 9], ["id"])])
def test_a_value_holds_until_the_next_row(stops, experiment, tmp_path):
    x, stop, y = tanks(stops)
    rows = np.random.default_rng(0).permutation(len(x))
    x, stop, y = x.iloc[rows].reset_index(drop=True), stop[rows], y[rows]
    result = ppe.estimate(ppe.Problem(ppe.ode(TANK, [0], experiment=experiment), x, y), "linear")
    closed = ppe.Problem(lambda t, k: filled(t, stop, k), x["t"].to_numpy(), y, start=[0.3])
    assert_same_fit(result, ppe.estimate(closed, "linear"))

    result.save(tmp_path / "tanks.nc")
    new = tanks([2, stops[0]] if experiment else [2])
    for one in (result, ppe.load(tmp_path / "tanks.nc")):
        expected = filled(new[0]["t"].to_numpy(), new[1], result.best["k"])
        assert one.predict(new[0]).mean == pytest.approx(expected, rel=5e-3)
    result.plot_fit()


def test_groups_have_their_own_inputs():
    x, stop, y = (one[2:] for one in tanks([4, 9, 6]))
    model, by = ppe.ode(TANK, [0], experiment="id"), x["id"].to_numpy()
    grouped = ppe.estimate(ppe.Problem(model, x, y, by=by, local=["k"]), "linear")
    fits = ppe.estimate_many(model, x, y, "linear", by=by)
    for one in (4, 9, 6):
        t, own = x["t"].to_numpy()[stop == one], y[stop == one]
        closed = ppe.Problem(lambda t, k, *, one=one: filled(t, one, k), t, own, start=[0.3])
        expected = ppe.estimate(closed, "linear")
        assert_same_fit(fits.at(f"tank {one}"), expected)
        assert grouped.derive("k", group=f"tank {one}").mean == pytest.approx(
            expected.best["k"], 1e-3
        )


def test_a_dose_and_a_reading_take_the_value_at_their_own_time():
    doses = [(0, "A", "amt"), (2, "A", "amt")]
    model = ppe.ode({"A": "-k*A"}, [0], observe="A/weight", doses=doses, experiment=[])
    x = {"t": [0, 1, 2, 3], "amt": [100, 0, 50, 0], "weight": [2, 2, 4, 5]}
    amounts = 100 * np.exp(-0.3 * np.arange(4)) + [0, 0, 50, 50 * np.exp(-0.3)]
    assert model(x, k=0.3) == pytest.approx(amounts / x["weight"], rel=1e-8)
