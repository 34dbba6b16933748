"""`Plan`: all that the sets share, which is what a worker is sent."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from traceback import walk_tb
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import Error, InputError
from ppe_framework.base.types import Array
from ppe_framework.data.each import own_parts
from ppe_framework.data.pickling import HoldsDistributions
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.estimation.job import Estimator
from ppe_framework.estimation.many.blocks import Block
from ppe_framework.estimation.many.screening import screened, smoothest
from ppe_framework.estimation.many.sources import Source
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.models.response import Response
from ppe_framework.optimise.backends import Backends
from ppe_framework.optimise.domain import Domain
from ppe_framework.optimise.fit import least_squares_optima
from ppe_framework.optimise.maximum import Maximum
from ppe_framework.optimise.natural_values import natural_values
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result

TRIED = 6  # sets, before a fault is taken to be the statement's and not theirs
PILOTS = (
    3  # sets whose own searches give the starts. More cover more kinds of curve, and take longer
)


@contextmanager
def unless_a_set_fails() -> Iterator[None]:
    """Pass over a refusal, and whatever the user's model raises: each set's own fit will show whose
    fault that is. Any other exception is a fault of ours.
    """
    try:
        yield
    except Exception as error:
        calls = {frame.f_code for frame, _ in walk_tb(error.__traceback__)}
        users = {one.__code__ for one in (Response.call, Response.predict, Statement.problem)}
        if not (isinstance(error, Error) or calls & users):
            raise


@dataclass(frozen=True)
class Statement(HoldsDistributions):
    """The arguments of `Problem` that are the same for every set."""

    model: Any
    keywords: Mapping[str, Any]

    def problem(self, block: Block, index: int) -> Problem:
        return Problem(self.model, **block.stated(index), **self.keywords)


@dataclass(frozen=True, eq=False)
class Plan:
    """`problem` is that of a typical set, and `seeds`, `(s, n)`, are points that suit some.

    `settings` are the keywords of `estimate`, and `count` is the number of sets in all.
    """

    statement: Statement
    problem: Problem
    estimator: Estimator
    settings: Mapping[str, Any]
    count: int
    seeds: Array = field(default_factory=lambda: np.empty((0, 0)))

    @cached_property
    def backends(self) -> Backends:
        return Backends.of(self.estimator)

    @property
    def problems(self) -> list[Problem]:
        return [self.problem]

    @property
    def plugins(self) -> list[registry.Plugin]:
        names = {
            registry.name_of(one)
            for one in (self.estimator, self.backends.solver, self.backends.searcher)
        }
        return [plugin for plugin in registry.available() if plugin.name in names]

    @property
    def given(self) -> Array:
        """Which of the model's parameters have a start that is meant for every set."""
        parameters, model = self.problem.parameters, self.problem.datasets[0].model
        known = parameters.given if hasattr(model, "guess") else parameters.is_meant
        return known[: parameters.model_size]

    @property
    def uses_prior(self) -> bool:
        return getattr(self.estimator, "uses_prior", True)

    @property
    def is_local(self) -> bool:
        """Whether the search is turned off."""
        return getattr(self.estimator, "starts", None) == 1

    @property
    def is_thorough(self) -> bool:
        """Whether many starts or another search were asked for, which only a single fit has."""
        return bool(self.backends.searcher) or (getattr(self.estimator, "starts", None) or 1) > 1

    @cached_property
    def is_linear(self) -> bool:
        parameters = self.problem.parameters
        linear = Likelihood(self.problem).linear_parameters(parameters.start)
        return bool(linear[: parameters.model_size].all())

    @cached_property
    def natural(self) -> Array:
        """Values that a parameter might have."""
        parameters, rng = self.problem.parameters, np.random.default_rng(0)
        point = np.append(self.seeds[0], parameters.start[parameters.model_size :])
        return natural_values(Likelihood(self.problem), point, rng, periodic=True)

    @cached_property
    def domain(self) -> Domain:
        """With each open frequency kept to its band."""
        likelihood = Likelihood(self.problem)
        return Domain.of(likelihood).banded(likelihood)

    def priors_suffice(self, linear: Array) -> bool:
        """Whether priors say what any signal looks like, so that its absence is an answer."""
        return self.uses_prior and not self.problem.parameters.flat[: len(linear)][~linear].any()

    @cached_property
    def compiled(self) -> dict[bytes, Any]:
        """The steps that the solver has compiled in this process."""
        return {}

    def result(self, block: Block, index: int) -> Result:
        return estimate_quietly(
            self.statement.problem(block, index), self.estimator, **self.settings
        )

    def search(self, block: Block, index: int, is_whole: bool = False) -> Optima | None:
        """The optima of one set, as a single fit finds them: by least squares, or if it `is_whole`
        by the likelihood of noise with parameters.
        """
        with unless_a_set_fails():
            likelihood = Likelihood(self.statement.problem(block, index))
            if is_whole:
                return Maximum(likelihood).search(Backends(), None)[0]
            likelihood = likelihood.rough() if likelihood.is_reweighted else likelihood
            objective = Objective(likelihood, posterior=False)
            return least_squares_optima(objective, Backends(), likelihood.parameters.start, None)
        return None

    def seeded(self, sample: Block) -> "Plan":
        """With the start, and unless that is complete, the optima of a few sets before it."""
        parameters = self.problem.parameters
        is_needed = not (self.given.all() or self.is_local or self.is_thorough)
        pilots = range(min(len(sample), PILOTS * is_needed))
        found = [optima.best.points for i in pilots if (optima := self.search(sample, i))]
        return replace(self, seeds=np.array([*found, parameters.start[: parameters.model_size]]))

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}


def typical(statement: Statement, readings: Iterable[Source]) -> tuple[Source, Block, Problem]:
    """The first reading that makes sense, with some sets that look good, and the problem of one.

    If none does, it raises what the first did.
    """
    outcomes: list[Any] = []
    for source in readings:
        sample = _sample(source)
        for index in range(min(len(sample), TRIED)):
            try:
                problem = statement.problem(sample, index)
            except Exception as error:
                outcomes.append(error)
                continue
            if _fills_y(problem):
                return source, sample[index:], problem
            if source.axes.get("labels") is not None or not own_parts(sample.arguments["x"]):
                outcomes.append((source, sample[index:], problem))  # the model may be a constant
            break
    if isinstance(outcomes[0], Exception):
        outcomes[0].add_note(
            "That is for one of the sets, and the others that were tried fail too."
        )
        raise outcomes[0]
    return outcomes[0]


def _sample(source: Source) -> Block:
    for sets in source.samples():
        block = source.block(sets)
        if block.y.dtype.kind not in "biufc":
            raise InputError(f"y must be an array of numbers, but its type is {block.y.dtype}.")
        if (usable := screened(block) == "").any():
            return block[usable][smoothest(block[usable])]
    # Still the parameters must be named, for sets that all fail.
    ramp = 1.0 + np.arange(block.y[0].size).reshape(block.y[:1].shape) % 2
    return replace(block[:1], y=ramp.astype(np.result_type(block.y.dtype, float)))


def _fills_y(problem: Problem) -> bool:
    """A wrong reading of the shapes can pass, with the model's output repeated to fill y."""
    dataset, parameters = problem.datasets[0], problem.parameters
    output = dataset.call(
        dataset.layout.unpack(parameters.start[: len(dataset.layout.names)]), dataset.x
    )
    return output.size == np.prod(dataset.observations.shape)
