"""A sample, events or a log likelihood whose data are columns of a table."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError, listed
from ppe_framework.base.types import Array
from ppe_framework.config.calls import read_family, read_model
from ppe_framework.config.recipe import Recipe, rows_where
from ppe_framework.config.selection import Selection, Usage
from ppe_framework.models.formulas import Formula
from ppe_framework.problem.families import Family, named_family
from ppe_framework.problem.log_likelihoods import LogLikelihood
from ppe_framework.problem.statement import OF_PARAMETERS, Problem
from ppe_framework.tables import Table

# What each kind takes, besides the settings of its parameters.
KINDS = {
    "distribution": ("upper", "censored", "within"),
    "events": ("within",),
    "log-likelihood": (),
}
OPEN = ("", "inf", "infinity", "∞")  # cells that mean no limit


@dataclass(frozen=True, kw_only=True)
class LikelihoodRecipe(Recipe):
    """`x` is the column of the values. Each end of `within` is a number, a column or None."""

    kind: str
    upper: str | int | None = None
    censored: str | None = None
    within: tuple[Any, Any] | None = None

    def select(self, table: Table) -> Selection:
        others = ("y", "noise", "x_noise", "by", "local", "random", *KINDS["distribution"])
        for name in (n for n in others if getattr(self, n) and n not in KINDS[self.kind]):
            raise InputError(f"A problem from {self.kind} takes no {name}. Its values are x.")
        used, limits = self._columns(table), self._limit_columns(table)
        whole = [one for role, one in used.items() if role != "values" or self.upper is None]
        lines = table.numbers(whole, self.drop_missing).lines if whole else table.lines
        dropped, notes = len(table) - len(lines), [f"left out {part}" for part in table.left_out]
        default = "x" if "x" in table.names else table.names[0]
        named = {"x": used.get("values") or used.get("x") or default}
        if self.where is not None:
            lines = lines[rows_where(self.where, table, named, lines)]
            notes.append(f"fitted those where {self.where}")
        values = {role: _numbers(table, one, lines, role) for role, one in (used | limits).items()}
        if self.censored is not None:
            is_censored = rows_where(self.censored, table, named, lines)
            values["upper"] = np.where(is_censored, np.inf, values.get("upper", values["values"]))
            notes.append(f"{is_censored.sum():,} are censored, where {self.censored}")
        return Selection(
            model=self._with_data(table, values),
            usage=Usage(table.source, used | limits, len(used), len(lines), dropped, notes),
            values=values | {"line": lines.astype(float)},
            inputs=(),
            outputs=("line",),
            captions={"line": table.caption(named["x"])},
            lines=lines,
        )

    def problem(self, selection: Selection) -> Problem:
        model, data, (title, unit) = selection.model, selection.values, selection.captions["line"]
        keywords = {key: getattr(self, key, None) or None for key in OF_PARAMETERS}
        if self.kind == "log-likelihood":
            return Problem.from_log_likelihood(model.function, **keywords | {"default_prior": None})
        keywords |= {"titles": {"x": title}, "units": ({"x": unit} if unit else {}) | self.units}
        within = self.within and [data.get(f"within[{i}]", self.within[i]) for i in (0, 1)]
        with selection.blamed():
            if self.kind == "events":
                return Problem.from_events(model, data["values"], within, **keywords)
            values, upper = data["values"], data.get("upper")
            return Problem.from_distribution(model.function, values, upper, within, **keywords)

    def _columns(self, table: Table) -> dict[str, str]:
        """That of the values, and those that are arguments of the model."""
        free = {*self._arguments} - self.named
        used = {name: name for name in table.names if name in free}
        if self.kind == "log-likelihood" and "x" not in free - used.keys():
            return used
        if isinstance(self.x, list) or (self.x is None and len(table.names) > 1):
            raise InputError(f"Say which one column is x, the values: {listed(table.names)}.")
        role = "x" if self.kind == "log-likelihood" else "values"
        return {role: table.find(self.x or 1)} | used

    def _limit_columns(self, table: Table) -> dict[str, str]:
        ends = enumerate(self.within or ())
        used = {f"within[{i}]": table.find(end) for i, end in ends if isinstance(end, str)}
        return used | ({} if self.upper is None else {"upper": table.find(self.upper)})

    @property
    def _arguments(self) -> list[str]:
        is_function = self.kind != "events" and not hasattr(self.model, "freeze")
        return [*inspect.signature(self.model).parameters] if is_function else []

    def _with_data(self, table: Table, values: dict[str, Array]) -> Any:
        if self.kind == "events":
            return self._model(table)[0]
        function: Any = self.model
        if data := {name: values[name] for name in self._arguments if name in values}:
            function = partial(function, **data)
            function.__name__ = self.model.__name__
        return Family(function) if self.kind == "distribution" else LogLikelihood(function)


def read_kind(kind: str | None) -> Callable[[str], Any]:
    """What reads the text of a model of this kind. Without a kind, the model is a curve."""
    if not kind:
        return read_model
    readers = {"distribution": _distribution, "events": read_model, "log-likelihood": _terms}
    if kind not in readers:
        raise InputError(f"A problem can be from {listed(readers)}, but not from {kind!r}.")
    return readers[kind]


def _distribution(text: str) -> Any:
    """A family's name, or a call such as "lognorm(sigma, scale=exp(mu))"."""
    if "(" not in text:
        return named_family(text.strip().rpartition(".")[2])
    call = read_family(text)
    has_mu = any("mu" in one.data for one in call.formulas.values())
    names = ["mu"] * has_mu + call.parameters
    return _function(lambda values: call(**{"mu": 0} | values), names, call.name)


def _terms(text: str) -> Any:
    formula = Formula(text)
    names = [*formula.data, *formula.parameters]
    return _function(
        lambda values: formula.predict(values if formula.data else 0, values), names, text
    )


def _function(call: Callable[..., Any], names: Collection[str], name: str) -> Any:
    def function(**values: Any) -> Any:
        return call(values)

    kind = inspect.Parameter.KEYWORD_ONLY
    arguments = [inspect.Parameter(one, kind) for one in dict.fromkeys(names)]
    function.__signature__ = inspect.Signature(arguments)  # type: ignore[attr-defined]
    function.__name__ = name
    return function


def _numbers(table: Table, column: str, lines: Array, role: str) -> Array:
    """A column's, in these `lines`. An empty cell is no limit."""
    values = np.full(len(lines), np.inf if role in ("upper", "within[1]") else -np.inf)
    numbers = table.numbers([column], drop_missing=True)
    is_finite = np.isin(lines, numbers.lines)
    values[is_finite] = numbers.values[column][np.isin(numbers.lines, lines)]
    if is_finite.all():
        return values
    cells = table.labels(column)[np.isin(table.lines, lines[~is_finite])]
    for line, cell in zip(lines[~is_finite], cells, strict=True):
        if cell.lower().lstrip("+-") not in OPEN:
            place = f"{table.source}, line {line}, column {column!r}"
            raise InputError(f"{place}: {cell!r} must be a number, or empty for no limit.")
    return values
