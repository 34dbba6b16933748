"""Tables of doses against the superposition of closed forms."""

import numpy as np
import pandas as pd
import pytest

import ppe_framework as ppe
from tests.odes.solutions import INTEGRATORS, assert_matches

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

T = np.array([0.5, 1.7, 3, 6, 11, 12.5, 14, 23, 25.1, 40])
ORAL = {"gut": "-ka*gut", "c": "ka*gut - ke*c"}


def bolus(t, ke):
    return (t >= 0) * np.exp(-ke * t.clip(0))


def swallowed(t, ka, ke):
    return ka / (ka - ke) * (np.exp(-ke * t.clip(0)) - np.exp(-ka * t.clip(0)))


def infused(t, duration, ke):
    return (np.exp(-ke * (t - duration).clip(0)) - np.exp(-ke * t.clip(0))) / ke / duration


@pytest.mark.parametrize("integrator", INTEGRATORS)
@pytest.mark.parametrize("power", ["", "^(1 + 0*ke)"], ids=["linear", "by steps"])
def test_each_subject_has_its_own_schedule(integrator, power):
    doses = pd.DataFrame(
        [
            ("a", "lag", "gut", "100*F", None, 12, 3),
            ("b", 0, "c", 50, "D", None, None),
            ("b", 1, "c", 20, 4, 3, 2),
            ("b", 12.5, "c", 10, 0, None, None),
            ("c", "2 + lag", "gut", "80*F", None, None, None),
            ("c", "13 + lag", "gut", "40*F", None, None, None),
            ("absent", 0, "c", 1, None, None, None),
        ],
        columns=["id", "time", "state", "amount", "duration", "every", "count"],
    )

    def exact(x, ka, ke, lag, F, D):
        a = sum(100 * F * swallowed(T - lag - 12 * i, ka, ke) for i in range(3))
        b = 50 * infused(T, D, ke) + 20 * (infused(T - 1, 4, ke) + infused(T - 4, 4, ke))
        c = 80 * F * swallowed(T - 2 - lag, ka, ke) + 40 * F * swallowed(T - 13 - lag, ka, ke)
        return np.concatenate([a, b + 10 * bolus(T - 12.5, ke), c, 0 * T])

    rates = ORAL | {"c": f"ka*gut - ke*c{power}"}
    model = ppe.ode(rates, [0, 0], observe="c", doses=doses, integrator=integrator)
    x = {"t": np.tile(T, 4), "id": np.repeat(["a", "b", "c", "placebo"], len(T))}
    assert_matches(model, x, exact, [[1.2, 0.1, 0.7, 0.8, 2], [0.5, 0.3, 2.2, 0.5, 13]])


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_a_lag_in_a_triple_with_a_switch_at_the_same_time(integrator):
    def exact(t, lag, k):
        return bolus(t - lag, k) + (1 - np.exp(-k * (t - lag).clip(0))) / k

    rates = {"A": "(t > lag) - k*A"}
    model = ppe.ode(rates, [0], doses=[("lag", "A", 1)], integrator=integrator)
    assert_matches(model, T, exact, [[2, 0.3], [0.1, 0.1]])


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_a_switch_whose_time_is_in_a_column_that_changes(integrator):
    def exact(x, lag):
        return (x["t"] - 1 - lag).clip(0, 2 - lag) + (x["t"] - 5 - lag).clip(0)

    model = ppe.ode({"A": "t > on + lag"}, [0], experiment=[], integrator=integrator)
    x = {"t": np.array([1.0, 2, 3, 4, 7]), "on": [1, 1, 5, 5, 5]}
    assert_matches(model, x, exact, [[0.5], [0.2]])


def test_a_function_takes_an_infusion_and_a_dose_before_t0_has_no_value():
    doses = {"time": ["lag"], "state": [0], "amount": [5], "duration": [2]}
    model = ppe.ode(lambda t, u, k: -k * float(u[0]), 0, doses=doses)
    assert model(T, k=0.2, lag=1) == pytest.approx(5 * infused(T - 1, 2, 0.2), rel=1e-7)
    assert np.isnan(model(T, k=0.2, lag=-1)).all()


def test_a_population_is_fitted_as_its_closed_form_is_and_saved(tmp_path):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(6), len(T))
    second, t = rng.uniform(8, 16, 6), np.tile(T, 6)

    def closed(x, ka, ke, V):
        return 100 * (swallowed(x["t"], ka, ke) + swallowed(x["t"] - x["second"], ka, ke)) / V

    doses = pd.DataFrame({"id": range(6), "time": 0, "every": second, "count": 2})
    model = ppe.ode(ORAL, [0, 0], observe="c/V", doses=doses.assign(state="gut", amount=100))
    x = {"t": t, "id": ids, "second": second[ids]}
    y = rng.normal(closed(x, 1.2, rng.lognormal(-2, 0.3, 6)[ids], 30), 0.1)
    options = {"by": ids, "random": {"ke": "lognormal"}, "start": [1, 0.1, 25]}
    found, expected = (ppe.estimate(ppe.Problem(m, x, y, **options), "ml") for m in (model, closed))
    for name, std in expected.std.items():
        assert found.best[name] == pytest.approx(expected.best[name], abs=0.01 * std)
    result = ppe.estimate(ppe.Problem(model, x, y), "linear")
    result.save(tmp_path / "fit.nc")
    new = {"t": np.array([20.0]), "id": [3], "second": second[[3]]}
    wanted = closed(new, *map(result.best.get, ["ka", "ke", "V"]))
    assert ppe.load(tmp_path / "fit.nc").predict(new).mean == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"amount": None}, "has no 'amount'"),
        ({"every": 12}, "count of doses"),
        ({"count": 2.5, "every": 1}, "whole number"),
        ({"count": 2}, "'every'"),
        ({"duration": -1}, "negative"),
        ({"state": "B"}, "not a state"),
        ({"time": [0, 1], "id": [1, None]}, "a value in every row"),
        ({"time": [0, 1], "amount": [1, 2, 3]}, "differing lengths"),
        ({"rate": 1}, "doses have the column 'rate'"),
        ({"id": 1}, "Spell them alike"),
        ({"id": "s1"}, "Spell them alike"),
    ],
)
def test_a_bad_table_says_what_is_wrong(changes, message):
    doses = {"time": 0, "state": "A", "amount": 1} | changes
    with pytest.raises(ppe.InputError, match=message):
        ppe.ode({"A": "-k*A"}, [0], doses=doses)({"t": [1], "id": ["S1"]}, k=1)
