"""Every family on the command line and in a study file gives the fit that Python does."""

from pathlib import Path

import numpy as np
import pytest

from ppe_framework import Problem, formula, noise
from ppe_framework.studies.study_file import read_study
from tests.results.kinds import fit
from tests.uses.families import FAMILIES, X, problem_for

FIT = "--model", "a*t^p", "--estimator", "ml", "--json"


@pytest.fixture
def data(table):
    def write(name):
        y = problem_for(name).datasets[0].observations.values
        return table("t,y,n,row,low", X, y, [40] * len(X), range(len(X)), 1 * (y == 8)), y

    return write


@pytest.mark.parametrize("name", FAMILIES)
def test_free_and_fixed_parameters(name, ppe, data, registered):
    family, problem = FAMILIES[name], problem_for(name)
    command = "fit", data(name)[0], *FIT, "--noise", family.text
    command += ("--start", f"a={problem.parameters.start[0]}")
    right = fit(problem, "ml")
    assert ppe(*command).json()["best"] == pytest.approx(right.best, rel=1e-4)
    for held in right.names[2:]:
        found = ppe(*command, "--fix", f"{held}={right.best[held]}").json()["best"]
        assert found | {held: right.best[held]} == pytest.approx(right.best, rel=1e-3)
        assert held not in found


@pytest.mark.parametrize(
    ("options", "model"),
    [
        (["--noise", "systematic(offset=0.1)", "--sigma", "0.5"], noise.Gaussian(0.5)),
        (["--noise", "ar1(phi=0.2, times=t)"], noise.AR1(phi=0.2, times=X)),
        (["--noise", "student_t(df=none)", "--sigma", "0.5"], noise.StudentT(0.5, None)),
    ],
)
def test_sigma_and_times(options, model, ppe, data):
    file, y = data("student_t")
    model = noise.Systematic(model, offset=0.1) if "systematic" in options[1] else model
    right = fit(Problem(formula("a*x^p"), X, y, noise=model), "ml")
    assert ppe("fit", file, *FIT, *options).json()["std"] == pytest.approx(right.std, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--noise", "gamma", "--sigma", "0.1"], "Leave out --sigma"),
        (["--noise", "custom(laplac(mu, b))"], "no distribution 'laplac'"),
        (["--noise", "custom(3)"], "such as laplace(mu, b)"),
        (["--noise", "censored(gausian, below=low)"], "gausian"),
        (["--noise", "binomial(3)"], "line 2"),
    ],
)
def test_bad_noise_is_refused(options, message, ppe, data):
    done = ppe("fit", data("poisson")[0], *FIT, *options)
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize(
    ("name", "lines", "names"),
    [
        ("binomial", 'noise = {name = "binomial", trials = "n"}\nstart.a = 0.15', []),
        ("censored", 'noise = {name = "censored", noise = {}, below = "low"}', ["sigma"]),
        ("gamma", 'noise = {name = "proportional", floor = "none"}', ["fraction", "floor"]),
        ("ar1", 'noise = "ar1"\nfixed.noise.phi = 0.3', ["sigma"]),
        ("poisson", 'noise = {name = "custom", f = "nbinom(k, k/(k + mu))"}', ["k"]),
        ("custom", 'noise = {name = "custom", f = "own.py:f", start = {b = 0.1}}', ["b"]),
        ("gamma", 'noise = "gamma"\nprior.noise.shape = "lognorm(1, scale=9)"', ["shape"]),
    ],
)
def test_study_files(name, lines, names, ppe, data):
    Path("own.py").write_text("from scipy.stats import norm\nf = lambda mu, b: norm(mu, b * mu)")
    head = f'model = "a*t^p"\nestimators = ["ml"]\nseed = 1\ndata.file = "{data(name)[0]}"\n'
    (file := Path("study.toml")).write_text(head + lines)
    problem = read_study(file).problem
    assert problem.names[2:] == tuple(f"noise.{one}" for one in names)
    result = fit(problem, "ml")
    assert np.abs(result.best["p"] - 1) < 4 * result.std["p"] < 1
    assert ppe("run", file, "--out", "out").status == 0
    assert read_study(next(Path("out").glob("*.toml"))).problem.names == problem.names
