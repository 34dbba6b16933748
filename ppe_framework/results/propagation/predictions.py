"""`Predictions`: several quantities by name, with their covariance."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.errors import suggestion
from ppe_framework.base.types import Array
from ppe_framework.results.display.exports import correlated_values
from ppe_framework.results.display.markup import Printed, Tabular
from ppe_framework.results.display.text import Row, headed, tabulated
from ppe_framework.results.propagation.measurement import joined
from ppe_framework.results.propagation.prediction import SHOWN, Prediction
from ppe_framework.results.propagation.summaries import STD

if TYPE_CHECKING:
    from pandas import DataFrame


def _by_name(member: str) -> Any:
    def values(self: Predictions) -> dict[str, Any]:
        return {name: getattr(one, member) for name, one in self.items()}

    return property(values, doc=f"Each quantity's `{member}`, by name.")


class Predictions(Mapping[str, Prediction], Tabular):
    """A `Prediction` for each name. `names` lists every real value, in the order of `cov`."""

    mean, median, std, low, high = map(_by_name, ("mean", "median", "std", "low", "high"))
    dof = _by_name("dof")

    def __init__(self, parts: Mapping[str, Prediction]) -> None:
        self._parts = dict(parts)
        numbers = np.hstack([np.empty((5, 0)), *(one.numbers for one in parts.values())])
        mean, std, low, median, high = numbers
        origin = joined([one.origin for one in parts.values()])
        # All the real values in one list, which has their covariance.
        self._all = Prediction(mean, std, low, median, high, np.nan, None, None, origin=origin)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(label for name, one in self.items() for label in one.labels(name))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"{name}: {note}" for name, one in self.items() for note in one.notes)

    @property
    def cov(self) -> Array:
        return self._all.cov

    @property
    def corr(self) -> Array:
        return self._all.corr

    def interval(self, level: float = 0.95, side: str = "both") -> dict[str, tuple[Any, Any]]:
        """Each quantity's `interval`, by name."""
        return {name: one.interval(level, side) for name, one in self.items()}

    def to_frame(self) -> DataFrame:
        """A row for each of `names`."""
        import pandas as pd

        frame = pd.concat([one.to_frame() for one in self.values()])
        frame.index = pd.Index(self.names, name="quantity")
        return frame.fillna({"unit": ""})

    def budget(self) -> DataFrame:
        """The budgets of all that have a variance, with each one's name as its `quantity`."""
        import pandas as pd

        has_variance = [n for n, one in self.items() if np.isfinite(one.numbers[STD]).any()]
        frames = []
        for name in has_variance or self:
            frame, labels = self[name].budget(), list(self[name].labels(name))
            frames.append(frame.drop(columns="quantity", errors="ignore"))
            frames[-1].insert(0, "quantity", np.repeat(labels, len(frame) // len(labels)))
        return pd.concat(frames, ignore_index=True)

    def to_uncertainties(self) -> dict[str, Any]:
        """By name, correlated numbers for the `uncertainties` package."""
        values = correlated_values(self._all.mean, self._all.std, self.corr, self.names)
        parts = np.split(values, np.cumsum([one.numbers.shape[1] for one in self.values()]))
        return {name: self[name].shaped(part) for name, part in zip(self, parts, strict=False)}

    def rows(self) -> Iterator[Row]:
        return (row for name, one in self.items() for row in one.rows(name))

    def printed(self) -> Printed:
        return headed("quantity", list(self.rows()), next(iter(self.values())).level)

    def __getitem__(self, name: str) -> Prediction:
        if name not in self._parts:
            raise KeyError(f"There is no quantity {name!r}. {suggestion(name, self._parts)}")
        return self._parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        rows = list(islice(self.rows(), max(3 * SHOWN, len(self))))
        level = next(iter(self.values())).level
        return tabulated("quantity", rows, level, len(self._all.mean) - len(rows), self.notes)
