"""The adaptive proposal: a mixture over the posterior's modes and ridges, fitted by weighted EM."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.posterior.ridges import Ridge
from ppe_framework.sampling.moves import AlongRidge, Move
from ppe_framework.sampling.student import Student

DEFENSIVE_SHARE = 0.04  # kept for wide tails, whatever the fit says
DIFFUSE_SHARE = 0.25  # the same, where a faint component has more small modes than can be fitted
RIDGE_SHARE = 0.2  # kept for the ridges, which reach mass that a pilot run may never see
MAX_FITTED = 12  # components. More follow a bend better, and slow every draw


class Proposal(Protocol):
    """A distribution over the whitened coordinates."""

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """`(count, dimension)`. A draw outside the posterior's limits is not finite."""

    def log_density(self, z: Array) -> Array:
        """`(k,)`, normalised."""


@dataclass(frozen=True)
class Mixture:
    """`fixed` components keep their shape and at least their `floors`; `fitted` ones adapt.

    `weights` runs over the fixed and then the fitted.
    """

    fixed: list[Proposal]
    floors: Array
    fitted: list[Student]
    weights: Array

    @classmethod
    def over(cls, posterior: Posterior, ridges: list[Ridge], dof: float = 0) -> "Mixture":
        """`dof` is that of the fitted components. By default they are close to Gaussian."""
        dof = dof or 8 + 3 * posterior.dimension
        peaks = posterior.peaks
        shares = np.array([peak.weight for peak in peaks]) + 0.2 / len(peaks)
        shares /= shares.sum()
        fixed: list[Proposal] = [Student(peak.centre, 1.4 * peak.spread, 3) for peak in peaks]
        fixed += [AlongRidge(posterior, ridge) for ridge in ridges]
        along = np.full(len(ridges), 1 / max(len(ridges), 1))
        defensive = DIFFUSE_SHARE if posterior.faint else DEFENSIVE_SHARE
        floors = np.concatenate([defensive * shares, RIDGE_SHARE * along])
        fitted = [Student(peak.centre, peak.spread, dof) for peak in peaks]
        weights = np.concatenate([defensive * shares, along, shares])
        return cls(fixed, floors, fitted, weights / weights.sum())

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        components = [*self.fixed, *self.fitted]
        counts = rng.multinomial(count, self.weights)
        draws = [c.sample(k, rng).T for c, k in zip(components, counts, strict=True) if k]
        return np.hstack(draws).take(rng.permutation(count), axis=1).T

    def log_density(self, z: Array) -> Array:
        terms = _log_densities([*self.fixed, *self.fitted], z) + np.log(self.weights)[:, None]
        top = terms.max(axis=0)
        return top + np.log(np.exp(terms - top).sum(axis=0))

    def jump(self, z: Array, rng: np.random.Generator) -> Move:
        """To fresh draws, wherever `z` is, which crosses between modes."""
        proposed = self.sample(len(z), rng)
        densities = self.log_density(np.vstack([z, proposed]))
        return Move.checked(z, proposed, densities[: len(z)] - densities[len(z) :])

    def joined(self, components: list[Student], share: float = 0.3) -> "Mixture":
        """With more fitted `components`, which take `share` of the weight between them."""
        added = np.full(len(components), share / len(components))
        weights = np.append((1 - share) * self.weights, added)
        return Mixture(self.fixed, self.floors, self.fitted + components, weights)

    def beside(self, proposal: Proposal, share: float) -> "Mixture":
        """With one more fixed component."""
        floors = np.append(share, (1 - share) * self.floors)
        weights = np.append(share, (1 - share) * self.weights)
        return Mixture([proposal, *self.fixed], floors, self.fitted, weights)

    def refitted(
        self, z: Array, weights: Array, *, grow: bool = False, memory: float = 1
    ) -> "Mixture":
        """Fit to points with `weights`. `grow` adds components where the weights are largest."""
        usable = (weights > 0) & (np.abs(z) < 1e6).all(axis=1)  # further out, squares lose digits
        if not usable.any():
            return self
        z, weights = z[usable], weights[usable] / weights[usable].sum()
        mixture = self._grown(z, weights) if grow else self
        count = len(self.fixed)
        fixed_terms = _log_densities(self.fixed, z)
        for _ in range(2 if len(mixture.weights) == 2 else 6 if len(mixture.fitted) < 5 else 3):
            terms = np.vstack([fixed_terms, *(one.log_density(z) for one in mixture.fitted)])
            terms += np.log(mixture.weights)[:, None]
            claims = np.exp(terms - terms.max(axis=0))
            claims *= weights / claims.sum(axis=0)
            shares = claims.sum(axis=1)
            alive = shares[count:] >= min(2e-3, shares[count:].max())
            fitted = [
                one.refitted(z, claim + 1e-300, memory)
                for one, claim, lives in zip(mixture.fitted, claims[count:], alive, strict=True)
                if lives
            ]
            shares = np.concatenate(
                [np.maximum(shares[:count], self.floors), shares[count:][alive] + 1e-3]
            )
            mixture = Mixture(self.fixed, self.floors, fitted, shares / shares.sum())
        return mixture

    def _grown(self, z: Array, weights: Array) -> "Mixture":
        seeds = z[np.argsort(-weights)[: np.clip(MAX_FITTED - len(self.fitted), 0, 2)]]
        added = []
        for seed in seeds:
            nearest = self.fitted[np.argmin([one.distances(seed[None]) for one in self.fitted])]
            added.append(Student(seed, nearest.spread, 4 + len(seed)))
        return self.joined(added, len(added) / (10 + len(added))) if added else self


def _log_densities(proposals: list[Proposal], z: Array) -> Array:
    terms = np.array([proposal.log_density(z) for proposal in proposals])
    return np.where(np.isfinite(terms), terms, -np.inf)
