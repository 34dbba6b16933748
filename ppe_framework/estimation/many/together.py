"""Fit a block of sets together, and say which have an answer, which fail, and which are left."""

import pickle
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import Error
from ppe_framework.base.quadratics import diagonal, inverse, put, taken
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.data.each import with_own
from ppe_framework.estimation.many.answers import Outcome
from ppe_framework.estimation.many.batch import Batch
from ppe_framework.estimation.many.blocks import Block
from ppe_framework.estimation.many.plan import Plan
from ppe_framework.estimation.many.preparation import Prepared, prepare
from ppe_framework.estimation.many.screening import CLIPPED, CONSTANT, NO_SIGNAL, screened
from ppe_framework.numerics.stepping import State, Step
from ppe_framework.optimise.goodness import SIGNIFICANCE
from ppe_framework.optimise.many.background import Background
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.descents import Descents, portable_step
from ppe_framework.optimise.many.search import LEAST_PATIENCE, Help, SetSearch
from ppe_framework.optimise.many.twins import Twins
from ppe_framework.problem.order import in_order

SEARCHES = 3000  # over the number of sets: how many fruitless full searches a block is worth
MOST_INFLATION = 1e10  # of a variance by correlation, beyond which the normal equations are unsafe
PLATEAU = 1e3  # an uncertainty over the value, where a parameter has ceased to matter
DOUBTS = ("goodness_of_fit", "residuals", "bounds", "exact_fit", "saturation")
DOUBT_TEXTS = np.array(
    [", ".join(name for i, name in enumerate(DOUBTS) if code >> i & 1) for code in range(32)],
    object,
)
MOST_KINDS = 12
FEWEST_COMPILED = 200  # fewer sets are quicker in NumPy than as a whole chunk


def fit_together(plan: Plan, block: Block) -> Outcome:
    with np.errstate(all="ignore"), silenced():
        causes, outcome = screened(block), Outcome()
        if len(constant := np.flatnonzero(causes == CONSTANT)):
            causes[constant[_may_be_constant(plan, block, constant)]] = ""
        if len(failed := np.flatnonzero(causes != "")):
            own = causes[failed]
            outcome.failed = [(cause, block.sets[failed[own == cause]]) for cause in sorted({*own})]
            block = block[causes == ""]
        # A model may raise at a point of our choosing. Each set alone shows whose fault that is.
        with suppress(Exception):
            if len(block) and (prepared := prepare(plan, block)):
                Together(plan, prepared).enter(outcome)
        done = [one.sets for one in outcome.answers] + [sets for _, sets in outcome.failed]
        outcome.alone = block.sets[~np.isin(block.sets, np.concatenate([block.sets[:0], *done]))]
        return outcome


def _may_be_constant(plan: Plan, block: Block, sets: Array) -> Array:
    """A flat line through stated noise is as good an answer as any. So is what priors make of no
    counts at all, or of nothing but successes.
    """
    if not plan.problem.levels and plan.is_linear:
        return np.ones(len(sets), dtype=bool)
    likely = np.zeros(len(sets), dtype=bool)
    nothing_linear = np.zeros(plan.problem.parameters.model_size, dtype=bool)
    if plan.problem.datasets[0].noise.discrete and plan.priors_suffice(nothing_linear):
        for place, index in enumerate(sets):
            with suppress(Error):
                dataset = plan.statement.problem(block, index).datasets[0]
                noise, y = dataset.noise, dataset.observations.values
                likely[place] = noise.log_terms(noise.observed(y), y).sum() > np.log(SIGNIFICANCE)
    return likely


