"""The calls of a model that takes one point at a time: made by workers, and kept in a checkpoint.

A seed fixes the points that a run asks for. So a run resumes by starting again, with each call
that was finished answered from the checkpoint.
"""

from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppe_framework.base.errors import Error
from ppe_framework.base.files import PathLike
from ppe_framework.base.types import Array
from ppe_framework.estimation.checkpoint import Checkpoint, open_checkpoint
from ppe_framework.estimation.executors import dispatcher, pool_of, portable, revived
from ppe_framework.estimation.fingerprint import digest, problem_parts
from ppe_framework.models.plain import CALLER, Call, Failure, attempt, key_of
from ppe_framework.models.response import Response
from ppe_framework.models.verification import agree
from ppe_framework.problem.statement import Problem

REVIVALS = 3  # of a pool, within one batch. More would mean that the model itself kills workers
UNCHANGED = 1e-6  # of the model's largest value. Less would refuse another machine's rounding

Outcome = Array | Failure


@contextmanager
def calling(
    problem: Problem, executor: Any, folder: PathLike | None, seed: int | None
) -> Iterator[int | None]:
    """Take over a run's calls. Yields its seed: without one, that of the run that it resumes."""
    if executor is not None:
        pool_of(executor)  # refuse what is none, though the model may never need it
    with ExitStack() as stack:
        kept = None if folder is None else stack.enter_context(open_checkpoint(folder))
        if kept:
            seed = kept.seed(seed)
            kept.claim(problem_parts(problem, is_slow=True), seed, "problem")
            kept.hold()
        caller = Caller(problem, executor, kept, stack)
        stack.callback(CALLER.reset, CALLER.set(caller))
        try:
            yield seed
        except Exception as error:
            if not isinstance(error, Error):  # the model broke, so its failures may be false
                for journal in caller.journals.values():
                    journal.kept.forget(journal.failed)
            raise


class Journal:
    """The finished calls of one `response`, by `key_of`, as `kept` holds them under a `label`."""

    def __init__(self, kept: Checkpoint, label: str, response: Response) -> None:
        self.kept, self.label, self.failed = kept, label, f"{label} failed"
        found = [*kept.records(self.failed), *kept.records(label)]
        self.count = len(found)
        self.outcomes = {bytes.fromhex(key): _outcome(*rest) for key, *rest in found}
        # Near the start the model is unchanged, but it may not be where the run had got to.
        size = 8 * len(response.layout.names)
        for key, was in reversed(self.outcomes.items()):
            if len(key) == size and not isinstance(was, Failure) and was.dtype == float:
                now, room = attempt(response, (np.frombuffer(key).copy(), None)), np.abs(was).max()
                if isinstance(now, Failure) or not agree(now[None], was[None], UNCHANGED * room):
                    raise kept.occupied("problem", ["the model's values"])
                break

    def keep(self, call: Call, outcome: Outcome) -> None:
        key, self.count = key_of(call).hex(), self.count + 1
        if not isinstance(outcome, Failure):
            record = key, outcome.view(float).tolist(), outcome.dtype.kind == "c"
            self.kept.keep([(self.label, self.count, record)])
        elif outcome.kind != "fatal":
            self.kept.keep([(self.failed, self.count, (key, *outcome[:3]))])


def _outcome(first: Any, *rest: Any) -> Outcome:
    if isinstance(first, str):
        return Failure(first, *rest)
    return np.array(first).view(complex if rest[0] else float)


@dataclass(frozen=True)
class _Cargo:
    problems: list[Problem]
    response: Response
    plugins: list[Any] = field(default_factory=list)


class Caller:
    """A `CALLER`. `stack` closes any pool that it starts in place of a broken one."""

    def __init__(
        self, problem: Problem, executor: Any, kept: Checkpoint | None, stack: ExitStack
    ) -> None:
        self.problem, self.executor, self.kept, self.stack = problem, executor, kept, stack
        self.journals: dict[str, Journal] = {}
        self._cargoes: dict[int, tuple[_Cargo, Journal | None]] = {}
        self._models: dict[str, list[int]] = {}
        self._dispatchers: dict[int, Any] = {}

    def __call__(self, response: Response, calls: list[Call]) -> Iterator[Outcome]:
        """In the order of the `calls`, though each is kept as soon as it is finished."""
        if id(response) not in self._cargoes:
            self._cargoes[id(response)] = _Cargo([self.problem], response), self._journal(response)
        cargo, journal = self._cargoes[id(response)]
        known, keys = journal.outcomes if journal else {}, map(key_of, calls)
        done = {i: known[key] for i, key in enumerate(keys) if key in known}
        replies = self._finished(cargo, {i: one for i, one in enumerate(calls) if i not in done})
        for i in range(len(calls)):
            while i not in done:
                index, done[index] = next(replies)
                if journal:
                    journal.keep(calls[index], done[index])
            yield done.pop(i)

    def _journal(self, response: Response) -> Journal | None:
        """A run may also call the model for one group, or for a share of large data."""
        if not self.kept:
            return None
        layout, rows = response.layout, response.observations.kept
        label = digest([layout.names, layout.fixed, response.x, rows])
        models = self._models.setdefault(label, [])  # a joint fit may have several that are alike
        models += [id(response.model)] * (id(response.model) not in models)
        label += f" {models.index(id(response.model))}"
        if label not in self.journals:
            self.journals[label] = Journal(self.kept, label, response)
        return self.journals[label]

    def _finished(self, cargo: _Cargo, waiting: dict[int, Call]) -> Iterator[tuple[int, Outcome]]:
        """Dask makes up for a lost worker by itself. A process pool must be started afresh."""
        for revivals in range(REVIVALS + 1):
            if id(cargo) not in self._dispatchers:
                self._dispatchers[id(cargo)] = dispatcher(_attempt, cargo, self.executor)
            batches = iter([[task] for task in waiting.items()])
            try:
                for [(index, _)], ([outcome], _) in self._dispatchers[id(cargo)](batches):
                    del waiting[index]
                    yield index, outcome
                return
            except Error as error:
                if revivals == REVIVALS or not isinstance(error.__cause__, BrokenProcessPool):
                    raise
            self.executor, self._dispatchers = revived(self.executor), {}
            self.stack.callback(self.executor.shutdown, wait=False, cancel_futures=True)


def _attempt(cargo: _Cargo, task: tuple[int, Call]) -> Outcome:
    token = CALLER.set(None)  # the model may make a fit of its own
    try:
        outcome = attempt(cargo.response, task[1])
    finally:
        CALLER.reset(token)
    if isinstance(outcome, Failure) and outcome.error:
        return outcome._replace(error=portable(outcome.error))
    return outcome
