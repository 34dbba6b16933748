"""`Result`: the one type that every method returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.checks import Check
from ppe_framework.errors import InputError, UnsupportedError
from ppe_framework.protocols import Array
from ppe_framework.results.approximation import Approximation

if TYPE_CHECKING:
    from ppe_framework.problem.statement import Problem


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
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
        method: what ran; under `auto`, the method that it settled on.
        meaning: the question that it answers: "inverse", "forward", "resampled" or "both".
        uses_prior: whether the prior counted for more than starts and support.
        dof: the number of values minus the number of the model's free parameters.
        options: the estimator that was asked for, under "estimator", and its options.
        evaluations: how many points the model was evaluated at.
        linear_holds: from `auto`, whether the linear 95% intervals are right to 0.1 u.
    """

    names: tuple[str, ...]
    best: Mapping[str, float]
    samples: Array
    chains: Array | None = None
    sampler_stats: Mapping[str, Array] = field(default_factory=dict)
    approximation: Approximation | None = None
    posterior_draws: Array | None = None
    no_variance: tuple[str, ...] = ()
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
    problem: Problem | None = None

    @property
    def mean(self) -> dict[str, float]:
        """The expectation of each parameter."""
        return self._by_name(self._moments[0])

    @property
    def std(self) -> dict[str, float]:
        """The standard uncertainty of each parameter."""
        return self._by_name(np.sqrt(np.diag(self.cov)))

    @property
    def cov(self) -> Array:
        cov = self._moments[1].copy()
        endless = np.flatnonzero(np.isin(self.names, self.no_variance))
        cov[endless], cov[:, endless] = np.nan, np.nan
        cov[endless, endless] = np.inf
        return cov

    @property
    def corr(self) -> Array:
        cov = self.cov
        std = np.sqrt(np.diag(cov))
        std[std == 0] = 1
        with np.errstate(invalid="ignore"):
            corr = np.clip(cov / std / std[:, None], -1, 1)
        np.fill_diagonal(corr, 1)
        return corr

    @property
    def all_draws(self) -> Array:
        """Every draw that the summaries rest on, `(count, len(names))`."""
        return self.samples if self.chains is None else self.chains.reshape(-1, len(self.names))

    def interval(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """Each parameter's interval of probability `level`, with equal tails."""
        require_level(level)
        if self.approximation:
            ends = self.approximation.interval(level)
        else:
            ends = np.quantile(self.all_draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return {
            name: (low, high) for name, (low, high) in zip(self.names, ends.T.tolist(), strict=True)
        }

    def distribution(self) -> Any:
        """A frozen `scipy.stats.multivariate_normal` with this mean and covariance."""
        from scipy.stats import Covariance, multivariate_normal

        if self.no_variance:
            raise UnsupportedError(
                f"{', '.join(self.no_variance)}: no variance exists, so no Gaussian matches. Use "
                "interval() or samples, or the method 'linear'."
            )
        # From a factor, since SciPy takes parameters of very different sizes for a singular matrix.
        if self.approximation:
            size = len(self.approximation.centre)
            factor = np.diag(np.sqrt(np.diag(self.cov)))
            factor[:size, :size] = self.approximation.root
        else:
            rows = (self.all_draws - self._moments[0]) / np.sqrt(max(len(self.all_draws) - 1, 1))
            factor = np.linalg.qr(rows, mode="r").T
        if factor.shape[0] != factor.shape[1] or not np.diag(factor).all():
            return multivariate_normal(self._moments[0], self.cov, allow_singular=True)
        factor = factor * np.sign(np.diag(factor))
        return multivariate_normal(self._moments[0], Covariance.from_cholesky(factor))

    def __repr__(self) -> str:
        from ppe_framework.results.text import as_text

        return as_text(self)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.approximation:
            return self.approximation.mean, self.approximation.cov
        draws = self.all_draws
        shifted = draws - draws[0]  # keeps the digits of a narrow spread about a large value
        mean = shifted.mean(axis=0)
        shifted -= mean
        return draws[0] + mean, shifted.T @ shifted / max(len(draws) - 1, 1)

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))


def require_level(level: float) -> None:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(f"level is {level!r}, but must be a probability, such as 0.95.")
