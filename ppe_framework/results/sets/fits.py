"""`Fits`: what `estimate_many` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.files import PathLike
from ppe_framework.base.types import Array
from ppe_framework.data.labels import position_of
from ppe_framework.problem.captions import Caption
from ppe_framework.problem.statement import Problem
from ppe_framework.results.display.markup import Tabular
from ppe_framework.results.result import Result
from ppe_framework.results.sets.sets import Sets

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ppe_framework.results.sets.derived import SetData

MOST_DRAWN = 96  # sets in a report's figures: more make a page that is slow to write


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fits(Sets):
    """A separate estimate for each of many data sets.

    Attributes:
        method, seed, options: what was asked for.
        units: each parameter's, or "".
        doubt_codes, doubt_texts: for each set, the place of its `doubts` among those that occur.
        saved_derived: in a loaded result, the `table`'s numbers for what the model derives.
    """

    method: str
    seed: int
    options: Mapping[str, Any]
    units: Mapping[str, str]
    doubt_codes: Array
    doubt_texts: tuple[str, ...]
    saved_derived: Mapping[str, Array] = field(default_factory=dict)
    members: SetData | None = field(default=None, metadata={"stored": False})

    @property
    def doubts(self) -> Array:
        """For each set with an answer, the names of the checks that it failed, or ""."""
        return np.array(self.doubt_texts, dtype=object)[self.doubt_codes]

    def __getitem__(self, key: Any) -> Result:
        """One set's full result, from `estimate`: by its position, or by a label such as a word."""
        return self._members.result(self.index(key))

    def __iter__(self) -> Iterator[Result]:
        raise TypeError(
            "Each fits[i] is a whole new fit. Go through fits.table or fits.labels, or through "
            "range(len(fits)) if you do want them all."
        )

    def at(self, label: Any) -> Result:
        """As `fits[i]`, for a label of any kind."""
        return self[
            position_of(label, np.arange(len(self)) if self.labels is None else self.labels, "set")
        ]

    def problem(self, key: Any) -> Problem:
        """That of one set, to try another method on."""
        return self._members.problem(self.index(key))

    def index(self, key: Any) -> int:
        """A set's place in C order."""
        places = key if isinstance(key, tuple) else (key,)
        is_position = all(isinstance(place, int | np.integer) for place in places)
        if self.labels is not None and not (is_position and len(places) == 1):
            return position_of(key, self.labels, "set")
        if not is_position or len(places) != len(self.shape):
            raise IndexError(
                f"The sets have the shape {self.shape}. Give a whole number for each axis."
            )
        inside = [range(size)[place] for place, size in zip(places, self.shape, strict=True)]
        return int(np.ravel_multi_index(inside, self.shape))

    def derive(
        self, g: Any = None, level: float = 0.95, *, side: str = "both", units: Any = None
    ) -> Any:
        """As `Result.derive`, with `mean`, `median`, `std`, `low` and `high` for every set."""
        from ppe_framework.results.propagation.derived import one_or_each
        from ppe_framework.results.sets.derived import EachSet, scope_of

        if not self.ok.any():
            raise UnsupportedError("No set has an answer, so nothing can be derived.")
        g = scope_of(self, self._members).derived if g is None else g
        return one_or_each(
            g, units, lambda one: EachSet(self, self._members, one).prediction(level, side)
        )

    def plot(self, parameters: Sequence[str] | None = None) -> Figure:
        """Each parameter over the sets: as maps of it and its uncertainty, if they are an image."""
        from ppe_framework.results.sets.plots import overview

        return overview(self, parameters, self.units)

    def plot_fits(
        self,
        sets: Sequence[Any] | None = None,
        xscale: str | None = None,
        yscale: str | None = None,
        *,
        shared: bool = True,
    ) -> Figure:
        """A grid with the data and the best curve of some `sets`: by default, up to 24 of them.

        The scales are those of `Result.plot_fit`. Unless `shared`, each panel has its own limits.
        """
        from ppe_framework.results.sets.plots import grid

        chosen = None if sets is None else [*map(self.index, sets)]
        return grid(self, self._members.problem, chosen, xscale, yscale, shared)

    def report(
        self,
        path: PathLike,
        tables: Mapping[str, Tabular] | None = None,
        *,
        title: str = "Parameter estimates",
        source: str = "",
    ) -> None:
        """Write one HTML file with every set's estimates, any further `tables`, and the plots."""
        from ppe_framework.results.display.page import render, write_page

        own = f"Fitted parameters, by {self.method} with seed {self.seed}"
        named: dict[str, Tabular] = {own: self, **(tables or {})}
        sections = {heading: (one.printed().rows, one.remarks()) for heading, one in named.items()}
        head = {"title": title, "source": source}
        write_page(path, render("sets.html", **head, sections=sections, figures=self._figures()))

    def save(self, path: PathLike) -> None:
        """Write the answers, without the data, to a NetCDF file that `ppe.load` opens."""
        from ppe_framework.results.files.netcdf import save_sets

        save_sets(self.stored() | {"saved_derived": self._derived}, path)

    def _figures(self) -> Iterator[tuple[Figure, str]]:
        """Those of the report, each with a description."""
        from ppe_framework.results.sets.plots import USUAL_FITS

        yield self.plot(), "Each parameter over the sets"
        if self.members and len(self.shape) == 1 and len(self) <= MOST_DRAWN:
            for first in range(0, len(self), USUAL_FITS):
                yield self.plot_fits(range(len(self))[first : first + USUAL_FITS]), "Data and fits"
        elif self.members:
            yield self.plot_fits(), "Data and fits of some of the sets"

    def _heading(self, name: str) -> str:
        return str(Caption(name, self.units.get(name, "")))

    def remarks(self) -> list[str]:
        count = f"{self.ok.sum():,} of {self.ok.size:,} sets have an answer from {self.method!r}."
        doubts = self._tally(self.doubt_codes, self.doubt_texts, "did not pass a check")
        return [count, *super().remarks(), *doubts]

    @property
    def _members(self) -> SetData:
        if self.members is None:
            raise UnsupportedError(
                "A saved file holds the answers, but not the data. To derive, or for one set's "
                "full result, fit the data again."
            )
        return self.members

    @cached_property
    def _derived(self) -> Mapping[str, Array]:
        return self.saved_derived or self._derived_at(0.95, "both")

    def _derived_at(self, level: float, side: str) -> Mapping[str, Array]:
        """`_summaries` of what the model derives."""
        if not (self.members and self.ok.any()):
            return {}
        from ppe_framework.results.sets.derived import derived_by_model

        return derived_by_model(self, self.members, level, side)

    def _summaries(self, level: float, side: str) -> dict[str, Any]:
        is_usual = (level, side) == (0.95, "both")
        derived = self._derived if is_usual else self._derived_at(level, side)
        return super()._summaries(level, side) | dict(derived)

    def _columns(self, level: float, side: str) -> dict[str, Array]:
        return super()._columns(level, side) | {self._unused("doubts"): self.doubts}
