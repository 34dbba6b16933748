"""posteriordb's Lotka-Volterra posterior with each backend, which is too slow for the tests.

    python -m tests.benchmarks.lotka_volterra [emcee] [numpyro] [pymc] [--draws N]

It fails unless every mean is within 0.1 reference sd, and every sd within 10%.
"""

import argparse
import sys
import time

import ppe_framework as ppe
from tests.plugins.posteriordb import errors, lotka_volterra


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=["emcee", "numpyro", "pymc"])
    parser.add_argument("--draws", type=int, default=4000)
    options = parser.parse_args()
    print(f"{'':10}{'mean, in sds':>14}{'sd':>8}{'ESS':>8}{'CPU seconds':>13}")
    worst = 0
    for backend in options.backends:
        began = time.process_time()
        result = ppe.estimate(lotka_volterra(), backend, draws=options.draws, seed=1)
        seconds, ess = time.process_time() - began, result.checks["ess_bulk"].value
        mean, std = errors("lotka_volterra", result)
        print(f"{backend:10}{mean:14.3f}{std:8.1%}{ess:8.0f}{seconds:13.0f}", flush=True)
        worst = max(worst, mean, std)
    return int(worst > 0.1)


if __name__ == "__main__":
    sys.exit(main())
