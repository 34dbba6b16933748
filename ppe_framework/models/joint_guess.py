"""Starts for a combined model, from the guesses of its parts.

Each part in turn guesses from what the others leave of the data, and is told which curves they
could still add. A background that was fitted through the peaks then does them no harm.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.base.limits import within
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.models.evaluation import VerifiedEvaluator
from ppe_framework.models.parts import ModelPart
from ppe_framework.models.protocol import Clues
from ppe_framework.models.response import Response
from ppe_framework.numerics.rough_fits import rough_fits

MOST_ORDERS = 3  # in which the parts guess. Each takes as long again, and one alone often misses
STEPS, TOLERANCE = (
    12,
    0.01,
)  # of the fit after each guess, which need only clear the way for the next

Assemble = Callable[[Sequence[Any]], Any]  # the whole from its parts' curves, None where absent


def guess_together(
    parts: Sequence[ModelPart],
    assemble: Assemble,
    rival_scales: Sequence[tuple[list[str], list[str]]],
    clues: Clues,
) -> dict[str, Any]:
    """Parts that are linear go first. Which of the others should is found by trial."""
    if not any(hasattr(part.model, "guess") for part in parts):
        return {}
    # Which factor carries a product's scale is settled last.
    held = [(one, other) for pair in rival_scales for one, other in (pair, pair[::-1])]
    held = [(one, other) for one, other in held if _known_scale(one, clues) is not None]
    shapes = {name: clues.limits[name].shape[1:] for one, _ in held for name in one}
    opened = {name: np.add.outer([-np.inf, np.inf], np.zeros(one)) for name, one in shapes.items()}
    draft = Draft(parts, assemble, replace(clues, limits={**clues.limits, **opened}))
    linear = [i for i, part in enumerate(parts) if part.amplitudes == part.names]
    rest = [i for i in range(len(parts)) if i not in linear]
    turns = range(min(len(rest), MOST_ORDERS) or 1)
    points = [draft.built(linear, rest[turn:] + rest[:turn]) for turn in turns]
    # Of orders that fit alike the first is taken, so that rounding does not choose the labels.
    costs = np.array([draft.cost(point) for point in points])
    values = draft.layout.unpack(points[np.argmax(costs <= costs.min() * (1 + 0.1 / len(clues.y)))])
    for one, other in held:
        if known := _known_scale(one, clues):
            name, index, wanted = known
            factor = wanted / np.ravel(values[name])[index]
            values |= {n: values[n] * factor for n in one} | {n: values[n] / factor for n in other}
    return values


def _known_scale(amplitudes: list[str], clues: Clues) -> tuple[str, int, float] | None:
    for name in amplitudes:
        for index, (low, high) in enumerate(clues.limits[name].reshape(2, -1).T):
            if low == high != 0:
                return name, index, low
    return None


class Draft:
    """The whole, of which only the parts that are `present` have values yet."""

    def __init__(self, parts: Sequence[ModelPart], assemble: Assemble, clues: Clues) -> None:
        self.parts, self.assemble, self.clues = parts, assemble, clues
        self.layout = Layout({name: ends.shape[1:] for name, ends in clues.limits.items()})
        self.limits = np.hstack([ends.reshape(2, -1) for ends in clues.limits.values()])
        self.places = self.layout.unpack(np.arange(self.limits.shape[1]))
        self.present: list[int] = []
        self._evaluators: dict[int, VerifiedEvaluator] = {}

    def built(self, linear: list[int], rest: list[int]) -> Array:
        """The point that the parts reach by guessing in this order."""
        point, self.present = np.ones(self.limits.shape[1]), []
        for part in self.parts:
            defaults = part.outer(part.model.parameters).items()
            point = self._placed(point, {n: one for n, one in defaults if one is not None})
        has_rivals = len(rest) > 1
        for i in linear + rest:
            point = self._guessed(i, point, self.present)
            self.present.append(i)
            if has_rivals or not hasattr(self.parts[i].model, "guess"):
                point = self._settled(point)
        # A lone nonlinear part has allowed for the linear ones, which need only follow it.
        for i in rest if has_rivals else linear:
            again = self._guessed(i, point, [j for j in self.present if j != i and has_rivals])
            point = min(point, self._settled(again) if has_rivals else again, key=self.cost)
        return point

    def cost(self, point: Array) -> float:
        residuals = (self.clues.y - self.assemble(self._curves(point))) * self.clues.weights
        return float(np.nan_to_num(residuals @ residuals, nan=np.inf))

    def _guessed(self, i: int, point: Array, others: list[int]) -> Array:
        """With the guess of part `i`, which may count on the `others` to adapt."""
        part, clues = self.parts[i], self.clues
        if not (method := getattr(part.model, "guess", None)):
            return point
        curves = self._curves(point)
        curves[i] = np.zeros(len(clues.y))
        gain = self._gain(i, curves)
        beside = np.vstack([clues.beside, self._slopes(point, curves, others)])
        per_gain = np.where(np.abs(gain) > 1e-30 * np.abs(gain).max(), 1 / gain, 0)
        y, weights = (clues.y - self.assemble(curves)) * per_gain, clues.weights * np.abs(gain)
        if not (np.isfinite(y + weights).all() and weights.any()):
            return point
        beside = np.nan_to_num(beside[beside.any(axis=1)] * per_gain, posinf=0, neginf=0)
        found = method(Clues(clues.x, y, weights, part.inner(clues.limits), beside))
        return self._placed(point, part.outer(found))

    def _settled(self, point: Array) -> Array:
        """After a rough fit in the parameters of the parts that are present."""

        def linearise(points: Array) -> tuple[Array, Array]:
            curves, weights = self._curves(points[0]), self.clues.weights
            residuals = (self.assemble(curves) - self.clues.y) * weights
            return residuals[None], self._slopes(points[0], curves, self.present)[None] * weights

        # A tenth of the way is left to each limit, where the model may have no value.
        limits = within(point, self.limits, *self.limits)
        return rough_fits(
            linearise, point[None], limits, lambda p: 0 * p + np.inf, TOLERANCE, STEPS
        )[0][0]

    def _curves(self, point: Array) -> list[Any]:
        values = self.layout.unpack(point)
        curves: list[Any] = [None] * len(self.parts)
        for i in self.present:
            curve = np.nan
            with suppress(ArithmeticError, InputError):
                curve = self.parts[i].predict(self.clues.x, values)
            curves[i] = np.ravel(curve) + np.zeros(len(self.clues.y))
        return curves

    def _gain(self, i: int, curves: list[Any]) -> Array:
        """The whole's slope in the curve of a part, in which it is linear."""
        sizes = [np.abs(one).max() for one in (self.clues.y, *curves) if one is not None]
        step = 1 + 1e9 * max(sizes)  # so that rounding in the other terms is lost in it
        ends = ([*curves[:i], np.full(len(self.clues.y), at), *curves[i + 1 :]] for at in (step, 0))
        return np.subtract(*map(self.assemble, ends)) / step

    def _slopes(self, point: Array, curves: list[Any], of: list[int]) -> Array:
        """`(n, m)`, the whole's derivatives in the free parameters `of` some parts."""
        slopes = np.zeros((len(point), len(self.clues.y)))
        for i in (i for i in of if self.parts[i].names):
            part = self.parts[i]
            at = np.concatenate([np.ravel(self.places[name]) for name in part.names])
            if i not in self._evaluators:
                layout = Layout(part.inner(self.layout.shapes))
                response = Response(part.model, layout, self.clues.x, Observations(self.clues.y))
                self._evaluators[i] = VerifiedEvaluator(response, point[at], self.limits[:, at])
            own = self._evaluators[i].linearise(point[None, at])[1][0]
            slopes[at] += self._gain(i, curves) * own
        return slopes * (self.limits[0] < self.limits[1])[:, None]

    def _placed(self, point: Array, values: Mapping[str, Any]) -> Array:
        point = point.copy()
        for name, value in values.items():
            if np.shape(value) in ((), self.layout.shapes[name]) and np.isfinite(value).all():
                point[self.places[name]] = value
        return point.clip(*self.limits)
