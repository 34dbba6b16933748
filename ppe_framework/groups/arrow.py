"""Least squares in the shared parameters, with each group at its best for them."""

from collections.abc import Callable

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, lengths, stiffened, triangle
from ppe_framework.base.types import Array
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.effects import inverted, unmixed
from ppe_framework.groups.terms import Setting
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local

LEAST_LEVEL = 1e-10  # of the data, below which steps would be lost in rounding


class Arrow:
    """A surface in the free links, with the noise and the spreads as at the `anchor`.

    Its curvature is the Schur complement of the block-arrow one. A prior counts as a Gaussian.
    """

    def __init__(self, anchor: Anchor, tolerance: float) -> None:
        self.anchor, self.tolerance, terms = anchor, tolerance, anchor.terms
        parameters, size, logged = (
            terms.problem.parameters,
            len(terms.free),
            terms.logged[terms.free],
        )
        table = np.array(
            [parameters.lower, parameters.upper, parameters.start, 0 * parameters.start]
        )
        for term in parameters.priors if anchor.effects.uses_prior else ():
            table[2:, parameters.indices(term.names)] = term.centre, 0.5 / term.width
        table = table[:, :size]
        table[3, logged], table[:3, logged] = (
            (table[3] * table[2])[logged],
            np.log(table[:3, logged]),
        )
        self.lower, self.upper, self._centre, self.stiffness = table
        self._latest: dict[bytes, Array] = {}

    def values(self, points: Array) -> Array:
        modes = self.anchor.solve(self._setting(points), self.tolerance)
        self._latest |= {p.tobytes(): modes.effects[:, [i]] for i, p in enumerate(points)}
        return modes.value.sum(axis=1) + lengths((points - self._centre) * self.stiffness) ** 2 / 2

    def rough_values(self, points: Array) -> Array:
        """`values`, with each group where the anchor predicts it, which is never lower."""
        setting, effects = self._setting(points), self.anchor.effects
        found = self.anchor.predict(setting).effects.clip(*effects.limits)
        pulls = lengths((points - self._centre) * self.stiffness)
        return effects.values(setting, found[:, None])[0].sum(axis=1) + pulls**2 / 2

    def local(self, points: Array, rough: bool = False) -> Local:
        """For one point, which becomes the anchor."""
        setting, effects = self._setting(points), self.anchor.effects
        if points.tobytes() in self._latest:
            self.anchor = Anchor(effects, setting, self._latest[points.tobytes()])
        elif not np.array_equal(setting.centres, self.anchor.setting.centres):
            self.anchor = self.anchor.moved(setting, self.tolerance)
        anchor, self._latest = self.anchor, {}
        slope = effects.of_links(setting, anchor.found, anchor.data).slope
        pressed = anchor.found == np.where(slope > 0, *effects.limits)
        found = anchor.eliminated
        if pressed.any():
            found = effects.eliminate(setting, anchor.found, anchor.tangent, pressed)
        gradient = anchor.data.slope[anchor.terms.free] + (found.follow * slope[:, None]).sum(
            axis=0
        )
        pull = (points - self._centre) * self.stiffness
        value = anchor.value.sum() + lengths(pull) ** 2 / 2
        gradient = gradient.sum(axis=2).T + pull * self.stiffness
        root = stiffened(triangle(found.rows), self.stiffness)
        return Local(points.copy(), value, gradient, root, np.empty((1, 0))).screened()

    def _setting(self, points: Array) -> Setting:
        setting = self.anchor.setting.take(np.zeros(len(points), dtype=int))
        setting.centres[self.anchor.terms.free] = points.T
        return setting


def descended(anchor: Anchor, tolerance: float, iterations: int = 200) -> tuple[Anchor, bool]:
    """At the best free links, and whether they were reached. `anchor` has the groups at theirs."""
    if not len(free := anchor.terms.free):
        return anchor, bool(np.isfinite(anchor.value).all())
    surface = Arrow(anchor, max(tolerance / anchor.terms.count, 1e-13))
    start = anchor.setting.centres[free].T
    converged = descend(surface, start, tolerance=tolerance, iterations=iterations)[1]
    return surface.anchor, bool(converged[0])


def shared_spread(anchor: Anchor) -> Array:
    """An L, `(n, n)`, with L L' the free links' covariance, were the noise and spreads known."""
    if not len(anchor.terms.free):
        return np.empty((0, 0))
    return covariance_root(
        stiffened(triangle(anchor.eliminated.rows[0]), Arrow(anchor, 0).stiffness)
    )


def own_covariance(anchor: Anchor) -> Array:
    """Of each group's links given the shared parameters, `(q, q, g)`."""
    inverse = inverted(anchor.eliminated.curvature)[0] * ~anchor.effects.fixed[:, None]
    return unmixed(anchor.setting, unmixed(anchor.setting, inverse).swapaxes(0, 1))[:, :, 0]


