"""A problem restated in the logarithms of parameters that are known only in order of magnitude.

There a log-uniform prior is flat, a step is a ratio, and a product of rates is a straight line.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.densities import family_name
from ppe_framework.data.layout import Layout
from ppe_framework.models.ties import Tie
from ppe_framework.noise.parameter import distribution
from ppe_framework.priors.terms import IndependentTerm, PriorTerm
from ppe_framework.problem.parameters import ARRAYS, Parameters
from ppe_framework.problem.statement import Problem, assembled

WIDE = 2000  # the ratio of a log-uniform prior's ends, up to which the parameter itself will do


class LogarithmTerm(IndependentTerm):
    """The prior of a parameter that is the logarithm of the user's."""


class Restated(NamedTuple):
    """Parameter i of the original is `order[i]` in `problem`, or its exponential if `is_log[i]`."""

    problem: Problem
    order: Array
    is_log: Array


def logarithms(parameters: Parameters) -> Array:
    """Which are the logarithms of a restated problem, `(n,)`."""
    terms = (term for term in parameters.priors if isinstance(term, LogarithmTerm))
    return np.isin(parameters.names, [name for term in terms for name in term.names])


def in_logarithms(problem: Problem) -> Restated | None:
    """If the model has a parameter with a wide log-uniform prior. Those with log-normal and
    log-Laplace priors then go along.
    """
    parameters, datasets = problem.parameters, problem.datasets
    of_noise = {name for dataset in datasets for name in dataset.noise_names}
    own = {name for dataset in datasets for name in dataset.layout.names} - of_noise
    terms = [term for term in parameters.priors if {*term.names} <= own and _of_logarithm(term)]
    if problem.grouping or not any(WIDE * term.low[0] < term.high[0] < np.inf for term in terms):
        return None
    new = {name: f"ln({name})" for term in terms for name in term.names}
    ties = {name: Tie("exp(value)", {"value": logarithm}) for name, logarithm in new.items()}
    datasets = tuple(
        replace(one, layout=Layout(one.layout.shapes, one.layout.fixed, ties | one.layout.tied))
        for one in datasets
    )
    priors = [term for term in parameters.priors if term not in terms]
    for term in terms:
        priors.append(LogarithmTerm(_of_logarithm(term), [new[n] for n in term.names], {}, "prior"))
    renamed = [new.get(name, name) for name in parameters.names]
    names = tuple(dict.fromkeys([*(n for one in datasets for n in one.layout.names), *renamed]))
    is_log, order = np.isin(parameters.names, [*new]), np.array([*map(names.index, renamed)])
    arrays = {name: getattr(parameters, name) for name in ARRAYS}
    with np.errstate(all="ignore"):
        for name in arrays.keys() - {"given"}:
            arrays[name] = np.where(is_log, np.log(np.fmax(arrays[name], 0)), arrays[name])
    arrays = {name: array[..., np.argsort(order)] for name, array in arrays.items()}
    suggested = frozenset(new.get(name, name) for name in parameters.suggested)
    parameters = replace(parameters, names=names, priors=tuple(priors), suggested=suggested)
    return Restated(
        assembled(datasets, replace(parameters, **arrays), problem.levels), order, is_log
    )


def _of_logarithm(term: PriorTerm) -> Any:
    """The distribution of the logarithm, if it is one of three that are named for theirs."""
    source, family = term.source, family_name(term.source)
    is_named = family in ("loguniform", "reciprocal", "lognorm", "loglaplace")
    if not is_named or np.ndim(source.ppf(0)):
        return None
    with np.errstate(all="ignore"):
        low, first, middle, third, high = np.log(source.ppf([0, 0.25, 0.5, 0.75, 1]))
    if not abs(first + third - 2 * middle) < 1e-9:  # it has been shifted
        return None
    if np.isfinite(high):  # a little wider, so that no rounding puts a bound outside
        return distribution("uniform", low - 1e-13, high - low + 2e-13)
    family = "norm" if family == "lognorm" else "laplace"
    return distribution(family, middle, (third - middle) / distribution(family).ppf(0.75))
