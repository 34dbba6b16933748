import ntpath
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import ppe_framework
from ppe_framework.studies.study_file import read_study

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
STUDY = """model = "model.py:line"
seed = 1
estimators = [
    "linear",
    { name = "quadratic", starts = 1, label = "=mode" },
]

[data]
file = "data.csv"

[noise]
sigma = "err"

[prior]
a = "norm(1, 10)"
b = { name = "norm", loc = 2 }

[compare]

[coverage]
repeats = 10
"""


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    rows = "".join(f"{x},{1 + 2 * x},0.5\n" for x in range(10))
    (folder / "data.csv").write_text(f"t,v,err\n{rows}")
    (folder / "model.py").write_text("def line(x, a, b):\n    return a + b * x\n")
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_study_writes_its_folder_and_its_resolved_config_repeats_it(ppe, study):
    done, out = ppe("run", study), study.with_name("study-results")
    assert done.status == 0 and "sigma = 'err'" in done.out
    table = pd.read_csv(out / "compare.csv")
    assert table["std"][:2].tolist() == approx([0.29388, 0.05505], abs=5e-6)
    assert table.estimator[2] == "'=mode" and len(pd.read_csv(out / "ranks.csv")) == 20
    assert ppe_framework.load(out / "compare" / "1-linear.nc").mean == approx({"a": 1, "b": 2})
    assert "repeats = 10" in (out / "report.html").read_text(encoding="utf-8")
    assert ppe("run", out / "resolved.toml", "--out", "again", "--workers", 2).status == 0
    assert Path("again/coverage.csv").read_text() == (out / "coverage.csv").read_text()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("study.toml", "= 10", "= 11"), ("data.csv", "0,1,", "0,1.1,"), ("model.py", "b *", "-b *")],
)
def test_a_changed_study_never_touches_the_old_output(ppe, study, name, old, new):
    edit(study, "[compare]", "")
    edit(study, "seed = 1", "")
    ppe("run", study)
    out = study.with_name("study-results")
    table = (out / "coverage.csv").read_text()
    assert ppe("run", study, "--out", out).status == 0
    edit(study.with_name(name), old, new)
    done = ppe("run", study, "--out", out)
    assert done.status == 2 and "holds another study" in done.err
    assert "study-results-2" in ppe("run", study).out
    assert (out / "coverage.csv").read_text() == table


@pytest.mark.parametrize(
    ("old", "new", "place", "hint"),
    [
        ("seed", "sede", "line 2, sede", "Did you mean 'seed'"),
        ("repeats = 10", 'repeats = "10"', "line 21, coverage.repeats", "a whole number"),
        ("[compare]", "[compare]\ndraws = 100_000_000_000", "line 19, compare.draws", "from 100"),
        ("repeats = 10", "repeats = 0", "line 21, coverage.repeats", "from 1"),
        ("repeats = 10", "truth = { a = 1 }", "line 21, coverage.truth", "no value for 'b'"),
        ('"linear"', '"lineer"', "estimators[1]", "Did you mean 'linear'"),
        ("starts = 1", "start = 1", "line 5, estimators[2].start", "Did you mean 'starts'"),
        ("starts = 1", 'starts = "1"', "estimators[2]", "a whole number"),
        ("starts = 1", 'solver = "scipi"', "estimators[2]", "Did you mean 'scipy'"),
        ("sigma =", "sigm =", "line 12, noise.sigm", "Did you mean 'sigma'"),
        ('"err"', '"error"', "study.toml", "Did you mean 'err'"),
        ('a = "norm', 'aa = "norm', "line 15, prior.aa", "Did you mean 'a'"),
        ('"norm(1', '"normal(1', "line 15, prior.a", "Did you mean 'norm'"),
        ("[compare]", '[compare]\nreference = "liner"', "line 19", "Did you mean 'linear'"),
        ("[compare]", "[bounds]\na = [1]", "line 19, bounds.a", "[low, high]"),
        (":line", ":lin", "line 1, model", "Did you mean 'line'"),
        ("data.csv", "gone.csv", "line 9, data.file", "gone.csv"),
        ('"data.csv"', "data.csv", "line 9", "not valid TOML"),
    ],
)
def test_a_fault_is_placed_before_any_work(ppe, study, old, new, place, hint):
    edit(study, old, new)
    done = ppe("run", study, "--out", "out")
    assert done.status == 2 and place in done.err and hint in done.err
    assert not Path("out").exists()


