"""The best evaluator that can be verified: the model's own, its graph, broadcasting, or a loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.batches import CHUNK_VALUES, chunks
from ppe_framework.base.budget import Budget
from ppe_framework.base.errors import InputError
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.models.broadcasting import Broadcast, ways
from ppe_framework.models.derivatives import EPSILON, Derivatives, distance
from ppe_framework.models.plain import Plain
from ppe_framework.models.protocol import Integrator
from ppe_framework.models.quotients import linear_by_trial
from ppe_framework.models.response import Response
from ppe_framework.models.through_ties import ThroughTies
from ppe_framework.models.traced import Traced
from ppe_framework.models.verification import agree, first_verified, probes_near, tried

PLAIN_COST = 10_000  # of a call that takes no batch, which may hide an integrator
FEWEST_BROADCAST = 4  # points, below which the plain call that checks a batch outweighs its gain
SURE = 1e-4  # the error up to which differences may overrule a graph. At a spike they err more
REPEATS = 2  # calls that test whether a loop repeats itself: at the start, and at an optimum
TRUSTED_POINTS = 500  # for each that is compared with a plain call: time against a missed branch


class VerifiedEvaluator:
    """An `Evaluator` that counts what it spends, and leaves a fast path once it is seen to err.

    It is first tried `near` a point inside `limits`, `(2, n)`. With `inputs`, an example of x,
    each point comes with its own. `whiten` puts the values on the scale on which errors matter.

    A model's `integrator` is approximate, as plain calls then are, so it answers for itself.

    Attributes:
        errors: the relative error of each column of the Jacobian, `(n,)`.
        jitter: by how much two calls at one point differed, whitened.
    """

    def __init__(
        self,
        response: Response,
        near: Array,
        limits: Array,
        *,
        whiten: Callable[[Array], Array] = np.nan_to_num,
        budget: Budget | None = None,
        inputs: Array | None = None,
    ) -> None:
        self.response, self.size = response, response.observations.size
        self.plain = Plain(response, near, budget or Budget())
        self.failures, self.jitter, self.errors = 0, 0.0, np.full(len(near), EPSILON)
        self._inputs, self._whiten, self._limits, self._unchecked = inputs, whiten, limits, 0
        real = not response.observations.is_complex
        self._numeric = Derivatives(self.values, whiten, limits, allow_complex=real)
        self._fast: Any = None
        self._integrator: Integrator | None = None
        self._exact: Callable[..., tuple[Array, Array]] | None = None
        self._calibrated, self._repeats, self._last_counted = near, 0, 0
        is_as_stated = inputs is None and not response.layout.tied
        self._own_jacobian = getattr(response.model, "jacobian", None) if is_as_stated else None
        with silenced(), np.errstate(all="ignore"):
            if integrator := getattr(response.model, "integrator", None):
                if response.layout.tied:
                    integrator = partial(ThroughTies, VerifiedEvaluator)
                self._fast = self._integrator = own = integrator(response, near, limits)
                self._exact, self.errors[:] = own.linearise, own.error
            else:
                self._choose(probes_near(near, *limits))
        self._numeric.at_once = not self._fast

    @property
    def cost(self) -> float:
        return getattr(self._fast, "cost", self.size + PLAIN_COST * (self._fast is None))

    @property
    def batched(self) -> bool:
        """Whether it may be tried anywhere at little cost. A wild point is costly to integrate."""
        return self._fast is not None and not self._integrator

    @property
    def stacks(self) -> bool:
        """Whether many points that lie near each other cost little more than one."""
        return self._fast is not None

    @property
    def evaluations(self) -> int:
        return self.plain.evaluations

    def phases(self, points: Array) -> list[Array]:
        """The angles inside the model, each `(values, k)`, as far as its graph shows them."""
        return self._fast.phases(points) if self._is_traced else []

    def linear_parameters(self, point: Array) -> Array:
        """Which parameters enter linearly, all at once: from the graph, or else by trial."""
        if self._integrator:
            self.plain.spend(2 * len(point))
            return self._integrator.linear_parameters(point)
        if derivative := getattr(self._fast, "derivative", None):
            return np.isin(np.arange(len(point)), derivative.linear_inputs())
        return linear_by_trial(self._numeric.families, point, self._limits, far=True)

    def values(self, points: Array, inputs: Array | None = None) -> Array:
        if inputs is None and self._inputs is not None:
            inputs = np.broadcast_to(self._inputs, (len(points), *self._inputs.shape))
        values = self._in_chunks(points, inputs)
        if not self._holds(points, inputs, values):
            values = self.plain.remembered(points, inputs)
        return self._counted(values)

    def linearise(
        self, points: Array, inputs: Array | None = None, rough: bool = False
    ) -> tuple[Array, Array]:
        """`rough` allows a Jacobian that is good to about 7 digits."""
        if self._own_jacobian:
            return self.values(points), self.plain.jacobian(self._own_jacobian, points)
        if self._exact:
            self.plain.spend(len(points))
            values, jacobian = self._exact(*_given(points, inputs))
            if self._holds(points, inputs, values):
                return self._counted(values), jacobian
        if not self._numeric.is_calibrated:
            self.calibrate(self._calibrated)
        return self._numeric.linearise(points, rough, inputs)

    def calibrate(self, point: Array, *, lean: bool = False, thorough: bool = False) -> None:
        """Verify the values and the derivatives at `point`. The options are `Derivatives`'."""
        self._calibrated, points = point, point[None]
        if self._integrator:
            self.plain.spend(2)
            self._integrator.calibrate(point, thorough)
            self.errors[:] = self._integrator.error
            return
        inputs = None if self._inputs is None else self._inputs[None]
        values = self._in_chunks(points, inputs)
        if self._fast and not self._agrees(points, inputs, values):
            self._fast = self._exact = None
        if not self._is_traced and (self._fast or self.jitter or self._repeats < REPEATS):
            self._repeats += 1
            again = self.plain.values(points, inputs) - values
            self.jitter = float(np.nan_to_num(np.linalg.norm(self._whiten(again))))
        is_ours = self._is_traced and not self._own_jacobian
        if is_ours and self._exact:
            # A step's position has no slope, but differences across the data's x can still find it.
            if jumps := self._fast.derivative.jumps:
                is_flat = ~self._exact(*_given(points, inputs))[1][0].any(axis=1)
                if any(jumps >> i & 1 for i in np.flatnonzero(is_flat).tolist()):
                    self._exact = None
            if self._exact and self._fast.has_right_slopes(point, inputs, self._limits):
                return
        self._numeric.calibrate(point, lean=lean, thorough=thorough, jitter=self.jitter)
        if self._exact or self._own_jacobian:
            wrong = self._wrong_slopes(points, inputs)
            if is_ours and not wrong:
                return
            if wrong and not is_ours:
                name, gap = wrong[0]
                raise InputError(
                    f"The model's own derivative in {name} is wrong: differences give one that is "
                    f"{gap:.2%} off it. Mend it, or leave it out."
                )
            self._exact = None if is_ours else self._exact
        self.errors = self._numeric.errors

    @property
    def _is_traced(self) -> bool:
        return type(self._fast) is Traced

    def _choose(self, probes: Array) -> None:
        # A batch as long as another axis could broadcast by accident.
        y_shape, x_shape = self.response.observations.shape, getattr(self._inputs, "shape", ())
        taken = {*y_shape, *x_shape, probes.shape[1]}
        probes = probes[: next(k for k in range(5, len(probes) + 1) if k not in taken)]
        inputs = None
        if self._inputs is not None:
            wobble = np.random.default_rng(0).normal(size=(len(probes), *self._inputs.shape))
            inputs = self._inputs * (1 + 1e-6 * wobble)

        def holds(way: Any) -> bool:
            # A graph treats all points alike, so one will do at which the model has a value.
            for rows in ([1], [0]) if type(way) is Traced else [np.arange(len(probes))]:
                some = probes[rows], None if inputs is None else inputs[rows]
                self.plain.spend(1)
                values = tried(way.values, *_given(*some))
                if values is not None and np.isfinite(values).all(axis=1).any():
                    return self._agrees(*some, values)
            return False

        self._fast = way = first_verified(self._makers(probes, inputs), holds)
        if getattr(way, "derivative", hasattr(way, "linearise")):
            self._exact = self._fast.linearise

    def _makers(self, probes: Array, inputs: Array | None) -> Iterator[Callable[[], Any]]:
        response = self.response
        if inputs is None and (own := getattr(response.model, "evaluator", None)):
            yield partial(own, response)
        self.plain.spend(2)  # a call that fails is tried again with integers
        yield partial(Traced, response, inputs is not None)
        for way in ways(response) if self.size * FEWEST_BROADCAST <= CHUNK_VALUES else ():
            self.plain.spend(2)
            for axis, length in enumerate(np.shape(tried(way.call, probes, inputs))):
                if length == len(probes):
                    yield partial(replace, way, axis=axis)

    def _in_chunks(self, points: Array, inputs: Array | None) -> Array:
        if len(points) * self.size <= CHUNK_VALUES or len(points) == 1 or not self.batched:
            return self._chunk(points, inputs)
        values = np.empty((len(points), self.size), dtype=points.dtype)
        for rows in chunks(len(points), self.size):
            values[rows] = self._chunk(points[rows], None if inputs is None else inputs[rows])
        return values

    def _chunk(self, points: Array, inputs: Array | None) -> Array:
        fewest = FEWEST_BROADCAST if type(self._fast) is Broadcast else 1
        if self._fast and len(points) >= fewest:
            self.plain.spend(len(points))
            if self._integrator:
                return self._integrator.values(points, inputs)
            # One bad point can fail the call, and the loop then finds which.
            if (values := tried(self._fast.values, *_given(points, inputs))) is not None:
                return values
        return (self.plain.values if self._fast else self.plain.remembered)(points, inputs)

    def _holds(self, points: Array, inputs: Array | None, values: Array) -> bool:
        """Compare some of the batch with plain calls: its extremes, where a branch would show."""
        if self._integrator:
            return True
        self._unchecked += len(points)
        rows = np.empty(0, dtype=int)
        if due := self._unchecked // TRUSTED_POINTS:
            extremes = np.concatenate([points.real.argmin(axis=0), points.real.argmax(axis=0)])
            rows, self._unchecked = np.roll(extremes, -self.evaluations)[:due], 0
        if type(self._fast) is Broadcast and len(points) >= FEWEST_BROADCAST:
            # A branch or a reduction over the batch may matter in this one alone.
            rows = np.append(rows, self.evaluations % len(points))
        if not (self._fast and len(rows)):
            return True
        if not self._agrees(points[rows], None if inputs is None else inputs[rows], values[rows]):
            self._fast = self._exact = None
        return self._fast is not None

    def _agrees(self, points: Array, inputs: Array | None, values: Array) -> bool:
        """Whether plain calls give the `values`. A row that is not finite has failed as a whole."""
        expected = self.plain.values(points, inputs)
        if (values == expected).all():
            return True
        values, expected = (one + 0 * one.sum(axis=1, keepdims=True) for one in (values, expected))
        if agree(values, expected):
            return True
        # Where terms cancel, rounding alone can differ by as much as a nudge to the point does.
        nudged = self.plain.values(points * (1 + 1e-14 * np.cos(range(points.shape[1]))), inputs)
        room = 10 * np.abs(nudged - expected).max(axis=1)
        repeats = not (np.abs(self.plain.values(points, inputs) - expected) > 0).any()
        return repeats and agree(values, expected, room)

    def _counted(self, values: Array) -> Array:
        if values.dtype == float and np.isnan(np.minimum.reduce(values, axis=None, initial=0)):
            new = self.evaluations - self._last_counted  # a remembered point has been counted
            self.failures += min(int(np.isnan(values).any(axis=1).sum()), new)
        self._last_counted = self.evaluations
        return values

    def _wrong_slopes(self, points: Array, inputs: Array | None) -> list[tuple[str, float]]:
        """The parameters whose exact slopes differences contradict, each with the relative gap."""
        given = self._whiten(self.linearise(points, inputs)[1][0])
        found = self._whiten(self._numeric.linearise(points, inputs=inputs)[1][0])
        # Differences may miss a slope that is too slight to show, and a graph's is then better.
        is_seen = np.isfinite(found).all(axis=1) & (found.any(axis=1) | bool(self._own_jacobian))
        if self._is_traced and not (self._own_jacobian or self._fast.derivative.jumps):
            is_seen &= self._numeric.errors < SURE
        gaps = np.array([distance(*pair) for pair in zip(given, found, strict=True)])
        is_wrong = is_seen & ~(gaps <= 1e-4 + 100 * self._numeric.errors)
        return [(self.response.layout.names[j], gaps[j]) for j in np.flatnonzero(is_wrong)]


def _given(points: Array, inputs: Array | None) -> tuple[Array, ...]:
    """The arguments of an evaluator. A model's own knows nothing of inputs."""
    return (points,) if inputs is None else (points, inputs)
