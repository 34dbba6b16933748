"""The course of experiments in time: doses, changes of columns, switches, events, steady states.

Each of k runs has its own clock, and all go to their next stop in one call of the integrator. A
run is a family of s members, each a row of the time, the d states and the parameters. The first is
the solution. The others are either its neighbours or its tangents, and whatever is done here to
the family is linear, so that it serves both.

A stop's time may move with the parameters. A member whose own stop comes later by dt is moved on
by dt times the rates, takes the stop's jump, and is moved back by dt times the new rates. That
gives the jump in the derivatives.
"""

from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.graph.crossings import resolution
from ppe_framework.models.odes.expressions import HELD, INFLOW, RUNS
from ppe_framework.models.odes.integrators import Accuracy, Stretch
from ppe_framework.models.odes.table import Experiments

RESTART_CALLS = 40  # about what an integrator needs to get going again after a stop
MOST_CASCADE = 100  # events at one time
GROWTH, ROUNDS = 30, 14  # of the time in which the states may settle
HORIZON = 1e6  # times the span, up to which switches are met before a steady state
NUDGE = 1e-7  # the relative step that shows how a time moves


class Parts(NamedTuple):
    """An ODE's kernels, or what an integrator compiled of them. One that it lacks is None."""

    rates: Any
    initial: Any
    observed: Any
    doses: Any
    before: Any
    conditions: Any
    assigned: Any
    gauges: Any

    @staticmethod
    def evaluate(kernel: Any, inputs: Array, count: int) -> Array:
        """For rows of the time, `count` states and the parameters, `(..., 1 + count + p)`."""
        if evaluate := getattr(kernel, "evaluate", None):
            return evaluate(inputs)
        return kernel(inputs.T[0], inputs.T[1 : 1 + count], inputs.T[1 + count :]).T


class Stops(NamedTuple):
    """At each of the `times`, `(k, z, s)`, one of the `sizes` is added to the member's element at
    one of the `targets`, `(k, z)`; and the columns take their values from one of the `rows`, unless
    that is -1. The padding has an infinite time.
    """

    times: Array
    sizes: Array
    targets: Array
    rows: Array

    @classmethod
    def at(cls, times: Array, rows: Any = -1) -> "Stops":
        nowhere = np.zeros(times.shape[:2], int)
        return cls(times, np.zeros_like(times), nowhere, nowhere + rows)


