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
