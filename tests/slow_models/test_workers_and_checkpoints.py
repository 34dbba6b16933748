"""A slow model's calls are shared among workers and kept, and neither changes a number."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework.base import progress
from tests.slow_models.boxes import CASES, Box, decay, line

CASE = CASES["noisy decay"]
PLUGIN = """
import dataclasses, os, signal
import numpy as np
from ppe_framework.plugin import Descriptor, hookimpl

@hookimpl
def ppe_plugins():
    return [Descriptor(name="simulator", kind="model", summary="", api=1, target="own:Simulator")]

@dataclasses.dataclass(frozen=True, kw_only=True)
class Simulator:
    parameters = {"a": 2.0, "k": 1.0}

    def predict(self, x, values):
        a, k = values["a"], values["k"]
        if not isinstance(a, float):
            raise TypeError("it takes real numbers")
        with open("calls.log", "a") as log:
            print(a, k, file=log)
        if os.path.exists("fatal") and len(open("calls.log").readlines()) == 250:
            os.kill(os.getpid(), signal.SIGKILL)
        return a * np.exp(-k * np.asarray(x))
"""


class Stop(BaseException):
    pass


def assert_same(first, second):
    assert np.array_equal(first.samples, second.samples)
    assert (first.checks, first.evaluations) == (second.checks, second.evaluations)


def test_threads_share_the_calls_and_change_no_number():
    threads = set()

    def model(x, a, k):
        threads.add(threading.get_ident())
        if k > 1.4:
            raise RuntimeError(f"it diverged at {k}")
        return decay(x, a, k)

    problem = CASE.problem(Box(model))
    with ThreadPoolExecutor(3) as pool:
        shared = ppe.estimate(problem, seed=1, executor=pool)
    assert len(threads) > 1 and "model_failures" in shared.checks
    assert_same(shared, ppe.estimate(problem, seed=1))


def dying_once(token):
    parent = os.getpid()

    def model(x, a, k):
        a, k = float(a), float(k)
        if os.getpid() != parent and k < 0.8 and not os.path.exists(token):
            Path(token).touch()
            os._exit(1)
        return a * np.exp(-k * x)

    return CASE.problem(model)


def test_a_process_pool_survives_a_lost_worker(tmp_path):
    problem = dying_once(token := str(tmp_path / "died"))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_same(ppe.estimate(problem, seed=1, executor=pool), ppe.estimate(problem, seed=1))
    assert os.path.exists(token)


def test_dask_survives_a_lost_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    problem = dying_once(token := str(tmp_path / "died"))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert_same(ppe.estimate(problem, seed=1, executor=client), ppe.estimate(problem, seed=1))
    assert os.path.exists(token)


def test_what_is_no_executor_is_refused_whatever_the_model():
    with pytest.raises(ppe.InputError, match="executor is 4"):
        ppe.estimate(CASE.problem(), executor=4)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs signals")
def test_a_killed_command_resumes_without_its_seed(tmp_path):
    data = CASE.problem().datasets[0]
    np.savetxt(tmp_path / "data.txt", np.c_[data.x, data.observations.values])
    (tmp_path / "own.py").write_text(PLUGIN)
    (info := tmp_path / "own-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[ppe_framework]\nown = own\n")
    (fatal := tmp_path / "fatal").touch()
    command = "-m ppe_framework fit data.txt --model simulator --json"

    def run(*options):
        (log := tmp_path / "calls.log").unlink(missing_ok=True)
        arguments = [sys.executable, *command.split(), *options]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, timeout=120)
        return done, log.read_text().splitlines()

    killed, before = run("--checkpoint", "kept")
    assert killed.returncode == -signal.SIGKILL
    fatal.unlink()
    resumed, after = run("--checkpoint", "kept", "--workers", "1")
    found = json.loads(resumed.stdout)
    assert found == json.loads(run("--seed", str(found["seed"]))[0].stdout)
    # The one under way, and those that test that the model is unchanged and repeats itself.
    assert before[-1] in after and len(set(before) & set(after)) <= 7 < len(after)


def test_a_checkpoint_keeps_failures_and_refuses_any_change(tmp_path):
    def model(x, a, k):
        if k > 1.4:
            raise RuntimeError("it diverged")
        return decay(x, a, k)

    problem = CASE.problem(box := Box(model))
    first = ppe.estimate(problem, seed=1, checkpoint=tmp_path)
    box.calls.clear()
    assert_same(ppe.estimate(problem, checkpoint=tmp_path), first)
    assert len(box.calls) < 12
    changes = {
        "model": CASE.problem(Box(decay)),
        "data": problem.replace(y=problem.datasets[0].observations.values + 0.1),
        "starts and bounds": problem.replace(bounds={"k": (0, 5)}),
        "noise": problem.replace(noise=ppe.noise.Gaussian(0.2)),
    }
    for part, changed in changes.items():
        with pytest.raises(ppe.InputError, match=f"another problem. What differs: .*{part}"):
            ppe.estimate(changed, checkpoint=tmp_path)


def test_a_change_outside_the_models_code_and_far_from_its_start_is_refused(tmp_path):
    outside = [0.0]

    def model(x, a, k):
        return decay(x, a, k) + outside[0] * (k < 2)

    problem = CASE.problem(Box(model)).replace(start={"a": 2, "k": 3})
    ppe.estimate(problem, "linear", starts=1, checkpoint=tmp_path)
    outside[0] = 0.01
    with pytest.raises(ppe.InputError, match="What differs: the model's values"):
        ppe.estimate(problem, "linear", starts=1, checkpoint=tmp_path)


def test_the_failures_of_a_model_that_broke_are_not_kept(tmp_path):
    left = [300]

    def model(x, a, k):
        left[0] -= 1
        if left[0] < 0 or k > 1.4:
            raise OSError("no licence")
        return decay(x, a, k)

    problem = CASE.problem(Box(model))
    with pytest.raises(OSError, match="no licence"):
        ppe.estimate(problem, seed=1, checkpoint=tmp_path)
    left[0] = 10_000
    assert_same(ppe.estimate(problem, checkpoint=tmp_path), ppe.estimate(problem, seed=1))


@pytest.mark.parametrize("method", ["linear", "quadratic"])
def test_many_sets_resume_and_refuse_other_data(tmp_path, method):
    x, left = line(0, 4, 12), [np.inf]
    y = decay(x, 2, line(0.5, 1.5, 12)[:, None]) + np.random.default_rng(0).normal(
        0, 0.05, (12, 12)
    )
    y[3] = np.nan

    def model(x, a, k):
        left[0] -= 1
        if left[0] < 0:
            raise Stop
        return decay(x, a, k)

    def fit(y=y, **keywords):
        box.calls.clear()
        return ppe.estimate_many(box, x, y, method, start=[2, 1], **keywords)

    box = Box(model)
    whole, calls = fit(seed=1), len(box.calls)
    left[0] = 0.8 * calls
    with pytest.raises(Stop):
        fit(seed=1, checkpoint=tmp_path)
    left[0] = np.inf
    assert fit(checkpoint=tmp_path).table.equals(whole.table)
    assert len(box.calls) < calls / 2
    with pytest.raises(ppe.InputError, match="What differs: sets"):
        fit(np.vstack([y[:-1], 3 + y[-1] * np.cos(9 * x)]), checkpoint=tmp_path)


def test_the_bar_shows_the_phase_the_calls_and_the_time_left(monkeypatch):
    shown, clock = [], iter(range(10**6))
    handle = SimpleNamespace(update=shown.append)
    display = SimpleNamespace(HTML=str, display=lambda html, display_id: handle)
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=True), display=display)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    result = ppe.estimate(CASE.problem(Box(decay)), seed=1)
    phases = [*dict.fromkeys(text.split(":")[0] for text in shown)]
    assert phases[:2] == ["Fitting", "Searching for the optimum"]
    tests = [text for text in shown if text.startswith("Testing the answer")]
    assert " left " in tests[0]
    assert result.evaluations - 15 < int(tests[-1].split()[3]) <= result.evaluations
