"""Whether a fit looks poor enough to be a false optimum, from a few sums over its residuals."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

PATTERN = 2.0  # standard errors. Lower searches more right fits again; higher misses false ones
SLIGHT = 0.02  # a correlation that large data show under a model that is all but right
WEAK = 0.25  # the share of the variance left, above which a false optimum may do as well
CLEAR = 0.03  # the share left, below which only much the same curve could rival this one


class Impression(IntEnum):
    POOR = 0  # too large, patterned, or most of the data: it may well be a false optimum
    FAIR = 1
    CLEAR = 2  # noise, and far smaller than the signal


class Residue(NamedTuple):
    """What a fit of `fitted` parameters leaves of `count` values. Each is a number or an array.

    `squares` sums the squared residuals, `neighbours` the products of each with the next along x,
    and `signal` the squares that the model's background, or a constant, would leave.
    """

    squares: Any
    neighbours: Any
    signal: Any
    count: Any
    fitted: Any

    def is_patterned(self, errors: float = PATTERN) -> Any:
        """Whether the serial correlation is over so many of its standard `errors`."""
        return self.neighbours > (SLIGHT + errors / np.sqrt(self.count)) * self.squares

    @property
    def is_weak(self) -> Any:
        """A false optimum on noise explains little, unless there are few points."""
        variance = self.squares / np.maximum(self.count - self.fitted, 1)
        explained = self.signal - self.squares
        return variance > np.maximum(WEAK * self.signal / self.count, explained / 100)

    @property
    def is_clear(self) -> Any:
        return (self.squares < CLEAR * self.signal) & (self.count >= 3 * self.fitted)

    def looks_poor(self, is_noise_known: Any, errors: float = PATTERN) -> Any:
        """With the noise known, chi-squared tells more than weakness does: test that as well."""
        return self.is_patterned(errors) | (self.is_weak & np.logical_not(is_noise_known))
