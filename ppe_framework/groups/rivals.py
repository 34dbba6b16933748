"""Groups whose values have second modes, as a frequency has at its aliases.

Nodes about a group's best values miss them. They may have no mass at the best shared parameters,
and yet hold half of the posterior, at spreads that are wide enough to reach them.
"""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import logsumexp

from ppe_framework.base.batches import chunks
from ppe_framework.base.quadratics import solved
from ppe_framework.base.types import Array
from ppe_framework.groups.marginal import Marginal, Sampled
from ppe_framework.groups.quadrature import gauss_hermite
from ppe_framework.groups.terms import GroupExpansion, Setting

NODES = 40  # about a group's best values, in one dimension
NEAR = 5  # standard deviations from those values, within which mass is no second mode
RIVAL_MASS = 0.003  # over the rest, at a probe that is as high as the mode
GRID, GRID_REACH = 80, 12  # the tangents, and how many of the probe's spreads they span each way


@dataclass(frozen=True)
class Covering(Sampled):
    """Most nodes come from the population. To leave them few dimensions, the Gaussian effects are
    integrated exactly. `probe` is a setting with wide spreads.
    """

    probe: Setting = field(kw_only=True)
    share: ClassVar[float] = 6

    @classmethod
    def if_needed(cls, marginal: Marginal, probes: Array, falls: Array) -> "Covering | None":
        """If the groups have mass beyond the rule of `marginal` that the posterior would show.

        `probes`, `(k, d)`, have other spreads than the mode, and the first has wide ones. Without
        that mass, the log posterior `falls` so far at each.
        """
        size, terms = marginal.dimension, marginal.anchor.terms
        own = cls(
            **{one.name: getattr(marginal, one.name) for one in fields(Marginal)},
            count=NODES * size,
            shift=np.zeros((size, 1, terms.count)),
            stretch=np.eye(size)[..., None, None] * np.ones(terms.count),
            rng=None,
            probe=terms.setting(probes[:1]),
        )
        setting, bent = terms.setting(probes), np.flatnonzero(~own._straight)
        modes, reach = marginal._modes(setting), gauss_hermite(1, marginal.rung).nodes.max()
        widths, far, near = np.linalg.norm(own._root(modes), axis=1)[:, None], 0.0, 1e-300
        for effects, weights in own._weighed(setting, modes):
            offsets = np.abs(effects - modes.effects[:, None])[bent] / widths
            is_far = (offsets > max(reach, NEAR)).any(axis=0)
            far, near = far + (weights * is_far).sum(axis=0), near + (weights * ~is_far).sum(axis=0)
        gains = np.expm1(np.log1p(far / near).sum(axis=1))
        # Half the fall, since the other parameters would move to suit a second mode.
        return own if (gains * np.exp(-falls / 2) > RIVAL_MASS).any() else None

    @property
    def _straight(self) -> Array:
        return self.anchor.effects.is_gaussian[: self.integrated]

    @property
    def linearised_cost(self) -> float:
        return super().linearised_cost * (GRID if self._grid else 1)

    def linearised(self, values: Array) -> Array:
        """With a tangent at each node of a fixed grid, where one effect is not Gaussian."""
        if not self._grid:
            return super().linearised(values)
        terms, logs = self.anchor.terms, np.empty(len(values))
        for some in chunks(len(values), GRID * terms.count):
            logs[some] = self._on_grid(terms.setting(values[some]), *self._grid).sum(axis=1)
        return logs

    @cached_property
    def _grid(self) -> tuple[int, Array, Array, GroupExpansion] | None:
        """That effect's place; the links at the nodes, `(p, n, g)`; their weights; the misfit."""
        anchor, terms = self.anchor, self.anchor.terms
        if self.dimension > 1 or terms.own > terms.random or not anchor.is_rescalable:
            return None
        (j,), links = np.flatnonzero(~self._straight), np.repeat(anchor.links, GRID, axis=1)
        places = np.sinh(np.linspace(-1, 1, GRID) * np.arcsinh(GRID_REACH))[:, None]
        links[j] = self.probe.centres[j] + self.probe.mixing[j, j] * places
        steps, setting = np.gradient(links[j], axis=0), anchor.setting.take([0] * GRID)
        value, slope, curvature = terms.expand(terms.linearise(links), setting)
        # A peak that is narrower than the steps gets one node at its top, with Laplace's weight.
        is_peak = (value < np.roll(value, 1, axis=0)) & (value < np.roll(value, -1, axis=0))
        is_peak &= curvature[j, j] * steps**2 > 2 * np.pi
        links[j] -= np.where(is_peak, (slope[j] / curvature[j, j]).clip(-steps, steps), 0)
        data = terms.expand(terms.linearise(links), setting)
        steps *= ~(np.roll(is_peak, 1, axis=0) | np.roll(is_peak, -1, axis=0))
        return (
            int(j),
            links,
            np.where(is_peak, np.sqrt(2 * np.pi / data.curvature[j, j]), steps),
            data,
        )

    def _on_grid(
        self, setting: Setting, j: int, links: Array, widths: Array, data: GroupExpansion
    ) -> Array:
        """Each group's log integral, `(k, g)`, up to a constant."""
        anchor, levels = self.anchor, self.anchor.terms.levels
        half_step = self.probe.mixing[j, j] * np.arcsinh(GRID_REACH) / GRID
        spread = np.fmax(setting.mixing[j, j], half_step)[:, None]  # as the grid resolves
        offsets = setting.centres[:, None, :, None] - links[:, :, None]
        effect, mixing = -offsets[j] / spread, setting.mixing[:, np.flatnonzero(self._straight)]
        offsets[: len(mixing)] += setting.mixing[:, j, None, :, None] * effect
        offsets[j] = 0
        pull = np.einsum("ijng,jnkg->inkg", data.curvature, offsets)
        slope, own = data.slope[:, :, None] + pull, slice(len(mixing))
        value = (data.value - anchor.data.value + anchor.squares / 2)[:, None]
        value = value + np.einsum("inkg,inkg->nkg", offsets, slope - pull / 2)
        weight = 1.0 if levels is None else (anchor.setting.noise / setting.noise)[levels].T ** 2
        logs = np.log(widths)[:, None] - weight * value - effect**2 / 2
        if size := mixing.shape[1]:
            slope = weight * np.einsum("iak,inkg->ankg", mixing, slope[own])
            half = np.einsum("iak,ijng->ajnkg", mixing, data.curvature[own, own])
            bends = weight * np.einsum("ajnkg,jbk->abnkg", half, mixing)
            step, pivots = solved(bends + np.eye(size)[..., None, None, None], slope[:, None])
            logs += (step[:, 0] * slope - np.log(pivots)).sum(axis=0) / 2
        logs = np.fmax(logs, -np.inf)
        return logsumexp(logs, axis=0) - np.log(spread) + anchor.terms.sizes * np.log(weight) / 2
