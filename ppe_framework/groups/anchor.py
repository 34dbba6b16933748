"""The groups to second order about one point, which predicts them near by without the model."""

from functools import cached_property

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.groups.effects import Effects, Eliminated, Modes, solved
from ppe_framework.groups.terms import Expansion, Setting

ROUGH, FINE = 1e-4, 1e-10  # what a group may leave to gain


class Anchor:
    """At one point of a `setting`, where the groups have the `effects` `found`, `(q, 1, g)`.

    `data` is their misfit in all the `links`.
    """

    def __init__(self, effects: Effects, setting: Setting, found: Array) -> None:
        self.effects, self.setting, self.found, terms = effects, setting, found, effects.terms
        self.terms, self.links = terms, effects.links(setting, found)
        self.tangent = terms.linearise(self.links)
        self.data = terms.expand(self.tangent, setting)
        self.central = np.where(np.arange(terms.own)[:, None, None] < terms.random, 0, found)

    @property
    def points(self) -> Array:
        """The model's parameters in each group, `(g, p)`."""
        return self.terms.points(self.links)[0]

    @property
    def value(self) -> Array:
        """Minus the log density of each group's data and effects, `(g,)`."""
        return (self.data.value + self.effects.penalty(self.found).value)[0]

    def predict(self, setting: Setting) -> Modes:
        """Exact for a linear model with Gaussian noise that has at most one level in each group."""
        terms, data = self.terms, self.data
        central = np.repeat(self.central, setting.centres.shape[1], axis=1)
        shift = self.effects.links(setting, central) - self.links
        pull = np.einsum("ijg,jkg->ikg", data.curvature[:, :, 0], shift)
        value, weight = data.value + (shift * (data.slope + pull / 2)).sum(axis=0), np.ones((1, 1))
        if terms.levels is not None:
            ratio = (setting.noise / self.setting.noise)[terms.levels].T
            weight, squares = ratio**-2, self.squares / 2
            value = (value - data.value + squares) * weight + data.value - squares
            value += terms.sizes * np.log(ratio)
        own = slice(terms.own)
        there = Expansion(value, (data.slope + pull) * weight, data.curvature[own, own] * weight)
        value, slope, curvature = self.effects.of_links(setting, central, there)
        step = solved(curvature, -slope[:, None])[0][:, 0]
        return Modes(central + step, value + (step * slope).sum(axis=0) / 2, curvature)

    def solve(self, setting: Setting, tolerance: float) -> Modes:
        starts = [self.predict(setting).effects, self.found, self.central]
        return self.effects.solve(setting, starts, tolerance)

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
