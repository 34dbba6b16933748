"""The search where parameters are known only in order of magnitude, and stand as logarithms.

There the residuals of a false optimum can look as good as any. So the search goes on until enough
descents from independent draws of the priors have come to the same one.
"""

import numpy as np

from ppe_framework.base.effort import MOST, work
from ppe_framework.base.progress import progress
from ppe_framework.base.types import Array
from ppe_framework.numerics.trust_region import approach
from ppe_framework.optimise.exploration import explored
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import NEGLIGIBLE, Optima

STARTS = 6  # of each kind in a round
SCREENED = 12  # candidates looked at for each descent
REDRAWN = 0.35  # the share of the best's parameters that a start of the second kind draws afresh
ITERATIONS = 100  # of a descent. More finish the slow ones, in place of new starts
MOST_ROUNDS = 40  # it ends a search whose descents never agree
BLIND = 8  # default runs' worth of work for a search that has no start to fall back on
ALIKE = 0.05  # in the log density, between the ends of descents to one optimum
HITS = 6  # that end the search; or half as many, if they are at least half of all its descents


def across_decades(optima: Optima, rng: np.random.Generator) -> Optima:
    """`optima`, with what descents from afar reach."""
    objective, likelihood = optima.objective, optima.objective.likelihood
    surface = objective.changed(stiffness=objective.stiffness * ~objective.logarithms)
    sizes = np.fmin(objective.upper - objective.lower, 10 * np.abs(optima.best.points) + 1)
    units, ends, spent = np.where(objective.logarithms, 1, sizes / 10), optima.best[None], 0.0
    cost, before = likelihood.cost * (1 + len(units) / 10), likelihood.evaluations
    least, most = (0, MOST) if likelihood.parameters.has_start else (1, BLIND * MOST)
    count = int(np.clip(most / work(ITERATIONS, cost), least, STARTS))
    independent = np.empty(0)
    with progress("Searching for the optimum") as report:
        for done in range(MOST_ROUNDS if count else 0):
            best = ends.points[ends.values.argmin()]
            starts = _drawn(surface, best, 1, count, rng)
            if done:
                starts = np.vstack([starts, _drawn(surface, best, REDRAWN, count, rng)])
            found = approach(surface, starts, units, ITERATIONS)
            ends = ends.join([ends, found])
            independent = np.append(independent, found.values[:count])
            hits = (independent < ends.values.min() + ALIKE).sum()
            spent = work(likelihood.evaluations - before, cost) / most
            enough = HITS / 2 if 2 * hits >= len(independent) else HITS
            if hits >= enough or spent * (done + 2) > done + 1:
                break
            report(max(spent, hits / HITS))
    ends = ends[np.argsort(ends.values)]
    is_new = np.diff(ends.values, prepend=-np.inf) > ALIKE
    return explored(optima, ends.points[is_new & (ends.values < ends.values[0] + NEGLIGIBLE)][:6])


def _drawn(
    objective: Objective, best: Array, share: float, count: int, rng: np.random.Generator
) -> Array:
    """The lowest of many copies of `best`, with a `share` of their parameters from the priors."""
    parameters, pool = objective.likelihood.parameters, np.tile(best, (SCREENED * count, 1))
    for term in parameters.priors:
        pool[:, parameters.indices(term.names)] = term.sample(len(pool), rng)
    pool = objective.clip(np.where(rng.random(pool.shape) < share, pool, best))
    values = objective.values(pool)
    if share < 1:  # a change of what does not matter leads nowhere new
        values[values < objective.values(best[None]) + 0.5] = np.inf
    return pool[np.argsort(values)[:count]]
