import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import ppe_framework

X = np.arange(10.0)
Y = 1 + 2 * X
HALF = np.full(10, 0.5)
LINE = ("--model", "a + b*x", "--estimator", "linear")
PUROMYCIN = Path(__file__).parents[2] / "docs" / "examples" / "puromycin.csv"


def test_the_published_fit_of_puromycin(ppe):
    done = ppe("fit", PUROMYCIN, "--model", "Vm*conc/(K + conc)", "--estimator", "linear")
    assert done.status == 0
    assert "12 rows" in done.out and "y = 'rate'" in done.out
    assert all(text in done.out for text in ("212.7", "6.9", "0.0641", "0.0083"))


@pytest.mark.parametrize("sigma", ["0.5", "ERR", "#3"])
def test_json_has_the_closed_form_of_a_line(ppe, table, sigma):
    done = ppe("fit", table("t,v,err", X, Y, HALF), *LINE, "--sigma", sigma, "--json")
    found = done.json()
    assert (done.status, found["method"], found["names"]) == (0, "linear", ["a", "b"])
    assert found["mean"] == approx({"a": 1, "b": 2})
    assert found["std"] == approx({"a": 0.29388, "b": 0.05505}, abs=5e-6)
    assert found["interval"]["a"] == approx([1 - 0.57599, 1 + 0.57599], abs=2e-5)
    assert np.shape(found["cov"]) == (2, 2) and found["data"]["rows"] == 10
    assert all(set(check) == {"value", "passed", "message"} for check in found["checks"].values())


def test_a_variance_that_does_not_exist_is_null_and_a_failed_check_is_status_0(ppe, table):
    data = table("x,y", [0, 1, 2, 3], [0.9, 3.2, 4.9, 7.1])
    done = ppe("fit", data, "--model", "a + b*x", "--estimator", "imh", "--seed", 1, "--json")
    assert done.status == 0 and done.json()["std"]["a"] is None
    assert done.err.count("Warning: With so few") == 1


