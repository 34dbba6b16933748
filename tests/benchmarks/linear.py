"""The method `linear` against lmfit on the NIST problems, and against curve_fit on large data.

With starts=1 the targets are twice lmfit's time, and three times curve_fit's at a million points,
in under 1 GB. Ten times the points should cost about ten times as much, at the defaults too.
"""

import resource
import sys
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import lmfit
import numpy as np
from scipy.optimize import curve_fit

import ppe_framework as ppe

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.reference import NIST


def seconds(*runs):
    """The least CPU time of each, from three turns side by side."""

    def once(run):
        began = time.process_time()
        run()
        return time.process_time() - began

    return np.min([[once(run) for run in runs] for _ in range(3)], axis=0)


def ours(model, x, y, start, **options):
    with suppress(ppe.ConvergenceError, ppe.IdentifiabilityError):  # without the search, a few do
        ppe.estimate(ppe.Problem(model, x, y, start=start), "linear", **options)


def by_lmfit(model, x, y, start):
    with suppress(ValueError):  # it gives up at the first NaN
        lmfit.Model(model).fit(y, x=x, **start)


def nist():
    fits = ours, partial(ours, starts=1), by_lmfit
    default, single, peer = sum(
        seconds(*(partial(fit, case.model, case.x, case.y, start) for fit in fits))
        for case in NIST.values()
        for start in case.starts
    )
    print(f"NIST, 54 runs: lmfit {peer:.3f} s; starts=1 {single / peer:.2f} times that", end="")
    print(f", the defaults {default / peer:.2f} times")


def decay(x, amplitude, rate, offset):
    return amplitude * np.exp(-rate * x) + offset


def large():
    print(f"{'points':>10}{'curve_fit':>11}{'starts=1':>18}{'defaults':>18}")
    for size in (10_000, 100_000, 1_000_000):
        x = np.linspace(0, 10, size)
        arguments = (
            decay,
            x,
            np.random.default_rng(1).normal(decay(x, 5, 0.3, 1), 0.1),
            [4, 0.2, 0.5],
        )
        fits = curve_fit, partial(ours, starts=1), ours
        peer, *times = seconds(*(partial(fit, *arguments) for fit in fits))
        cells = "".join(f"{t:10.3f}s{t / peer:6.1f}x" for t in times)
        print(f"{size:10,}{peer:10.3f}s{cells}", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak memory: {peak / 2 ** (20 if sys.platform == 'darwin' else 10):.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    nist()
    large()
