"""The distribution of each parameter in many sets, kept only so far as intervals need it.

Each kind covers some `rows` of the sets, or all if that is None. Arrays are `(k, n)` for k sets
of n parameters, or broadcast to that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.special import chdtri, ndtr, ndtri, stdtrit

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.links import link_slope, linked, unlinked
from ppe_framework.base.types import Array

# The intervals that a table holds exactly. Others are interpolated.
LEVELS = np.array([0.5, 2 * ndtr(1) - 1, 0.8, 0.9, 0.95, 0.99, 0.999])
TAILS = np.concatenate([(1 - LEVELS[::-1]) / 2, [0.5], (1 + LEVELS) / 2])


@dataclass(frozen=True, eq=False, kw_only=True)
class Joint:
    """What a function of several parameters needs. It is not saved.

    `cov`, `(k, m, m)`, is in proportion to the covariance of the first m parameters. Sets that were
    sampled have their `draws` instead.
    """

    cov: Array | None = None
    draws: tuple[Array, ...] = ()

    def correlations(self, size: int) -> Array:
        """`(k, size, size)`. A noise level is independent of the others."""
        assert self.cov is not None
        std, known = np.sqrt(self.cov.diagonal(axis1=1, axis2=2)), slice(self.cov.shape[1])
        corr = np.tile(np.eye(size), (len(std), 1, 1))
        corr[:, known, known] = np.nan_to_num(self.cov / std[:, None] / std[..., None])
        return corr

    def _of(self, some: Array) -> dict[str, Any]:
        draws = tuple(self.draws[i] for i in np.arange(len(self.draws))[some]) if self.draws else ()
        return {"cov": None if self.cov is None else self.cov[some], "draws": draws}


@dataclass(frozen=True, eq=False)
class Closed(Joint):
    """Student's t about `centre`, cut off at `lower` and `upper`. An infinite `dof` is a Gaussian.

    The last `levels` parameters are noise levels: `scale` times the root of `dof` over chi-squared.
    `supports`, `(2, n)`, is as in `Approximation`.
    """

    centre: Array
    scale: Array
    dof: Array | float = np.inf
    lower: Array | float = -np.inf
    upper: Array | float = np.inf
    supports: Array | None = None
    levels: int = 0
    rows: Array | None = None

    def quantile(self, tail: float) -> Array:
        shifts = self.scale * self._by_dof(lambda dof: stdtrit(dof, tail))
        ends = self.centre + shifts
        if self.supports is not None:
            slope = link_slope(self.centre, self.supports)
            ends = unlinked(linked(self.centre, self.supports) + slope * shifts, self.supports)
        ends = np.clip(ends, self.lower, self.upper)
        if self.levels:
            ratios = self._by_dof(lambda dof: np.sqrt(dof / chdtri(dof, tail)))
            ends[:, -self.levels :] = (self.scale * ratios)[:, -self.levels :]
        return ends

    def __getitem__(self, some: Array) -> "Closed":
        dof = (
            self.dof[some] if isinstance(self.dof, np.ndarray) and self.dof.ndim == 2 else self.dof
        )
        return replace(
            self, centre=self.centre[some], scale=self.scale[some], dof=dof, **self._of(some)
        )

    @np.errstate(all="ignore")
    def _by_dof(self, function: Callable[[Array], Array]) -> Array:
        """These functions are slow, and few of the sets differ."""
        distinct, index = np.unique(self.dof, return_inverse=True)
        return function(distinct)[index].reshape(np.shape(self.dof))


@dataclass(frozen=True, eq=False)
class Tabulated(Joint):
    """`quantiles`, `(len(TAILS), k, n)`. With a `centre` and a `scale` they are in those units."""

    quantiles: Array
    rows: Array | None = None
    centre: Array | None = None
    scale: Array | None = None

    @classmethod
    def join(cls, parts: Sequence["Tabulated"]) -> list["Tabulated"]:
        """Each has its own rows. Those with draws become one, and those without another."""
        kinds = [[one for one in parts if bool(one.draws) == drawn] for drawn in (False, True)]
        return [
            cls(
                np.concatenate([one._in_units(one.quantiles) for one in kind], axis=1),
                np.hstack([np.asarray(one.rows) for one in kind]),
                cov=np.concatenate([np.asarray(one.cov) for one in kind]),
                draws=tuple(draws for one in kind for draws in one.draws),
            )
            for kind in kinds
            if kind
        ]

    def __getitem__(self, some: Array) -> "Tabulated":
        centre, scale = (None if one is None else one[some] for one in (self.centre, self.scale))
        return replace(
            self, quantiles=self.quantiles[:, some], centre=centre, scale=scale, **self._of(some)
        )

    def quantile(self, tail: float) -> Array:
        return self._in_units(self._interpolated(tail))

    def _in_units(self, values: Array) -> Array:
        return values if self.centre is None else self.centre + self.scale * values

    @np.errstate(invalid="ignore")
    def _interpolated(self, tail: float) -> Array:
        """Straight between the nearest two, against the Gaussian's quantile."""
        scores = ndtri(TAILS)
        if len(exact := np.flatnonzero(np.isclose(TAILS, tail, rtol=1e-12, atol=0))):
            return self.quantiles[exact[0]].copy()
        if not TAILS[0] < tail < TAILS[-1]:
            raise UnsupportedError(
                f"Sampled sets keep their intervals up to a level of {LEVELS[-1]}. For a wider "
                "one, ask the full result of the set."
            )
        after = int(np.searchsorted(TAILS, tail))
        share = (ndtri(tail) - scores[after - 1]) / (scores[after] - scores[after - 1])
        low, high = self.quantiles[after - 1 : after + 1]
        return np.where(low == high, low, low + share * (high - low))


Marginals: TypeAlias = Closed | Tabulated
KINDS: dict[str, type[Marginals]] = {"closed": Closed, "tabulated": Tabulated}
