"""ODEs and ready-made models as text, what is derived from a fit, and the choice of a model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
T = np.arange(1, 25) / 2
WIGGLE = 0.01 * np.cos(5 * T)
QUICK = ("--estimator", "linear", "--json")


def test_an_ode_with_doses_gives_the_answer_of_its_closed_form(ppe, table):
    y = (4 * np.exp(-0.3 * T) + 2 * (T > 5.2) * np.exp(-0.3 * (T - 5.2))) / 2 + WIGGLE
    data = table("t,conc", T, y)
    equations = "dA/dt = -k*A; A(0) = 4\n A(5.2) += 2; y = A/V"
    closed = "(4*exp(-k*t) + 2*(t > 5.2)*exp(-k*(t - 5.2)))/V"
    ours, right = (ppe("fit", data, "--model", one, *QUICK).json() for one in (equations, closed))
    assert ours["mean"] == approx(right["mean"], rel=1e-4)
    assert ours["std"] == approx(right["std"], rel=1e-3)


@pytest.mark.parametrize(("chosen", "roles"), [((), ["A", "B"]), (("--y", "B"), ["B"])])
def test_columns_are_matched_to_states_by_name(ppe, table, chosen, roles):
    data = table("B,t,A", 1 - np.exp(-0.3 * T) + WIGGLE, T, np.exp(-0.3 * T) - WIGGLE)
    model = "A' = -k*A; B' = k*A; A(0) = 1; B(0) = 0"
    found = ppe("fit", data, "--model", model, "--x", "t", *chosen, *QUICK).json()
    assert list(found["data"]["columns"]) == ["x", *roles]
    assert found["mean"]["k"] == approx(0.3, abs=2e-3)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("A' = -k*A", "no start for A"),
        ("A' = -k*A; A' = 1; A(0) = 1", "rate of A twice"),
        ("A' = -k*A; A(soon) = 1", "must be a number"),
        ("A' = -k*A; A(0) = 1; A", "not one of an ODE's statements"),
        ("A' = -k*A; B' = k*A; A(0) = 1; B(1) = 0", "start at one time"),
        ("A' = -k*A; B' = k*A; A(0) = 1; B(0) = 0", "which of the states"),
    ],
)
def test_faults_in_equations(ppe, table, model, cause):
    done = ppe("fit", table("t,v", T, T), "--model", model)
    assert done.status == 2 and cause in done.err


def test_an_option_of_a_model_may_be_a_column_which_is_then_not_y(ppe, table):
    t = np.arange(200) / 10
    response = np.exp(-(((t - 2) / 0.4) ** 2))
    y = 15 * stats.exponnorm.pdf(t, 3 / 0.08**0.5, 2, 0.08**0.5) + 0.01 * np.cos(5 * t)
    data = table("t,irf,signal", t, response, y)
    found = ppe("fit", data, "--model", "exponential(response=irf)", *QUICK).json()
    assert found["data"]["columns"]["y"] == "signal"
    assert found["mean"]["tau[0]"] == approx(3, abs=0.02)


def test_the_cadmium_calibration_of_the_eurachem_guide(ppe):
    wanted = ("--invert", "0.0712 0.0716", "--derive", "slope (L/g) = 1000*b", "--budget")
    files = ("--table", "out.csv", "--report", "out.html", "--plot", "out.pdf", "--xscale", "log")
    data = EXAMPLES / "cadmium.csv"
    found = ppe("fit", data, "--model", "a + b*conc", *wanted, *files, *QUICK).json()
    sample, slope = found["derived"]["x at 0.0712 0.0716"], found["derived"]["slope"]
    assert (sample["mean"], sample["std"]) == approx((0.260, 0.018), abs=5e-4)
    assert (sample["unit"], slope["unit"], slope["mean"]) == ("mg/L", "L/g", approx(241))
    assert sum(row["share"] for row in found["budget"]) == approx(2)
    assert pd.read_csv("out.csv", index_col="name")["std"]["slope"] == approx(5.0077, abs=1e-4)
    assert "L/g" in Path("out.html").read_text(encoding="utf-8")
    assert Path("out.pdf").read_bytes().startswith(b"%PDF")


def test_a_bad_formula_to_derive_loses_no_result(ppe, table):
    line = ("--model", "a + b*x", "--derive", "a/c", "--save", "r.nc")
    done = ppe("fit", table("x,y", T, T + WIGGLE), *line)
    assert done.status == 2 and "'c'" in done.err
    assert "95% interval" in done.out and Path("r.nc").exists()


def test_choose_gives_each_rival_the_priors_of_its_own_parameters(ppe, table):
    """The line's evidence is that of a Gaussian, with the covariance 0.09 I + 4 X X'."""
    x = np.arange(10.0)
    data = table("x,y", x, 1 + 2 * x + 0.3 * np.cos(3 * x))
    priors = [f"--prior={name}=norm(0, 2)" for name in "abc"]
    rivals = ("--model", "line: a + b*x", "--model", "a + b*x + c*x^2", "--sigma", 0.3, *priors)
    found = ppe("choose", data, *rivals, "--seed", 1, "--json", "--table", "c.csv").json()
    assert (found["best"], found["criterion"]) == ("line", "evidence")
    assert found["table"]["line"]["log_evidence"] == approx(-7.88677, abs=0.02)
    assert list(pd.read_csv("c.csv").model) == ["line", "a + b*x + c*x^2"]
    assert "'d', which is a parameter of no rival" in ppe("choose", data, *rivals, "--fix=d=1").err


def test_choose_between_noises(ppe, table):
    x = np.arange(1.0, 61)
    data = table("x,y", x, x**2 * np.random.default_rng(1).normal(1, 0.05, 60))
    noises = ("--noise", "gaussian", "--noise", "proportional", "--start", "noise.fraction=0.1")
    done = ppe("choose", data, "--model", "a*x^2", *noises, "--seed", 1, "--plot", "c.png")
    assert "favour 'proportional'" in done.out and Path("c.png").exists()
    assert "at least twice" in ppe("choose", data, "--model", "a*x^2").err


def test_a_study_file_chooses_and_resumes(ppe, table):
    x = np.arange(10.0)
    table("x,y", x, 1 + 2 * x + 0.3 * np.cos(3 * x))
    Path("curve.py").write_text("def f(x, a, b, c):\n    return a + b * x + c * x**2\n")
    Path("s.toml").write_text(
        """seed = 1
        data.file = "data.csv"
        noise.sigma = 0.3
        prior = { a = "norm(0, 2)", b = "norm(0, 2)" }
        [choose.rivals]
        line = "a + b*x"
        curve = { model = "curve.py:f", prior = { c = "norm(0, 2)" } }
        """
    )
    assert "favour 'line'" in ppe("run", "s.toml").out
    table = pd.read_csv("s-results/choose.csv", index_col="model")
    assert table.log_evidence["line"] == approx(-7.88677, abs=0.02)
    assert "Choice of model" in Path("s-results/report.html").read_text(encoding="utf-8")
    assert "holds this study already" in ppe("run", "s.toml").err
    assert ppe("run", "s-results/resolved.toml", "--out", "again").status == 0