class Course:
    """A run for each of the `experiments` of the `plan`, in at most `most` calls of the rates."""

    def __init__(
        self,
        system: Any,
        plan: Experiments,
        experiments: Array,
        accuracy: Accuracy,
        most: float,
        are_tangents: bool,
    ) -> None:
        self.system, self.plan, self.experiments = system, plan, experiments
        self.equations, self.parts, self.accuracy = system.equations, system.parts, accuracy
        self.are_tangents, self.longest, self.spent = are_tangents, 0.0, 0
        # Conditions that read no state turn only at stops, so the integrator need not watch them.
        self.is_watched = system.kernels.conditions and not system.kernels.conditions.is_smooth
        self.states, self.first = slice(1, 1 + system.count), 1 + system.count
        start = self.first + system.size
        self.columns = slice(start, start + len(self.equations.columns))
        self.most, self.calls = most, np.full(len(experiments), float(most))
        self.holds = np.zeros((len(experiments), len(self.equations.events.states)), bool)

    def run(self, families: Array, doses: Array) -> Array:
        """The states at the plan's times, `(k, n, s, d)`, for the model's parameters,
        `(k, s, size)`, and the places of each run's `doses`, `(k, z)`.
        """
        (count, members, size), t0 = families.shape, self.equations.t0
        # A number that no parameter moves is the same for neighbours, and has no tangent.
        self.unit = np.eye(1, members)[0] if self.are_tangents else np.ones(members)
        self.members = np.zeros((count, members, self.first + len(self.system.usual)))
        self.members[..., self.first : self.first + size] = families
        self.members[..., 0], self.now = t0 * self.unit, np.full(count, t0)
        times = self.plan.times[self.experiments]
        known = np.where(np.isfinite(times), times, t0)
        low, last = np.minimum(known[:, 0], t0), np.maximum(known.max(axis=1), t0)
        self.span, is_endless = (last.max() - low.min()) or 1.0, np.isposinf(times)
        if self.equations.columns:
            self._set_columns(self.members, self._row_at(self.now))
        if self.equations.steady is not None:
            self._set(RUNS, 1.0)
        stops = self._stops(doses, low.min(), last.max(), bool(is_endless.any()))
        path = np.full((*times.shape, members, self.system.count), np.nan)
        self._begin(stops)
        if self.equations.steady is not None:
            path[times < t0] = self.members[np.nonzero(times < t0)[0], :, self.states]
        elif (low < t0).any():
            self._go_back(stops, low, times, path)
        self._fire()
        if is_endless.any():
            latest = np.where(stops.times[..., 0] < np.inf, stops.times[..., 0], t0)
            last = np.where(is_endless.any(axis=1), np.fmax(last, latest.max(1, initial=t0)), last)
        if stops.rows.size:  # a time that is a stop's but for rounding comes after the stop
            times = np.where(times < t0, times, times + _rounding(times, t0))
            last = last + _rounding(last, t0)
        self._march(stops, last + np.maximum(np.spacing(abs(last)), 1e-100), times, path, 1)
        if is_endless.any():
            self._settle(np.asarray(is_endless.any(axis=1)))
            path[is_endless] = self.members[np.nonzero(is_endless)[0], :, self.states]
        self.spent = int((self.most - self.calls).max())
        return path

    def _begin(self, stops: Stops) -> None:
        """Set the states at t0: the initial ones, or those at which they settle."""
        equations, members, t0 = self.equations, self.members, self.equations.t0
        if equations.steady is not None:
            usual = members[..., self.first :].copy()
            if equations.steady:
                found = self._of_parameters(self.parts.before)
                members[..., [*map(self._place, equations.steady)]] = found
            self._set(RUNS, 0.0)
            self._set(HELD, t0 - max(np.spacing(abs(t0)), 1e-100))
        members[..., self.states] = self._of_parameters(self.parts.initial)
        self.sizes = self._sizes(stops)
        if self.parts.conditions:
            self.holds[:] = ~np.array(equations.events.at_start)
        if equations.steady is not None:
            self._fire()
            self._settle(np.ones(len(members), bool))
            members[..., self.first :], self.now = usual, t0 + 0 * self.now

    def _go_back(self, stops: Stops, low: Array, times: Array, path: Array) -> None:
        """Solve for the times before t0, where there are no doses and no events."""
        kept = self.members.copy(), self.now.copy(), self.parts
        self.parts = self.parts._replace(conditions=None)
        end = np.where(low < self.now, np.nextafter(low, -np.inf), self.now)
        backwards = stops._replace(rows=stops.rows - 1, sizes=0 * stops.sizes)
        self._march(backwards, end, times, path, -1)
        self.members, self.now, self.parts = kept

    def _march(self, stops: Stops, end: Array, times: Array, path: Array, sign: int) -> None:
        """Through the stops that lie ahead in the direction of `sign`, to each run's `end`."""
        runs, t0 = np.arange(len(end)), self.equations.t0
        when = stops.times[..., 0]
        if sign > 0:
            is_met = (when >= t0) & (when < end[:, None])
        else:
            is_met = (when <= t0) & (when > end[:, None])
        if is_met.any():
            order = np.argsort(np.where(is_met, sign * when, np.inf), axis=1, kind="stable")
            self.calls += (extra := RESTART_CALLS * is_met.sum(axis=1))
            self.most = self.most + extra / 2
            for places in order.T[: extra.max() // RESTART_CALLS]:
                own, is_due = Stops(*(part[runs, places] for part in stops)), is_met[runs, places]
                self._advance(np.where(is_due, own.times[:, 0], self.now), times, path)
                self._stop(own, is_due)
        self._advance(end, times, path)

    def _advance(self, end: Array, times: Array, path: Array, longest: float | None = None) -> None:
        """To each run's `end`, through any events on the way."""
        while (abs(end - self.now) > 0).any():
            stretch = Stretch(
                self.parts.rates, self.parts.conditions if self.is_watched else None, self.holds,
                self.members[..., self.states], self.members[..., self.first :],
                self.now, end, times, path,
                self.sizes, self.accuracy, self.longest if longest is None else longest, self.calls,
            )  # fmt: skip
            self.now = self.system.integrator.advance(stretch)
            if not self.parts.conditions:
                break
            self._meet_events()

    def _stop(self, stop: Stops, is_due: Array) -> None:
        shifts = np.where(is_due[:, None], self._offsets(stop.times), 0)
        self._move(shifts, -1)
        due = np.flatnonzero(is_due)
        self.members[due, :, stop.targets[due]] += stop.sizes[due]
        if self.plan.changes.size:
            self._set_columns(self.members, np.where(is_due, stop.rows, -1))
        self._fire(shifts)
        # Only a switch's own stop looks past it, so that a dose at that time does not count it too.
        self._move(-shifts, np.where(stop.targets == 0, 1, -1))

    def _meet_events(self) -> None:
        """Fire those whose conditions have just turned, each member at its own time."""
        point, shifts = self._point(), np.zeros(self.members.shape[:2])
        has_turned = (self._conditions() != self.holds).any(axis=1)
        self.calls -= RESTART_CALLS * has_turned
        self.now[self.calls < 0] = np.nan
        if len(self.unit) > 1 and has_turned.any():
            motion, count = np.zeros_like(point), self.system.count
            motion[:, 0], motion[:, self.states] = 1, self._rates(-1)
            paces = np.abs(motion[:, self.states]) / (np.abs(point[:, self.states]) + self.sizes)
            step = NUDGE / np.maximum(paces.max(axis=1, keepdims=True), 1 / self.span)
            ahead, behind = (
                self.parts.evaluate(self.parts.gauges, point + side * step * motion, count)
                for side in (1, -1)
            )
            gauges = self._apply(self.parts.gauges, self._at(shifts))
            slopes, runs = (ahead - behind) / (2 * step), np.arange(len(point))
            # The gauge that has just passed 0 is the one that would reach it soonest.
            own = np.fmin(np.abs(gauges[:, 0] / slopes), np.inf).argmin(axis=1)
            moved = -self._offsets(gauges[runs, :, own]) / slopes[runs, own, None]
            shifts = np.where(has_turned[:, None] & np.isfinite(moved), moved, 0)
        self._move(shifts, -1)
        self._fire(shifts)
        self._move(-shifts, -1)

    def _fire(self, shifts: Any = 0) -> None:
        """Those whose conditions have turned true, in their order, and any that they set off."""
        if not self.parts.conditions:
            return
        states, pending = self.equations.events.states, np.zeros_like(self.holds)
        firsts = np.cumsum([0, *map(len, states)])
        for _ in range(MOST_CASCADE):
            holds = self._conditions()
            pending, self.holds = pending | (holds & ~self.holds), holds
            if not pending.any():
                return
            runs = np.flatnonzero(pending.any(axis=1))
            values = self._apply(self.parts.assigned, self._at(shifts))
            events = pending[runs].argmax(axis=1)
            pending[runs, events] = False
            for event in np.unique(events):
                own = runs[events == event]
                for place, state in enumerate(states[event], firsts[event]):
                    self.members[own, :, 1 + state % self.system.count] = values[own, :, place]
        self.now[pending.any(axis=1)] = np.nan

    def _settle(self, is_moving: Array) -> None:
        """Run on for ever longer times, until the second half of one changes nothing."""
        states, span, is_asked = self.members[..., self.states], self.span, is_moving.copy()
        first, tolerance = states.copy(), max(10 * self.accuracy.relative, 1e-11)
        for _ in range(ROUNDS):
            halfway = np.full((len(states), 1, *states.shape[1:]), np.nan)
            self._advance(self.now + span * is_moving, (self.now + span / 2)[:, None], halfway, 0.0)
            scales = np.abs(states) + np.abs(states[:, :1]) + 1e-3 * self.sizes[:, None]
            change = (abs(states - halfway[:, 0]) / scales).max(axis=(1, 2))
            whole = (abs(states - first) / scales).max(axis=(1, 2))
            # A drift that is slow, but not slowing, is no steady state.
            is_moving &= (change > tolerance) | (change > np.maximum(0.1 * whole, 1e-13))
            if not is_moving.any():
                break
            span *= GROWTH
        self.now[is_moving] = np.nan
        states[is_asked & np.isnan(self.now)] = np.nan

    def _stops(self, doses: Array, low: float, high: float, is_endless: bool) -> Stops:
        found = self._doses(doses) if doses.size else []
        if self.plan.changes.size:
            times = self.plan.change_times[self.experiments, :, None] * self.unit
            found.append(Stops.at(times, self.plan.changes[self.experiments]))
        for switches in filter(None, self.system.switches):
            step, far = self.span / self.accuracy.steps, high + is_endless * HORIZON * self.span
            if switches is not self.system.switches[0]:  # an event may come just at the last time
                far += 1e-9 * self.span
            if far > low:
                safe = switches.prepare(self.system.usual, low, far, step)
                found.append(Stops.at(self._switches(switches, low, far, safe)))
                latest = np.max(when := found[-1].times[..., 0], where=when < np.inf, initial=high)
                if switches is self.system.switches[0]:
                    self.longest = safe * max((latest - low) / self.span, 1)
        if len(found) > 1:
            return Stops(*(np.concatenate(part, axis=1) for part in zip(*found, strict=True)))
        return found[0] if found else Stops.at(self.members[:, :0, None, 0] * self.unit)

    def _doses(self, doses: Array) -> list[Stops]:
        """The stop at which each dose starts, and that at which an infusion ends."""
        table, count = self.equations.doses, self.equations.doses.numbers.shape[1]
        inputs = np.zeros((*doses.shape, len(self.unit), 1 + count + len(self.system.usual)))
        inputs[..., 1 : 1 + count] = table.numbers[doses][:, :, None] * self.unit[:, None]
        inputs[..., 1 + count :] = self.members[:, None, :, self.first :]

        def timed() -> Array:
            found = self._apply(self.parts.doses, inputs, count)
            if table.size > 3:
                places = 3 * table.kinds[doses][..., None, None] + np.arange(3)
                found = np.take_along_axis(found, places, axis=3)
            return np.moveaxis(found, 3, 0)

        start, sizes, end = timed()
        if self.plan.changes.size:  # a dose reads the columns as they are at its time
            for i in range(doses.shape[1]):
                self._set_columns(inputs[:, i], self._row_at(start[:, i, 0]), count)
            start, sizes, end = timed()
        is_sound = (start[..., 0] >= self.equations.t0) & (end[..., 0] >= start[..., 0])
        if not is_sound.all():
            self.now[(~is_sound & (doses >= 0)).any(axis=1)] = np.nan
        start[doses < 0, 0] = end[doses < 0, 0] = np.inf
        targets, rows = 1 + table.states[doses] % self.system.count, np.full(doses.shape, -1)
        if not table.infused:
            return [Stops(start, sizes, targets, rows)]
        is_infusion = end[..., 0] > start[..., 0]
        inflows = self._place(INFLOW.format(table.infused[0]))
        inflows += np.searchsorted(table.infused, table.states[doses])
        targets, end[~is_infusion, 0] = np.where(is_infusion, inflows, targets), np.inf
        return [Stops(start, sizes, targets, rows), Stops(end, -sizes, targets, rows)]

    def _switches(self, switches: Any, low: float, high: float, step: float) -> Array:
        """The times of each member, `(k, z, s)`."""
        members = self.members.copy()
        used = self.first + np.arange(len(self.system.usual))[switches.used]
        is_column = (used >= self.columns.start) & (used < self.columns.stop)
        if not (self.plan.changes.size and is_column.any()):
            return self._switches_of(members, switches, low, high, step)
        rows = np.column_stack([0 * self.experiments, self.plan.changes[self.experiments]])
        found, never = [], np.full(len(rows), np.inf)
        edges = np.column_stack([-never, self.plan.change_times[self.experiments], never])
        for i, own in enumerate(rows.T):  # each stretch between changes has its own
            self._set_columns(members, own)
            found.append(times := self._switches_of(members, switches, low, high, step))
            is_outside = (times[..., 0] < edges[:, [i]]) | (times[..., 0] >= edges[:, [i + 1]])
            times[is_outside, 0] = np.inf
        return np.concatenate(found, axis=1)

    def _switches_of(self, members: Array, switches: Any, *span: float) -> Array:
        parameters, is_rates = members[..., self.first :], switches is self.system.switches[0]
        # A neighbour's rates switch at its own times, so its family stops at those too.
        each = parameters if is_rates and not self.are_tangents else parameters[:, :1]
        own = np.sort(switches.between(np.concatenate(each), *span).reshape(len(each), -1), axis=1)
        own[:, 1:][own[:, 1:] == own[:, :-1]] = np.inf
        is_lost = np.isnan(own).any(axis=1)
        if parameters[..., switches.used].size:  # so many would hold up the other runs
            is_lost |= (own < np.inf).sum(axis=1) > self.calls / 10
        self.now[is_lost], own[is_lost] = np.nan, np.inf
        own = np.sort(own, axis=1)[:, : (own < np.inf).sum(axis=1).max()]
        times = own[..., None] * self.unit
        if not (is_rates and self.are_tangents and own.size):
            return times
        runs, moved = np.nonzero(parameters[:, 1:, switches.used].any(axis=2) & ~is_lost[:, None])
        if not len(runs):
            return times
        # A parameter that has come close to 0 needs more than its share to move a time at all.
        tangents, own = parameters[runs, 1 + moved], own[runs]
        smallness = np.abs(self.system.usual / np.where(tangents == 0, np.inf, tangents))
        shares = NUDGE * np.clip(smallness.max(axis=1, keepdims=True) / 100, 1, 1e6)
        others = switches.between(parameters[runs, 0] + shares * tangents, *span)
        shifts = np.array([*map(_to_nearest, own, others)])
        times[runs, :, 1 + moved] = np.where(abs(shifts) < 1e-3 * self.span, shifts / shares, 0)
        return times

    def _sizes(self, stops: Stops) -> Array:
        """A size for each state, in its own units as far as the start shows them: `(k, d)`."""
        states = np.abs(self.members[:, 0, self.states])
        if states.all():
            return states
        known = np.hstack([states, np.abs(stops.sizes[..., 0]) * (stops.times[..., 0] < np.inf)])
        least = np.min(known, axis=1, where=known > 0, initial=np.inf)
        if np.isinf(least).any():
            slopes = 1e-3 * self.span * np.abs(self._rates(1))
            slowest = np.min(slopes, axis=1, where=slopes > 0, initial=np.inf)
            least = np.where(least < np.inf, least, np.where(slowest < np.inf, slowest, 1e-3))
        return np.where(states == 0, least[:, None], states)

    def _apply(self, kernel: Any, inputs: Array, count: int | None = None) -> Array:
        """A kernel's outputs for families, `(..., s, inputs)` to `(..., s, outputs)`."""
        if not self.are_tangents:
            count = self.system.count if count is None else count
            return self.parts.evaluate(kernel, inputs, count)
        values, partials = kernel.linearise(inputs[..., 0, :], None)
        found = inputs @ partials.swapaxes(-1, -2)
        found[..., 0, :] = values
        return found

    def _of_parameters(self, kernel: Any) -> Array:
        """The outputs of a kernel that takes no states, and ignores the time."""
        return self._apply(kernel, self.members[..., self.first - 1 :], 0)

    def _move(self, shifts: Array, side: Any) -> None:
        """Each member along the solution, by its shift in time, with the rates on that `side`."""
        if shifts.any():
            steps = shifts[..., None] * self._rates(side)[:, None]
            self.members[..., self.states] += np.where(shifts[..., None] == 0, 0, steps)

    def _rates(self, side: Any) -> Array:
        return self.parts.evaluate(self.parts.rates, self._point(side), self.system.count)

    def _conditions(self) -> Array:
        point = self._point(0 if self.is_watched else 1)
        found = self.parts.evaluate(self.parts.conditions, point, self.system.count)
        return np.where(np.isnan(self.now)[:, None], self.holds, found != 0)

    def _point(self, side: Any = 0) -> Array:
        """The first members, at a time just before now for a `side` of -1, and just after for 1."""
        point = self.members[:, 0].copy()
        point[:, 0] = self.now + side * 2 * resolution(self.now, self.span)
        return point

    def _at(self, shifts: Any) -> Array:
        """The members, with their times."""
        self.members[..., 0] = self.now[:, None] * self.unit + shifts
        return self.members

    def _offsets(self, values: Array) -> Array:
        """By how much each member's differ from the solution's, for `(k, s)`."""
        return values - values[:, :1] * self.unit

    def _row_at(self, times: Array) -> Array:
        reached = self.plan.times[self.experiments] <= (times + 1e-14 * abs(times))[:, None]
        return np.maximum(reached.sum(axis=1) - 1, 0)

    def _set_columns(self, members: Array, rows: Array, count: int | None = None) -> None:
        """Give each run's members, which have `count` states, the values of one of its rows."""
        own, size = np.flatnonzero(rows >= 0), len(self.equations.columns)
        start = self.columns.start + (0 if count is None else count - self.system.count)
        values = self.plan.rows[self.experiments[own], rows[own], None, 1 : 1 + size]
        members[own, :, start : start + size] = values * self.unit[:, None]

    def _place(self, name: str) -> int:
        return self.first + self.system.layout.names.index(name)

    def _set(self, name: str, value: float) -> None:
        self.members[..., self._place(name)] = value * self.unit


def _rounding(times: Array, t0: float) -> Array:
    return 1e-14 * (times - t0) + 4e-16 * abs(times)


def _to_nearest(times: Array, others: Array) -> Array:
    """From each of `times` to the nearest of the rising `others`."""
    others = np.append(others, np.inf)
    return others[np.searchsorted((others[1:] + others[:-1]) / 2, times)] - times
