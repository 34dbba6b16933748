"""`Prediction`: what `predict`, `derive` and `invert` return."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ppe_framework.base.errors import Error, InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import place
from ppe_framework.results.display.exports import correlated_values, summary_frame
from ppe_framework.results.display.markup import Printed, Tabular
from ppe_framework.results.display.text import Row, headed, table_row, tabulated
from ppe_framework.results.propagation.summaries import (
    FIRST_ORDER,
    HIGH,
    LOW,
    MEAN,
    MEDIAN,
    STD,
    UNDEFINED,
)
from ppe_framework.results.sides import on_side, two_sided_level

if TYPE_CHECKING:
    from pandas import DataFrame

    from ppe_framework.results.propagation.budget import Shares

SHOWN = 20  # values that are printed
MOST_CORRELATED = 5000  # values, whose covariance takes 200 MB
MOST_PICKLED = 200  # values: more would keep their covariance too, but make pickling slow


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Tabular):
    """The expectation, standard uncertainty and interval of one or more quantities.

    Each is a number or an array. For a complex quantity they are complex: the real parts describe
    its real part, and the imaginary parts its imaginary part. Where no variance exists, `std` is
    infinite, and the median stands for the mean.

    Attributes:
        first_order: where the uncertainty was propagated to first order, and not through draws.
        undefined: the share of the draws at which there is no finite value.
        notes: doubts about the answer, which were also given as a warning.
        unit: that of all the values, or "".
        definition: what was asked for, in words or as a formula.
        origin: what it was propagated from, which gives its `table` at another level, its
            `correlation` and its `shares`.
        index: for a list of real values, the label of each, if they have any.
        side: "both" if the interval has equal tails, or "upper" or "lower" for a one-sided limit.
    """

    mean: Any
    std: Any
    low: Any
    median: Any
    high: Any
    level: float
    first_order: Any
    undefined: Any
    notes: tuple[str, ...] = ()
    unit: str = ""
    definition: str = ""
    origin: Any = None
    index: tuple[Any, ...] = ()
    side: str = "both"

    @classmethod
    def of(cls, table: Array, shape: tuple[int, ...], level: float, *others: Any) -> Self:
        """From the table that `Propagation` gives. A complex quantity has two columns there."""
        parts = table.reshape(len(table), *shape, -1)
        kind = complex if parts.shape[-1] == 2 else float
        numbers = np.ascontiguousarray(parts[:FIRST_ORDER]).view(kind)[..., 0]
        fields = [*numbers, parts[FIRST_ORDER].all(axis=-1), parts[UNDEFINED].max(axis=-1)]
        mean, std, low, median, high, *flags = (f if shape else f.item() for f in fields)
        return cls(mean, std, low, median, high, level, flags[0], flags[1], *others)

    def interval(self, level: float = 0.95, side: str = "both") -> tuple[Any, Any]:
        """`(low, high)` for any probability, or with `side` "upper" or "lower" a limit."""
        other = self.at_level(level, side)
        return other.low, other.high

    def at_level(self, level: float, side: str = "both") -> Self:
        """A copy whose `low` and `high` are that `interval`."""
        both = two_sided_level(level, side)
        if (level, side) == (self.level, self.side):
            return self
        table = self.numbers
        if (both, "both") != (self.level, self.side):
            table = np.where(np.isnan(table[MEAN]), np.nan, self.known_origin.table(both))
        ends = np.array(on_side(table[[LOW, HIGH]], level, side))
        ends = ends.view(np.result_type(self.mean)).reshape(2, *np.shape(self.mean))
        low, high = ends if np.ndim(self.mean) else ends.tolist()
        return replace(self, low=low, high=high, level=level, side=side)

    @property
    def cov(self) -> Array:
        """The covariance of the values, flattened. A complex one is two: real, then imaginary."""
        std = self.numbers[STD]
        with np.errstate(invalid="ignore"):
            return self.corr * np.outer(std, std)

    @cached_property
    def corr(self) -> Array:
        """Their correlations, which are NaN for a value that has no variance."""
        if len(unknown := ~np.isfinite(self.numbers[STD])) > MOST_CORRELATED:
            raise InputError(
                f"These are {len(unknown):,} values, and a covariance is limited to "
                f"{MOST_CORRELATED:,}. Ask for fewer."
            )
        corr = self.known_origin.correlation()
        corr[unknown], corr[:, unknown] = np.nan, np.nan
        np.fill_diagonal(corr, 1)
        corr.flags.writeable = False
        return corr

    @property
    def dof(self) -> Any:
        """The effective degrees of freedom: Student's factor for them takes `std` to the interval.

        They are infinite through draws, whose `std` already allows for an estimated noise.
        """
        effective = np.where(np.isfinite(self.numbers[STD]), self._shares.effective, np.nan)
        dof = effective.reshape(*np.shape(self.mean), -1).min(axis=-1)
        return dof if dof.ndim else dof.item()

    def budget(self) -> DataFrame:
        """A row for each `source`, with its `share` of the variance, its `contribution` to the
        standard uncertainty and its `dof`. With several values, `quantity` says whose row it is.
        """
        import pandas as pd

        if not np.isfinite(std := self.numbers[STD]).any():
            raise UnsupportedError(
                "This has no variance to share out. Quote its interval, or use the method 'linear' "
                "for a budget to first order."
            )
        sources, shares, dofs, _ = self._shares
        shares = np.where(np.isfinite(std), shares, np.nan)
        columns = {"share": shares, "contribution": np.sqrt(shares) * std, "dof": dofs}
        frame = pd.DataFrame({name: column.T.ravel() for name, column in columns.items()})
        frame.insert(0, "source", np.tile(np.array(sources, dtype=object), len(std)))
        if np.ndim(self.mean) or len(std) > 1:
            labels = pd.Index(self._index(), tupleize_cols=False)
            frame.insert(0, "quantity", labels.repeat(len(sources)))
        return frame

    def to_frame(self) -> DataFrame:
        """A row for each value, with `mean`, `median`, `std`, `low`, `high` and any `unit`."""
        numbers = self.numbers[[MEAN, MEDIAN, STD, LOW, HIGH]]
        columns = dict(zip(("mean", "median", "std", "low", "high"), numbers, strict=True))
        return summary_frame("quantity", self._index(), columns, [self.unit] * numbers.shape[1])

    def to_uncertainties(self) -> Any:
        """Correlated numbers for the `uncertainties` package. Complex ones gain an axis of 2."""
        mean, std = self.numbers[[MEAN, STD]]
        return self.shaped(correlated_values(mean, std, self.corr, self.labels("value")))

    def shaped(self, values: Array) -> Any:
        """`(q,)` in the shape of `mean`."""
        return values.reshape(np.shape(self.mean) + (2,) * np.iscomplexobj(self.mean))[()]

    @property
    def numbers(self) -> Array:
        """The first five rows of its table, `(5, q)`."""
        fields = np.array([self.mean, self.std, self.low, self.median, self.high])
        return fields.reshape(5, -1).view(float)

    def labels(self, name: str) -> Iterator[str]:
        """One for each real value, if the whole is called `name`."""
        if self.index:
            return (f"{name}[{label}]" for label in self.index)
        parts = (" real", " imag") if np.iscomplexobj(self.mean) else ("",)
        indices = np.ndindex(np.shape(self.mean))
        return ((place(name, at) + part).strip() for at in indices for part in parts)

    def rows(self, name: str) -> Iterator[Row]:
        for label, column in zip(self.labels(name), self.numbers.T, strict=True):
            mean, std, low, median, high = column.tolist()
            yield table_row(label, mean, std, low, high, median, self.unit)

    def printed(self) -> Printed:
        return headed("", list(self.rows("")), self.level)

    @cached_property
    def _shares(self) -> Shares:
        return self.known_origin.shares()

    @property
    def known_origin(self) -> Any:
        if self.origin is None:
            raise UnsupportedError(
                "This needs the one result that all the values came from. A pickled copy lacks it, "
                "so ask before you pickle. With groups, predict for one group= at a time."
            )
        return self.origin

    def _index(self) -> Sequence[Any]:
        is_list = np.ndim(self.mean) < 2 and not np.iscomplexobj(self.mean)
        return self.index or range(np.size(self.mean)) if is_list else list(self.labels(""))

    def __getstate__(self) -> dict[str, Any]:
        """Without the model, which may not pickle. A few values take what it gives with them."""
        for member in ("corr", "_shares") if np.size(self.mean) <= MOST_PICKLED else ():
            with suppress(Error):
                getattr(self, member)
        return vars(self) | {"origin": None}

    def __format__(self, spec: str) -> str:
        """As in f"{prediction:.2f}": mean +- std, or without a variance the median and interval."""
        if not spec:
            return repr(self)
        texts = [
            f"{mean:{spec}} +- {std:{spec}}"
            if not np.isinf(std)
            else f"{mean:{spec}} [{low:{spec}}, {high:{spec}}]"
            for mean, std, low, high in np.broadcast(self.mean, self.std, self.low, self.high)
        ]
        return f"[{', '.join(texts)}]" if np.ndim(self.mean) else texts[0]

    def __repr__(self) -> str:
        rows = list(islice(self.rows(""), SHOWN * (1 + np.iscomplexobj(self.mean))))
        hidden = np.size(self.mean) - SHOWN
        return tabulated("", rows, self.level, hidden, self.notes)
