"""A problem's priors and noise put to work at fixed points, which shows if they have changed."""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.problem.statement import Problem

PROBES = 8  # more would notice a narrower change, and slow the start of each study


def densities(problem: Problem) -> dict[str, Array]:
    """Some points, and the log densities there, of the "priors" and of the "noise"."""
    steps, priors, noises = np.linspace(-0.9, 1.1, PROBES), [np.empty(0)], []
    with np.errstate(all="ignore"):
        for term in problem.parameters.priors:
            points = term.centre + term.width * np.outer(steps, 2 + np.sin(term.columns))
            priors += [points.ravel(), term.log_density(points)]
        for prior in filter(None, (level.prior for level in problem.levels)):
            points = prior.median + prior.width * steps
            priors += [points, prior.log_density(points)]
        for d in problem.datasets:
            for noise, data in ((d.noise, d.observations), (d.x_noise, d.inputs)):
                if noise and data:
                    error = noise.mean + noise.sigma * np.cos(np.arange(data.size))
                    predicted = noise.observed(data.values)[None] - error
                    # At its start a parameter may hide a part of the noise, as phi = 0 does.
                    moved = noise.at({p.name: 0.9 * p.start or 0.1 for p in noise.parameters})
                    noises += [error, moved.log_terms(predicted, data.values)[0]]
    return {"priors": np.concatenate(priors), "noise": np.concatenate(noises)}
