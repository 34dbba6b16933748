"""`--derive` and `--invert` for data sets that are fitted separately, each in full."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppe_framework.base.errors import CheckWarning, Error, InputError
from ppe_framework.base.progress import progress
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.cli.arguments import Wanted
from ppe_framework.cli.terminal import as_options
from ppe_framework.estimation.executors import run_tasks
from ppe_framework.results.marginals import TAILS, Tabulated
from ppe_framework.results.prediction import HIGH, LOW, MEAN, STD
from ppe_framework.results.sets import Sets

ALIKE = 5  # sets that fail in the same words, with none answered, before the fault is the request's


@dataclass(frozen=True)
class Request:
    """What a worker is sent."""

    members: Any
    wanted: Wanted

    @property
    def problem(self) -> Any:
        return self.members.plan.problem

    @property
    def plugins(self) -> Any:
        return self.members.plan.plugins


class Found(NamedTuple):
    """For one set: by name each value's `numbers`, as a `Prediction` has them, and its unit."""

    numbers: dict[str, Array]
    units: dict[str, str]
    errors: list[str]
    notes: list[str]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Derived(Sets):
    """`notes` says for each set why it lacks a value, or why one is in doubt. Only the 95%
    intervals are known.
    """

    units: dict[str, str]
    notes: Array

    @property
    def table(self) -> pd.DataFrame:
        own = super().table.drop(columns=[self._unused("ok"), self._unused("status")])
        return own.assign(**{self._unused("notes"): self.notes})

    def _heading(self, name: str) -> str:
        return f"{name} ({unit})" if (unit := self.units[name]) else name

    def _remarks(self) -> list[str]:
        codes, texts = pd.factorize(np.append("", self.notes))
        return self._tally(codes[1:], tuple(texts), "has a note")


def derive_each(fits: Any, wanted: Wanted, executor: Any) -> Derived:
    found: dict[int, Found] = {}
    sets = np.flatnonzero(fits.ok).tolist()
    with progress(f"Deriving for {len(sets):,} sets") as report:
        for done in run_tasks(_derive, Request(fits.members, wanted), sets, executor, True):
            found.update(done)
            report(len(found) / len(sets))
            if len(found) - len(done) < min(ALIKE, len(sets)) <= len(found):
                for error in set.intersection(*(set(one.errors) for one in found.values())):
                    raise InputError(error)
    fullest = sorted(found.values(), key=lambda one: -len(one.units))
    units = {name: unit for one in fullest for name, unit in one.units.items()}
    if not units:
        raise InputError(" ".join(fullest[0].errors + fullest[0].notes))
    numbers = np.full((HIGH + 1, len(fits), len(units)), np.nan)
    notes = np.full(len(fits), "", object)
    for index, one in found.items():
        notes[index] = as_options(" ".join(one.errors + one.notes))
        for column, name in enumerate(units):
            numbers[:, index, column] = one.numbers.get(name, np.nan)
    quantiles = np.full((len(TAILS), *numbers.shape[1:]), np.nan)
    quantiles[np.isclose(TAILS[:, None], [0.025, 0.5, 0.975]).any(axis=1)] = numbers[LOW:]
    mean, std = (dict(zip(units, numbers[row].T, strict=True)) for row in (MEAN, STD))
    return Derived(
        best=mean,
        mean=mean,
        std=std,
        marginals=(Tabulated(quantiles),),
        labels=fits.labels,
        dims=fits.dims,
        units=units,
        notes=notes,
    )


def _derive(request: Request, index: int) -> Found:
    """A quantity that fails leaves the others."""
    found = Found({}, {}, [], [])
    try:
        result = request.members.result(index)
    except Error as error:
        return found._replace(notes=[str(error)])
    for one in request.wanted.separately():
        try:
            with silenced(category=CheckWarning):
                [(name, prediction)] = (derived := one.of(result)).items()
        except Error as error:
            found.errors.append(str(error))
            continue
        labels = derived.names if len(derived.names) > 1 else [name]
        found.numbers.update(zip(labels, prediction.numbers.T, strict=True))
        found.units.update(dict.fromkeys(labels, prediction.unit))
        found.notes.extend(derived.notes)
    return found
