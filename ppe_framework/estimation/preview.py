"""A problem before any fit: its likelihood at given values, and a plot of its start.

`Problem` offers both, but lies below what they need, so the package hands it this module.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import InputError, UnsupportedError, listed, unknown_key
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.problem.parameters import number, numbers_by_element
from ppe_framework.problem.statement import Problem, assembled


@np.errstate(all="ignore")
def log_likelihood(problem: Problem, values: Any) -> float:
    from ppe_framework.results.scores import normalised_log_likelihood

    given, size = _by_name(problem, values), len(problem.parameters.names)
    point = np.array([given[name] for name in problem.names])
    ranges = {level.name: (0.0, np.inf) for level in problem.levels}
    for dataset in problem.datasets:
        own = zip(dataset.noise_names, dataset.noise.parameters, strict=True)
        ranges |= {name: (one.low, one.high) for name, one in own}
    if not all(low <= given[name] <= high for name, (low, high) in ranges.items()):
        return -np.inf
    if problem.grouping:
        return float(np.fmax(_of_groups(problem, point, given), -np.inf))
    likelihood = Likelihood(problem)
    likelihood.calibrate(point[:size])
    total = normalised_log_likelihood(likelihood, point[None, :size], point[None, size:])
    return float(np.fmax(total[0], -np.inf))


def _by_name(problem: Problem, values: Any) -> dict[str, float]:
    """A number for each of the problem's names, and for any local ones. A vector may come whole."""
    if not hasattr(values, "items"):
        raise InputError(f"values must be a dict with a number for {listed(problem.names)}.")
    given, known = dict(values.items()), [*problem.names]
    for layout in (dataset.layout for dataset in problem.datasets):
        whole = {name: given.pop(name) for name in [*given] if layout.shapes.get(name)}
        elements = numbers_by_element(layout, whole, "The value")
        given = {name: elements[name] for name in layout.names if name in elements} | given
    if grouping := problem.grouping:
        for name in grouping.local:
            known += [name, *(grouping.name_of(name, code) for code in range(len(grouping)))]
    for key in given.keys() - known:
        raise unknown_key("values", key, known, "not a free parameter")
    if missing := [name for name in problem.names if name not in given]:
        raise InputError(
            f"values lacks {listed(missing)}. Begin with problem.start, which has all."
        )
    return {name: number(value, f"The value of {name}") for name, value in given.items()}


def _of_groups(problem: Problem, point: Array, given: Mapping[str, float]) -> float:
    """Random parameters are integrated out. Local ones that are not `given` are at their best."""
    from ppe_framework.groups.fitting import Fitter
    from ppe_framework.groups.marginal import Marginal
    from ppe_framework.groups.refusals import obstacle
    from ppe_framework.groups.terms import GroupTerms
    from ppe_framework.results.groups.refits import accurate_log_likelihood

    dataset: Any = problem.datasets[0]
    grouping, limits = dataset.grouping, dataset.grouping.limits.copy()
    for i, name in enumerate(grouping.local):
        own = grouping.local_values(given, name)
        limits[..., i] = np.where(np.isnan(own), limits[..., i], own)
    dataset = replace(dataset, grouping=replace(grouping, limits=limits))
    terms = GroupTerms(assembled((dataset,), problem.parameters, problem.levels), Budget())
    if reason := obstacle(terms):
        raise UnsupportedError(f"This needs the likelihood of each group by itself. {reason}")
    fitter = Fitter(terms, uses_prior=False)
    fitter.start_at(point, dataset.points(given)[:, grouping.parameters.indices(grouping.names)])
    return accurate_log_likelihood(Marginal(fitter.anchor, terms.random), point)


def plot(problem: Problem, ax: Any, xscale: str | None, yscale: str | None, **choice: Any) -> Any:
    from ppe_framework.results.plots.start import plot_start

    return plot_start(problem, ax, xscale, yscale, **choice)