def test_an_added_estimator_joins_the_finished_runs(ppe, study):
    out = study.with_name("study-results")
    ppe("run", study)
    before = pd.read_csv(out / "compare.csv")
    edit(study, '    "linear",', '    { name = "linear", starts = 1 },\n    "linear",')
    assert ppe("run", study).status == 0
    after = pd.read_csv(out / "compare.csv")
    assert after.seconds[2:].tolist() == before.seconds.tolist()
    assert pd.read_csv(out / "coverage.csv").estimator.nunique() == 3


def test_a_folder_on_another_drive_gets_whole_paths(ppe, study, monkeypatch):
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath("C:/data", "D:/out"))
    assert ppe("run", study, "--out", "out").status == 0
    assert study.with_name("data.csv").as_posix() in Path("out/resolved.toml").read_text()


def test_a_study_without_any_answer_is_status_1(ppe, study):
    study.write_text('model = "a*b*x"\nestimators = ["linear"]\ndata.file = "data.csv"')
    done = ppe("run", study)
    assert done.status == 1 and "do not determine a, b" in done.out


OTHERS = """
import scipy.stats
import ppe_framework as ppe
from ppe_framework.plugin import Descriptor, hookimpl

def model(intercept=1): return lambda x, b: intercept + b * x
def noise(variance): return ppe.noise.Gaussian(variance**0.5)
def prior(precision): return scipy.stats.norm(0, precision**-0.5)
def solver(): return ppe.create("solver", "scipy")
def estimator(solver): return ppe.estimator("quadratic", solver=solver)

@hookimpl
def ppe_plugins():
    kinds = ("model", "noise", "prior", "solver", "estimator")
    offers = [Descriptor(name="mine", kind=k, summary="", api=1, target=f"lab:{k}") for k in kinds]
    gone = {"name": "gone", "kind": "estimator", "needs": ["no_such_backend"]}
    return [*offers, Descriptor(**gone, summary="", api=1, target="lab:estimator")]
"""
WITH_OTHERS = """
model = "mine"
data.file = "data.csv"
noise = { name = "mine", variance = { column = "err" } }
prior.b = "mine(precision=30)"
estimators = ["gone", { name = "lab:mine", solver = "mine" }]
"""


def test_every_kind_of_plugin_by_name(study, install):
    study.write_text(WITH_OTHERS)
    command = [sys.executable, "-m", "ppe_framework", "run", study]
    subprocess.run(command, env=install({"lab": OTHERS}), check=True, capture_output=True)
    gone, mine = pd.read_csv(study.with_name("study-results") / "compare.csv").itertuples()
    assert "no_such_backend" in gone.error
    assert (mine.mean, mine.std) == approx((2 * 570 / 600, 600**-0.5))  # sum(x^2)/0.5 = 570


def kept(folder):
    address = f"{(folder / 'coverage' / 'checkpoint.sqlite').as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        return database.execute("SELECT count(*) FROM tasks").fetchone()[0]
    return 0


