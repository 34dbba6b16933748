"""Solve many families as one system, and set aside those that hold it up."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.plugin import Array, Stretch, chunks
from ppe_scipy.exponential import propagate
from ppe_scipy.integration import Integration, Stopped

EQUATIONS = 4000  # in a stack, which then fits the cache
FEW = 14  # members, up to which a stack is no quicker than each alone
MOST_LINEAR = 20  # states, beyond which LSODA is quicker than products of dense matrices
MOST_TIMES = 250  # of one stretch, beyond which LSODA's interpolation is quicker too
PATH_VALUES = 600_000  # that a stack gives, at all its members' times


@dataclass(frozen=True, kw_only=True)
class Lsoda:
    """Linear equations with constant coefficients are solved by their matrix exponential."""

    def advance(self, stretch: Stretch) -> Array:
        reached, (_, members, count) = stretch.start.copy(), stretch.states.shape
        is_moving = np.abs(stretch.end - stretch.start) > 0
        reached[is_moving] = np.nan
        moving = np.flatnonzero(is_moving & np.isfinite(stretch.states.sum(axis=(1, 2))))
        due, width = stretch.due, members * count
        length = 1 + due.sum(axis=1).max()
        most = min(EQUATIONS, PATH_VALUES // length) if stretch.conditions is None else 1
        is_linear = stretch.rates.is_linear and stretch.accuracy.allows_exponential
        is_linear &= count <= MOST_LINEAR and length <= MOST_TIMES and most > 1
        pending = [moving[some] for some in chunks(len(moving), width, most)]
        while pending:
            rows = pending.pop()
            stack = Stack(stretch, rows, due[rows])
            if is_linear and stack.by_exponentials():
                reached[rows] = stretch.end[rows]
                continue
            if len(rows) > 1 and len(stack.grid) * len(rows) * width > PATH_VALUES:
                parts = (len(stack.grid) * len(rows) * width / PATH_VALUES) ** 0.5
                pending += np.array_split(rows, min(int(parts) + 1, len(rows)))
                continue
            try:
                reached[rows] = stack.by_steps()
            except Stopped as stop:
                if len(rows) > 1:
                    pending += _parted(rows, stop.pace.reshape(len(rows), -1).max(axis=1), members)
                elif not stop.is_exhausted:
                    self._salvage(stretch, rows[0], stop.time)
        return reached

    def _salvage(self, stretch: Stretch, row: int, failure: float) -> None:
        """Fill in the path as far as it goes before the time of the `failure`."""
        start, times = stretch.start[row], stretch.times[row]
        before = times[stretch.due[row] & (abs(times - start) <= abs(failure - start) * (1 - 1e-6))]
        if len(before):
            end, last = stretch.start.copy(), before[-1 if stretch.end[row] > start else 0]
            end[row] = np.nextafter(last, stretch.end[row]) + 1e-100 * (stretch.end[row] - start)
            if end[row] != stretch.end[row]:
                self.advance(stretch._replace(end=end))


class Stack:
    """Some `rows` of a stretch. Each one's clock runs at its own rate, so that all end together.

    `shares` are those of its span at which each needs its states, with the end last.
    """

    def __init__(self, stretch: Stretch, rows: Array, due: Array) -> None:
        self.stretch, self.rows = stretch, rows
        self.start, self.spans = stretch.start[rows], (stretch.end - stretch.start)[rows]
        self.owners, self.places = np.nonzero(due)
        self.ranks = np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners)
        elapsed = stretch.times[rows[self.owners], self.places] - self.start[self.owners]
        # A first time that is the start but for rounding would make the first step as short.
        elapsed[abs(elapsed) < 1e-13 * abs(self.start[self.owners])] = 0
        self.shares = np.ones((len(rows), self.ranks.max(initial=-1) + 2))
        self.shares[self.owners, self.ranks] = elapsed / self.spans[self.owners]
        self.grid, self.members = np.unique(self.shares), stretch.states.shape[1]
        self.states = np.concatenate(stretch.states[rows])
        self.parameters = np.concatenate(stretch.parameters[rows]).T

    def by_exponentials(self) -> bool:
        """Whether it could. Imaginary states keep A and b apart in the rates A u + b."""
        count, size = self.states.shape
        units = np.repeat(1j * np.eye(size)[..., None], count, axis=2)
        rates = self.stretch.rates(self.start[0], units, self.parameters).transpose(2, 0, 1)
        system = np.concatenate([rates.imag, rates.real[..., :1]], axis=2)
        system *= self.spans.repeat(self.members)[:, None, None]
        found = propagate(system, self.states, self.shares.repeat(self.members, axis=0))
        if found is not None:
            self._keep(found, self.ranks)
        return found is not None

    def by_steps(self) -> Array:
        """It returns the times reached, or raises `Stopped`."""
        stretch, rows = self.stretch, self.rows
        most = stretch.calls[rows].max()
        most = most if len(rows) == 1 else max(most / 8, min(most, 1000))  # before it is split
        run = Integration(stretch, rows, self.parameters, most)
        found = run.advance(self.states, self.grid)
        stretch.calls[rows] -= run.calls
        self._keep(found, np.searchsorted(self.grid, self.shares[self.owners, self.ranks]))
        return stretch.end[rows] if run.event is None else np.array([run.event])

    def _keep(self, found: Array, places: Array) -> None:
        """From `(times, k s, d)`, whose last time is the end, and the `places` of the due ones."""
        found = found.reshape(len(found), len(self.rows), self.members, -1)
        self.stretch.path[self.rows[self.owners], self.places] = found[places, self.owners]
        self.stretch.states[self.rows] = found[-1]


def _parted(rows: Array, pace: Array, members: int) -> list[Array]:
    """Families that have failed go alone. The others part into the slow and the quick."""
    order, sound = rows[np.argsort(pace)], int(np.isfinite(pace).sum())
    if sound * members <= FEW or sound == 1:
        return list(order[:, None])
    # One failure among many may be the first of a series, each of which would restart the stack.
    parts = 1 if 8 * sound <= 7 * len(rows) else 2
    return [*order[sound:, None], *np.array_split(order[:sound], parts)]
