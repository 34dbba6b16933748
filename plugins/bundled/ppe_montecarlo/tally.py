"""Collect refits, count those that are lost, and say whether that matters."""

import numpy as np

from ppe_framework.plugin import Array, Check, Job
from ppe_montecarlo.refits import Refits

# This share, all from one tail, moves the end of a Gaussian 95% interval by less than 0.1 u.
TOLERABLE = 0.005
NEGLIGIBLE = 0.001  # the share lost that passes the check. Less would warn of what moves nothing
HEAVY = 2.0  # standard deviations over those of a Gaussian with the same 95% interval


class Tally:
    """A lost refit is replaced by a new draw, so that there are always `job.draws`."""

    def __init__(self, job: Job) -> None:
        self.job, self.parameters = job, job.problem.parameters.of_model()
        self.names = np.array(self.parameters.names)
        self._rows = np.empty((job.draws, len(job.problem.names)))
        self.kept = self.lost = self.escaped = self.moved = 0
        self._unbounded = np.zeros(len(self.names), dtype=bool)

    def add(self, refits: Refits, noise: Array) -> None:
        escaped = refits.unbounded.any(axis=1)
        good = refits.converged & ~escaped
        rows = np.hstack([refits.points, noise]).compress(good, axis=0)
        self._rows[self.kept : self.kept + len(rows)] = rows
        self.kept += len(rows)
        self.lost += len(good) - len(rows)
        self.escaped += int(escaped.sum())
        self.moved += int((refits.moved & good).sum())
        self._unbounded |= refits.unbounded[escaped].any(axis=0)

    @property
    def samples(self) -> Array:
        return self._rows[: self.kept]

    @property
    def missing(self) -> int:
        return self.job.draws - self.kept

    @property
    def too_many_lost(self) -> bool:
        """A short run may also lose as many as the count in one tail varies by chance."""
        return self.lost > max(TOLERABLE * self.job.draws, (0.025 * self.job.draws) ** 0.5)

    def losses(self) -> str:
        causes = {
            f"ran off to infinity in {', '.join(self.names[self._unbounded])}": self.escaped,
            "did not converge, or stopped where the model fails": self.lost - self.escaped,
        }
        counts = "; ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
        return f"{self.lost:,} of {self.kept + self.lost:,} refits found no minimum: {counts}."

    def checks(self) -> dict[str, Check]:
        message = f"All {self.kept:,} refits converged."
        if self.lost:
            message = f"{self.losses()} They are left out, which narrows the tails."
        checks = {"failed_refits": Check(self.lost, self.lost <= NEGLIGIBLE * self.kept, message)}
        if self.moved:
            message = f"{self.moved:,} refits found a lower minimum than the nearest, and took it."
            checks["rival_minima"] = Check(self.moved, True, message)
        return checks | self._bounds() | self._tails()

    def _bounds(self) -> dict[str, Check]:
        parameters = self.parameters
        if not np.isfinite([parameters.lower, parameters.upper]).any():
            return {}
        points = self.samples[:, : len(self.names)]
        close = 1e-6 * points.std(axis=0)  # some solvers only ever approach a bound
        at_bound = (points <= parameters.lower + close) | (points >= parameters.upper - close)
        shares = at_bound.mean(axis=0)
        name, share = self.names[shares.argmax()], shares.max()
        message = f"{share:.1%} of the refits have {name} at a bound."
        if sets_interval := share > 0.025:
            message += " There the bound sets the interval, and not the data."
        return {"bounds": Check(share, not sets_interval, message)} if share else {}

    def _tails(self) -> dict[str, Check]:
        columns = self.samples[:, : len(self.names)].T.copy()
        low, high = np.quantile(columns[:, :4000], [0.025, 0.975], axis=1)
        ratios = np.where(high > low, columns.std(axis=1) / (high - low) * 2 * 1.96, 0)
        if ratios.max() < HEAVY:
            return {}
        message = (
            f"A few far refits rule the mean and uncertainty of "
            f"{', '.join(self.names[ratios >= HEAVY])}. Use the intervals, or give bounds."
        )
        return {"heavy_tails": Check(ratios.max(), False, message)}
