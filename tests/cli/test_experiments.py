"""Columns that tell experiments apart, and scans that are pooled."""

from pathlib import Path

import numpy as np
import pytest

T = np.arange(1.0, 9)
FEED = np.where(T < 4, 2.0, 0.0)
TANK = "dA/dt = feed - k*A; A(0) = 0; y = A"


def level(feed, k=0.3):
    """Filled at a constant rate until t = 4, and drained throughout."""
    filled = feed / k * -np.expm1(-k * np.minimum(T, 4))
    return filled * np.exp(-k * np.maximum(T - 4, 0)) * (1 + 1e-6 * np.cos(T**2))


@pytest.mark.parametrize("labels", [("a", "b"), (1, 2)])
@pytest.mark.parametrize("statement", ["experiment = tank", 'experiment=["tank"]'])
def test_a_column_changes_within_each_experiment(ppe, table, labels, statement):
    columns = np.repeat(labels, 8), np.tile(T, 2), np.r_[FEED, 3 * FEED], np.r_[level(2), level(6)]
    data = table("tank,t,feed,y", *columns)
    done = ppe("fit", data, "--model", f"{TANK}; {statement}", "--estimator", "linear", "--json")
    assert done.json()["best"]["k"] == pytest.approx(0.3, rel=1e-4)


def test_the_refusals_advice_can_be_typed(ppe, table):
    command = "fit", table("t,feed,y", T, FEED, level(2)), "--estimator", "linear", "--json"
    assert "experiment=[]" in ppe(*command, "--model", TANK).err
    done = ppe(*command, "--model", f"{TANK}; experiment=[]")
    assert done.json()["best"]["k"] == pytest.approx(0.3, rel=1e-4)


def test_scans_between_empty_lines_are_replicates(ppe):
    Path("scans.txt").write_text("1 1.1\n2 2.0\n3 3.1\n\n1 0.9\n2 2.1\n3 2.9\n")
    found = ppe("fit", "scans.txt", "--model", "a*x", "--json").json()
    assert found["best"]["a"] == pytest.approx(28.2 / 28)
    assert "replicates" in found["data"]["notes"][0]


def test_a_file_of_doses_on_the_command_line_and_in_a_study(ppe, table):
    def exact(t, k=0.3):
        infused = 2 / k * (np.exp(-k * (t - 2).clip(0)) - np.exp(-k * t))
        return np.r_[5 * np.exp(-k * t) * (1 + (t >= 4) * np.exp(4 * k)), infused]

    data = table(
        "id,t,y", np.repeat(["a", "b"], 8), np.tile(T, 2), exact(T) + 1e-6 * np.cos(range(16))
    )
    doses = "id,time,state,amount,duration,every,count\na,0,A,5*F,,4,2\nb,0,A,4,2,,\n"
    Path("doses.csv").write_text(doses)
    model = "dA/dt = -k*A; A(0) = 0; y = A"
    done = ppe("fit", data, "--model", model, "--doses", "doses.csv", "--estimator", "ml", "--json")
    assert done.json()["best"]["F"] == pytest.approx(1, rel=1e-4)
    study = f'model = "{model}"\n[data]\nfile = "{data}"\ndoses = "doses.csv"\n'
    Path("study.toml").write_text(study + '[compare]\nestimators = ["linear", "ml"]\n')
    assert ppe("run", "study.toml", "--out", "first").status == 0
    assert ppe("run", "first/resolved.toml", "--out", "again").status == 0


def test_events_steady_states_and_an_observable_for_each_row(ppe, table):
    t = np.append(T, np.inf)
    amount = 4 - np.where(t < 3.5, 2 * np.exp(-t / 2), (2 + np.exp(-1.75)) * np.exp((3.5 - t) / 2))
    y = np.r_[amount, amount / 2] + 1e-6 * np.cos(np.arange(18) ** 2)
    data = table("t,observable,y", np.tile(t, 2), np.repeat(["level", "flux"], 9), y)
    model = """dA/dt = feed - v; v = k*A; A(0) = 0; steady: feed = 1; when t >= 3.5: A = A/2
        y[level] = A; y[flux] = v; integrator = lsoda"""
    found = ppe("fit", data, "--model", model, "--estimator", "linear", "--json").json()
    assert [found["best"]["feed"], found["best"]["k"]] == pytest.approx([2, 0.5], rel=1e-4)
    assert found["options"]["integrator"] == "lsoda"
