"""An error speaks Python to Python, and of options and lines to the command line."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import ppe_framework
from ppe_framework.cli.outputs import as_command

X, SIGMA = np.arange(1.0, 5), [1, 1, 0, 1]


def test_a_remedy_keeps_both_spellings_on_the_way_from_a_worker():
    with pytest.raises(ppe_framework.InputError) as raised:
        ppe_framework.Problem(lambda x, a: a * x, X, X, noise=ppe_framework.noise.Gaussian(SIGMA))
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error).startswith("sigma[2] is 0") and str(error).endswith("ppe.noise.Poisson().")
    assert as_command(error).endswith("use --noise poisson.")


def test_a_users_text_is_never_taken_for_a_remedy_or_a_place(ppe, table):
    data = table("x,y", X, X)
    assert "'y[1] use fixed='" in ppe("fit", data, "--model", "a*x", "--y", "y[1] use fixed=").err


def test_two_rows_with_one_time_are_named_by_their_lines(ppe, table):
    data = table("t,y", [1, 2, 2, 3], X)
    error = ppe("fit", data, "--model", "a*t", "--noise", "ar1(times=t)").err
    assert "data.csv, line 3 and data.csv, line 4 have the same time" in error


@pytest.mark.parametrize("entry", ["[fixed]\nb = 1", "[units]\nb = 's'"])
@pytest.mark.parametrize("study", ["", "[choose.rivals]\none = 'a*x'\ntwo = 'a + x'"])
def test_an_unknown_name_in_a_study_file_has_its_line(ppe, table, entry, study):
    head = f"model = 'a*x'\nestimators = ['linear']\ndata.file = '{table('x,y', X, X)}'"
    Path("study.toml").write_text(f"{head}\n{entry}\n{study}")
    assert "study.toml, line 5" in ppe("run", "study.toml").err
