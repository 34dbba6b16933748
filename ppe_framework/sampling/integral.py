"""An integral by importance sampling, from a mixture that is fitted to draws and then adapted."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ppe_framework.base.evidence import Evidence
from ppe_framework.base.linear_algebra import upper_root
from ppe_framework.base.types import Array
from ppe_framework.posterior.transforms import SoftBox
from ppe_framework.sampling.mixture import DEFENSIVE_SHARE, Mixture, Proposal
from ppe_framework.sampling.student import Student
from ppe_framework.sampling.weights import Weights

AIM = 0.004  # the standard error of the logarithm at which sampling stops
GOOD_EFFICIENCY = 0.7  # above which a refit would cost more points than it saves
CLUSTERS = {0: 5, 2: 10, 5: 18}  # the rounds in which the mixture starts afresh, with so many
ROUNDS = 9  # of refits. More suit a harder integrand, and take longer
LARGEST_BATCH = 20_000  # points at once, which bounds the memory
LOGARITHM = 1e4  # a knee, over the distance to its limit


class Cloud(NamedTuple):
    """`values`, `(k, d)`, that show where about `share` of the mass lies."""

    values: Array
    share: float


@dataclass(frozen=True)
class Frame:
    """Coordinates z without limits, in which some draws have unit covariance."""

    box: SoftBox
    centre: Array
    root: Array

    @classmethod
    def over(cls, values: Array, limits: Array) -> "Frame":
        """It takes the logarithm of each distance to a limit that makes them more Gaussian."""
        room = np.median(np.abs(values - limits[:, None]).min(axis=0), axis=0)
        knees = np.minimum(np.subtract(*np.quantile(values, [0.7, 0.3], axis=0)) / 2, room)
        knees = np.where(knees > 0, knees, values.std(axis=0))
        best = cls._with(SoftBox(limits, knees), values)
        for j in np.flatnonzero(knees > room / 200):
            own = np.where(np.arange(len(knees)) == j, LOGARITHM * room, best[0].box.knees)
            best = min(best, cls._with(SoftBox(limits, own), values), key=lambda pair: pair[1])
        return best[0]

    @classmethod
    def _with(cls, box: SoftBox, values: Array) -> tuple["Frame", float]:
        """The frame, and the entropy of its Gaussian."""
        free = box.unconstrain(values)
        centre = free.mean(axis=0)
        root = upper_root(free - centre) / np.sqrt(len(free))
        entropy = np.log(np.abs(root.diagonal())).sum() + box.constrain(free)[1].mean()
        return cls(box, centre, root), np.nan_to_num(entropy, nan=np.inf)

    def constrain(self, z: Array) -> tuple[Array, Array]:
        """The values, and the log Jacobian determinant."""
        values, volume = self.box.constrain(z @ self.root + self.centre)
        return values, volume + np.log(np.abs(self.root.diagonal())).sum()

    def unconstrain(self, values: Array) -> Array:
        scale = np.abs(self.root).max(axis=0)
        offsets = (self.box.unconstrain(values) - self.centre) / scale
        return offsets @ np.linalg.inv(self.root / scale)


@dataclass(frozen=True)
class Cover:
    """A mixture in a frame, as a distribution of the values."""

    frame: Frame
    mixture: Mixture

    def log_density(self, values: Array) -> Array:
        z = self.frame.unconstrain(values)
        return np.fmax(self.mixture.log_density(z) - self.frame.constrain(z)[1], -np.inf)


class Integrand(Protocol):
    def log_density(self, values: Array) -> Array:
        """`(k, d)` to `(k,)`."""

    def log_overlap(self, cover: Cover, values: Array, own: Array) -> Array:
        """What a weight is divided by: the cover's `own` log density, and that of any images."""


class WeightedDraws(NamedTuple):
    z: Array
    log_weights: Array


