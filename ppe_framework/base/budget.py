"""What one run may spend, in evaluations of the model and in time."""

import math
import time


class Exhausted(BaseException):
    """The budget has ended. As with Ctrl-C, code that forgives a model's errors lets it through."""


class Budget:
    """At most `evaluations` points, within `seconds` from now. None sets no limit.

    A sampler may take `sampled` points of a cheap model, and fewer of an expensive one.
    """

    def __init__(
        self,
        evaluations: int | None = None,
        seconds: float | None = None,
        sampled: int | None = None,
    ) -> None:
        self.sampled = sampled
        self.evaluations = math.inf if evaluations is None else evaluations
        self.seconds = math.inf if seconds is None else seconds
        self.is_limited = evaluations is not None or seconds is not None
        self.has_ended = False
        self._deadline = time.monotonic() + self.seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def allow(self, total: float) -> None:
        """Go on to `total` evaluations in all, or raise `Exhausted`."""
        if self.is_limited and (total > self.evaluations or self.seconds_left < 0):
            self.has_ended, is_late = True, total <= self.evaluations
            limit = f"{self.seconds:g} seconds" if is_late else f"{self.evaluations:,} evaluations"
            raise Exhausted(f"its budget of {limit} ran out")
