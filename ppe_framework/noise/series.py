"""The data as time series: one for each column of y, in each group."""

from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import InputError, Message
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations


class Series(NamedTuple):
    """`order` lists the values by series and time. In that order, `follows` says which have one
    before them in their series, and `lags` how long before. Each is `(m,)`.
    """

    order: Array
    follows: Array
    lags: Array

    @classmethod
    def of(cls, times: Any, observations: Observations) -> "Series":
        """Without `times`, the rows are counted."""
        sizes, kept = observations.sizes, observations.kept
        rows = np.repeat(np.arange(len(sizes)), sizes)[kept]
        columns = np.flatnonzero(kept) - (np.cumsum(sizes) - sizes)[rows]
        steps = np.arange(len(sizes), dtype=float)
        if by := observations.by:
            columns, steps[by.order] = columns + sizes.max() * by.codes[rows], steps.copy()
        when = steps[rows] if times is None else observations.per_value(times, "times")
        order = np.lexsort((when, columns))
        follows = np.diff(columns[order], prepend=-1) == 0
        return cls(order, follows, np.diff(when[order], prepend=0) * follows)

    def require_distinct(self, observations: Observations, family: str, remedy: str) -> None:
        for i in np.flatnonzero(self.follows & (self.lags == 0))[:1]:
            first, second = map(observations.element, self.order[i - 1 : i + 1])
            fault = f" have the same time, so {family} would give them the same error. {remedy}"
            raise InputError(Message(first, " and ", second, fault))
