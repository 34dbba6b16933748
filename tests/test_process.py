"""Importing or calling the package leaves the rest of the process as it was."""

import copy
import json
import multiprocessing
import pickle
import platform
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.base.silence import silenced

X = np.arange(1.0, 9)
Y = 5 * X + np.random.default_rng(0).normal(0, 0.3, 8)

# Other libraries are imported first, since what their own imports do is not ours.
STATE = """
import copyreg, csv, decimal, gc, json, locale, logging, multiprocessing, os, random, signal, sys
import warnings, cloudpickle, charset_normalizer, matplotlib.figure, openpyxl, typer, xarray
import numpy as np, pandas as pd, scipy.stats as st, scipy.integrate, scipy.signal
{imports}
def state():
    return dict(
        filters=list(warnings.filters), show=warnings.showwarning,
        pickle=[*copyreg.dispatch_table],
        environment=dict(os.environ), path=list(sys.path), folder=os.getcwd(),
        limits=(sys.getrecursionlimit(), sys.getswitchinterval(), csv.field_size_limit()),
        errors=np.geterr(), printing=np.get_printoptions(), gc=(gc.get_threshold(), gc.isenabled()),
        seeds=(random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
        plots=dict(dict.items(matplotlib.rcParams)), locale=locale.setlocale(locale.LC_ALL),
        logging=(logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        streams=(sys.stdout, sys.stdout.errors), signal=signal.getsignal(signal.SIGINT),
        hook=sys.excepthook,
        start=multiprocessing.get_start_method(allow_none=True),
        by_value=cloudpickle.list_registry_pickle_by_value(), others={others},
    )
before, changed = state(), set()
def look():
    changed.update(name for name, value in state().items() if value != before[name])
import ppe_framework as ppe, ppe_framework.cli
x = np.arange(1.0, 13)
y = 5 * np.exp(-0.3 * x) + np.random.default_rng(0).normal(0, 0.03, 12)
model, prior = ppe.formula("a*exp(-k*x)"), dict(a=st.Normal(mu=5, sigma=1))
problem = ppe.Problem(model, x, y, prior=prior)
{use}
look()
print(json.dumps(sorted(changed)))
"""
EVERYDAY = """
result = ppe.estimate(problem, seed=1)
result.save("fit.nc"), ppe.load("fit.nc"), result.report("fit.html")
ppe.estimate_many(model, x, [y, 2 * y])
with ppe.studies.process_pool(1) as pool:
    ppe.compare(problem, ["linear"], executor=pool)
    look()
np.savetxt("data.txt", np.c_[x, y])
open("mine.py", "w").write("def line(x, a, b): return a + b * x")
study = "model = 'mine.py:line'\\nestimators = ['linear']\\ndata.file = 'data.txt'"
open("study.toml", "w").write(study)
try:
    ppe_framework.cli.main(["run", "study.toml"])
except SystemExit as stop:
    assert not stop.code
"""


def run(code, folder):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_everyday_use_changes_no_setting(tmp_path):
    assert run(STATE.format(imports="", others=None, use=EVERYDAY), tmp_path) == []


def test_a_fit_through_jax_changes_none_of_its_settings(tmp_path):
    pytest.importorskip("ppe_jax")
    use = "ppe.estimate_many(model, x, np.tile(y, (200, 1)), 'linear', solver='jax')"
    imports, others = "import jax; jax.numpy.ones(1)", "dict(jax.config.values)"
    assert run(STATE.format(imports=imports, others=others, use=use), tmp_path) == []


