"""Definitions, an observable for each row, events and steady states, against closed forms."""

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework.testing import parametrize_with_checks
from tests.odes.solutions import INTEGRATORS, assert_matches

pytestmark = pytest.mark.filterwarnings("ignore::ppe_framework.CheckWarning")

T = np.array([0, 0.4, 1.1, 2.3, 3.7, 5])
EXCHANGE = {"A": "-v", "B": "v"}


@pytest.fixture(params=INTEGRATORS)
def integrator(request):
    return request.param


@parametrize_with_checks(
    [ppe.create("integrator", name) for name in INTEGRATORS], kind="integrator"
)
def test_conformance(integrator, check):
    check(integrator)


def test_definitions_in_any_order_and_an_observable_for_each_row(integrator):
    model = ppe.ode(
        EXCHANGE,
        ["total", 0],
        define={"v": "k*x", "x": "A", "total": "2*half", "spare": "unused"},
        observe={"left": "scale*A", "flux": "log(v) + offset", "all": "total"},
        integrator=integrator,
    )

    def exact(x, k, half, scale):
        left = 2 * half * np.exp(-k * x["t"])
        return np.choose(which, [scale * left, np.log(k * left) + x["offset"], 2 * half])

    which = np.arange(12) % 3
    names = np.array(["left", "flux", "all"])[which]
    x = {"t": T.repeat(2), "observable": names, "offset": np.arange(12.0)}
    assert [*model.for_data(x).parameters] == ["k", "half", "scale"]
    assert_matches(model, x, exact, [[0.5, 2, 3], [0.1, 1, 7]])


def test_a_bouncing_ball(integrator):
    def exact(t, g, e):
        speeds = np.sqrt(20 * g) * e ** np.arange(20)
        starts = np.append(0, np.cumsum(2 * speeds / g)) - speeds[0] / g
        i = np.searchsorted(starts, t) - 1
        return speeds[i] * (t - starts[i]) - g / 2 * (t - starts[i]) ** 2

    events = [("h < 0", {"v": "-e*v"})]
    model = ppe.ode(
        {"h": "v", "v": "-g"}, [10, 0], observe="h", events=events, integrator=integrator
    )
    assert_matches(model, T, exact, [[9.8, 0.7], [20, 0.9]])


def test_a_dose_sets_off_an_event_which_sets_off_another(integrator):
    def exact(t, k, lag, share):
        return (t >= lag) * 2 * share * (1 + lag) * np.exp(-k * (t - lag))

    events = [("B > 1", {"C": "B*share*(1 + t)", "B": 0}), ("A > 1 and k > 0", {"B": "A", "A": 0})]
    rates, doses = {"A": 0, "B": 0, "C": "-k*C"}, [("lag", "A", 2)]
    model = ppe.ode(rates, [0] * 3, observe="C", doses=doses, events=events, integrator=integrator)
    assert_matches(model, T, exact, [[0.3, 1, 0.5], [0.2, 3, 2]])


def test_a_brief_condition_on_the_time_recurs(integrator):
    def exact(t, k, lag):
        return sum((t >= at) * np.exp(-k * (t - at)) for at in lag + 2 * np.arange(3))

    events = [("(t - lag) % 2 < 1e-4", {"A": "A + 1"})]
    model = ppe.ode({"A": "-k*A"}, [0], events=events, integrator=integrator)
    assert_matches(model, T, exact, [[0.3, 0.7], [1, 1.5]])


def test_a_reading_comes_after_an_event_and_one_may_wait_at_the_start(integrator):
    events = [("t >= 2", {"A": "A + 1"}), ("A < 9", {"A": "A + 2"}), ("A < 9", {"A": 7}, False)]
    model = ppe.ode({"A": "0*k"}, [0], events=events, integrator=integrator)
    assert model([0, 1, 2], k=1) == pytest.approx([2, 2, 3])
    timed = ppe.ode({"A": "0*k"}, [0], events=events[:1], integrator=integrator)
    assert timed([0, 2], k=1) == pytest.approx([0, 1])


