"""`imh` over emcee by hand: the smallest bulk ESS per second, with sigma known.

Each run is the first call of a fresh process, so whatever that call imports counts.
With a flat prior, the targets are 50 at the default 4,000 draws, and 400 at 100,000.
"""

from itertools import product
from statistics import geometric_mean, median

from tests.benchmarks.backends import PROBLEMS, rate


def ratios():
    peers = {name: rate("emcee", name, "hand", 1) for name in PROBLEMS}
    for prior, draws in product(("jeffreys", "flat"), (4000, 100_000)):
        each = [
            median(rate("imh", name, "ours", seed, draws=draws, prior=prior) for seed in range(3))
            / peer
            for name, peer in peers.items()
        ]
        yield f"imh over emcee by hand, ESS/s, {draws:,} draws, {prior}", geometric_mean(each)


if __name__ == "__main__":
    for label, ratio in ratios():
        print(f"{label}: {ratio:.0f}", flush=True)