FREED = """
import numpy as np, ppe_framework as ppe
ppe.estimate_many(ppe.formula("a*x"), [1, 2, 3], [[2, 4.1, 6], [1, 2.1, 3]])
x = np.arange(2000.0)
ppe.estimate(ppe.Problem(ppe.formula("a*x"), x, x + np.random.default_rng(0).normal(size=2000)))
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
before = resident()
arrays = [np.ones(2_000_000) for _ in range(12)]
del arrays[:-1]
print(resident() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it reads glibc's resident memory")
def test_arrays_that_the_user_frees_go_back_to_the_system(tmp_path):
    assert run(FREED, tmp_path) < 3 * 16_000_000  # one of the twelve is left


def test_a_model_may_pickle_the_filters_and_apply_them_again():
    """As libraries do that hand their caller's filters on to workers."""
    faults = []

    def model(x, a):
        try:
            filters = pickle.loads(pickle.dumps(warnings.filters))
            with warnings.catch_warnings():
                for action, message, category, _, line in filters:
                    text = getattr(message, "pattern", message) or ""
                    warnings.filterwarnings(action, text, category, lineno=line, append=True)
        except Exception as error:
            faults.append(error)
        return a * x

    assert ppe.estimate(ppe.Problem(model, X, Y), "linear").best["a"] == pytest.approx(
        Y @ X / (X @ X)
    )
    assert not faults


def test_silence_holds_for_one_thread_and_one_category_and_the_innermost_wins():
    with warnings.catch_warnings(record=True, action="always") as heard:
        with silenced(category=UserWarning):
            warnings.warn("ours", stacklevel=1)
            warnings.warn("another kind", RuntimeWarning, stacklevel=1)
            (thread := threading.Thread(target=warnings.warn, args=["another thread"])).start()
            thread.join()
            with silenced("error"), pytest.raises(UserWarning):
                warnings.warn("raised", stacklevel=1)
        warnings.warn("later", stacklevel=1)
    assert [str(one.message) for one in heard] == ["another kind", "another thread", "later"]


class OwnPrior:
    def __init__(self):
        self.parts = {"a": st.Normal(mu=4, sigma=0.05)}

    def log_density(self, points):
        return self.parts["a"].logpdf(points[:, 0])

    def sample(self, count, rng):
        return self.parts["a"].sample((count, 1), rng=rng)


class OwnModel:
    def __init__(self):
        self.parameters, self.shape = {"a": 1.0}, st.Normal(mu=4, sigma=3)

    def predict(self, x, values):
        return values["a"] * self.shape.cdf(x)


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_our_objects_carry_scipys_distributions(twin_of):
    line, noise = ppe.formula("a*x"), ppe.noise.Independent(st.Normal(mu=0.5, sigma=0.3))
    for problem in [
        ppe.Problem(line, X, Y, prior=OwnPrior()),
        ppe.Problem(line, X, Y, prior={"noise.sigma": st.exp(st.Normal(mu=-1, sigma=0.1))}),
        ppe.Problem(line, X, Y, noise=noise),
        ppe.Problem(OwnModel(), X, Y),
    ]:
        with silenced():
            one, other = (ppe.estimate(p, "quadratic", seed=1) for p in (problem, twin_of(problem)))
            assert (one.best, one.std) == (other.best, other.std)
            assert twin_of(one).predict(X).mean == pytest.approx(one.predict(X).mean)
    assert twin_of(noise).dists.mean() == 0.5


def test_the_private_members_of_pools_that_we_read_are_still_there():
    """Python has no public way to ask a pool for its size, or whether it forks."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(3, context) as processes, ThreadPoolExecutor(2) as threads:
        assert (processes._max_workers, threads._max_workers) == (3, 2)
        assert processes._mp_context is context


def test_jax_still_shows_by_its_private_package_that_it_is_loaded():
    pytest.importorskip("jax")
    assert "jax._src" in sys.modules


def test_an_option_that_xla_does_not_know_costs_none_of_the_others(monkeypatch):
    solver = pytest.importorskip("ppe_jax.solver")
    known = solver._cpu_options()
    monkeypatch.setattr(solver, "CPU_OPTIONS", {"xla_no_such_option": 1, **known})
    assert len(known) >= 3 and solver._cpu_options.__wrapped__() == known