def test_a_study_killed_half_way_resumes_to_the_same_table(ppe, study, tmp_path):
    edit(study, "[compare]", "")
    edit(study, "repeats = 10", "repeats = 150")
    out = tmp_path / "killed"
    command = [sys.executable, "-m", "ppe_framework", "run", study, "--out", out, "--workers=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while kept(out) < 5 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        process.communicate(timeout=60)  # the pipe closes once the worker has gone too
    assert 5 <= kept(out) < 150
    assert ppe("run", study, "--out", out).status == ppe("run", study, "--out", "whole").status == 0
    for name in ("coverage.csv", "ranks.csv"):
        assert (out / name).read_text() == Path("whole", name).read_text()


def test_a_dask_scheduler_by_its_address(ppe, study):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster:
        assert ppe("run", study, "--out=dask", "--scheduler", cluster.scheduler_address).status == 0
    ppe("run", study, "--out=here")
    assert Path("dask/coverage.csv").read_text() == Path("here/coverage.csv").read_text()


def test_the_coverage_example(ppe):
    shutil.copytree(EXAMPLES, "examples")
    edit(Path("examples/coverage.toml"), "repeats = 400", "repeats = 5")
    assert ppe("run", "examples/coverage.toml", "--out", "out").status == 0
    assert pd.read_csv("out/coverage.csv").failed.tolist() == [0] * 9


def test_the_comparison_example(ppe):
    assert ppe("run", EXAMPLES / "compare.toml", "--out", "out").status == 0
    table = pd.read_csv("out/compare.csv", keep_default_na=False)
    assert table.estimator.nunique() == 11
    assert all("not installed" in error for error in table.error if error)
    assert not table.verdict.str.contains("unexplained").any()


def test_a_study_file_chooses_a_table_and_its_totals(tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n1,2\n2,5\n\nt,v\n1,3\n2,5.5\n4,9\n5,11\n8,8\n")
    study = 'model = "a*x"\nestimators = ["linear"]\n[data]\nfile = "data.csv"\n'
    (tmp_path / "study.toml").write_text(study + "table = 2\ntotals = 1\n")
    usage = read_study(tmp_path / "study.toml").usage[""]
    assert (usage.columns, usage.rows) == ({"x": "t", "y": "v"}, 4)


def test_the_default_prior_is_an_option_and_a_key(ppe, tmp_path):
    (tmp_path / "bod.csv").write_text("x,y\n1,8.3\n2,10.3\n3,19\n4,16\n5,15.6\n7,19.8\n")
    fit = ("fit", tmp_path / "bod.csv", "--model", "A*(1 - exp(-k*x))", "--seed", "1")
    assert "R-hat" not in ppe(*fit).out
    assert "R-hat" in ppe(*fit, "--verbose").out
    assert "k has no upper limit" in ppe(*fit, "--default-prior", "flat").err
    study = 'model = "a*x"\ndefault_prior = "flat"\n[data]\nfile = "bod.csv"\n'
    (tmp_path / "study.toml").write_text('estimators = ["linear"]\n' + study)
    assert read_study(tmp_path / "study.toml").problem.default_prior == "flat"


def test_the_ranks_of_a_population_have_a_column_for_its_groups(ppe, table):
    data = table("x,y,g", [1, 2, 3] * 4, [2, 4, 6, 1, 2, 3, 3, 6, 9, 2, 5, 7], sorted("abcd" * 3))
    Path("study.toml").write_text(
        f'model = "a*x"\nrandom = ["a"]\nestimators = ["linear"]\nnoise.sigma = 0.3\nseed = 1\n'
        f'data = {{ file = "{data}", by = "g" }}\ncoverage = {{ repeats = 2, draws = 100 }}\n'
        'prior = { a = "norm(2, 0.5)", "a.sd" = "lognorm(0.2)" }\n'
    )
    done = ppe("run", "study.toml", "--out", "out")
    assert done.status == 0, done.err
    assert list(pd.read_csv("out/ranks.csv"))[2:] == ["a", "a.sd", "a[each group]"]


def test_the_file_of_an_inner_noise_belongs_to_the_study(study):
    inner = 'name = "censored"\nnoise = { name = "custom", f = "noise.py:spread" }'
    edit(study, 'sigma = "err"', inner)
    edit(study, "[coverage]\nrepeats = 10", "")
    code = "from scipy import stats\ndef spread(mu):\n    return stats.norm(mu, 0.5)\n"
    study.with_name("noise.py").write_text(code)
    read = read_study(study)
    assert study.with_name("noise.py") in read.code_files
    assert read.resolved(1, study.with_name("out"))["noise"]["noise"]["f"] == "../noise.py:spread"
