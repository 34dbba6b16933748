"""20,000 forward refits, the whole call, against a curve_fit loop started at the optimum.

Run alone, it makes a million refits of a 250-point problem, and prints the memory that they take.
"""

import resource
import sys
import time
import warnings
from contextlib import suppress
from statistics import geometric_mean

import numpy as np
from scipy.optimize import curve_fit

import ppe_framework as ppe
from tests.reference import NIST

NAMES = ("Misra1a", "Rat42", "Chwirut2", "Thurber", "Gauss1")
DRAWS, LOOPED = 20_000, 500  # the loop's time is scaled up


def problem(case, sigma):
    noise = ppe.noise.Gaussian(sigma)
    return ppe.Problem(case.model, case.x, case.y, noise=noise, start=case.starts[1])


def ours(case, sigma):
    began = time.process_time()
    ppe.estimate(problem(case, sigma), "forward", draws=DRAWS, seed=1)
    return time.process_time() - began


def loop(case):
    rng, curve = np.random.default_rng(1), case.model(case.x, *case.values)
    began = time.process_time()
    for _ in range(LOOPED):
        with suppress(RuntimeError):
            curve_fit(case.model, case.x, rng.normal(curve, case.sigma), case.values)
    return (time.process_time() - began) * DRAWS / LOOPED


def ratios():
    times = np.array(
        [
            np.min(
                [(loop(case), ours(case, case.sigma), ours(case, None)) for _ in range(3)], axis=0
            )
            for case in map(NIST.get, NAMES)
        ]
    )
    for label, column in zip(("known", "estimated"), times.T[1:], strict=True):
        yield f"Refits over a curve_fit loop, sigma {label}", geometric_mean(times[:, 0] / column)


def memory():
    began = time.process_time()
    ppe.estimate(problem(NIST["Gauss1"], None), "forward", draws=1_000_000, seed=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 2 ** (20 if sys.platform == "darwin" else 10)
    print(f"A million refits of Gauss1: {time.process_time() - began:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    memory()
