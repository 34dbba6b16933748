"""Comparisons over many problems, from Python and from a study file."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppe_framework as ppe
from ppe_framework.base.registry import installed
from ppe_framework.plugin import Solutions
from ppe_framework.studies.runner import claim_folder, run_study
from ppe_framework.studies.study_file import read_study
from tests.reference import NIST

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
TIMES = ["seconds", "cpu_seconds", "ess_per_second"]
X = np.linspace(0, 6, 40)
WAVE = np.sin(3 * X) + 0.05 * np.cos(37 * X)
FILE = """seed = 1
estimators = ["linear", "imh"]
model = "a + b*x"
compare = { draws = 400 }
data = { file = "one.csv", y = "y" }

[problems.line]

[problems."=curve"]
model = "model.py:curve"
data.file = "two.csv"
"""


def nist(name):
    case = NIST[name]
    return ppe.Problem(case.model, case.x, case.y, start=case.starts[1])


def highest(case):
    """From the certified residual standard deviation."""
    size = len(case.y)
    return -size / 2 * (np.log(2 * np.pi * case.sigma**2 * case.dof / size) + 1)


@dataclass(frozen=True, kw_only=True)
class Picky:
    def estimate(self, job):
        if "w" in job.problem.names:
            raise ppe.UnsupportedError("No waves.")
        return ppe.estimator("linear").estimate(job)


@dataclass(frozen=True, kw_only=True)
class Idle:
    def solve(self, task, starts):
        return Solutions(
            starts, task.costs(starts, np.zeros(len(starts), int)), np.ones(len(starts), bool)
        )


@pytest.fixture(scope="module")
def suite():
    wave = ppe.Problem(lambda x, a, w: a * np.sin(w * x), X, WAVE, start=[1, 1])
    estimators = {"imh": "imh", "near": ppe.estimator("linear", starts=1), "picky": Picky()}
    estimators["idle"] = ppe.estimator("linear", solver=Idle(), starts=1)
    return ppe.compare({"Misra1a": nist("Misra1a"), "wave": wave}, estimators, draws=1000, seed=1)


def test_the_table_has_the_certified_likelihood(suite):
    rows = suite.table.query("problem == 'Misra1a'")
    assert rows.log_likelihood.to_numpy() == pytest.approx(highest(NIST["Misra1a"]), abs=1e-6)
    alone = ppe.compare(nist("Misra1a"), ["imh"], draws=1000, seed=1)
    assert (alone.results["imh"].samples == suite.results["Misra1a"]["imh"].samples).all()


def test_the_summary_tells_a_refusal_from_a_false_optimum_and_an_idle_solver(suite):
    summary = suite.summary.set_index("estimator")
    assert summary.answered[["imh", "near", "picky"]].tolist() == [1, 1, 0.5]
    assert summary.best_optimum.to_dict() == {"imh": 1, "near": 0.5, "picky": 0.5, "idle": 0}
    assert summary.agreed["imh"] == 1 and summary.agreed["near"] <= 0.5
    assert summary.evaluations["picky"] == suite.results["Misra1a"]["picky"].evaluations
    assert "picky on wave" in str(suite) and [*suite.errors["wave"]] == ["picky"]


def test_the_profile_is_dolan_and_mores(suite):
    imh, near, _, idle = suite.plot_profile("evaluations").axes[0].lines
    spent = {label: one.evaluations for label, one in suite.results["Misra1a"].items()}
    ratio = spent["imh"] / min(spent["near"], spent["picky"])
    assert imh.get_xydata()[:3] == pytest.approx(np.array([[1, 0.5], [1, 0.5], [ratio, 1]]))
    assert near.get_ydata()[-1] == 0.5 and not any(idle.get_ydata())
    with pytest.raises(ppe.InputError, match="cpu_seconds"):
        suite.plot_profile("time")


def test_the_summary_names_the_solver_that_really_ran():
    pytest.importorskip("ppe_jax.solver")
    estimators = [ppe.estimator("linear", solver=name) for name in ("batched", "jax")]
    summary = ppe.compare({"a": nist("DanWood")}, estimators).summary
    assert summary.estimator.tolist() == ["linear(solver=batched)", "linear(solver=jax)"]
    assert summary.solver.tolist() == ["batched", "numpy"]


def test_a_suite_that_nobody_answers_still_reports(tmp_path):
    wave = ppe.Problem(lambda x, w: np.sin(w * x), X, WAVE, start=[3])
    suite = ppe.compare({"<wave>": wave}, {"picky": Picky()})
    suite.report(tmp_path / "report.html")
    assert suite.summary.answered.tolist() == [0]
    assert "&lt;wave&gt;" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("problems", "message"),
    [({}, "needs problems"), ({1: nist("DanWood")}, "label 1"), ({"a": 3}, "'a' must be a ppe")],
)
def test_bad_problems_are_refused(problems, message):
    with pytest.raises(ppe.InputError, match=message):
        ppe.compare(problems, ["linear"])


def test_problems_can_be_added_to_a_checkpoint_but_not_changed(tmp_path):
    first = ppe.compare({"a": nist("DanWood")}, ["linear"], checkpoint=tmp_path)
    both = ppe.compare({"b": nist("Rat42"), "a": nist("DanWood")}, ["linear"], checkpoint=tmp_path)
    pd.testing.assert_frame_equal(
        both.table.query("problem == 'a'").reset_index(drop=True), first.table
    )
    with pytest.raises(ppe.InputError, match="data of 'a'"):
        ppe.compare({"a": nist("Rat42")}, ["linear"], checkpoint=tmp_path)


def test_the_example_states_the_problems_that_nist_certified():
    study = read_study(EXAMPLES / "nist.toml")
    assert len(study.problem) == 27
    for name, problem in study.problem.items():
        case = NIST[name]
        values = dict(zip(case.names, case.values, strict=True))
        (dataset,) = problem.datasets
        curve = dataset.predict(np.array([values[one] for one in dataset.layout.names]))
        assert curve == pytest.approx(case.model(case.x, *case.values), rel=1e-10)
        assert dataset.observations.values == pytest.approx(case.y, rel=1e-14)


@pytest.fixture
def file(tmp_path):
    for name, y in (("one", 1 + 2 * X + WAVE), ("two", 3 * X**2 + WAVE)):
        pd.DataFrame({"x": X, "y": y}).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "model.py").write_text("def curve(x, c):\n    return c * x**2\n")
    (tmp_path / "suite.toml").write_text(FILE)
    return tmp_path / "suite.toml"


def run(file, out, executor=None):
    study = read_study(file)
    return run_study(study, *claim_folder(study, out), executor)["compare"]


def kept(out):
    with suppress(sqlite3.Error):
        uri = f"{(out / 'compare' / 'checkpoint.sqlite').as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            return database.execute("SELECT * FROM tasks").fetchall()
    return []


def test_a_file_reports_and_its_resolved_copy_gives_the_same(file, tmp_path):
    suite = run(file, out := tmp_path / "out")
    assert suite.results["=curve"]["linear"].best["c"] == pytest.approx(
        (X**2 @ (3 * X**2 + WAVE)) / (X**4).sum()
    )
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "best optimum" in page and "Performance profile" in page
    assert pd.read_csv(out / "summary.csv").best_optimum.tolist() == [1, 1]
    assert "'=curve" in (out / "compare.csv").read_text(encoding="utf-8")
    again = run(out / "resolved.toml", tmp_path / "again")
    pd.testing.assert_frame_equal(again.table.drop(columns=TIMES), suite.table.drop(columns=TIMES))


def test_a_killed_suite_resumes_on_dask_to_the_same_table(file, tmp_path):
    distributed = pytest.importorskip("distributed")
    file.write_text(FILE + "".join(f"[problems.p{i}]\n" for i in range(6)))
    out = tmp_path / "killed"
    with subprocess.Popen(
        [sys.executable, "-m", "ppe_framework", "run", file, "--out", out]
    ) as one:
        while len(kept(out)) < 3 and one.poll() is None:
            time.sleep(0.005)
        one.kill()
    assert 3 <= len(before := kept(out)) < 16
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        resumed = run(file, out, client).table
    assert set(before) < set(kept(out))
    whole = ppe.compare(read_study(file).problem, ["linear", "imh"], draws=400, seed=1).table
    pd.testing.assert_frame_equal(resumed.drop(columns=TIMES), whole.drop(columns=TIMES))


@dataclass(frozen=True, kw_only=True)
class Reader:
    name: str = "DanWood"
    suffixes = (".nist",)

    def read(self, path):
        return nist(self.name)


@pytest.mark.parametrize("head", ["", "[problems.one]\n"])
def test_a_file_may_state_a_whole_problem(head, tmp_path, monkeypatch):
    monkeypatch.setattr(installed(), "plugins", [*installed().plugins])
    ppe.register("nist", Reader, kind="reader")
    file = tmp_path / "study.toml"
    file.write_text(f'estimators = ["ml"]\n{head}problem = {{ file = "a.nist", name = "Rat42" }}')
    assert run(file, tmp_path / "out").table.parameter.tolist() == ["b1", "b2", "b3", "noise.sigma"]
    assert "../a.nist" in (tmp_path / "out" / "resolved.toml").read_text()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("modle = 'a'", r"line 12, problems.=curve.modle: .*'model'"),
        ("start = { q = 1 }", r"line 12, problems.=curve.start.q"),
        ("data.y = 'z'", r"problems.=curve.*'z'"),
        ("problem = 'a.yaml'", "states the whole problem"),
        ("[coverage]", "only compares"),
    ],
)
def test_a_fault_in_a_file_is_placed(file, more, message):
    file.write_text(FILE + more)
    with pytest.raises(ppe.InputError, match=message):
        read_study(file)
