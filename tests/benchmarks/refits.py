"""20,000 forward refits, the whole call, against a curve_fit loop started at the optimum.

The target is 15 times as fast in the geometric mean and 5 in each; the aim is 50. With the argument
"memory": a million refits of a 250-point problem, which must stay under 1 GB.
"""

import resource
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.optimize import curve_fit

import ppe_framework as ppe

sys.path.insert(0, str(Path(__file__).parents[2]))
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


def speed():
    print(f"{'':10}{'curve_fit':>10}{'known sigma':>20}{'estimated sigma':>20}")
    ratios = []
    for case in (NIST[name] for name in NAMES):
        runs = [(loop(case), ours(case, case.sigma), ours(case, None)) for _ in range(3)]
        peer, *times = np.min(runs, axis=0)
        ratios.append(peer / times)
        cells = "".join(f"{t:12.3f}s{peer / t:6.1f}x" for t in times)
        print(f"{case.name:10}{peer:9.2f}s{cells}", flush=True)
    print(f"{'geometric mean':20}" + "".join(f"{r:19.1f}x" for r in np.exp(np.log(ratios).mean(0))))


def memory():
    began = time.process_time()
    ppe.estimate(problem(NIST["Gauss1"], None), "forward", draws=1_000_000, seed=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 2 ** (20 if sys.platform == "darwin" else 10)
    print(f"A million refits of Gauss1: {time.process_time() - began:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    memory() if sys.argv[1:] == ["memory"] else speed()
