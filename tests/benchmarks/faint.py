"""How `auto` treats a component that is absent or faint: python -m tests.benchmarks.faint [SETS]"""

import sys
import time
import warnings

import numpy as np

import ppe_framework as ppe

X = np.linspace(0, 10, 40)


def peak(x, A, mu, s, c):
    return A * np.exp(-0.5 * ((x - mu) / s) ** 2) + c


def two_decays(x, A, k, B, m):
    return A * np.exp(-k * x) + B * np.exp(-m * x)


def fits(model, truth, sets):
    """The results on data with unit noise, and None for a refusal."""
    for seed in range(sets):
        y = np.random.default_rng([seed, int(100 * sum(truth))]).normal(model(X, *truth))
        try:
            yield ppe.estimate(ppe.Problem(model, X, y), seed=seed)
        except ppe.Error:
            yield None


def report(label, outcomes):
    began = time.process_time()
    found = list(outcomes)
    each = (time.process_time() - began) / len(found)
    print(f"{label}: {sum(found)} of {len(found)}, {each:.2f} s each", flush=True)


def claims(result, amplitudes):
    ends = [result.interval()[name] for name in amplitudes]
    return not result.faint and all(low * high > 0 for low, high in ends)


def covers(result, height):
    low, high = result.interval()["A"]
    return low <= height <= high


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for model, truth, names in ((peak, (0, 5, 1, 2), "A"), (two_decays, (40, 0.5, 0, 1), "AB")):
        results = fits(model, truth, sets)
        report(
            f"{model.__name__}, absent but claimed", (bool(r and claims(r, names)) for r in results)
        )
    for height in (0.25, 0.5, 1, 2):
        results = fits(peak, (height, 4, 0.8, 2), sets)
        report(f"peak of {height} sigma, covered", (bool(r and covers(r, height)) for r in results))
