"""The constants that a posterior can do without, and an evidence can't."""

import numpy as np

from ppe_framework.base.evidence import Evidence
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.problem.statement import Problem


def log_prior(problem: Problem, values: Array) -> Array:
    """Of the stated priors and the levels', `(k,)`, without the bounds."""
    parameters = problem.parameters
    density = np.zeros(len(values))
    for term in parameters.priors:
        density += term.log_density(values[:, parameters.indices(term.names)])
    for column, level in enumerate(problem.levels, len(parameters.names)):
        density += level.log_density(values[:, column])
    return np.fmax(density, -np.inf)


def improper_names(likelihood: Likelihood, point: Array) -> list[str]:
    """The parameters without a proper prior. Two bounds make one of a flat density, or of 1/x."""
    problem, parameters = likelihood.problem, likelihood.parameters
    lower, upper = problem.support
    scales = [term.names[0] for term in parameters.priors if not term.is_proper]
    is_scale = np.isin(problem.names, [*scales, *(level.name for level in problem.levels)])
    unstated = np.append(parameters.flat, [not level.prior for level in problem.levels]) > 0
    improper = unstated & (np.isinf(upper - lower) | (is_scale & (lower <= 0)))
    size = parameters.model_size
    if problem.default_prior != "flat" and (unstated & ~improper)[:size].any():
        is_flat = likelihood.is_additive and likelihood.linear_parameters(point)[:size].all()
        improper[:size] |= unstated[:size] & (not is_flat)
    return np.array(problem.names)[improper].tolist()


def prior_mass(problem: Problem) -> Evidence:
    """The integral of `log_prior` within the bounds, once every prior is known to be proper."""
    parameters = problem.parameters
    limits, covered = np.array([parameters.lower, parameters.upper]), []
    mass = Evidence(sum(level.log_mass() for level in problem.levels))
    for term in parameters.priors:
        covered += list(at := parameters.indices(term.names))
        mass = mass.times(term.log_mass(limits[:, at]))
    widths = np.delete(limits[1] - limits[0], covered)
    return mass.times(Evidence(float(np.log(widths).sum())))


def likelihood_constant(likelihood: Likelihood, values: Array) -> float:
    """What `Likelihood.log_density` leaves out, from `values`, `(n + g,)`, where it is finite."""
    points, levels = np.split(values[None], [len(likelihood.parameters.names)], axis=1)
    whole = likelihood.pointwise(points, levels).sum()
    return float(whole - likelihood.log_density(points, levels)[0])
