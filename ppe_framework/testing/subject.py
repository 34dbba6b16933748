"""A plugin at work in a small problem, with the fits that its checks share."""

import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import CheckWarning, ConvergenceError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.estimation.redraw import load
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result
from ppe_framework.testing import expect
from ppe_framework.testing.expect import Checks
from ppe_framework.testing.reference import Reference

SAMPLERS = ("auto", "imh", "smc", "emcee", "numpyro", "pymc")
DRAWS = 1000


class Subject:
    """The model of `problem` is its parameters times `design`. `again` is what `load` may need."""

    def __init__(self, problem: Problem, design: Array, **again: Any) -> None:
        self.problem, self.design, self.again = problem, design, again
        self.dataset, self._fits = problem.datasets[0], dict[str, Result]()

    def fit(self, method: str) -> Result:
        if method not in self._fits:
            draws = 200 if method == "forward" else DRAWS
            self._fits[method] = estimate_quietly(self.problem, method, draws=draws, seed=1)
        return self._fits[method]

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.problem, self.design, self.fit("auto").samples)


def uses(
    subject_of: Callable[[Any], Subject],
    samplers: Iterable[str] | None,
    functions: Iterable[Callable[[Subject], str | None]],
) -> Checks:
    """A check of each sampler, of a saved file and for each function. Without samplers, none."""
    if samplers is None:
        ready = {one.name for one in registry.available("estimator") if not one.fault}
        samplers = [name for name in SAMPLERS if name in ready]
    latest: list[Any] = [None, None]

    def run(function: Callable[[Subject], str | None], plugin: Any) -> str | None:
        with warnings.catch_warnings(action="ignore", category=CheckWarning):
            try:
                if latest[0] is not plugin:
                    latest[:] = plugin, subject_of(plugin)
                return function(latest[1])
            except UnsupportedError as refusal:
                if latest[0] is plugin:
                    _follow(latest[1], str(refusal))
                return str(refusal)

    named: Mapping[str, Any] = {name: partial(posterior, name) for name in samplers}
    others = {function.__name__: function for function in (*functions, saved)} if named else {}
    return {name: partial(run, function) for name, function in {**named, **others}.items()}


def posterior(method: str, subject: Subject) -> str | None:
    reference = subject.reference  # for which `auto` must answer
    try:
        result = subject.fit(method)
    except ConvergenceError as refusal:  # as from NUTS, where a density ends at a wall
        return str(refusal)
    reference.verify(result)
    compiled = result.checks.get("compiled")
    return compiled.message if compiled and "NumPy" in compiled.message else None


def saved(subject: Subject) -> None:
    result, points = subject.fit("auto"), subject.reference.draws[:20]
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder) / "result.nc")
        load(path).save(path)  # what it can't restore must outlast this
        loaded = load(path, subject.dataset.model, **subject.again)
    again = Reference(loaded.stated_problem, subject.design, result.samples)
    expect.that(
        np.allclose(again.log_likelihood(points), subject.reference.log_likelihood(points))
        and np.allclose(again.weights, subject.reference.weights, 1e-6, 1e-12),
        "Expected a loaded result to have the same likelihood and prior, but they differ.",
        "state that is no field of the dataclass, or that changes between calls.",
    )


def _follow(subject: Subject, refusal: str) -> None:
    """A refusal must name a method that works."""
    methods = {one.name for one in registry.available("estimator")}
    named = [
        name for name in re.findall(r"'(\w+)'", refusal.rpartition("se ")[2]) if name in methods
    ]
    expect.that(
        named,
        f"Expected an answer, or a refusal that names a method, but got: {refusal}",
        "a member of the protocol that belies the others.",
    )
    subject.fit(named[0])