def test_from_a_steady_state_to_another_with_a_conserved_total(integrator):
    def exact(x, on, off, total):
        first, last = (total * on * L / (on * L + off) for L in (x["before"], x["L"]))
        return last + (first - last) * np.exp(-(on * x["L"] + off) * x["t"].clip(0))

    options = {"define": {"v": "on*L*A - off*B"}, "steady": {"L": "before"}, "observe": "B"}
    model = ppe.ode(EXCHANGE, ["total", 0], experiment="L", integrator=integrator, **options)
    t = np.tile([-1, *T, np.inf], 2)
    x = {"t": t, "L": np.repeat([1.0, 5], 8), "before": np.repeat([3.0, 0], 8)}
    assert_matches(model, x, exact, [[0.5, 0.2, 2], [1e-4, 2e-4, 1], [3, 10, 1]])


def test_the_steady_state_comes_after_all_doses_and_switches(integrator):
    def exact(t, feed, stop):
        return np.array([feed * stop + 2])

    rates, doses = {"A": "feed*(t < stop)"}, [(900, "A", 2)]
    model = ppe.ode(rates, [0], doses=doses, integrator=integrator)
    assert_matches(model, np.array([np.inf]), exact, [[0.5, 300], [1, 2000]])


@pytest.mark.parametrize("rates", [{"u": "v", "v": "-k*u"}, {"u": "1e-9*k", "v": 0}])
def test_states_that_never_settle_have_no_value_there(integrator, rates):
    found = ppe.ode(rates, [1, 0], observe="u", integrator=integrator)([1e-3, np.inf], k=1)
    assert np.isnan(found).tolist() == [False, True]


def test_all_of_it_is_fitted_saved_and_plotted(tmp_path):
    model = ppe.ode(
        {"A": "feed - v"},
        [0],
        define={"v": "k*A"},
        steady={"feed": "basal"},
        events=[("t >= 1", {"A": "A/2"})],
        observe={"level": "A", "flux": "v"},
    )
    x = {"t": np.tile([*T, np.inf], 2), "observable": np.repeat(["level", "flux"], 7)}
    y = np.random.default_rng(1).normal(model(x, feed=2, k=0.7, basal=1), 0.02)
    result = ppe.estimate(ppe.Problem(model, x, y), seed=1)
    assert result.best["k"] == pytest.approx(0.7, abs=4 * result.std["k"])
    result.save(tmp_path / "fit.nc")
    found = ppe.load(tmp_path / "fit.nc").predict({"t": [np.inf]}, observe="v")
    assert found.mean == pytest.approx(result.mean["feed"], rel=1e-3)
    result.plot_fit()
    ppe.estimate(ppe.Problem(model.observing("A"), x["t"][:7], y[:7]), "linear").plot_fit()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"define": {"a": "b", "b": "2*a"}}, "needs . needs"),
        ({"define": {"A": "1"}}, "plain name"),
        ({"define": {"half": "A/2"}, "initial": ["half"]}, "a state or the time"),
        ({"events": [("A > 1", "A")]}, "a condition and the states"),
        ({"events": [("t == 1", {"A": 0})]}, "more than an instant"),
        ({"events": [("t > 1", {"B": 0})]}, "not a state"),
        ({"steady": {"K": 0}}, "no such parameter"),
        ({"observe": {"a": "A"}}, "not in observe"),
        ({"integrator": "lsode"}, "lsoda"),
    ],
)
def test_a_bad_statement_says_what_is_wrong(arguments, message):
    with pytest.raises(ppe.InputError, match=message):
        model = ppe.ode(**{"rhs": {"A": "-k*A"}, "initial": [1]} | arguments)
        model({"t": [1], "observable": ["b"]}, k=1)
