"""ODEs that read a table's other columns, and tables with gaps, against closed forms."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

T, DOSE = np.tile(np.arange(1.0, 7), 2), np.repeat([10.0, 30.0], 6)
WOBBLE = 0.01 * np.cos(5 * np.arange(12))
LEVEL = (DOSE / 4 * np.exp(-0.3 * T) + WOBBLE).round(5)
DRUG = ("--model", "dA/dt = -k*A; A(0) = dose; y = A/V", "--estimator", "linear", "--json")


def level(rows, k, V):
    return DOSE[rows.astype(int)] / V * np.exp(-k * T[rows.astype(int)])


def test_a_name_that_is_a_column_is_data(ppe, table):
    data = table("dose (mg),time (h),level", DOSE, T, LEVEL)
    found = ppe("fit", data, *DRUG, "--plot", "fit.png", "--derive", "t-1/2 (h) = log(2)/k").json()
    best, _ = curve_fit(level, np.arange(12), LEVEL, [0.3, 4])
    assert found["best"] == pytest.approx(found["best"] | {"k": best[0], "V": best[1]}, rel=1e-5)
    assert found["derived"]["t-1/2"]["mean"] == pytest.approx(np.log(2) / best[0], rel=1e-5)
    sets = ppe("fit", data, *DRUG, "--by", "dose").json()["sets"]
    assert sets["30"]["V"] == pytest.approx(4, rel=0.01)
    options = ("--by", "dose", "--local", "V", "--invert", 1, "--plot", "fit.svg")
    found = ppe("fit", data, *DRUG, *options).json()
    k, V = found["best"]["k"], found["groups"]["30"]["V"]
    assert pytest.approx(4, rel=0.01) == V and "time (h)" in Path("fit.svg").read_text()
    assert found["derived"]["x at 1[30]"]["mean"] == pytest.approx(np.log(30 / V) / k, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [("dA/dt = -k*time; A(0) = 1", "Write t for"), ("dA/dx = -k*A; A(0) = 1", "Write dA/dt")],
)
def test_the_time_is_called_t(ppe, table, model, message):
    assert message in ppe("fit", table("time,level", T, LEVEL), "--model", model).err


def test_a_gap_in_one_state_leaves_the_other(ppe, table):
    a, b = np.exp(-0.3 * T) + WOBBLE, 1 - np.exp(-0.3 * T) + WOBBLE
    is_a = np.arange(12) % 3 > 0
    data = table("t,A,B", T, np.where(is_a, a.astype(str), ""), np.where(is_a, "", b.astype(str)))
    model = "dA/dt = -k*A; dB/dt = k*A; A(0) = 1; B(0) = 0"
    options = ("--sigma", 0.01, "--estimator", "linear", "--drop-missing", "--json")
    found = ppe("fit", data, "--model", model, *options, "--plot", "fit.png").json()
    (k,), _ = curve_fit(lambda t, k: np.exp(-k * t), T, np.where(is_a, a, 1 - b))
    assert found["best"]["k"] == pytest.approx(k, rel=1e-5)
    assert found["data"]["notes"] == ["left out 12 missing values of y"]
