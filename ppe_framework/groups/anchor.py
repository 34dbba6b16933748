"""The groups to second order about one point, which predicts them near by without the model."""

from functools import cached_property

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.groups.effects import ITERATIONS, Effects, Eliminated, Modes, solved
from ppe_framework.groups.terms import GroupExpansion, Setting, Tangent

ROUGH, FINE = 1e-4, 1e-10  # what a group may leave to gain


class Anchor:
    """At one point of a `setting`, where the groups have the `effects` `found`, `(q, 1, g)`.

    `data` is their misfit in all the `links`. With a `cloud` of effects about those, `(q, n, g)`,
    the tangent and the misfit's slope are their means over it, as in posterior linearisation.
    """

    def __init__(
        self, effects: Effects, setting: Setting, found: Array, cloud: Array | None = None
    ) -> None:
        self.effects, self.setting, self.found, terms = effects, setting, found, effects.terms
        self.terms, self.links = terms, effects.links(setting, found)
        self.tangent = terms.linearise(
            self.links if cloud is None else effects.links(setting, cloud)
        )
        self.data, self._tilt = terms.expand(self.tangent, setting), np.zeros(())
        if cloud is not None:
            slope = np.nan_to_num(self.data.slope).mean(axis=1, keepdims=True)
            self.tangent = Tangent(*(np.nan_to_num(p).mean(0, keepdims=True) for p in self.tangent))
            self.data = terms.expand(self.tangent, setting)
            self._tilt = slope - self.data.slope
        self.central = np.where(np.arange(terms.own)[:, None, None] < terms.random, 0, found)

    @property
    def points(self) -> Array:
        """The model's parameters in each group, `(g, p)`."""
        return self.terms.points(self.links)[0]

    @property
    def value(self) -> Array:
        """Minus the log density of each group's data and effects, `(g,)`."""
        return (self.data.value + self.effects.penalty(self.found).value)[0]

    @property
    def is_rescalable(self) -> bool:
        """Whether another noise only scales each group's expansion."""
        noise = self.terms.noise
        return not noise.parameters and (not noise.levels or self.terms.levels is not None)

    def predict(self, setting: Setting, reweigh: bool = False) -> Modes:
        """The groups' best effects by one Gauss-Newton step, were the model its tangent here.

        Noise that is not `is_rescalable` stays as it is here, unless it is to `reweigh` them.
        """
        terms, data, is_reweighed = self.terms, self.data, reweigh and not self.is_rescalable
        if is_reweighed:
            count = setting.centres.shape[1]
            data = terms.expand(Tangent(*(np.repeat(p, count, 0) for p in self.tangent)), setting)
        data = data._replace(slope=data.slope + self._tilt)
        central = np.repeat(self.central, setting.centres.shape[1], axis=1)
        shift = self.effects.links(setting, central) - self.links
        pull = np.einsum("ij...,j...->i...", data.curvature, shift)
        value, weight = data.value + (shift * (data.slope + pull / 2)).sum(axis=0), np.ones((1, 1))
        if terms.levels is not None and not is_reweighed:
            ratio = (setting.noise / self.setting.noise)[terms.levels].T
            weight, squares = ratio**-2, self.squares / 2
            value = (value - data.value + squares) * weight + data.value - squares
            value += terms.sizes * np.log(ratio)
        own = slice(terms.own)
        there = GroupExpansion(
            value, (data.slope + pull) * weight, data.curvature[own, own] * weight
        )
        value, slope, curvature = self.effects.of_links(setting, central, there)
        step = solved(curvature, -slope[:, None])[0][:, 0]
        return Modes(central + step, value + (step * slope).sum(axis=0) / 2, curvature)

    def solve(self, setting: Setting, tolerance: float, iterations: int = ITERATIONS) -> Modes:
        starts = [self.predict(setting).effects, self.found, self.central]
        return self.effects.solve(setting, starts, tolerance, iterations)

    def moved(self, setting: Setting, tolerance: float = FINE) -> "Anchor":
        return Anchor(self.effects, setting, self.solve(setting, tolerance).effects)

    @cached_property
    def residuals(self) -> Array:
        """Whitened, `(m,)`."""
        noise, scale = self.terms.noise_at(self.setting)
        return (noise.residuals(self.tangent.predicted, self.terms.y) / scale)[0]

    @cached_property
    def squares(self) -> Array:
        """Of each group's `residuals`, `(g,)`."""
        return self.terms.sums(self.residuals**2)

    @cached_property
    def eliminated(self) -> Eliminated:
        return self.effects.eliminate(self.setting, self.found, self.tangent)
