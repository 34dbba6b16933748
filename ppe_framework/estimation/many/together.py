"""Fit a block of sets together, and say which have an answer, which fail, and which are left."""

import pickle
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.quadratics import diagonal, inverse, put, taken
from ppe_framework.base.registry import options_of
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.data.each import with_own
from ppe_framework.estimation.many.answers import BlockResult
from ppe_framework.estimation.many.batch import Batch
from ppe_framework.estimation.many.blocks import Block
from ppe_framework.estimation.many.maxima import whole_maxima
from ppe_framework.estimation.many.plan import Plan, unless_a_set_fails
from ppe_framework.estimation.many.preparation import Prepared, prepare
from ppe_framework.estimation.many.screening import BLANK, CLIPPED, CONSTANT, NO_SIGNAL, screened
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.stepping import State, Step
from ppe_framework.optimise.backends import OWN_STEPS
from ppe_framework.optimise.fit_checks import twin_checks
from ppe_framework.optimise.goodness import SIGNIFICANCE
from ppe_framework.optimise.many.background import Background
from ppe_framework.optimise.many.curves import Curves
from ppe_framework.optimise.many.delegation import SolverDescents
from ppe_framework.optimise.many.descents import Descents, portable_step
from ppe_framework.optimise.many.search import Help, SetSearch
from ppe_framework.optimise.many.twins import Twins
from ppe_framework.optimise.optima import Optima
from ppe_framework.problem.order import in_order

SEARCHES = 3000  # over the number of sets: how many fruitless full searches a block is worth
PATIENCE = 2, 8  # the fewest and most of those. More find rarer shapes, and each costs 1,000 fits
PLAIN_AMPLITUDE = 5  # standard uncertainties, with which a set that looks blank is answered
MOST_INFLATION = 1e10  # of a variance by correlation, beyond which the normal equations are unsafe
PLATEAU = 1e3  # an uncertainty over the value, where a parameter has ceased to matter
FEWEST_COMPILED = 200  # fewer sets are quicker in NumPy than as a whole chunk
BUFFERED_VALUES = 512  # NumPy copies a broadcast operand whose rows are shorter, which is slow


def fit_together(plan: Plan, block: Block) -> BlockResult:
    with np.errstate(all="ignore"), silenced():
        np.setbufsize(BUFFERED_VALUES)  # until the end of the errstate, and in this thread alone
        causes, outcome = screened(block), BlockResult()
        if len(constant := np.flatnonzero(causes == CONSTANT)):
            causes[constant[_may_be_constant(plan, block, constant)]] = ""
        if len(failed := np.flatnonzero(causes != "")):
            own = causes[failed]
            outcome.failed = [(cause, block.sets[failed[own == cause]]) for cause in sorted({*own})]
            block = block[causes == ""]
        with unless_a_set_fails():
            if len(block) and not plan.is_thorough and (prepared := prepare(plan, block)):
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
            with unless_a_set_fails():
                dataset = plan.statement.problem(block, index).datasets[0]
                noise, y = dataset.noise, dataset.observations.values
                likely[place] = noise.log_terms(noise.observed(y), y).sum() > np.log(SIGNIFICANCE)
    return likely


