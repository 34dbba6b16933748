"""The front door for many data sets: `estimate_many`."""

import inspect
import math
import secrets
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks, scratch_space
from ppe_framework.base.errors import Error, InputError, PluginError, UnsupportedError, suggestion
from ppe_framework.base.files import PathLike
from ppe_framework.base.options import option_defaults, require_count
from ppe_framework.base.progress import progress
from ppe_framework.base.registry import BACKENDS, options_of, with_backends
from ppe_framework.base.types import Array
from ppe_framework.data.each import own_parts
from ppe_framework.estimation.checkpoint import Checkpoint, open_checkpoint
from ppe_framework.estimation.estimate import choose_estimator
from ppe_framework.estimation.executors import portable, run_tasks
from ppe_framework.estimation.job import Estimator
from ppe_framework.estimation.many import resuming
from ppe_framework.estimation.many.answers import Answer, BlockResult, Ledger, cause_of
from ppe_framework.estimation.many.arguments import simplified
from ppe_framework.estimation.many.blocks import BY_ROW, BY_SET, Block
from ppe_framework.estimation.many.plan import Plan, Statement, typical
from ppe_framework.estimation.many.sources import Source, readings
from ppe_framework.estimation.many.together import fit_together
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.models.odes.integrators import recording
from ppe_framework.problem.statement import Problem
from ppe_framework.results.display.naming import caption_of
from ppe_framework.results.result import Result
from ppe_framework.results.sets.fits import Fits

BLOCK_VALUES = 3_200_000  # of y in a block: more spread the fixed costs, and take more memory
MOST_SETS = 60_000  # in a block, which trades in the same way where the sets are short
MOST_SLOW_SETS = 250  # the same for a slow model: fewer lose less in a crash, and take more calls
FEWEST_SLOW_BLOCKS = 32  # more keep more workers busy, and each has its fixed costs
SLOW_COST = 30  # of a value, as an `Evaluator` counts it
ELSEWHERE = 0.1  # standard uncertainties between two optima
BETTER = 0.01  # in the log likelihood
REFUSALS = 10  # sets that a method refuses, with none answered, before the call does too
OF_GROUPS = ("local", "random")  # the keywords of `Problem` that would tie the sets together


def estimate_many(
    model: Any,
    x: Any,
    y: Any,
    method: str | Estimator = "auto",
    *,
    by: Any = None,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
    draws: int | None = None,
    max_seconds: float | None = None,
    **keywords: Any,
) -> Fits:
    """A separate estimate for each of many data sets. One that fails never stops the others.

    Args:
        y: `(..., m)`, with a set along the last axis: an array, which may be masked, memory-mapped
            or Dask's. With `by`, a long column.
        x: as the model takes it. Any part may have y's leading axes too, to differ between sets.
        method: `linear`, `ml` and `auto` work in batches, and any other set by set.
        by: a label for each row of a long table. The sets may then have any lengths.
        executor: a `concurrent.futures` executor or a Dask client. The numbers are the same.
        checkpoint: a folder that keeps the finished sets, so that the same call resumes.
        seed, draws, max_seconds: as for `estimate`, for each set that is fitted alone.
        keywords: those of `Problem`, and the estimator's options. `start`, `fixed` and the noise's
            arguments may differ between sets.

    Raises:
        KeyboardInterrupt, Error: after Ctrl-C or the loss of a worker. The error's `result` is the
            `Fits` so far.
    """
    stated = [key for key in inspect.signature(Problem).parameters if key not in OF_GROUPS]
    options = {key: keywords.pop(key) for key in list(keywords) if key not in stated}
    name, estimator = _method(method, options, stated)
    require_count("seed", 0 if seed is None else seed, least=0)
    require_count("draws", 1 if draws is None else draws)
    arguments = {"x": x} | {key: keywords.pop(key, None) for key in (*BY_ROW[1:], *BY_SET)}
    y, by = simplified(model, y, by, arguments, keywords)
    statement, ran = Statement(model, keywords), dict[str, Any]()
    with np.errstate(all="ignore"), recording(ran):
        source, sample, problem = typical(statement, readings(y, by, arguments))
    ledger = Ledger(problem.names, source.shape)

    def gathered() -> Fits:
        return Fits(
            **ledger.fields(),
            **source.axes,
            method=name,
            seed=plan.settings["seed"],
            options=options_of(estimator) | ran | ledger.ran,
            units={key: caption_of(problem, key).unit for key in problem.names},
            members=SetMembers(plan, source, ledger.moments),
        )

    keeping = nullcontext() if checkpoint is None else open_checkpoint(checkpoint)
    with keeping as kept:
        seed = kept.seed(seed) if kept else secrets.randbelow(2**31) if seed is None else seed
        settings = {"draws": draws, "seed": int(seed), "max_seconds": max_seconds}
        plan = Plan(statement, problem, estimator, settings, math.prod(source.shape))
        with np.errstate(all="ignore"):
            if kept:
                resuming.claim(kept, plan, [name, options_of(estimator)], _blocks(plan, source))
            plan = resuming.seeded(kept, plan, sample) if kept else plan.seeded(sample)
        try:
            with scratch_space(plan.count), recording(ran):
                _run(plan, source, executor, kept, ledger)
        except BaseException as error:
            ledger.stop()
            error.result = gathered()  # type: ignore[attr-defined]
            raise
    return gathered()


