"""The conformance kit: does a plugin keep the interface's promises, and get known answers right?

Each `check_*` function takes a plugin or its name. It returns a `Report`, or raises
`ConformanceError` with every failure. Only `parametrize_with_checks` needs pytest.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from ppe_framework.estimation.job import Estimator
from ppe_framework.models.protocol import Model
from ppe_framework.noise.base import NoiseModel
from ppe_framework.optimise.least_squares import Solver
from ppe_framework.optimise.search import Search
from ppe_framework.testing.estimator import DRAWS
from ppe_framework.testing.expect import ConformanceError
from ppe_framework.testing.runner import Outcome, Report, rules_for, run_rules

__all__ = [
    "ConformanceError",
    "Outcome",
    "Report",
    "check_estimator",
    "check_model",
    "check_noise",
    "check_prior",
    "check_search",
    "check_solver",
    "parametrize_with_checks",
]


def check_estimator(estimator: str | Estimator, *, draws: int = DRAWS, seed: int = 1) -> Report:
    """Closed-form answers, shapes and names, seeding, untouched input, options and refusals.

    The tolerances are the Monte Carlo error of `draws` draws, so more make a sharper test.
    """
    return run_rules("estimator", estimator, draws=draws, seed=seed)


def check_solver(solver: str | Solver) -> Report:
    """Known minima, with bounds and in batches, honest `converged` flags, and options."""
    return run_rules("solver", solver)


def check_search(search: str | Search) -> Report:
    """A distant optimum, past a region where the model fails; the same run twice; and options."""
    return run_rules("search", search)


def check_noise(
    noise: str | NoiseModel, y: Any = None, *, samplers: Iterable[str] | None = None
) -> Report:
    """Whether its density, its draws and what it declares agree, and all that uses it is right.

    Args:
        y: data that it accepts, which give the predictions and x. The default is 12 counts.
        samplers: those to try; by default all that are installed. With none, nothing is fitted.
    """
    return run_rules("noise", noise, y=y, samplers=samplers)


def check_prior(prior: Any, *, samplers: Iterable[str] | None = None) -> Report:
    """Whether its density, its draws and its support agree, and samplers and files keep to it.

    Args:
        samplers: as for `check_noise`.
    """
    return run_rules("prior", prior, samplers=samplers)


def check_model(
    model: str | Model, x: Any = None, values: Mapping[str, Any] | None = None
) -> Report:
    """Whether it is a pure function of its parameters, which a fit can recover.

    Args:
        x: where to try it. The default is 20 points from 0.5 to 3.
        values: the parameters to try. The default is their own starts, or numbers near 1.
    """
    return run_rules("model", model, x=x, values=values)


def parametrize_with_checks(
    plugins: Iterable[Any], kind: str = "estimator", **settings: Any
) -> Any:
    """A pytest mark with one case for each plugin and check.

    The test takes `kind` and `check`, as in `def test(estimator, check): check(estimator)`.
    `settings` are the keywords of that kind's `check_*` function.
    """
    import pytest

    from ppe_framework.studies.entrants import describe

    rules = rules_for(kind, **settings)
    cases = [
        pytest.param(one, rule, id=f"{one if isinstance(one, str) else describe(one)}-{rule.name}")
        for one in ([plugins] if isinstance(plugins, str) else plugins)
        for rule in rules
    ]
    return pytest.mark.parametrize((kind, "check"), cases)
