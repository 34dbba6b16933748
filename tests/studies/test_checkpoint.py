import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.estimation.checkpoint import open_checkpoint
from tests import cases

TRUTH = {"a": 1, "b": 2}


def line(model=cases.line, y=cases.X, sigma=0.5, **keywords):
    return ppe.Problem(model, cases.X, y, noise=ppe.noise.Gaussian(sigma), **keywords)


def counting():
    runs = []

    class Counted:
        def estimate(self, job):
            runs.append(job.seed)
            return ppe.estimator("linear").estimate(job)

    return {"linear": Counted()}, runs


def test_only_the_missing_repeats_run(tmp_path):
    entrants, runs = counting()
    first = ppe.coverage(line(), entrants, truth=TRUTH, repeats=10, checkpoint=tmp_path)
    longer = ppe.coverage(line(), entrants, truth=TRUTH, repeats=25, checkpoint=tmp_path)
    shorter = ppe.coverage(line(), entrants, truth=TRUTH, repeats=10, checkpoint=tmp_path)
    assert len(runs) == 25 and shorter.table.equals(first.table)
    unbroken = ppe.coverage(line(), ["linear"], truth=TRUTH, repeats=25, seed=first.seed)
    assert longer.table.equals(unbroken.table)


def test_a_comparison_resumes_and_remakes_a_damaged_result(tmp_path):
    entrants, runs = counting()
    entrants["imh"] = "imh"
    first = ppe.compare(line(), entrants, checkpoint=tmp_path)
    again = ppe.compare(line(), entrants, checkpoint=tmp_path)
    assert len(runs) == 1 and again.table.equals(first.table)
    (tmp_path / "1-linear.nc").write_bytes(b"half")
    assert ppe.compare(line(), entrants, checkpoint=tmp_path).table.low.equals(first.table.low)
    assert len(runs) == 2


def test_estimators_can_be_added_and_dropped_without_losing_runs(tmp_path):
    entrants, runs = counting()
    more = {"quadratic": "quadratic", **entrants}
    for some in (entrants, more, entrants):
        compared = ppe.compare(line(), some, checkpoint=tmp_path / "compare")
        assert list(compared.results) == list(some) and len(runs) == 1
    settings = {"truth": TRUTH, "seed": 1}
    ppe.coverage(line(), entrants, **settings, repeats=5, checkpoint=tmp_path / "coverage")
    grown = ppe.coverage(line(), more, **settings, repeats=8, checkpoint=tmp_path / "coverage")
    assert len(runs) == 1 + 8
    assert grown.table.equals(ppe.coverage(line(), list(more), **settings, repeats=8).table)


@pytest.mark.parametrize("head", ["def f(x, a, b): return", "f = lambda x, a, b:"])
def test_an_edit_that_no_probe_reaches_is_seen_but_a_comment_is_none(tmp_path, head):
    def run(name, sign, comment=""):
        body = f"a + b * x if a < 1e6 else a {sign} b * x  {comment}"
        (tmp_path / name).write_text(f"{head} {body}\n")
        model = runpy.run_path(str(tmp_path / name))["f"]
        ppe.compare(line(model), "linear", checkpoint=tmp_path / "study")

    run("first.py", "-")
    run("second.py", "-", "# far away")
    with pytest.raises(ppe.InputError, match="What differs: model"):
        run("third.py", "*")


@pytest.mark.skipif(os.name == "nt" or os.getuid() == 0, reason="a folder's mode stops nobody")
def test_a_read_only_folder_is_refused(tmp_path):
    (tmp_path / "locked").mkdir(0o555)
    with pytest.raises(ppe.InputError, match="one that you can write to"):
        ppe.compare(line(), "linear", checkpoint=tmp_path / "locked")


FINGERPRINTS = """
import pandas, scipy.stats, ppe_framework as ppe
from ppe_framework.studies.entrants import Trial, enter
from ppe_framework.studies.fingerprint import fingerprint
from tests import cases

calls = 0
def counted(x, a):
    global calls
    calls += 1
    return a * x["t"] * ("t" in {"t", "u", "v"})

problems = [
    cases.julia(4), cases.ode(), cases.uniform_noise(), cases.counts(), cases.puromycin(),
    ppe.Problem.joint([
        cases.exact_line(x_noise=ppe.noise.Gaussian(0.1), default_prior="flat"), cases.counts()
    ]),
    ppe.Problem(counted, pandas.DataFrame({"t": cases.X}), cases.X,
                prior={"a": scipy.stats.Normal()}),
]
trials = [Trial({"": problem}, enter(["linear", "imh"]), 100, 1) for problem in problems]
first = [fingerprint(trial) for trial in trials]
ppe.compare(problems[-1], ["quadratic"])
assert first == [fingerprint(trial) for trial in trials]
print(first)
"""


def test_a_study_is_known_again_in_another_process():
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", FINGERPRINTS],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def scaled(factor):
    return lambda x, a, b: a + factor[0] * b * x


def kinked(limit):
    return lambda x, a, b: np.minimum(a + b * x, limit)


@pytest.mark.parametrize(
    ("before", "after", "part"),
    [
        ({}, {"y": cases.X + 1e-12}, "data"),
        ({"model": scaled([1])}, {"model": scaled([1.001])}, "model"),
        ({"model": kinked(1e6)}, {"model": kinked(1e7)}, "model"),
        ({"model": kinked(1e6)}, {"model": lambda x, a, b: np.minimum(a + b * x, 1e7)}, "model"),
        ({"model": ppe.formula("a + b*x")}, {"model": ppe.formula("a + b*abs(x)")}, "model"),
        ({}, {"sigma": 0.6}, "noise"),
        ({"prior": {"a": st.norm(1, 2)}}, {"prior": {"a": st.norm(1, 3)}}, "priors"),
        ({}, {"bounds": {"a": (-99, 99)}}, "starts and bounds"),
    ],
)
def test_a_changed_problem_is_never_mixed_with_old_results(tmp_path, before, after, part):
    def run(keywords):
        ppe.coverage(line(**keywords), "linear", truth=TRUTH, repeats=2, checkpoint=tmp_path)

    run(before)
    with pytest.raises(ppe.InputError, match=f"What differs: {part}\\."):
        run(after)
    run(before)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 2},
        {"level": 0.9},
        {"draws": 500},
        {"truth": {"a": 1, "b": 3}},
        {"estimators": {"linear": ppe.estimator("linear", starts=1)}},
    ],
)
def test_nor_are_changed_settings(tmp_path, change):
    settings = {"estimators": ["linear"], "truth": TRUTH, "repeats": 2, "seed": 1}
    ppe.coverage(line(), **settings, checkpoint=tmp_path)
    with pytest.raises(ppe.InputError, match=f"What differs: {next(iter(change))}"):
        ppe.coverage(line(), **settings | change, checkpoint=tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "checkpoint.sqlite"])
def test_other_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine" * 50)
    with pytest.raises(ppe.InputError, match=name):
        ppe.compare(line(), "linear", checkpoint=tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine" * 50]


def test_a_full_disk_is_not_taken_for_damage(tmp_path):
    with (
        pytest.raises(ppe.InputError, match="has room") as full,
        open_checkpoint(tmp_path) as held,
    ):
        held.keep([("linear", 0, "first")])
        held.database.execute("PRAGMA max_page_count = 1")  # SQLite then reports a full disk
        held.keep([("linear", 1, "long" * 10_000)])
    assert "delete" not in str(full.value)
    with open_checkpoint(tmp_path) as held:
        assert list(held.records("linear", 0, 9)) == ["first"]