class SetMembers:
    """Each set's own problem and result, by its index. `moments` are the `Ledger`'s."""

    def __init__(self, plan: Plan, source: Source, moments: Array) -> None:
        self.plan, self.source, self.moments = plan, source, moments

    @cached_property
    def common(self) -> Problem | None:
        fixed = self.source.block(np.array([0])).arguments["fixed"]
        return None if own_parts(fixed) else self.plan.problem

    @property
    def uses_prior(self) -> bool:
        return self.plan.uses_prior

    def problem(self, index: int) -> Problem:
        return self.plan.statement.problem(self.source.block(np.array([index])), 0)

    def result(self, index: int) -> Result:
        """Where its own start leads to another twin or optimum, from the batch's answer."""
        block, problem = self.source.block(np.array([index])), self.plan.problem
        names = problem.names[: problem.parameters.model_size]
        best, _, std = self.moments[:, : len(names), index]
        result = self.plan.result(block, 0)
        gaps = abs(best - [result.best[name] for name in names])
        if not (gaps > ELSEWHERE * std + 1e-9 * abs(best)).any():
            return result
        start = dict(zip(names, best, strict=True))
        with suppress(Error):  # a start widens a frequency's band, and may bring rivals with it
            restarted = replace(block, arguments={**block.arguments, "start": start})
            other = self.plan.result(restarted, 0)
            return result if result.log_likelihood > other.log_likelihood + BETTER else other
        return result


def _run(
    plan: Plan, source: Source, executor: Any, kept: Checkpoint | None, ledger: Ledger
) -> None:
    left = [np.empty(0, dtype=int)]

    def enter(outcome: BlockResult) -> None:
        ledger.enter(outcome)
        left.append(outcome.alone)

    with progress(f"Fitting {plan.count:,} sets") as report:
        tasks = resuming.unfinished(kept, "together", _blocks(plan, source), enter)
        for [(block, outcome)] in run_tasks(fit_together, plan, tasks, executor):
            resuming.keep(kept, "together", [(block, outcome)])
            enter(outcome)
            report(ledger.done / plan.count)
        alone, before, refusals = np.sort(np.concatenate(left)), ledger.done, 0
        tasks = resuming.unfinished(kept, "alone", map(source.block, alone[:, None]), enter)
        batched = executor is not None  # here, each set is entered as soon as it is finished
        for done in run_tasks(_fit_alone, plan, tasks, executor, batched) if len(alone) else ():
            resuming.keep(kept, "alone", [(b, found) for b, (found, no) in done if no is None])
            for _, (outcome, refusal) in done:
                ledger.enter(outcome)
                refusals += refusal is not None
                if refusal and not ledger.answered and refusals == min(REFUSALS, len(alone)):
                    raise refusal
            report((ledger.done - before) / len(alone))


def _blocks(plan: Plan, source: Source) -> Iterator[Block]:
    """They depend on the data alone, so that every executor gives the same numbers."""
    likelihood = Likelihood(plan.problem)
    is_quick = likelihood.cost < SLOW_COST * likelihood.size
    most = MOST_SETS if is_quick else MOST_SLOW_SETS
    most = min(most, getattr(plan.estimator, "batch_size", MOST_SETS))
    if not likelihood.is_cost_known:  # so that workers can share them, and a crash loses few
        most = min(most, plan.count // FEWEST_SLOW_BLOCKS + 2)
    for sets, width in source.alike(source.allows_padding(plan.problem)):
        for some in chunks(len(sets), 1, min(BLOCK_VALUES // width + 1, most)):
            yield source.block(sets[some])


def _fit_alone(plan: Plan, block: Block) -> tuple[BlockResult, Exception | None]:
    """With the error, if it may be the method's fault and not the set's."""
    try:
        result = plan.result(block, 0)
        answer = Answer.of(result, block.sets[0], plan.problem.names)
    except Exception as error:  # the user's model or a plugin, on one set of many
        refusal = portable(error) if isinstance(error, UnsupportedError | PluginError) else None
        return BlockResult(failed=[(cause_of(error), block.sets)]), refusal
    ran = {kind: result.options[kind] for kind in BACKENDS if kind in result.options}
    limits = {k: ends for check in result.checks.values() for k, ends in check.limits.items()}
    return BlockResult([answer], limits={int(block.sets[0]): limits}, ran=ran), None


def _method(method: Any, options: dict[str, Any], stated: list[str]) -> tuple[str, Estimator]:
    known = [*option_defaults(type(choose_estimator(method, {})[1])), *BACKENDS] if options else []
    for key in options.keys() - known:
        raise InputError(
            f"estimate_many has no keyword {key!r}. {suggestion(key, [*stated[3:], *known])}"
        )
    if not isinstance(method, str) and options and options.keys() <= {*BACKENDS}:
        method, options = with_backends(method, options), {}
    return choose_estimator(method, options)
