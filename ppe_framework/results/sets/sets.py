"""`Sets`: an answer for each of many data sets or groups, as data."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import product
from typing import Any, Self

import numpy as np

from ppe_framework.base.errors import UnsupportedError, listed
from ppe_framework.base.types import Array
from ppe_framework.results.display.markup import Printed, Tabular
from ppe_framework.results.display.text import (
    aligned,
    printable,
    rounded_alike,
    summary_row,
    table_row,
)
from ppe_framework.results.sets.marginals import KINDS, Joint, Marginals
from ppe_framework.results.sides import on_side, two_sided_level

OK = "ok"
# How many are listed one by one: more tell more, and make a longer text.
SHOWN_SETS, EXPORTED_SETS, SHOWN_CAUSES, NAMED_SETS = 30, 2000, 12, 5
QUARTILES = (0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sets(Tabular):
    """The same parameters, estimated for each set. A set that failed has NaN, and a cause.

    Attributes:
        best, mean, std: by name, an array with a value for each set.
        labels: each set's, in order, or None where the sets are the leading axes of an array.
        marginals: what intervals come from. A later one overrides an earlier. Their rows count
            the sets in C order, and their columns are `names`.
        codes: for each set, its place in `causes`. None if all are sound.
        causes: every `status` that occurs. The first is "ok".
        limits: a set's index, a name and `(low, high)`, where the data give only one of the two.
        dims, coords: for `to_xarray`, the names of the axes and the values along them.
    """

    best: Mapping[str, Array]
    mean: Mapping[str, Array]
    std: Mapping[str, Array]
    marginals: tuple[Marginals, ...]
    labels: Array | None = None
    codes: Array | None = None
    causes: tuple[str, ...] = (OK,)
    dims: tuple[str, ...] = ()
    coords: Mapping[str, Array] | None = None
    limits: tuple[tuple[int, str, tuple[float, float]], ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.best)

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.best.values())).shape

    @property
    def ok(self) -> Array:
        """Whether each set has a sound answer."""
        return self._codes == 0

    @property
    def status(self) -> Array:
        """For each set "ok", or in a few words why it has no answer."""
        return np.array(self.causes, dtype=object)[self._codes]

    def interval(self, level: float = 0.95, side: str = "both") -> dict[str, tuple[Array, Array]]:
        """By name, the low and the high ends of each set's interval, as in `Result.interval`."""
        both = two_sided_level(level, side)
        low, high = self._quantile((1 - both) / 2), self._quantile((1 + both) / 2)
        return {name: on_side((low[name], high[name]), level, side) for name in self.names}

    @property
    def median(self) -> dict[str, Array]:
        return self._quantile(0.5)

    @property
    def table(self) -> Any:
        """`to_frame` with 95% intervals."""
        return self.to_frame()

    def to_frame(self, level: float = 0.95, side: str = "both") -> Any:
        """A data frame with a row for each set.

        A parameter k has the columns k, which is `best`, k_mean, k_std, and k_low and k_high, which
        end its `interval`. Where the data give k only a one-sided limit, those two are that limit
        and an infinity, and the column `limit` says so in words.
        """
        import pandas as pd

        axes = self._axes()
        if len(axes) > 1:
            index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
        else:
            [(name, values)] = axes.items()
            index = pd.Index(values, name=name, tupleize_cols=False)
        return pd.DataFrame({k: v.ravel() for k, v in self._columns(level, side).items()}, index)

    def to_xarray(self) -> Any:
        """An `xarray.Dataset` with the columns of `table`, each in the shape of the sets."""
        try:
            import xarray
        except ImportError as error:
            raise UnsupportedError("to_xarray needs xarray: pip install xarray") from error
        columns = self._columns(0.95, "both")
        axes = {name + "_label" * (name in columns): one for name, one in self._axes().items()}
        return xarray.Dataset({k: (tuple(axes), v) for k, v in columns.items()}, axes)

    def stored(self) -> dict[str, Any]:
        """Plain values and arrays, which `restored` takes."""
        kinds = {kind: name for name, kind in KINDS.items()}
        marginals = [
            {"kind": kinds[type(one)]}
            | {k: v for k, v in vars(one).items() if k not in vars(Joint())}
            for one in self.marginals
        ]
        kept = [one.name for one in fields(self) if one.metadata.get("stored", True)]
        return {name: getattr(self, name) for name in kept} | {"marginals": marginals}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        parts = [dict(one) for one in stored["marginals"]]
        marginals = tuple(KINDS[one.pop("kind")](**one) for one in parts)
        return cls(**{**stored, "marginals": marginals})

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return "\n".join([*aligned(self._rows()), *self.remarks()])

    def _repr_html_(self) -> str:
        from ppe_framework.results.display.page import render

        header, *rows = self._rows() or [[]]
        return render("table.html", header=header, rows=rows, remarks=self.remarks())

    def printed(self) -> Printed:
        return Printed.labelled(self._rows(EXPORTED_SETS) or [[""]])

    def _rows(self, most: int = SHOWN_SETS) -> list[list[str]]:
        """With their heading: one for each of up to `most` sets, and else for each parameter."""
        ok = self.ok
        if ok.size <= most:
            rows = self._by_set(map(self._cells, self.names))
        elif ok.any():
            rows = [["", "least", "median", "greatest", "median std"]]
            for name in self.names:
                std = float(np.median(self.std[name][ok]))
                least, low, middle, high, top = np.quantile(self.best[name][ok], QUARTILES)
                fine = min(std, high - low) or std  # a long tail must not round the values away
                texts = rounded_alike((middle, fine), (least, fine), (top, fine), (std, std))
                rows.append([self._heading(name), texts[1], texts[0], *texts[2:]])
        else:
            return []
        return [list(map(printable, row)) for row in rows]

    def _cells(self, name: str) -> list[str]:
        numbers = self.best[name], self.std[name], *self.interval()[name], self.median[name]
        cells = [_cell(*one) for one in zip(*map(np.ravel, numbers), strict=True)]
        for index, ends in self._limits_of(name):
            cells[index] = _limit(*ends)
        return cells

    def _limits_of(self, name: str) -> Iterator[tuple[int, tuple[float, float]]]:
        return ((index, ends) for index, own, ends in self.limits if own == name)

    def printed_intervals(self, level: float, side: str) -> Printed:
        """As `printed`, with each set's `interval` in place of its value and uncertainty."""
        columns = []
        for name, ends in self.interval(level, side).items():
            each = zip(*map(np.ravel, (self.mean[name], self.std[name], *ends)), strict=True)
            cells = (summary_row("", *numbers)[3] for numbers in each)
            columns.append([cell * ("nan" not in cell) for cell in cells])
        return Printed.labelled(self._by_set(columns))

    def _by_set(self, columns: Iterable[list[str]]) -> list[list[str]]:
        """A header and a labelled row for each set, from a column for each parameter."""
        axes = self._axes()
        header = [", ".join(axes), *map(self._heading, self.names)]
        labels = (printable(", ".join(map(str, one))) for one in product(*axes.values()))
        return [header, *map(list, zip(labels, *columns, strict=True))]

    def _heading(self, name: str) -> str:
        return name

    def remarks(self) -> list[str]:
        is_shown = self.ok.size <= SHOWN_SETS
        has_medians = is_shown and any("[" in cell for n in self.names for cell in self._cells(n))
        remarks = ["A value before brackets is a median, with its 95% interval."] * has_medians
        return remarks + self._tally(self._codes, self.causes, "failed")

    def _tally(self, codes: Array, texts: tuple[str, ...], verb: str) -> list[str]:
        """A line for each common one of `texts` but the first, naming its sets if they are few."""
        counts, lines = np.bincount(codes.ravel()), []
        common = [code for code in np.argsort(-counts, kind="stable") if code and counts[code]]
        for code in common[:SHOWN_CAUSES]:
            lines.append(printable(f"{self._named(codes == code)} {verb}: {texts[code]}"))
        return lines

    def _named(self, some: Array) -> str:
        if (count := int(some.sum())) > NAMED_SETS:
            return f"{count:,} sets"
        if self.labels is not None:
            return listed(self.labels[some])
        places = (tuple(at) if len(at) > 1 else at[0] for at in np.argwhere(some).tolist())
        return f"Set{'s' * (count > 1)} {listed(places)}"

    @property
    def _codes(self) -> Array:
        return np.zeros(self.shape, dtype=int) if self.codes is None else self.codes

    def _quantile(self, tail: float) -> dict[str, Array]:
        ends = np.full((len(self.names), self._codes.size), np.nan)
        for part in self.marginals:
            ends[:, slice(None) if part.rows is None else part.rows] = part.quantile(tail).T
        ends[:, ~self.ok.ravel()] = np.nan
        return dict(zip(self.names, ends.reshape(-1, *self.shape), strict=True))

    def _axes(self) -> dict[str, Array]:
        if self.labels is not None:
            return {self.dims[0] if self.dims else "label": self.labels}
        plain = ["set"] if len(self.shape) == 1 else [f"dim_{i}" for i in range(len(self.shape))]
        sizes = zip(self.dims or plain, self.shape, strict=True)
        return {dim: (self.coords or {}).get(dim, np.arange(size)) for dim, size in sizes}

    def _columns(self, level: float, side: str) -> dict[str, Array]:
        columns = {}
        for name, (best, *others) in self._summaries(level, side).items():
            parts = dict(zip(("mean", "std", "low", "high"), others, strict=True))
            for index, ends in self._limits_of(name):
                parts["low"].flat[index], parts["high"].flat[index] = ends
            columns[name] = best
            columns |= {self._unused(f"{name}_{part}"): value for part, value in parts.items()}
        columns |= {self._unused("ok"): self.ok, self._unused("status"): self.status}
        if self.limits:
            words = columns[self._unused("limit")] = np.full(self.shape, "", object)
            for index, name, ends in self.limits:
                words.flat[index] += f"{', ' * bool(words.flat[index])}{name} {_limit(*ends)}"
        return columns

    def _summaries(self, level: float, side: str) -> dict[str, Any]:
        """For each name: the best value, the mean, the std, and the ends of the interval."""
        ends = self.interval(level, side)
        return {n: (self.best[n], self.mean[n], self.std[n], *ends[n]) for n in self.names}

    def _unused(self, column: str) -> str:
        """A parameter keeps its own name, even one such as k_low."""
        return self._unused(column + "_") if column in self.best else column


def _cell(best: Any, std: Any, low: Any, high: Any, median: Any) -> str:
    """`best` +- `std`, or the median and the 95% interval where that would mislead."""
    if np.isnan(best):
        return ""
    _, centre, _, interval, _, note = table_row("", best, std, low, high, median)
    if (note or std == np.inf) and not std < abs(best) / 2:
        return f"{centre} {interval}"
    return " +- ".join(rounded_alike((best, std), (std, std)))


def _limit(low: float, high: float) -> str:
    return f"> {low:.3g}" if np.isinf(high) else f"< {high:.3g}"