@dataclass(frozen=True)
class Integral:
    """Each round of adaptation takes `pilot` points, and the answer at `most` so many."""

    integrand: Integrand
    limits: Array
    pilot: int
    most: int
    rng: np.random.Generator

    def run(self, clouds: list[Cloud], draws: Array | None) -> Evidence:
        """`draws`, if there are any, are from the integrand itself."""
        sizes = [max(round(self.pilot * cloud.share), 2) for cloud in clouds]
        pooled = np.vstack([c.values[:k] for c, k in zip(clouds, sizes, strict=True)])
        frame = Frame.over(pooled, self.limits)
        fitted = [_fitted(frame.unconstrain(cloud.values)) for cloud in clouds]
        shares = np.array([cloud.share for cloud in clouds])
        wide: list[Proposal] = [Student(one.centre, 1.3 * one.spread, 3) for one in fitted]
        floors = DEFENSIVE_SHARE * (shares + 0.2 / len(shares))
        weights = np.append(floors, shares)
        cover = Cover(frame, Mixture(wide, floors, fitted, weights / weights.sum()))
        cover, log_weights = self._adapted(cover, draws)
        while (found := Evidence.of_weights(log_weights)).error > AIM:
            if (left := self.most - len(log_weights)) <= 0:
                break
            wanted = len(log_weights) * (1.1 * min(found.error / AIM, 10) ** 2 - 1)
            more = self._batch(cover, int(min(wanted, left, LARGEST_BATCH)) + 1)
            log_weights = np.append(log_weights, more.log_weights)
        return found

    def _adapted(self, cover: Cover, draws: Array | None) -> tuple[Cover, Array]:
        """The best of some refits, with the log weights of a batch that had no say in that."""
        frame, least = cover.frame, 10 * self.limits.shape[1]
        known: list[WeightedDraws] = []
        pool: list[WeightedDraws] = []
        if draws is not None:
            known = [WeightedDraws(frame.unconstrain(draws), np.zeros(len(draws)))]
            draws = draws[: self.pilot // 3]
            density = self.integrand.log_density(draws)
        best, record = cover, -1.0
        for done in range(ROUNDS):
            batch = self._batch(cover, self.pilot)
            efficiency = Weights(batch.log_weights).effective_size / self.pilot
            if draws is not None:  # they show mass that a batch has missed
                ratios = density - self.integrand.log_overlap(
                    cover, draws, cover.log_density(draws)
                )
                missed = (
                    Evidence.of_weights(ratios).log - Evidence.of_weights(batch.log_weights).log
                )
                efficiency = np.fmin(efficiency, np.exp(-missed))
            if not done and efficiency > GOOD_EFFICIENCY:
                return cover, batch.log_weights
            if efficiency > 0.8 * record:  # a later fit has seen more
                best, record = cover, efficiency
            if record > GOOD_EFFICIENCY * 0.7**done or done == ROUNDS - 1:
                break
            pool = [*pool[-3:], batch]
            z = np.vstack([one.z for one in known + pool])
            each = [Weights(one.log_weights).flattened(least) for one in known + pool]
            weights = np.concatenate([w / (w @ w) if w.any() else w for w in each])
            mixture = cover.mixture
            if done in CLUSTERS and (count := min(CLUSTERS[done], int(weights.sum() / least / 2))):
                mixture = self._clustered(mixture, z, weights, count)
            cover = Cover(frame, mixture.refitted(z, weights, grow=done not in CLUSTERS))
        return best, self._batch(best, self.pilot).log_weights

    def _batch(self, cover: Cover, count: int) -> WeightedDraws:
        z = cover.mixture.sample(count, self.rng)
        values, volume = cover.frame.constrain(z)
        own = cover.mixture.log_density(z) - volume
        ratios = self.integrand.log_density(values) - self.integrand.log_overlap(cover, values, own)
        return WeightedDraws(z, np.where(np.isfinite(ratios), ratios, -np.inf))

    def _clustered(self, mixture: Mixture, z: Array, weights: Array, count: int) -> Mixture:
        """The mixture with a component for each of `count` clusters, by k-means."""
        z = self.rng.choice(z, min(len(z), 3000), p=Weights(np.log(weights)).normalised)
        centres = z[:count]
        for _ in range(4):
            nearest = (np.vecdot(centres, centres) - 2 * z @ centres.T).argmin(axis=1)
            clusters = [z[nearest == i] for i in np.unique(nearest)]
            centres = np.array([cluster.mean(axis=0) for cluster in clusters])
        clusters = [one for one in clusters if len(np.unique(one[:, 0])) > 2 * z.shape[1]] or [z]
        shares = np.append(mixture.floors, [len(one) / len(z) for one in clusters])
        return replace(mixture, fitted=list(map(_fitted, clusters)), weights=shares / shares.sum())


def _fitted(z: Array) -> Student:
    centre = z.mean(axis=0)
    return Student(centre, upper_root(z - centre).T / np.sqrt(len(z)), 10 + 4 * z.shape[1])
