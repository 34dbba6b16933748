"""Several files, and several data sets in one. Lines have closed forms, from `np.polyfit`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import ppe_framework

X = np.arange(8.0)
LINE = ("--model", "a + b*x", "--estimator", "linear")


def readings(slope):
    return (1 + slope * X + 0.1 * np.cos(3 * X + slope)).round(4)


def write_run(name, slope, header="t (s),v (mV)"):
    rows = [f"{x},{y}" for x, y in zip(X, readings(slope), strict=True)]
    Path(name).write_text("\n".join([header, *rows]))


def write_plate(slopes):
    rows = [f"{k},{x},{y}" for k, b in slopes.items() for x, y in zip(X, readings(b), strict=True)]
    Path("plate.csv").write_text("\n".join(["well,t,v", *rows]))


def test_each_file_is_a_row_and_one_that_fails_has_its_cause(ppe):
    write_run("run1.csv", 2)
    write_run("run2.csv", 3, header="time (s),volts (mV)")
    write_run("run3.csv", 4, header="t (ms),v (mV)")
    Path("run4.csv").write_text("t (s),v (mV)\n0,1\n1,oops\n2,3\n3,4\n")
    done = ppe("fit", "run*.csv", "gone.csv", *LINE, "--table", "out.csv", "--plot", "out.svg")
    out = pd.read_csv("out.csv", index_col="file")
    assert done.status == 0 and Path("out.svg").exists()
    assert list(out.ok) == [True, True, False, False, False] and out.b[2:].isna().all()
    for name, slope in (("run1.csv", 2), ("run2.csv", 3)):
        line, cov = np.polyfit(X, readings(slope), 1, cov=True)
        assert (out.b[name], out.b_std[name]) == approx((line[0], cov[0, 0] ** 0.5), rel=1e-6)
    assert "x in ms" in out.status["run3.csv"] and "line 3" in out.status["run4.csv"]
    assert "cannot be read" in out.status["gone.csv"]


def test_by_a_column_whose_labels_stay_text(ppe):
    write_plate({"=1+1": 2, "B7": 3})
    done = ppe("fit", "plate.csv", *LINE, "--by", "WELL", "--table", "o.csv", "--save", "o.nc")
    out = pd.read_csv("o.csv", index_col="well")
    assert "x = 't', y = 'v', by = 'well'" in done.out and list(out.index) == ["'=1+1", "B7"]
    assert list(out.b) == approx([np.polyfit(X, readings(b), 1)[0] for b in (2, 3)])
    assert ppe_framework.load("o.nc").best["b"] == approx(out.b.to_numpy())


def test_a_bad_cell_fails_its_own_set_alone(ppe):
    write_plate({1: 2, 2: 3})
    with open("plate.csv", "a") as file:
        file.write("\n1,9,overflow\n")
    sets = ppe("fit", "plate.csv", *LINE, "--by", 1, "--json").json()["sets"]
    assert sets["2"]["ok"] and sets["1"]["b"] is None and "line 18" in sets["1"]["status"]
    sets = ppe("fit", "plate.csv", *LINE, "--by", 1, "--json", "--drop-missing").json()["sets"]
    assert sets["1"]["b"] == approx(np.polyfit(X, readings(2), 1)[0])


def test_labels_that_differ_only_in_case_are_pointed_out(ppe):
    write_plate({"drug": 2, "Drug": 3})
    assert "'drug' and 'Drug' are separate" in ppe("fit", "plate.csv", *LINE, "--by", 1).out


def test_workers_give_the_same_numbers(ppe):
    write_plate({"A": 2, "B": 3})
    command = ("fit", "plate.csv", *LINE, "--by", "well", "--json", "--seed", 1, "--derive", "a/b")
    assert ppe(*command, "--workers", 2).json() == ppe(*command).json()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--by", "well", "--table", "plate.csv"), "is also the data file"),
        (("--by", "well", "--table", "two"), "ends in .csv"),
        (("--by", "well", "--plot", "fit.doc"), "must end in"),
        (("--by", "wel"), "'well'"),
        (("--x", "t", "--y", "v", "--local", "b"), "need by"),
    ],
)
def test_refusals(ppe, options, cause):
    write_plate({"A": 2, "B": 3})
    done = ppe("fit", "plate.csv", *LINE, *options)
    assert done.status == 2 and cause in done.err


def test_an_empty_label_names_its_line(ppe):
    write_plate({"A": 2, "": 3})
    assert "line 10, column 'well'" in ppe("fit", "plate.csv", *LINE, "--by", "well").err
    found = ppe("fit", "plate.csv", *LINE, "--by", "well", "--drop-missing", "--json").json()
    assert [*found["sets"]] == ["A"] and found["data"]["dropped"] == 8


def test_a_folder_keeps_its_order_and_derives_for_each_file(ppe):
    Path("runs").mkdir()
    Path("runs/a.csv").write_bytes(bytes(range(256)))
    write_run("runs/b.csv", 2)
    write_run("runs/c.csv", 3)
    wanted = ("--derive", "end (mV) = a + 7*b", "--invert", 10)
    done = ppe("fit", "runs", *LINE, *wanted, "--table", "out.csv")
    out = pd.read_csv("out.csv")
    assert list(out.ok) == [False, True, True] and "end (mV)" in done.out and np.isnan(out.end[0])
    for row, slope in ((1, 2), (2, 3)):
        (b, a), cov = np.polyfit(X, readings(slope), 1, cov=True)
        std = np.sqrt([7, 1] @ cov @ [7, 1])
        assert (out.end[row], out.end_std[row]) == approx((a + 7 * b, std))
        assert out.end_high[row] == approx(a + 7 * b + stats.t.ppf(0.975, 6) * std)
        assert out["x at 10"][row] == approx((10 - a) / b)
    assert "'bb', which is not a parameter" in ppe("fit", "runs", *LINE, "--derive", "bb").err


def test_a_quantity_that_one_set_lacks_leaves_the_rest(ppe):
    write_plate({"down": -2, "up": 3})
    wanted = ("--derive", "root = sqrt(b)", "--derive", "twice = 2*b")
    down, up = ppe("fit", "plate.csv", *LINE, "--by", 1, *wanted, "--json").json()["sets"].values()
    assert down["root"] is None and "root" in down["notes"] and not up["notes"]
    assert (down["twice"], up["root"]) == approx((2 * down["b"], up["b"] ** 0.5))


def test_many_sets_take_a_solver_under_auto(ppe):
    write_plate({"A": 2, "B": 3})
    command = ("fit", "plate.csv", "--model", "a + b*x", "--by", 1, "--json", "--solver")
    assert ppe(*command, "scipy").json()["sets"]["B"]["b"] == approx(3, abs=0.02)
    assert ppe(*command, "scipyy").status == 2


def test_each_groups_values_are_shown_derived_and_inverted(ppe):
    write_plate({"A": 2, "B": 3})
    wanted = ("--derive", "twice = 2*b", "--invert", 10, "--table", "out.csv")
    done = ppe("fit", "plate.csv", *LINE, "--by", 1, "--local", "b", *wanted)
    design = np.column_stack([np.ones(16), np.kron(np.eye(2), X).T])
    a, *b = np.linalg.lstsq(design, np.append(readings(2), readings(3)))[0]
    out = pd.read_csv("out.csv")
    assert f"\nB      {b[1]:.3f}" in done.out.replace(f"{b[1]:.4f}", f"{b[1]:.3f}")
    assert "twice[B]" in done.out and list(out.a) == approx([a, a])
    assert out.twice.to_numpy() == approx(2 * np.array(b))
    assert out["x at 10"].to_numpy() == approx((10 - a) / np.array(b))


def test_a_rival_without_the_local_parameter_is_pooled(ppe):
    write_plate({"A": 2, "B": 3})
    command = ("choose", "plate.csv", "--model", "own: a + b*x", "--model", "one: a + c*x")
    found = ppe(*command, "--by", 1, "--local", "b", "--estimator", "ml", "--json").json()
    assert found["best"] == "own" and [row["parameters"] for row in found["table"].values()] == [
        4,
        3,
    ]
    assert "of no rival" in ppe(*command, "--by", 1, "--local", "d").err
