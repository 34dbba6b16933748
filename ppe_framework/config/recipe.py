"""A problem whose data are columns of a table."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError
from ppe_framework.config.calls import Choice, Column
from ppe_framework.config.columns import (
    assign,
    default_predictor,
    default_response,
    refuse_doubtful_index,
)
from ppe_framework.config.families import Family
from ppe_framework.models.formulas import Formula
from ppe_framework.problem.statement import Problem
from ppe_framework.tables import Numbers, Table

Columns = str | int | list[str | int] | None


@dataclass(frozen=True)
class Usage:
    """What was taken from a table. `columns` gives the column of each name, the `inputs` first."""

    source: str
    columns: dict[str, str]
    inputs: int
    rows: int
    dropped: int
    notes: list[str]  # on what else was left out or converted

    def __str__(self) -> str:
        roles = ", ".join(f"{role} = {column!r}" for role, column in self.columns.items())
        dropped = f" ({self.dropped:,} left out for missing values)" if self.dropped else ""
        used = f"{self.source}: {self.rows:,} row{'s' * (self.rows != 1)}{dropped}; {roles}"
        return "; ".join([used, *self.notes])


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`Problem`'s arguments, with columns in place of arrays. Several columns make a matrix."""

    model: Any
    x: Columns = None
    y: Columns = None
    noise: Choice | None = None
    x_noise: Choice | None = None
    start: dict[str, Any] = field(default_factory=dict)
    bounds: dict[str, Any] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)
    prior: Any = field(default_factory=dict)
    default_prior: str = "jeffreys"
    drop_missing: bool = False

    def build(self, table: Table) -> tuple[Problem, Usage]:
        noises = {"": self.noise, "x_": self.x_noise}
        spread = {
            prefix + key: table.find(value.name)
            for prefix, choice in noises.items()
            for key, value in (choice.columns if choice else {}).items()
        }
        taken = [column for role, column in spread.items() if role != "times"]  # those may be x
        inputs, outputs = self._choose(table, taken)
        if self.x is None and any(role.lower() != name.lower() for role, name in inputs.items()):
            refuse_doubtful_index(table)
        if shared := set(outputs.values()) & set(spread.values()):
            raise InputError(f"The column {shared.pop()!r} can't be both y and its noise.")
        columns = inputs | outputs | spread
        numbers = table.numbers(columns.values(), self.drop_missing)
        data = {role: numbers.values[column] for role, column in columns.items()}
        model, x = self.model, _stack([data[role] for role in inputs] or [numbers.lines])
        if isinstance(model, Formula):
            model = model.with_columns(inputs)
            # By name, so that plots have it; but errors in x need the plain array, as a noise may.
            is_plain = self.x_noise is not None or _may_read_x(self.noise)
            named = len(inputs) > 1 or (set(inputs) - {"x"} and not is_plain)
            x = {name: data[name] for name in inputs} if named else x
        try:
            noise, x_noise = (_noise(choice, table, numbers) for choice in noises.values())
            problem = Problem(
                model,
                x,
                _stack([data[role] for role in outputs]),
                noise=noise,
                x_noise=x_noise,
                prior=self.prior or None,
                default_prior=self.default_prior,
                start=self.start,
                bounds=self.bounds,
                fixed=self.fixed,
            )
        except InputError as error:
            raise InputError(_with_line(str(error), table.source, numbers, columns)) from error
        notes = [f"left out {part}" for part in table.left_out]
        notes += [f"{name!r} is in seconds" for name in numbers.values if table.is_duration(name)]
        rows = len(numbers.lines)
        return problem, Usage(table.source, columns, len(inputs), rows, numbers.dropped, notes)

    def _choose(self, table: Table, taken: list[str]) -> tuple[dict[str, str], dict[str, str]]:
        """The columns of the model's inputs and outputs, by role."""
        if isinstance(self.model, Formula):
            if isinstance(self.x, list) or isinstance(self.y, list):
                raise InputError("With a formula, x and y are one column each. Name others in it.")
            priors = self.prior if isinstance(self.prior, dict) else {}
            named = {*self.start, *self.bounds, *self.fixed, *priors}
            inputs, response = assign(table, self.model, self.x, self.y, taken, named)
            unknown = [name for name in self.model.parameters if name not in named]
            if not inputs and unknown and len(self.model.text.strip()) > 1:
                raise InputError(
                    f"The formula uses no column, so {', '.join(unknown)} would be constant. Write "
                    "x or a column's name, or a model from ppe list. For a constant, give a start."
                )
            if self.x is not None and table.find(self.x) not in inputs.values():
                raise InputError(
                    f"The formula does not use the column of x, {table.find(self.x)!r}. Write x "
                    f"for it. Its parameters would be: {', '.join(self.model.parameters)}."
                )
            return inputs, {"y" if "y" not in inputs else "response": response}
        outputs = {} if self.y is None else _roles(table, "y", self.y)
        if self.x is None:
            inputs = {"x": default_predictor(table, outputs.get("y"))}
        else:
            inputs = _roles(table, "x", self.x)
        if shared := set(inputs.values()) & set(outputs.values()):
            raise InputError(f"The column {shared.pop()!r} can't be both x and y.")
        return inputs, outputs or {"y": default_response(table, inputs.values(), taken)}


def _roles(table: Table, role: str, given: str | int | list[str | int]) -> dict[str, str]:
    if isinstance(given, list):
        return {f"{role}[:, {i}]": table.find(column) for i, column in enumerate(given)}
    return {role: table.find(given)}


def _stack(columns: list[Any]) -> Any:
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _may_read_x(choice: Any) -> bool:
    """Only a third party's noise does."""
    if not isinstance(choice, Choice):
        return False
    provider = registry.installed().find("noise", choice.name).provider
    return provider != "ppe-framework" or _may_read_x(choice.options.get("noise"))


def _noise(choice: Choice | None, table: Table, numbers: Numbers) -> Any:
    if choice is None:
        return None
    options = dict(choice.options)
    for key, value in choice.options.items():
        if isinstance(value, Column):
            options[key] = numbers.values[table.find(value.name)]
        elif isinstance(value, Choice):
            options[key] = _noise(value, table, numbers)
        elif isinstance(value, Family) and isinstance(start := options.get("start", {}), dict):
            options["start"] = dict.fromkeys(value.parameters, 1.0) | start
    return registry.create("noise", choice.name, **options)


def _with_line(message: str, source: str, numbers: Numbers, columns: dict[str, str]) -> str:
    """Put the file's line where a message about a value has an index, as in "sigma[3] is 0"."""
    if match := re.match(r"(\w+)\[(\d+)\] is ([^,]+),", message):
        role, row, value = match[1], int(match[2]), match[3]
        for column in filter(None, map(columns.get, (role, f"x_{role}"))):
            if f"{numbers.values[column][row]:g}" == value:
                place = f"{source}, line {numbers.lines[row]}, column {column!r}"
                return f"{place}: {role} is {value},{message[match.end() :]}"
    return re.sub(r"\by\[(\d+)\]", lambda m: f"{source}, line {numbers.lines[int(m[1])]}", message)
