"""The checks on a search."""

from functools import partial
from typing import Any

import numpy as np

from ppe_framework import noise
from ppe_framework.base.types import Array
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.optimise.search import Search
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result
from ppe_framework.testing import expect
from ppe_framework.testing.expect import Checks

X, PLACE = np.linspace(0, 10, 60), 7.5  # the data's x, and where the higher peak lies


def checks() -> Checks:
    return {
        "distant_optimum": partial(_finds, _peak),
        "failing_model": partial(_finds, _peak_or_nan),
        "repeatable": repeatable,
        "options": partial(expect.sound_options, use=partial(_fit, _peak), reserved=("name",)),
    }


def repeatable(search: Search) -> None:
    first, second = ((one.best, one.evaluations) for one in (_fit(_peak, search) for _ in "12"))
    expect.that(
        first == second,
        f"Expected the same optimum and evaluations twice, but got {first} and {second}.",
        "randomness that does not come from task.rng, or state that is kept between calls.",
    )


def _peak(x: Array, height: float, place: float, width: float) -> Array:
    return height * np.exp(-(((x - place) / width) ** 2))


def _peak_or_nan(x: Array, height: float, place: float, width: float) -> Array:
    return _peak(x, height, place, width) + 0 * np.sqrt((place - 3) * (place - 5))


def _fit(model: Any, search: Search) -> Result:
    """The start is on the lower of two peaks, which no descent leaves."""
    y, start = _peak(X, 5, PLACE, 0.6) + _peak(X, 2, 1.5, 0.6), [2, 1.5, 0.6]
    bounds = {"height": (0, 10), "place": (0, 10), "width": (0.2, 2)}
    problem = Problem(model, X, y, noise=noise.Gaussian(0.1), start=start, bounds=bounds)
    return estimate_quietly(problem, "ppe-framework:linear", draws=10, seed=1, search=search)


def _finds(model: Any, search: Search) -> None:
    place = _fit(model, search).best["place"]
    expect.that(
        abs(place - PLACE) < 1e-3,
        f"Expected the higher of two peaks, at {PLACE}, but the best fit is at {place:.4g}.",
        "task.descend is not called, the points stay near task.best, or an infinite value, where "
        "the model fails, is taken for a good one.",
    )
