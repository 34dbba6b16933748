"""Merge the parameters of several problems by name."""

from collections.abc import Sequence

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.priors.terms import PriorTerm
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.parameters import Level, Parameters, assemble

PROBABILITIES = np.array([0.01, 0.3, 0.5, 0.7, 0.99])


def share_parameters(parts: Sequence[Parameters], datasets: Sequence[Dataset]) -> Parameters:
    """Bounds intersect, the first start that was given wins, and a shared prior counts once."""
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    shapes: dict[str, tuple[int, ...]] = {}
    for layout in (dataset.layout for dataset in datasets):
        for name in layout.fixed.keys() & set(names):
            raise InputError(f"{name} is fixed in one problem and free in another. Rename one.")
        for name, shape in layout.shapes.items():
            if shapes.setdefault(name, shape) != shape:
                raise InputError(f"{name} has shape {shapes[name]} in one problem, and {shape}.")
    given: dict[str, float] = {}
    guesses: dict[str, float] = {}
    limits: dict[str, tuple[float, float]] = {}
    priors: list[PriorTerm] = []
    for part in parts:
        for i, name in enumerate(part.names):
            (given if part.given[i] else guesses).setdefault(name, part.start[i])
            low, high = limits.get(name, (-np.inf, np.inf))
            limits[name] = max(low, part.bounds[0, i]), min(high, part.bounds[1, i])
        for term in part.priors:
            earlier = [other for other in priors if set(other.names) & set(term.names)]
            if not earlier:
                priors.append(term)
            elif not _same(earlier[0], term):
                raise InputError(_two_priors(term.names[0]))
    return assemble(names, given, guesses, limits, priors)


def share_levels(levels: Sequence[Level]) -> tuple[Level, ...]:
    shared: dict[str, Level] = {}
    for level in levels:
        other = shared.get(level.name, level)
        if other.prior and level.prior:
            first, second = (one.quantile(PROBABILITIES) for one in (other.prior, level.prior))
            if not np.array_equal(first, second):
                raise InputError(_two_priors(level.name))
        lower, upper = max(other.lower, level.lower), min(other.upper, level.upper)
        shared[level.name] = Level(level.name, other.prior or level.prior, lower, upper)
    return tuple(shared.values())


def _same(first: PriorTerm, second: PriorTerm) -> bool:
    if first.names != second.names:
        return False
    points = first.sample(5, np.random.default_rng(0))
    return np.array_equal(first.log_density(points), second.log_density(points))


def _two_priors(name: str) -> str:
    return f"The problems give {name} different priors. Give it in one of them, or the same in all."
