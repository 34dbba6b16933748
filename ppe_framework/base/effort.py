"""The policy for effort. It counts the model's work and never the clock, so a seed fixes a run.

An `Evaluator` states the cost of one point, in units of about 5 nanoseconds.
"""

import math

CHEAP = 2000  # the cost of a point up to which nothing is saved; at five times that, all is
OVERHEAD = 100  # added to the cost of a point, for its proposal and its bookkeeping
COSTLY = 1.5e8  # about a second. Past it, an ESS of 400 is enough unless `draws` was given
MOST = 2e9  # about 10 seconds: what a default run may take, where the model's cost is known
FEWEST_POINTS = 12_000  # that a sampler gets however large the data, since fewer can't converge


def affordable(cost: float, least: int, most: int) -> int:
    """How many to take of something whose points have this `cost`: `most` if they are cheap,
    falling to `least` for large data or a model that takes one point at a time.
    """
    thrift = min(max(math.log(cost / CHEAP, 5), 0), 1)
    return round(most * (least / most) ** thrift)


def work(evaluations: float, cost: float) -> float:
    return evaluations * (cost + OVERHEAD)


def is_costly(evaluations: float, cost: float) -> bool:
    return work(evaluations, cost) > COSTLY


def evaluations_left(spent: float, cost: float, each: float) -> int:
    """Of a default run's, for a sampler whose points take `each` evaluations."""
    return int(max(MOST / work(1, cost) - spent, FEWEST_POINTS * each))
