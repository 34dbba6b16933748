"""Ctrl-C, or the loss of a worker, keeps the sets that were finished."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppe_framework import Error, estimate_many, estimator, formula
from ppe_framework.cli import arguments, many_fits
from ppe_framework.studies import process_pool

X = np.arange(1.0, 9)
Y = np.arange(1, 7)[:, None] * X + np.random.default_rng(0).normal(0, 0.05, (6, 8))
SLOPES = Y @ X / (X @ X)


@dataclass(frozen=True)
class StopsAtTheLastSet:
    dies: bool = False

    def estimate(self, job):
        if job.problem.datasets[0].observations.values[0] > 5.5:
            if self.dies:
                os._exit(1)
            raise KeyboardInterrupt
        return estimator("linear").estimate(job)


def test_ctrl_c_leaves_the_fits_so_far(tmp_path):
    with pytest.raises(KeyboardInterrupt) as stop:
        estimate_many(formula("a*x"), X, Y, StopsAtTheLastSet())
    fits = stop.value.result
    assert fits.ok.tolist() == [True] * 5 + [False]
    assert fits.best["a"][:5] == pytest.approx(SLOPES[:5]) and np.isnan(fits.best["a"][5])
    assert "stopped" in fits.table.status.iloc[5] and "stopped" in str(fits)
    fits.save(tmp_path / "fits.nc")


def test_a_dead_worker_leaves_the_fits_so_far():
    with pytest.raises(Error, match="workers") as stop, process_pool(1) as pool:
        estimate_many(formula("a*x"), X, Y, StopsAtTheLastSet(dies=True), executor=pool)
    fits = stop.value.result
    assert fits.ok[:2].all() and not fits.ok[5]
    assert fits.best["a"][fits.ok] == pytest.approx(SLOPES[fits.ok])


def fit_a_folder(ppe, *options):
    Path("runs").mkdir()
    for index, y in enumerate(Y):
        np.savetxt(f"runs/{index}.txt", np.c_[X, y])
    Path("runs/notes.txt").write_text("nothing")
    run = ppe("fit", "runs", "--model", "a*x", "--table", "out.csv", *options)
    return run, pd.read_csv("out.csv")


@pytest.mark.parametrize(("workers", "status"), [((), 130), (("--workers", 1), 1)])
def test_the_command_writes_the_table_so_far(ppe, monkeypatch, workers, status):
    method = {"method": StopsAtTheLastSet(dies=bool(workers))}
    monkeypatch.setattr(arguments, "method", lambda *_, **__: method)
    run, table = fit_a_folder(ppe, *workers)
    assert run.status == status and len(table) == 7
    assert table["a"][:2].tolist() == pytest.approx(SLOPES[:2])
    assert "stopped" in table.status[5] and "no row of numbers" in table.status[6]


def test_ctrl_c_while_deriving_keeps_every_fit(ppe, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(many_fits, "_derive", interrupted)
    run, table = fit_a_folder(ppe, "--derive", "2*a")
    assert run.status == 130 and table["a"][:6].tolist() == pytest.approx(SLOPES, rel=1e-4)


INTERRUPTED_IMPORT = """
import ppe_command, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
module, sys.argv = sys.argv[1], ["ppe", "fit", "--help"]
def stop(event, details):
    if event == "import" and details[0] == module:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(stop)
ppe_command.main()
"""


@pytest.mark.parametrize("module", ["numpy", "typer", "pandas"])
def test_ctrl_c_during_the_imports_prints_nothing(module):
    run = subprocess.run([sys.executable, "-c", INTERRUPTED_IMPORT, module], capture_output=True)
    assert (run.returncode, run.stderr) == (130, b"")
