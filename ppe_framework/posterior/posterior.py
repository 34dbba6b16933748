"""The posterior as samplers see it.

`values` are the n parameters followed by the g estimated noise levels, and `z` are the whitened
coordinates. Both have `dimension` = n + g columns.
"""

import time
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.effort import affordable
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.likelihood.base import BaseLikelihood
from ppe_framework.optimise.objective import Objective
from ppe_framework.posterior.jeffreys import Jeffreys
from ppe_framework.posterior.ridges import Ridge
from ppe_framework.posterior.whitening import (
    Peak,
)

BRIEF_VALUES = 20_000_000  # of the model, on a component that the data don't support
LOCAL_SHARE = 0.7  # of the whole spread; a wider component would only repeat the others


class Posterior(ABC):
    """The log density, its gradient, and where its mass lies.

    Attributes:
        best: the values at the mode.
        objective: minus the log density with the levels integrated out, if it has residuals.
        limits: `(2, n)`, the bounds, and the cuts that leave out twins and endless tails.
        checks: what was learnt about the posterior before any sampling.
        has_edges: whether the likelihood drops to zero, which rules out gradient methods.
        modes_apart: whether it has modes that small steps won't travel between.
        jeffreys: the default prior's factor, unless that is constant.
        faint: the amplitudes of the components that the data don't support.
        is_regular: whether there are none, and its mass lies about a best fit.
        ties_noise: whether a prior is joint over the model's parameters and the noise's.
        is_normalised: whether the priors are proper, so that its density integrates to the
            evidence, but for any twins.
        whitening: the map between z and the values.
        in_jax: what `compiled` gave, if a sampler has asked for it.
    """

    objective: Objective | None = None
    in_jax: Any = None

    jeffreys: Jeffreys | None = None
    faint: tuple[str, ...] = ()
    modes_apart, is_regular, ties_noise, is_normalised = False, True, False, False
    whitening: Any
    _last: tuple[Any, Array, Array, Array] | None = None

    def __init__(
        self, likelihood: BaseLikelihood, best: Array, limits: Array, checks: dict[str, Check]
    ) -> None:
        self.likelihood, self.best, self.limits, self.checks = likelihood, best, limits, checks
        self.problem, self.names = likelihood.problem, likelihood.problem.names
        self.size, self.has_edges = len(likelihood.parameters.names), likelihood.has_edges

    @property
    def dimension(self) -> int:
        return len(self.names)

    @abstractmethod
    def log_density_at(self, values: Array) -> Array:
        """`(k,)` in the user's own parameters. The model is not called outside the limits."""

    @abstractmethod
    def gradient(self, z: Array) -> tuple[Array, Array]:
        """`log_density`, and its gradient, `(k, dimension)`, which is 0 where the density is."""

    @cached_property
    def peaks(self) -> list[Peak]:
        """The modes, heaviest first."""
        return [Peak(1.0, np.zeros(self.dimension), np.eye(self.dimension))]

    @cached_property
    def ridges(self) -> list[Ridge]:
        """Paths along which the mass leaves the Laplace approximation behind, if there are any."""
        return []

    @property
    def is_compact(self) -> bool:
        """Whether draws from a widened Laplace approximation would see all the mass."""
        return True

    def widened(self, values: Array) -> "Posterior | None":
        """The same without the limits that these draws show to be false, by piling up at them."""
        return None

    def constrained(self, z: Array) -> tuple[Array, Array]:
        """`whitening.constrain(z)`. Each ridge of a mixture asks in turn, so the last is kept."""
        last = self._last
        if not (last and last[0] is self.whitening and np.array_equal(last[1], z)):
            values, log_volume = self.whitening.constrain(z)
            self._last = last = self.whitening, z.copy(), values, log_volume
        return last[2], last[3]

    def log_density(self, z: Array) -> Array:
        """`(k,)` at whitened points, and -inf where there is no density."""
        values, log_volume = self.constrained(z)
        density = self.log_density_at(values) + log_volume
        return np.where(np.isfinite(density), density, -np.inf)

    def values(self, z: Array) -> Array:
        """Whitened points, `(..., dimension)`, in the user's own parameters."""
        rows = z.reshape(-1, self.dimension)
        # A chain stays put at each rejection, and a collapse costs a Jacobian a point.
        moved = (np.diff(rows, axis=0, prepend=np.nan) != 0).any(axis=1)
        return self.whitening.constrain(rows[moved])[0][moved.cumsum() - 1].reshape(z.shape)

    def compiled(self, xp: Any) -> Any:
        """`log_density` in the namespace `xp`, for z of `(dimension,)` or `(k, dimension)`.

        For `jax.numpy` it is traced and verified, or else calls NumPy, and JAX can differentiate
        it either way. `Job.sample` verifies it again at the draws.
        """
        if xp is np:
            return lambda z: self.log_density(np.atleast_2d(z)).reshape(np.shape(z)[:-1])
        if getattr(xp, "__name__", "") != "jax.numpy":
            raise UnsupportedError(
                f"A posterior is compiled for numpy or jax.numpy, and not for {xp!r}. "
                "Call posterior.gradient, which takes NumPy arrays."
            )
        self.in_jax = self.in_jax or self._compile()
        return self.in_jax

    def unmarginalised(self, required: bool) -> "Posterior":
        """With any groups' own values among its parameters. Unless that is `required`, it is done
        only where it suits a compiled sampler.
        """
        return self

    def _compile(self) -> Any:
        from ppe_framework.posterior.compiled import Compiled

        return Compiled(self)

    def collapsed(self) -> "Posterior":
        """The same in coordinates that suit a sampler without gradients, if there are better."""
        return self._collapsed or self

    @property
    def evaluations_each(self) -> int:
        """About how many evaluations of the model one point takes."""
        return 1 + self.size * bool(self.jeffreys and not self.jeffreys.surrogate)

    @property
    def evaluation_cost(self) -> float:
        """The mean cost of a sampler's evaluations, since a traced Jacobian counts as just one."""
        is_traced = self.likelihood.is_batched and self.evaluations_each > 1
        return self.likelihood.cost * (1 + is_traced * self.size / 3)

    def affordable(self, least: int, most: int) -> int:
        """As the likelihood's, for points that may each take a Jacobian."""
        return affordable(self.likelihood.cost * self.evaluations_each / 4, least, most)

    def local_spreads(self, z: Array, spread: Array) -> Array:
        """For each of `z`, a root of the covariance that Gauss and Newton's curvature gives it,
        `(k, dimension, dimension)`, but less than `spread` in every direction.
        """
        if self.objective is None:
            return np.tile(LOCAL_SHARE * spread, (len(z), 1, 1))
        beside = z[:, None] + 1e-5 * np.vstack([0 * z[0], spread.T])
        values = self.values(beside)
        slopes, size = (values[:, 1:] - values[:, :1]) / 1e-5, self.size
        counts = self.objective.likelihood.counts
        roots = self.objective.local(values[:, 0, :size]).root
        of_levels = slopes[..., size:] / values[:, :1, size:] * np.sqrt(2 * counts)
        rows = np.concatenate([slopes[..., :size] @ roots.swapaxes(1, 2), of_levels], axis=2)
        axes, sizes, _ = np.linalg.svd(np.nan_to_num(rows, posinf=0, neginf=0).clip(-1e6, 1e6))
        return spread @ axes * np.minimum(1 / sizes, LOCAL_SHARE)[:, None]

    def allowance(self, wanted: int, share: float = 1 / 3) -> int:
        """`wanted` evaluations, or fewer if they would take more than `share` of what is left."""
        budget = self.likelihood.budget
        left = budget.evaluations - self.likelihood.evaluations
        left = min(left, self.most_sampled) if self.faint else left
        if budget.seconds < np.inf:
            left = min(left, budget.seconds_left / self._pace)
        return int(max(min(wanted, share * left), 0))

    @property
    def most_sampled(self) -> float:
        """The evaluations that a sampler may take, in a run that must be brief."""
        if not (most := self.likelihood.budget.sampled):
            return np.inf
        if self.faint:
            return float(np.clip(BRIEF_VALUES / self.likelihood.cost, most / 100, most))
        return self.likelihood.affordable(most // 2, most)

    def initial_points(self, count: int, rng: np.random.Generator) -> Array:
        """Whitened starts for chains, from the Laplace approximation, each with a fair density."""
        chosen = rng.choice(len(self.peaks), count, p=[peak.weight for peak in self.peaks])
        centres = np.array([peak.centre for peak in self.peaks])
        floor = self.log_density(centres)[chosen] - self.dimension - 6
        normal = rng.standard_normal((count, self.dimension))
        shifts = np.array(
            [self.peaks[i].spread @ row for i, row in zip(chosen, normal, strict=True)]
        )
        pending = np.arange(count)
        for _ in range(30):
            density = self.log_density(centres[chosen[pending]] + shifts[pending])
            pending = pending[~(density > floor[pending])]
            if not len(pending):
                break
            shifts[pending] /= 2
        return centres[chosen] + shifts

    @cached_property
    def _collapsed(self) -> "Posterior | None":
        return None

    @cached_property
    def _pace(self) -> float:
        """The seconds that a point takes. Only a limit on time brings the clock into a run."""
        left = self.likelihood.budget.evaluations - self.likelihood.evaluations
        count = int(min(self.likelihood.affordable(2, 500), 1 + left / 20))
        began = time.perf_counter()
        # They differ, since a slow model's values are remembered.
        self.log_density_at(self.best * (1 + 1e-12 * np.arange(1, count + 1)[:, None]))
        return (time.perf_counter() - began) / count + 2e-7 * self.dimension  # and its proposal