def leverages(anchor: Anchor) -> Array:
    """The share of each value that the fit takes up, `(m,)`."""
    terms, size = anchor.terms, len(anchor.terms.y)
    rows = terms.rows(anchor.tangent, anchor.setting)[0, : terms.own]
    own = np.einsum("im,ijm,jm->m", rows, own_covariance(anchor)[..., terms.sets], rows)
    return own + lengths(shared_spread(anchor).T @ anchor.eliminated.rows[0, :, :size], 0) ** 2


def counts(anchor: Anchor) -> Array:
    """How many values each noise level has."""
    noise = anchor.terms.noise
    return np.bincount(np.asarray(noise.groups)) if noise.levels else np.empty(0)


def freedom(anchor: Anchor) -> Array:
    """The degrees of freedom that the fit leaves each noise level."""
    noise = anchor.terms.noise
    if not noise.levels:
        return np.empty(0)
    return np.bincount(np.asarray(noise.groups), 1 - leverages(anchor), len(noise.levels))


def suitable_levels(anchor: Anchor, dofs: Array) -> Array:
    """Those at which each level's squared residuals add up to its `dofs`."""
    squares = np.bincount(np.asarray(anchor.terms.noise.groups), anchor.residuals**2, len(dofs))
    return anchor.setting.noise[-len(dofs) :, 0] * np.sqrt(squares / dofs)


def least_level(anchor: Anchor) -> float:
    noise, y = anchor.terms.noise, anchor.terms.y
    return LEAST_LEVEL * float(np.abs(noise.weigh(y, y)).max() or 1)


def is_exact(anchor: Anchor) -> bool:
    """Whether an estimated level is no more than rounding."""
    levels = anchor.setting.noise[len(anchor.terms.noise.parameters) :]
    return bool(len(levels) and levels.min() < 0.01 * least_level(anchor))


def resolutions(anchor: Anchor) -> Array:
    """For each random parameter, about the uncertainty that one group's data leave it, `(r,)`."""
    terms, own = anchor.terms, slice(anchor.terms.own)
    precisions = 1 / (anchor.setting.mixing[:, :, 0] ** 2).sum(axis=1).clip(1e-200)
    precisions[terms.random :] = 0
    found = np.empty(terms.random)
    for i in range(terms.random):
        others = np.diag(precisions * (np.arange(terms.own) != i))[..., None, None]
        inverse = inverted(anchor.data.curvature[own, own] + others)[0]
        found[i] = np.nan_to_num(1 / inverse[i, i]).clip(0).mean() ** -0.5
    return np.where(np.isfinite(found) & (found > 0), found, 1)


def settled(
    anchor: Anchor,
    tolerance: float,
    change: float,
    rounds: int,
    share: Callable[[Anchor], Array] = freedom,
) -> tuple[Anchor, bool]:
    """Fit, and set the levels and spreads to suit the fit, in turn, until their logarithms
    `change` by less than so much. The spreads come out rough, and uncorrelated. The
    squared residuals under each level add up to its `share`.
    """
    terms, converged, inner = anchor.terms, False, max(tolerance / anchor.terms.count, 1e-13)
    random, last = np.arange(terms.random), 0 * anchor.setting.noise
    for _ in range(rounds):
        anchor, converged = descended(anchor, tolerance, 30 if tolerance > 1e-4 else 200)
        if not np.isfinite(anchor.value).all():
            return anchor, False
        _, mixing, noise = old = anchor.setting
        new = Setting(old.centres, mixing.copy(), noise.copy())
        if len(dofs := share(anchor)):
            levels = suitable_levels(anchor, np.maximum(dofs, 0.5))
            new.noise[-len(dofs) :, 0] = np.fmax(levels, least_level(anchor))
        if terms.random:  # MacKay's fixed point
            shifts = (anchor.links - old.centres[..., None])[random, 0]
            seen = 1 - inverted(anchor.eliminated.curvature)[0][random, random, 0]
            spreads = np.sqrt((shifts**2).sum(axis=1) / np.maximum(seen.sum(axis=1) - 1, 0.5))
            least = np.fmin(0.4 * resolutions(anchor), mixing[random, random, 0])
            new.mixing[random, random, 0] = np.fmax(spreads, least)
        moves = [new.noise / noise, (new.mixing / mixing)[random, random]]
        if not any((np.abs(np.log(move)) > change).any() for move in moves):
            break
        step = np.log(moves[0])
        rate = (step * last).sum() / (last**2).sum()
        if is_slow := 0.5 < rate < 1 and np.abs(step).max() < 0.02:  # Aitken's extrapolation
            new.noise[:] *= np.exp(step * min(rate / (1 - rate), 20))
        last = step * (not is_slow)
        anchor = anchor.moved(new, inner)
    return anchor, converged
