"""Print every ratio that the manual states: python -m tests.benchmarks [NAME ...]"""

import sys
import warnings
from importlib import import_module

NAMES = (
    "fits",
    "noise",
    "red_noise",
    "events",
    "residual_checks",
    "refits",
    "imh",
    "backends",
    "many",
    "groups",
    "choose",
    "odes",
    "slow",
    "shapes",
    "read_table",
    "studies",
)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or NAMES:
        for label, ratio in import_module(f"tests.benchmarks.{name}").ratios():
            print(f"{ratio:8.3g}  {label}", flush=True)
