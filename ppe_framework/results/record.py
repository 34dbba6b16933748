"""`Record`: what a run found, as data. All that is done with a result starts from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.linear_algebra import upper_root
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.problem.statement import Problem

if TYPE_CHECKING:
    from ppe_framework.groups.members import Members

Redraw: TypeAlias = Callable[["Record", int, int], Array | None]
"""Fresh draws for a record, from a least to a most number as their cost allows, or else None."""


class Deferred:
    """The field `samples`. It may be given a function, which is called if they are ever wanted."""

    def __get__(self, record: Any, owner: Any = None) -> Array:
        if record is None:
            raise AttributeError("samples has no default")
        if callable(record._samples):
            self.__set__(record, record._samples())
        return record._samples

    def __set__(self, record: Any, value: Array | Callable[[], Array]) -> None:
        object.__setattr__(record, "_samples", value)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Record:
    """A distribution over the parameters, with how it was made and checked.

    Attributes:
        names: the free parameters, in order, with estimated noise levels last.
        best: the optimum.
        samples: `(draws, len(names))`, close to independent.
        chains: `(chain, draw, parameter)`, all draws after warm-up, or None.
        sampler_stats: the sampler's record of each draw, each `(chain, draw)`.
        approximation: the closed form, if the result has one. Otherwise the draws are the result.
        posterior_draws: with `auto`'s linear answer, true draws, which test its propagation.
        no_variance: the parameters whose variance does not exist.
        heavy_tailed: those for which only the draws' tail shows that.
        faint: the amplitudes of components that the data don't support. Their intervals reach 0.
        method: what ran; under `auto`, the method that it settled on.
        meaning: the question that it answers: "inverse", "forward", "resampled" or "both".
        uses_prior: whether the prior counted for more than starts and support.
        dof: the number of values minus the number of the model's free parameters.
        options: the estimator that was asked for, under "estimator", and its options.
        evaluations: how many points the model was evaluated at.
        linear_holds: from `auto`, whether the linear 95% intervals are right to 0.1 u.
        problem: what was estimated. In a loaded result, placeholders replace what was Python code.
        saved_pointwise, saved_scores: in a loaded result, each observation's log likelihood and
            the fields of `Scores`, if the file held them.
        reported_evidence: the method's own estimate of the evidence, if it has one.
        saved_evidence: what `evidence()` gives without sampling, from a plugin or a file.
        members: with groups, what `groups` is made from.
        redraw: from the job, a way to get more draws. See `Redraw`.
        redrawn: what that has given so far. Copies of the record share it.
    """

    names: tuple[str, ...]
    best: Mapping[str, float]
    samples: Deferred = Deferred()
    chains: Array | None = None
    sampler_stats: Mapping[str, Array] = field(default_factory=dict)
    approximation: Approximation | None = None
    posterior_draws: Array | None = None
    no_variance: tuple[str, ...] = ()
    heavy_tailed: tuple[str, ...] = ()
    faint: tuple[str, ...] = ()
    method: str
    meaning: str
    uses_prior: bool
    seed: int
    dof: int
    options: Mapping[str, Any]
    versions: Mapping[str, str]
    evaluations: int
    checks: Mapping[str, Check]
    linear_holds: bool | None = None
    problem: Problem
    saved_pointwise: Mapping[str, Array] = field(default_factory=dict)
    saved_scores: Mapping[str, Any] | None = None
    reported_evidence: Evidence | None = None
    saved_evidence: Evidence | None = None
    members: "Members | None" = None
    redraw: Redraw | None = None
    redrawn: dict[tuple[int, int], Array | None] = field(default_factory=dict)

    @staticmethod
    def at(problem: Problem, values: Mapping[str, float]) -> "Record":
        """A record of one point, which is all that a curve or a formula needs to be evaluated."""
        blank: dict[str, Any] = {"method": "", "meaning": "", "seed": 0, "dof": 0, "evaluations": 0}
        blank |= {"options": {}, "versions": {}, "checks": {}, "uses_prior": False}
        samples: Any = np.array([[*values.values()]])
        return Record(names=tuple(values), best=values, samples=samples, problem=problem, **blank)

    @property
    def mean(self) -> dict[str, float]:
        """The expectation of each parameter."""
        return self._by_name(self._moments[0])

    @property
    def median(self) -> dict[str, float]:
        """The value that each parameter is as likely to lie above as below."""
        if self.approximation:
            return self._by_name(self.approximation.interval(0).mean(axis=0))
        return self._by_name(np.median(self.all_draws, axis=0))

    @property
    def infinite_std(self) -> tuple[str, ...]:
        """The parameters that have no variance, for either reason."""
        return tuple(dict.fromkeys((*self.no_variance, *self.heavy_tailed)))

    @property
    def std(self) -> dict[str, float]:
        """The standard uncertainty of each parameter."""
        return self._by_name(np.sqrt(np.diag(self.cov)))

    @property
    def cov(self) -> Array:
        cov = self._moments[1].copy()
        no_variance = np.flatnonzero(np.isin(self.names, self.infinite_std))
        cov[no_variance], cov[:, no_variance] = np.nan, np.nan
        cov[no_variance, no_variance] = np.inf
        return cov

    @property
    def corr(self) -> Array:
        return as_correlation(self.cov)

    @property
    def cov_root(self) -> Array:
        """A lower triangular L with L L' the covariance. It keeps digits that `cov` has lost."""
        if not (found := self.approximation):
            shifts = self.all_draws - self._moments[0]
            return upper_root(shifts / np.sqrt(max(len(shifts) - 1, 1))).T
        root, size = np.diag(np.sqrt(np.diag(found.cov))), len(found.centre)
        root[:size, :size] = found.root
        return root

    @property
    def all_draws(self) -> Array:
        """Every draw that the summaries rest on, `(count, len(names))`."""
        return self.samples if self.chains is None else self.chains.reshape(-1, len(self.names))

    def own_interval(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """`Result.interval` from what the record holds, however few its draws are for `level`."""
        require_level(level)
        if self.approximation:
            ends = self.approximation.interval(level)
        elif self.is_only_a_point:
            ends = np.repeat([[-np.inf], [np.inf]], len(self.names), axis=1)
        else:
            ends = np.quantile(self.all_draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return self.named_intervals(ends)

    def named_intervals(self, ends: Array) -> dict[str, tuple[float, float]]:
        """From `ends`, `(2, len(names))`."""
        reached = [np.minimum(ends[0], 0), np.maximum(ends[1], 0)]
        ends = np.where(np.isin(self.names, self.faint), reached, ends) if self.faint else ends
        return {
            name: (low, high) for name, (low, high) in zip(self.names, ends.T.tolist(), strict=True)
        }

    def contents(self, **changes: Any) -> dict[str, Any]:
        """Its fields, for another kind of record. Deferred samples stay so."""
        held = {one.name: one.name for one in fields(Record)} | {"samples": "_samples"}
        return {name: getattr(self, attribute) for name, attribute in held.items()} | changes

    def probes(self, names: Sequence[str]) -> Array:
        """The best values of `names`, and two draws. The groups' own are those of the first."""
        rows = np.vstack([list(self.best.values()), self.samples[:2]])
        known: dict[str, Any] = dict(zip(self.names, rows.T, strict=True))
        if grouping := self.problem.grouping:
            first = grouping.parameters.start[grouping.parameters.indices(grouping.names)]
            first = self.members.best[0] if self.members else first
            known |= dict(zip(grouping.names, first[:, None] + 0 * rows[:, 0], strict=True))
        return np.column_stack([known[name] for name in names])

    @cached_property
    def is_only_a_point(self) -> bool:
        """Whether the run was cut off before its draws had any spread."""
        return "warmup" in self.checks and not (np.ptp(self.all_draws, axis=0) > 0).any()

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.approximation:
            return self.approximation.mean, self.approximation.cov
        draws = np.ascontiguousarray(self.all_draws)  # as from a file, or the last bits differ
        shifted = draws - draws[0]  # keeps the digits of a narrow spread about a large value
        mean = shifted.mean(axis=0)
        shifted -= mean
        return draws[0] + mean, shifted.T @ shifted / max(len(draws) - 1, 1)

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))


@np.errstate(invalid="ignore")
def as_correlation(cov: Array) -> Array:
    """In place. A value that is exact is correlated with no other."""
    std = np.sqrt(np.diag(cov))
    std[std == 0] = 1
    cov /= np.outer(std, std)
    np.fill_diagonal(cov, 1)
    return cov.clip(-1, 1, out=cov)


def require_level(level: float) -> None:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(f"level is {level!r}, but must be a probability, such as 0.95.")