def test_a_process_reads_standard_input_and_prints_json_alone():
    command = [sys.executable, "-m", "ppe_framework", "fit", "-", *LINE, "--sigma=0.5", "--json"]
    done = subprocess.run(command, input="0;1\n1;3,5\n2;6\n", capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout[0] + done.stdout.strip()[-1] == "{}"
    assert "standard input: 3 rows" in done.stderr


def test_a_prior_and_a_fixed_value_give_the_conjugate_answer(ppe, table):
    options = ("--fix", "b=2", "--prior", "a=norm(0, scale=0.1)", "--sigma", 0.5, "--json")
    found = ppe("fit", table("x,y", X, Y), *LINE[:2], "--estimator", "quadratic", *options).json()
    assert found["mean"] == approx({"a": 40 / 140}) and found["std"] == approx({"a": 140**-0.5})


def test_counts(ppe, table):
    data = table("bin,n", X, [2, 5, 3, 0, 4, 6, 1, 3, 4, 2])
    options = ("--noise", "poisson", "--bound", "c=0:", "--estimator", "quadratic", "--json")
    found = ppe("fit", data, "--model", "c", *options).json()
    assert (found["mean"]["c"], found["std"]["c"]) == approx((3, 0.3**0.5), rel=1e-5)


def test_errors_in_x_add_to_those_in_y(ppe, table):
    found = ppe("fit", table("x,y", X, Y), *LINE, "--sigma=0.3", "--x-sigma=0.2", "--json").json()
    assert found["std"]["b"] == approx(0.05505, abs=5e-6)  # 0.3^2 + (2 * 0.2)^2 = 0.5^2


def test_options_reach_the_estimator_and_its_solver(ppe, table):
    options = ("--option", "starts=1", "--solver=scipy", "--option", "solver.max_evaluations=99")
    found = ppe("fit", table("x,y", X, Y), *LINE, *options, "--seed", 7, "--json").json()
    assert (found["seed"], found["options"]["starts"]) == (7, 1)
    assert found["options"]["solver"] == {"name": "scipy", "max_evaluations": 99}


@pytest.mark.parametrize(
    ("header", "model", "options", "columns"),
    [
        ("Time (s),U,A", "a + b*time", (), {"time": "Time", "y": "U"}),
        ("Time (s),U,A", "a + b*`time`", (), {"time": "Time", "y": "U"}),
        ("T,U,B", "a + b*t", (), {"t": "T", "y": "U"}),
        ("T,U,B", "f(t) = a + b*t", (), {"t": "T", "y": "U"}),
        ("A,B,C", "a + b*x", (), {"x": "A", "y": "B"}),
        ("t,u,w", "w = a + b*t", (), {"t": "t", "y": "w"}),
        ("t,u,w", "y = a + b*x", (), {"x": "t", "y": "u"}),
        ("t,u,w", "a + b*x", ("--x", 3, "--y", 1), {"x": "w", "y": "t"}),
        ("y,t,w", "a + b*x", (), {"x": "t", "y": "y"}),
        ("A,u,w", "a + b*w", (), {"w": "w", "y": "u"}),
        ("y,X,w", "a + b*x", (), {"x": "X", "y": "y"}),
        ("t,b,w", "a + b*x", ("--start", "b=1"), {"x": "t", "y": "b"}),
        ("2,1,w", "a + b*x", (), {"x": "2", "y": "1"}),
    ],
)
def test_which_columns_a_formula_means(ppe, table, header, model, options, columns):
    data = table(header, X, Y, X**2)
    options += ("--header", 1, "--estimator", "linear", "--json")
    found = ppe("fit", data, "--model", model, *options).json()
    assert found["data"]["columns"] == columns and found["names"][:2] == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--model", "a*x + offset"), "could be a parameter or the column 'Offset'"),
        (("--model", "V*x/(K + x)"), "not clear which column is y"),
        (("--model", "V*x/(K + x)", "--y", "V"), "which is also y"),
        (("--model", "a*exp(-x/sigma)", "--sigma", "sigma"), "which is also the noise"),
        (("--model", "__import__('os')"), "not allowed"),
        (("--sigma", "sigma"), "line 5, column 'sigma': sigma is 0"),
        (("--sigma", "0.5", "--x-sigma", "sigma"), "line 5, column 'sigma'"),
        (("--model", "a*sqrt(2.5 - x)"), "data.csv, line 5 at the start"),
        (("--sigma", "3"), "could be a value or the column"),
        (("--x", "3", "--y", "1", "--sigma", "2"), "could be a value or the column 'V'"),
        (("--model", "pearson"), "uses no column"),
        (("--model", "1/Temp"), "uses no column"),
        (("--max-seconds", "0"), "positive"),
        (("--sigma", "-1"), "must be positive"),
        (("--x-sigma", "0.1"), "Give --sigma too"),
        (("--y", "Offset", "--noise", "poisson"), "line 2, column 'Offset': y is 0.5"),
        (("--noise", "poison"), "Did you mean 'poisson'"),
        (("--start", "a"), "NAME=VALUE"),
        (("--start", "a=0,5"), "not a number"),
        (("--start", "aa=1"), "Did you mean 'a'"),
        (("--bound", "a=1"), "LOW:HIGH"),
        (("--bound", "a=1:1"), "use --fix"),
        (("--prior", "a=lognorm()"), "needs the option 's'"),
        (("--prior", "a=norm(0, -1)"), "positive scale"),
        (("--prior", "a=open('made', 'w')"), "no prior 'open'"),
        (("--prior", "a=norm(9**9**9**9)"), "plain numbers"),
        (("--estimator", "lineer"), "Did you mean 'linear'"),
        (("--option", "start=1"), "Did you mean 'starts'"),
        (("--solver", "scipi"), "Did you mean 'scipy'"),
        (("--draws", "many"), "--draws"),
        (("--save", "./data.csv"), "also the data file"),
        (("--save", "r", "--report", "r"), "also the file for --save"),
        (("--report", "missing/r.html"), "can't be written"),
        (("--save", "."), "not a file"),
    ],
)
def test_bad_input_is_status_2_with_its_cause(ppe, table, options, message):
    data = table("t,V,Offset,sigma", X, Y, HALF, np.where(X == 3, 0, 0.5))
    done = ppe("fit", data, *LINE, *options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err and "Traceback" not in done.err
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_gaps_are_refused_by_line_or_dropped_and_counted(ppe, table):
    data = table("x,y", X, ["" if x == 4 else 1 + 2 * x for x in X])
    assert "line 6" in ppe("fit", data, *LINE).err
    assert "9 rows (1 left out" in ppe("fit", data, *LINE, "--drop-missing").out


def test_no_trustworthy_answer_is_status_1(ppe, table):
    done = ppe("fit", table("x,y", X, Y), "--model", "a*b*x + c", "--sigma", 0.5, "--json")
    assert (done.status, done.out) == (1, "") and "do not determine a, b" in done.err
    assert "uses no column" in ppe("fit", "data.csv", "--model", "a*time + b").err


@pytest.mark.parametrize("model", ["a + b*x", "a + b*t", "v = a + b*t"])
@pytest.mark.parametrize("form", ["pandas", "shuffled", "printed", "R"])
def test_row_labels_are_not_x(ppe, form, model):
    frame = pd.DataFrame({"t": X / 2, "v": Y})
    texts = {
        "pandas": frame.to_csv(),
        "shuffled": frame.sample(frac=1, random_state=1).to_csv(),
        "printed": frame.to_string(),
        "R": '"t" "v"\n' + "".join(f'"{x + 1:.0f}" {x / 2} {1 + 2 * x}\n' for x in X),
    }
    Path("data.csv").write_text(texts[form])
    done = ppe("fit", "data.csv", "--model", model, *LINE[2:], "--sigma", 1, "--json")
    assert done.json()["mean"] == approx({"a": 1, "b": 4})


def test_an_unnamed_column_that_could_be_x_is_refused(ppe, table):
    data = table(",u,v", 400 + 10 * X, Y, X**2)
    assert "could be x or row labels" in ppe("fit", data, *LINE).err
    found = ppe("fit", data, *LINE, "--x", 1, "--sigma", 0.5, "--json").json()
    assert found["mean"] == approx({"a": -79, "b": 0.2})


def test_tables_are_listed_and_chosen_and_totals_are_named(ppe):
    Path("data.csv").write_text("x,y\n1,2\n2,5\n\nt,v\n1,3\n2,5\n4,9\n7,17\n")
    assert ppe("tables", "data.csv").out == "1: lines 2 to 3 (x, y)\n2: lines 6 to 9 (t, v)\n"
    assert "--table N" in ppe("fit", "data.csv", *LINE).err
    done = ppe("fit", "data.csv", *LINE, "--table", 2, "--sigma", 0.5, "--json")
    assert done.json()["mean"] == approx({"a": 1, "b": 2}) and "totals on line 9" in done.err


def test_a_run_that_is_out_of_time_or_interrupted(ppe, monkeypatch):
    command = ("fit", PUROMYCIN, "--model", "Vm*conc/(K + conc)")
    done = ppe(*command, "--max-seconds", 1e-6)
    assert (done.status, done.out) == (1, "") and "seconds ran out" in done.err
    monkeypatch.setattr(pd, "read_csv", lambda *_, **__: signal.default_int_handler(2, None))
    assert ppe(*command).status == 130


def test_a_name_stays_text(ppe, table):
    data = table("[red]x,<script>alert(1)</script>", X, Y)
    done = ppe("fit", data, *LINE, "--sigma", 0.5)
    assert "[red]x" in done.out and "<script>alert(1)</script>" in done.out
    done = ppe("fit", "gone\x1b[2J.csv", *LINE)
    assert done.status == 2 and "\x1b" not in done.err and r"gone\x1b[2J" in done.err


def test_the_result_is_saved_and_reported(ppe, table):
    outputs = ("--save", "r.nc", "--report", "r.html")
    assert ppe("fit", table("x,y", X, Y), *LINE, "--sigma", 0.5, *outputs).status == 0
    assert ppe_framework.load("r.nc").predict([4.5]).std == approx(0.15811, abs=5e-6)
    assert "0.055" in Path("r.html").read_text(encoding="utf-8")