class Together:
    def __init__(self, plan: Plan, prepared: Prepared) -> None:
        self.plan, self.prepared, self.curves = plan, prepared, prepared.curves
        self.block, self.limits = prepared.block, prepared.limits
        self.background = Background(self.curves, plan.seeds[0], self.limits)
        compiler = partial(_compiled, plan) if hasattr(plan.solver, "compile") else None
        self.descents = Descents(
            self.curves, self.limits, self.background.linear, self.background.magnitudes, compiler
        )
        patience = max(SEARCHES // plan.count, LEAST_PATIENCE) if prepared.is_answerable else 0
        help = Help(plan.seeds, lambda: plan.natural, partial(plan.search, self.block), patience)
        self.search = SetSearch(self.background, self.descents, help)

    def enter(self, outcome: Outcome) -> None:
        plan, search, stack, sets = self.plan, self.search, self.curves.stack, self.block.sets
        given = np.where(plan.given[:, None], self.prepared.starts, plan.seeds[0][:, None])
        starts = given if plan.given.any() or plan.is_local else None
        found, graph = search.run(starts, plan.is_local), stack.graph
        has_signal = search.has_signal(search.every) | plan.priors_suffice(self.background.linear)
        some = np.flatnonzero(found.converged & has_signal)
        errors = stack.errors
        stack.calibrate(found.points[:, some].T, some)
        if graph and not stack.graph:  # it was wrong at some optimum
            return
        if not graph and (stack.errors != errors).any():
            put(found, some, self.descents.run(found.points[:, some], some))
        is_lost, answers, clipped = ~has_signal, [], some[:0]
        if self.prepared.is_answerable:
            is_lost[:], clipped = True, search.ties.clipped
            if len(some := np.setdiff1d(some, clipped, True)):
                answers = plan.estimator.estimate_batch(self._batch(some))  # type: ignore[attr-defined]
        is_lost[np.concatenate([clipped, *(answer.sets for answer in answers)])] = False
        is_lost &= np.isfinite(found.here.cost) & (not plan.priors_suffice(self.background.linear))
        outcome.failed += [(CLIPPED, sets[clipped]), (NO_SIGNAL, sets[is_lost & search.is_faint])]
        outcome.answers = [replace(answer, sets=sets[answer.sets]) for answer in answers]

    def _batch(self, some: Array) -> Batch:
        curves, found, verdicts = self.curves, self.search.found, self.search.verdicts
        linear, size = self.background.linear, len(found.points)
        twins = Twins(curves.stack, found.points[:, some[found.here.cost[some].argmin()]], linear)
        points = self._relabelled(twins, taken(found.points, some), some)
        if len(moved := np.flatnonzero((points != taken(found.points, some)).any(axis=0))):
            put(found, some[moved], self.descents.run(points[:, moved], some[moved]))
        own = found if len(some) == len(found.converged) else taken(found, some)
        variances, pivots = inverse(own.here.curvature)
        inflation = diagonal(variances) * diagonal(own.here.curvature)
        is_sound = (pivots > 0) & (
            inflation < np.minimum(MOST_INFLATION, 1e-3 / curves.stack.errors**2)[:, None]
        )
        std = np.sqrt(diagonal(variances) * curves.variances(own.here.cost, some, size))
        sizes = abs(own.points) + abs(self.plan.seeds[0])[:, None]
        is_sound &= (std < PLATEAU * sizes) | (linear[:, None] & np.isfinite(std))
        parameters, room = self.plan.problem.parameters, np.inf
        if np.isfinite(self.limits).any():
            gaps = abs(own.points - self.limits[..., None])
            room, is_band = gaps.min(axis=0), self.limits != [parameters.lower, parameters.upper]
            is_sound &= ~((gaps == 0) & is_band[..., None]).any(axis=0)
        is_exact = (own.here.cost <= self.descents.goal.rounding[some]) & curves.has_level
        failures = (
            verdicts.is_too_large(own.here.cost, some, SIGNIFICANCE, size),
            verdicts.is_patterned(own.here, some, SIGNIFICANCE) & ~is_exact,
            (room < 2 * std).any(axis=0),
            is_exact,
            np.isin(some, self.search.ties.capped),
        )
        doubts = DOUBT_TEXTS[sum(failed << i for i, failed in enumerate(failures))]
        rivalled = twins.are_rivalled(own.points, parameters, self.limits)
        each: list[Any] = [some, own, variances, doubts, is_exact, rivalled]
        if not (is_sound := is_sound.all(axis=0) & own.converged).all():
            each = taken(each, np.flatnonzero(is_sound))
        return Batch(self.plan.problem, curves, self.limits, linear, *each)

    def _relabelled(self, twins: Twins, points: Array, some: Array) -> Array:
        plan = self.plan
        points = twins.plainest(points, taken(self.prepared.starts, some), plan.given, self.limits)
        if hasattr(plan.problem.datasets[0].model, "guess") and not plan.given.any():
            # The model's own guess shows which twin it means, for each kind of curve.
            for sets in twins.kinds(points, self.limits)[:MOST_KINDS]:
                with suppress(Error):
                    guess = plan.statement.problem(self.block, some[sets[0]]).parameters.start
                    points[:, sets] = twins.towards(guess, points[:, sets], self.limits)
        return in_order(plan.problem, points.T).T


def _compiled(plan: Plan, curves: Curves, plain: Step) -> Any:
    """Blocks that differ only in their data share a step."""
    if not (curves.stack.graph and curves.scatter.is_portable):
        return plain
    shared = with_own(lambda values: values.shape[1:], curves.stack.x), curves.shared
    key, compiled = pickle.dumps(shared), plan.compiled

    def step(state: State, *arguments: Any) -> State:
        is_few = len(state.outcome) < min(FEWEST_COMPILED, len(curves.counts))
        if not is_few and key not in compiled:
            portable = portable_step(curves, curves.meets_infinity(plan.seeds[0]))
            try:
                compiled[key] = plan.solver.compile(portable, curves.size)
                return compiled[key](state, *arguments)
            except (AttributeError, TypeError, NotImplementedError):  # it lacks some function
                compiled[key] = None
        return (plain if is_few else compiled[key] or plain)(state, *arguments)

    return step
