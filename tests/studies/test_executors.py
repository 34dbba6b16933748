import copy
import importlib
import math
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import distribution

import numpy as np
import pytest
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.studies import process_pool
from tests import cases

TIMES = ["seconds", "ess_per_second"]
TRUTH = {"a": 5, "k": 0.3}


def decay(model=lambda t, a, k: a * np.exp(-k * t)):
    y = 5 * np.exp(-0.3 * cases.X)
    return ppe.Problem(model, cases.X, y, noise=ppe.noise.Gaussian(0.1), start=TRUTH)


def cover(problem, executor, methods=("linear", "imh"), repeats=12):
    return ppe.coverage(problem, methods, truth=TRUTH, repeats=repeats, seed=1, executor=executor)


@pytest.fixture(scope="module")
def processes():
    with process_pool(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def dask():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    return request.getfixturevalue(request.param)


def test_one_seed_gives_the_same_numbers_anywhere(executor):
    assert cover(decay(), executor).table.equals(cover(decay(), None).table)
    here, there = (
        ppe.compare(decay(), ["auto", "imh"], seed=1, executor=e) for e in (None, executor)
    )
    assert there.table.drop(columns=TIMES).equals(here.table.drop(columns=TIMES))
    assert np.array_equal(there.results["imh"].chains, here.results["imh"].chains)
    assert there.results["imh"].problem.names == ("a", "k")


def test_errors_come_back_whole(executor):
    class Odd(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    @dataclass(frozen=True)
    class Fails:
        def estimate(self, job):
            raise Odd(1, 2)

    problem = decay(lambda t, a, k: a * k * t)
    errors = ppe.compare(problem, {"linear": "linear", "odd": Fails()}, executor=executor).errors
    assert isinstance(errors["linear"], ppe.IdentifiabilityError)
    assert errors["linear"].parameters == ("a", "k") and errors["linear"].result.problem is problem
    assert "1 and 2" in str(errors["odd"])


def test_a_module_that_the_workers_lack_travels(executor, tmp_path, monkeypatch):
    cover(decay(), executor, repeats=4)  # the workers start before the module exists
    source = (
        "import numpy\ndef shape(x): return numpy.exp(-x)\ndef f(t, a, k): return a * shape(k*t)"
    )
    (tmp_path / "my_models.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    problem = decay(importlib.import_module("my_models").f)
    assert cover(problem, executor, ["linear"]).table.equals(cover(problem, None, ["linear"]).table)


def test_a_model_that_cannot_travel_is_refused(processes):
    lock = threading.Lock()
    with pytest.raises(ppe.InputError, match="can't be sent"):
        cover(decay(lambda t, a, k: a * np.exp(-k * t) + lock.locked()), processes)


@pytest.mark.skipif(os.name == "nt", reason="Windows can't fork")
def test_a_pool_that_would_fork_jax_is_refused():
    pytest.importorskip("ppe_numpyro.sampler")
    pytest.importorskip("jax")
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with pool, pytest.raises(ppe.InputError, match="forks"):
        cover(decay(), pool, ["numpyro"])


@dataclass(frozen=True)
class DiesOnce:
    """Kills the worker that meets the first high reading, and is `linear` otherwise."""

    marker: str

    def estimate(self, job):
        if job.problem.datasets[0].observations.values[0] > 5.15:
            try:
                os.close(os.open(self.marker, os.O_CREAT | os.O_EXCL))
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            except FileExistsError:
                pass
        return ppe.estimator("linear").estimate(job)


def test_killing_a_dask_worker_loses_nothing(dask, tmp_path):
    entrants = {"linear": DiesOnce(str(tmp_path / "died"))}
    study = cover(decay(), dask, entrants, repeats=100)
    assert (tmp_path / "died").exists()
    assert study.table.equals(cover(decay(), None, ["linear"], repeats=100).table)


def test_a_broken_pool_is_a_clear_error(tmp_path):
    with pytest.raises(ppe.Error, match="workers could not go on"), process_pool(1) as pool:
        cover(decay(), pool, {"linear": DiesOnce(str(tmp_path / "died"))}, repeats=100)


NORMAL = st.Normal(mu=5, sigma=0.2)
NEW_STYLE = {
    "normal": NORMAL,
    "scaled": 2 * NORMAL - 5,
    "truncated": st.truncate(NORMAL, 4.5, 6),
    "exp": st.exp(st.Normal(mu=1.6, sigma=0.05)),
    "folded": st.abs(NORMAL),
    "uniform": st.Uniform(a=4, b=7),
    "mixture": st.Mixture([NORMAL, st.Normal(mu=4.8, sigma=0.4)], weights=[0.3, 0.7]),
}


def with_prior(prior, **keywords):
    y = 5 * np.exp(-0.3 * cases.X)
    keywords = {"noise": ppe.noise.Gaussian(0.3), "fixed": {"k": 0.3}} | keywords
    return ppe.Problem(fading, cases.X, y, prior={"a": prior}, **keywords)


def fading(t, a, k):
    return a * np.exp(-k * t)


@pytest.mark.parametrize("source", [*NEW_STYLE, "made"])
def test_new_style_distributions_reach_workers_intact(processes, source):
    prior = NEW_STYLE.get(source) or st.make_distribution(st.gamma)(a=25.0) / 5
    problem = with_prior(prior, noise=ppe.noise.Independent(st.Normal(mu=0.1, sigma=0.3)))
    there, here = (
        ppe.coverage(problem, "quadratic", truth={"a": 5}, repeats=2, seed=1, executor=executor)
        for executor in (processes, None)
    )
    assert there.table.equals(here.table) and not here.table.failed.any()


def test_a_normal_prior_on_workers_gives_the_conjugate_posterior(processes):
    found = ppe.compare(with_prior(NORMAL), "quadratic", executor=processes).results["quadratic"]
    precision = 0.2**-2 + np.sum(np.exp(-0.6 * cases.X)) / 0.3**2
    assert (found.mean["a"], found.std["a"]) == pytest.approx((5, precision**-0.5), rel=1e-5)


READ_BACK = """
import pickle, sys
for problem in pickle.loads(pickle.dumps(pickle.load(sys.stdin.buffer))):
    source = problem.parameters.priors[0].source
    print(source, float(source.logpdf(5.1)), float(source.ccdf(5.1)))
"""


def test_problems_with_new_style_distributions_can_be_pickled_and_copied():
    problems = [
        ppe.Problem(ppe.formula("a*x"), cases.X, cases.X, prior={"a": one})
        for one in NEW_STYLE.values()
    ]
    content = pickle.dumps(copy.deepcopy(problems))
    found = subprocess.check_output([sys.executable, "-c", READ_BACK], input=content)
    wanted = [f"{d} {float(d.logpdf(5.1))} {float(d.ccdf(5.1))}" for d in NEW_STYLE.values()]
    assert found.decode().split() == " ".join(wanted).split()


def test_a_prior_that_does_not_survive_pickling_is_refused(processes):
    class Forgetful:
        def __init__(self, centre=0):
            self.centre = centre

        def __reduce__(self):
            return Forgetful, ()

        def log_density(self, points):
            return -0.5 * (points[:, 0] - self.centre) ** 2

        def sample(self, count, rng):
            return rng.normal(self.centre, size=(count, 1))

    with pytest.raises(ppe.InputError, match="priors changed on the way"):
        ppe.compare(with_prior(Forgetful(5)), "quadratic", executor=processes)


@pytest.mark.skipif(os.name == "nt", reason="Windows can't fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forking_pool_is_refused_only_for_a_model_that_uses_jax():
    jnp = pytest.importorskip("jax.numpy")
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        with pytest.raises(ppe.InputError, match="forks"):
            cover(decay(lambda t, a, k: np.asarray(a * jnp.exp(-k * t))), pool, ["linear"])
        assert not cover(decay(), pool, ["linear"], repeats=2).table.failed.any()


def test_a_worker_with_another_version_is_refused(tmp_path, monkeypatch):
    ours, other = distribution("ppe-framework"), tmp_path / "ppe_framework-0.0.1.dist-info"
    other.mkdir()
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: ppe-framework\nVersion: 0.0.1\n")
    (other / "entry_points.txt").write_text(ours.read_text("entry_points.txt"))
    ppe.available()  # this process has read its own metadata by now
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ppe.PluginError, match=r"a worker has 0\.0\.1"), process_pool(1) as pool:
        cover(decay(), pool, ["linear"])


def test_a_pool_limits_its_workers_threads(monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    with process_pool(1) as pool:
        assert pool.submit(os.getenv, "VECLIB_MAXIMUM_THREADS").result() == "1"
    assert "VECLIB_MAXIMUM_THREADS" not in os.environ


def test_a_pool_keeps_to_the_size_that_windows_allows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with process_pool(128) as pool:
        assert pool._max_workers == 61


def test_ctrl_c_stops_a_study_and_keeps_its_finished_runs(tmp_path):
    class Interrupted:
        def estimate(self, job):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ppe.compare(decay(), {"linear": "linear", "next": Interrupted()}, checkpoint=tmp_path)
    assert ppe.load(tmp_path / "1-linear.nc").best == pytest.approx(TRUTH)


def test_a_study_on_threads_leaves_the_warnings_filters_alone(threads):
    problem = decay(lambda t, a, k: np.array([a * math.exp(-k * one) for one in t]))
    cover(problem, None, repeats=1)  # imports add filters of their own
    before = list(warnings.filters)
    assert not cover(problem, threads, ["linear", "quadratic"], repeats=20).table.failed.any()
    assert warnings.filters == before
