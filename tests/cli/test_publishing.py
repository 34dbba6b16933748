"""Limits, further inputs, budgets and reports, for one fit and for separate ones."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.manual import ROOT

X = np.arange(1.0, 9)
WELLS = {well: slope * X + 0.1 * np.cos(X * slope) for well, slope in (("A1", 2), ("A2", 3))}
FIT = "--model", "b*x", "--sigma", "0.1", "--estimator", "linear"
U = 0.1 / np.linalg.norm(X)


def slope(well):
    return X @ WELLS[well] / (X @ X)


@pytest.fixture
def plate(table):
    return table("x,y,well", [*X, *X], np.hstack([*WELLS.values()]), np.repeat([*WELLS], 8))


def test_an_upper_limit(ppe, table):
    fit = "fit", table("x,y", X, WELLS["A1"]), *FIT, "--level", 0.9, "--side", "upper"
    limit = stats.norm(slope("A1"), U).ppf(0.9)
    found = ppe(*fit, "--derive", "twice=2*b", "--json", "--table", "t.csv").json()
    assert found["interval"]["b"] == [None, pytest.approx(limit)]
    assert found["derived"]["twice"]["high"] == pytest.approx(2 * limit)
    assert [*pd.read_csv("t.csv")["high"]] == pytest.approx([limit, 2 * limit])
    assert "90% interval" in (printed := ppe(*fit).out) and f"[-inf, {limit:.4f}]" in printed
    assert "'both', 'upper' or 'lower'" in ppe(*fit[:-1], "top").err


def test_limits_of_separate_fits(ppe, plate):
    more = "--side", "lower", "--derive", "twice=2*b", "--table", "t.csv"
    printed, found = ppe("fit", plate, "--by", "well", *FIT, *more).out, pd.read_csv("t.csv")
    limits = np.array([stats.norm(slope(well), U).ppf(0.05) for well in WELLS])
    assert [*found["b_low"], *found["twice_low"]] == pytest.approx([*limits, *2 * limits])
    assert f"[{limits[1]:.4f}, inf]" in printed and f"[{2 * limits[1]:.3f}, inf]" in printed


def test_a_whole_budget(ppe):
    fit = "fit", ROOT / "docs/examples/cadmium.csv", "--model", "a + b*x", "--estimator", "linear"
    inputs = "--invert", "c=0.0712 0.0716", "--input", "V=norm(0.332, 0.002)", "--input", "d=2"
    found = ppe(*fit, *inputs, "--derive", "m=c*V*d", "--budget", "--json").json()
    c, u = 0.260166, 0.0178446  # EURACHEM's example A5
    assert found["derived"]["m"]["std"] == pytest.approx(2 * np.hypot(0.332 * u, 0.002 * c), 1e-5)
    sources = [row["source"] for row in found["budget"] if row["quantity"] == "m"]
    assert sources == ["fit's scatter", "c: new reading", "V"]


def test_budgets_a_report_and_scales_for_separate_fits(ppe, plate):
    fit = "fit", plate, "--by", "well", *FIT, "--budget"
    more = (
        "--invert",
        "c=10",
        "--input",
        "V=norm(1, 0.01)",
        "--derive",
        "n=c*V",
        "--report",
        "r.html",
    )
    rows = pd.DataFrame(ppe(*fit, *more, "--json").json()["budget"])
    of_volume = rows[rows.source == "V"].set_index("well")["contribution"]
    assert of_volume.to_dict() == pytest.approx({well: 0.1 / slope(well) for well in WELLS})
    page = Path("r.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("A2", f"{slope('A2'):.4f} ±", "c: new reading", "<img"))
    done = ppe(*fit, "--plot", "log.svg", "--xscale", "log")
    assert ["A2", "b", "fit's", "scatter", "100.0%", f"{U:.4f}", "inf"] in map(
        str.split, done.out.splitlines()
    )
    ppe(*fit, "--plot", "linear.svg")
    ticks = [re.findall("<!-- (.*) -->", Path(f"{n}.svg").read_text()) for n in ("log", "linear")]
    assert ticks[0][:3] == ["1", "2", "5"] != ticks[1][:3]


def test_settings_that_vary_have_columns(ppe):
    for kelvins, y in zip((280, 300), WELLS.values(), strict=True):
        rows = "".join(f"{x},{value}\n" for x, value in zip(X, y, strict=True))
        Path(f"{kelvins}.csv").write_text(f"Lamp: on\nT (K): {kelvins}\n\nx,y\n{rows}")
    assert not ppe("fit", "280.csv", "300.csv", *FIT, "--table", "out.txt").status
    found = pd.read_csv("out.txt")
    assert [*found["T (K)"]] == [280, 300] and "Lamp" not in found
