"""Samples, events and log likelihoods, from the command line and from study files."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from ppe_framework.studies.study_file import read_study
from tests.likelihoods.test_events import spectrum
from tests.likelihoods.test_samples import FAILED, HOURS, MIXED

ML = "--estimator", "ml", "--json"
SAMPLE = "--from", "distribution", "--x", "t"


@pytest.mark.parametrize("model", ["lognorm", "lognorm(s, scale=exp(mu))"])
def test_a_censored_sample(ppe, table, model):
    data = table("t,failed", HOURS, FAILED)
    run = ppe("fit", data, *SAMPLE, "--censored", "failed == 0", "--model", model, *ML)
    assert run.json()["best"]["s"] == pytest.approx(1.679592614)


def test_an_empty_cell_is_no_limit(ppe, table):
    data = table("t,top", *([one if np.isfinite(one) else "" for one in ends] for ends in MIXED))
    run = ppe("fit", data, *SAMPLE, "--upper", "top", "--model", "norm", *ML)
    assert [*run.json()["best"].values()] == pytest.approx([6.256759331, 4.982271308])


def test_an_end_of_within_may_be_a_column(ppe, table):
    data = table("entry,t", [0, 1, 2] * 3, [3, 1.5, 6] * 3)
    run = ppe("fit", data, *SAMPLE, "--within", "entry:", "--model", "expon", *ML)
    assert run.json()["best"]["scale"] == pytest.approx(2.5)


def test_events_with_a_plot_and_a_choice(ppe, table):
    data, events = table("mass", spectrum(500)), ("--from", "events", "--within", "0:10")
    models = "--model", "gaussian + exponential", "--model", "exponential"
    run = ppe("fit", data, *events, *models[:2], *ML, "--plot", "fit.png")
    assert run.json()["best"]["area[0]"] == pytest.approx(100, abs=30)
    assert Path("fit.png").exists()
    assert ppe("choose", data, *events, *models, *ML).json()["best"] == "gaussian + exponential"


def test_a_formula_gives_each_row_its_term(ppe, table):
    data = table("n,t", [3, 0, 9], [1, 1, 2])
    run = ppe("fit", data, "--from", "log-likelihood", "--model", "n*log(r*t) - r*t", *ML)
    assert run.json()["best"]["r"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("header", "model"),
    [
        ("n,x", ["n*log(r*x) - r*x"]),
        ("n,t", ["n*log(r*x) - r*x", "--x", "t"]),
        ("n,x", ["n*log(2*r) - 2*r"]),
    ],
)
def test_the_x_of_a_condition_need_not_be_the_first_column(ppe, table, header, model):
    data = table(header, [30, 0, 12], [1, 2, 2])
    run = ppe("fit", data, "--from", "log-likelihood", "--model", *model, "--where", "x > 1", *ML)
    assert run.json()["best"]["r"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*SAMPLE, "--within", "0:2.5"), "line 4, column 't'"),
        ((*SAMPLE, "--upper", "note"), "line 3, column 'note': 'lost' must be a number"),
        ((*SAMPLE, "--sigma", "0.1"), "takes no noise"),
        (("--from", "distribution"), "which one column"),
        (("--from", "sample"), "can be from distribution"),
        (("--within", "0:5"), "needs --from"),
    ],
)
def test_bad_input(ppe, table, arguments, message):
    run = ppe("fit", table("t,note", [1, 2, 3], [1, "lost", 4]), "--model", "norm", *arguments)
    assert run.status
    assert message in run.err


def test_study_files(ppe, table):
    data = f'[data]\nfile = "{table("t,failed", HOURS, FAILED)}"\n'
    Path("sample.toml").write_text(
        'from = "distribution"\nmodel = "expon"\nestimators = ["ml", "imh"]\n'
        f'{data}x = "t"\ncensored = "failed == 0"\nwithin = [100, inf]\n'
    )
    hazard, time = 1e-4, (HOURS - 100).sum()
    expected = FAILED.sum() * np.log(hazard) - hazard * time
    problem = read_study(Path("sample.toml")).problem
    assert problem.log_likelihood({"scale": 1 / hazard}) == pytest.approx(expected)
    assert not ppe("run", "sample.toml").status
    Path("own.py").write_text("def terms(t, mean):\n    return -0.5 * (t - mean) ** 2\n")
    Path("own.toml").write_text(
        f'from = "log-likelihood"\nmodel = "own.py:terms"\nestimators = ["ml"]\n{data}'
    )
    expected = (stats.norm.logpdf(HOURS, 5) - stats.norm.logpdf(0)).sum()
    problem = read_study(Path("own.toml")).problem
    assert problem.log_likelihood({"mean": 5}) == pytest.approx(expected)