class Together:
    def __init__(self, plan: Plan, prepared: Prepared) -> None:
        self.plan, self.prepared, self.curves = plan, prepared, prepared.curves
        self.block, self.limits = prepared.block, prepared.limits
        self.background = Background(self.curves, plan.seeds[0], self.limits)
        solver, self.ran = plan.backends.solver, {"solver": OWN_STEPS}
        shared = self.curves, self.limits, self.background.linear, self.background.magnitudes
        if hasattr(solver, "compile"):
            self.descents = Descents(*shared, partial(_compiled, plan, self.ran))
        elif solver:
            self.descents = SolverDescents(solver, Likelihood(plan.problem), *shared)
            self.ran["solver"] = options_of(plan.estimator)["solver"]
        else:
            self.descents = Descents(*shared)
        self.is_answerable = hasattr(plan.estimator, "estimate_batch") and bool(
            prepared.is_least_squares or prepared.densities
        )
        patience = int(np.clip(SEARCHES // plan.count, *PATIENCE))
        patience *= self.is_answerable and prepared.is_least_squares
        help = Help(plan.seeds, lambda: plan.natural, partial(plan.search, self.block), patience)
        self.search = SetSearch(self.background, self.descents, help)

    def enter(self, outcome: BlockResult) -> None:
        plan, search, stack, sets = self.plan, self.search, self.curves.stack, self.block.sets
        given = np.where(plan.given[:, None], self.prepared.starts, plan.seeds[0][:, None])
        starts = given if plan.given.any() or plan.is_local else None
        found, graph = search.run(starts, plan.is_local), stack.graph
        # Without an amplitude, or with priors on the shapes, a flat curve says where those lie.
        may_lack = self.background.has_amplitude and not plan.priors_suffice(self.background.linear)
        has_signal = search.has_signal(search.every) | (not may_lack)
        some, errors = np.flatnonzero(found.converged & has_signal), stack.errors
        stack.calibrate(found.points[:, some].T, some)
        if graph and not stack.graph:  # it was wrong at some optimum
            return
        if not graph and (stack.errors != errors).any():
            put(found, some, self.descents.run(found.points[:, some], some))
        is_lost, answers, clipped = ~has_signal, [], some[:0]
        if self.is_answerable:
            if self.prepared.is_least_squares:
                is_lost[:], clipped = True, search.ties.clipped
            if batch := self._batch(np.setdiff1d(some, clipped, True)):
                answers = plan.estimator.estimate_batch(batch)  # type: ignore[attr-defined]
        is_lost[np.concatenate([clipped, *(answer.sets for answer in answers)])] = False
        is_lost &= np.isfinite(found.here.cost) & may_lack
        outcome.failed += [(CLIPPED, sets[clipped]), (NO_SIGNAL, sets[is_lost & search.is_faint])]
        outcome.failed += [(BLANK, sets[is_lost & search.is_blank & ~search.is_faint])]
        outcome.answers = [replace(answer, sets=sets[answer.sets]) for answer in answers]
        if any(len(answer.sets) for answer in answers):
            outcome.ran = self.ran

    def _batch(self, some: Array) -> Batch | None:
        """Of those among `some` whose optimum is regular and has no rival."""
        plan, prepared, linear = self.plan, self.prepared, self.background.linear
        (some, inverses, strengths), twins, failed = self._regular(some), None, {}
        if len(some) and not (plan.is_local or linear.all()):
            search = partial(plan.search, self.block, is_whole=bool(prepared.densities))
            is_single, pilot = self.search.unrivalled(some, strengths, search)
            some, inverses = taken([some, inverses], np.flatnonzero(is_single))
            if not (pilot and len(some) and self._are_twins_known(pilot, some)):
                return None
            twins, failed = Twins(pilot), {k: not v.passed for k, v in twin_checks(pilot).items()}
        if len(some) and self._relabel(some, twins):
            some, inverses, _ = self._regular(some)
        own, whole = taken(self.search.found, some), None
        flags = {name: np.full(len(some), fails) for name, fails in failed.items()}
        if isinstance(self.descents, SolverDescents):
            flags["solver"] = self.descents.is_short[some]
        if prepared.densities:
            shared = plan.problem, prepared.densities, self.limits
            whole = partial(whole_maxima, *shared, some, own.points, flags)
            (some, own, inverses), flags = taken([some, own, inverses], slice(0)), {}
        flags["saturation"] = np.isin(some, self.search.ties.capped, kind="table")
        is_exact = (own.here.cost <= self.descents.goal.rounding[some]) & self.curves.has_level
        rivalled = np.zeros(len(some), dtype=bool)
        if twins and len(some) and plan.problem.parameters.priors:
            rivalled = twins.are_rivalled(own.points.T, plan.problem.parameters)
        each = some, own, inverses, is_exact, rivalled
        return Batch(plan.problem, self.curves, self.limits, linear, *each, flags, whole)

    def _relabel(self, some: Array, twins: Twins | None) -> bool:
        """Take these sets to the twins that are reported. Says whether any has moved."""
        plan, found = self.plan, self.search.found
        points = old = taken(found.points, some).T

        def guess(index: int) -> Array:
            return plan.statement.problem(self.block, some[index]).parameters.start[: old.shape[1]]

        if twins:
            guesses = hasattr(plan.problem.datasets[0].model, "guess") and not plan.given.any()
            starts = taken(self.prepared.starts, some).T
            points = twins.canonical(points, starts, plan.given, guess if guesses else None)
        points = in_order(plan.problem, points)
        if not len(moved := some[is_moved := (points.T != old.T).any(axis=0)]):
            return False
        new = self.descents.run(points[is_moved].T, moved)
        is_twin = new.here.cost < found.here.cost[moved] + self.search.margin(new.here.cost, moved)
        put(found, moved, new._replace(converged=new.converged & is_twin))
        return True

    def _regular(self, some: Array) -> tuple[Array, Array, Array]:
        """Those whose normal equations are sound, with the inverse of each curvature, and the
        least square of an amplitude over its uncertainty.
        """
        own, linear = taken(self.search.found, some), self.background.linear
        inverses, pivots = inverse(own.here.curvature)
        most = np.minimum(MOST_INFLATION, 1e-3 / self.curves.stack.errors**2)[:, None]
        is_sound = (pivots > 0) & (diagonal(inverses) * diagonal(own.here.curvature) < most)
        std = np.sqrt(diagonal(inverses) * self.curves.variances(own.here.cost, some, len(linear)))
        sizes = abs(own.points) + abs(self.plan.seeds[0])[:, None]
        is_sound &= (std < PLATEAU * sizes) | (linear[:, None] & np.isfinite(std))
        is_band = self.limits != self.plan.problem.parameters.bounds[:, : len(linear)]
        for side, j in np.argwhere(is_band):
            is_sound[j] &= own.points[j] != self.limits[side, j]
        amplitudes = linear & ~self.background.combinations.any(axis=1)
        strengths = ((own.points / std)[amplitudes] ** 2).min(axis=0, initial=np.inf)
        is_sound &= ~self.search.is_blank[some] | (strengths > PLAIN_AMPLITUDE**2)
        sound = np.flatnonzero(is_sound.all(axis=0) & own.converged)
        return some[sound], inverses[..., sound], strengths[sound]

    def _are_twins_known(self, pilot: Optima, some: Array) -> bool:
        """Whether these sets have no second solutions but the pilot's kind, and no prior weighs
        those. Whether there is an alias depends on a set's own frequency.
        """
        plan, parameters, domain = self.plan, self.plan.problem.parameters, self.plan.domain
        has_aliases = bool(pilot.aliases)
        for j in domain.sampling:
            for extreme in np.quantile(abs(self.search.found.points[j, some]), [0, 1]):
                point = np.where(np.arange(len(parameters.start)) == j, extreme, parameters.start)
                has_aliases |= bool(len(domain.aliases(point)))
        is_weighed = plan.uses_prior and (
            parameters.priors or parameters.default_prior != "jeffreys"
        )
        if has_aliases and (is_weighed or not plan.given[list(domain.sampling) or ...].all()):
            return False
        is_mapped = pilot.symmetries and pilot.symmetries.rough
        return bool(not pilot.equivalents or (is_mapped and not is_weighed))


def _compiled(plan: Plan, ran: dict[str, Any], curves: Curves, plain: Step) -> Any:
    """Blocks that differ only in their data share a step. `ran` notes whether it was used."""
    if not (curves.stack.graph and curves.scatter.is_portable):
        return plain
    shared = with_own(lambda values: values.shape[1:], curves.stack.x), curves.shared
    key, compiled = pickle.dumps(shared), plan.compiled
    solver: Any = plan.backends.solver

    def step(state: State, *arguments: Any) -> State:
        is_few = len(state.outcome) < min(FEWEST_COMPILED, len(curves.counts))
        if not is_few and key not in compiled:
            portable = portable_step(curves, curves.meets_infinity(plan.seeds[0]))
            try:
                compiled[key] = solver.compile(portable, curves.size)
                return step(state, *arguments)
            except (AttributeError, TypeError, NotImplementedError):  # it lacks some function
                compiled[key] = None
        if is_few or not compiled[key]:
            return plain(state, *arguments)
        state = compiled[key](state, *arguments)
        ran["solver"] = options_of(plan.estimator)["solver"]
        return state

    return step
