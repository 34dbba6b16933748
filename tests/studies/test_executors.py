import importlib
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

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
