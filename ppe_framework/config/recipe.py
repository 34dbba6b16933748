"""A problem whose data are columns of a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ppe_framework.base import registry
from ppe_framework.base.errors import InputError
from ppe_framework.config.calls import Column, PluginCall, WithColumns
from ppe_framework.config.columns import Columns, Roles, experiment_labels, states_to_observe
from ppe_framework.config.priors import NoiseFunction
from ppe_framework.config.selection import Selection, Usage
from ppe_framework.models.formulas import Formula
from ppe_framework.problem.statement import Problem
from ppe_framework.tables import Numbers, Table
from ppe_framework.tables.names import key
from ppe_framework.tables.table import starts_again

WHERE = "where="  # the role of the rows' choice, which is no name in a formula


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`Problem`'s arguments, with columns in place of arrays. Several columns make a matrix."""

    model: Any
    x: Columns = None
    y: Columns = None
    noise: PluginCall | None = None
    x_noise: PluginCall | None = None
    start: dict[str, Any] = field(default_factory=dict)
    bounds: dict[str, Any] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)
    tied: dict[str, str] = field(default_factory=dict)
    where: str | None = None
    prior: Any = field(default_factory=dict)
    default_prior: str = "jeffreys"
    units: dict[str, str] = field(default_factory=dict)
    by: str | int | None = None
    local: list[str] = field(default_factory=list)
    random: dict[Any, str] = field(default_factory=dict)
    drop_missing: bool = False

    @property
    def ties_sets(self) -> bool:
        """Whether the data sets make one problem. Otherwise each is fitted by itself."""
        return bool(self.local or self.random)

    @property
    def named(self) -> set[str]:
        """The names that have a setting, and so are parameters even if a column is called so."""
        priors = self.prior if isinstance(self.prior, dict) else {}
        return {*self.start, *self.bounds, *self.fixed, *self.tied, *priors, *self.local}

    def problem(self, selection: Selection) -> Problem:
        if self.ties_sets == (selection.labels is None):
            raise InputError(
                "local and random need by, the column that labels the data sets."
                if self.ties_sets
                else "Say which parameters differ between the data sets, with local or random."
            )
        for fault in selection.faults.values():
            raise InputError(fault)
        kinds: dict[str, Any] = {"local": self.local, "random": self.random}
        with selection.blamed():
            return Problem(**self.arguments(selection), **(kinds if self.ties_sets else {}))

    def select(self, table: Table) -> Selection:
        noises = {"": self.noise, "x_": self.x_noise}
        spread = {
            prefix + option: table.find(value.name)
            for prefix, choice in noises.items()
            for option, value in (choice.columns if choice else {}).items()
        }
        by = None if self.by is None else table.find(self.by)
        model, options = self._model(table)
        # The noise's times may be x.
        taken = [column for role, column in spread.items() if not role.endswith("times")]
        roles = Roles(table, taken, options.values(), by)
        inputs, outputs = roles.assign(model, self.x, self.y, self.named)
        if shared := set(outputs.values()) & set(spread.values()):
            raise InputError(f"The column {shared.pop()!r} can't be both y and its noise.")
        used = inputs | outputs | spread
        worded = [role for role in experiment_labels(model) if not table.holds_numbers(used[role])]
        numeric = [column for role, column in used.items() if role not in worded]
        if self.drop_missing and len(outputs) > 1:
            numbers = _with_gaps(table, numeric, [*outputs.values()])
        else:
            times = inputs.get("x", "") if getattr(model, "takes_infinite_x", False) else ""
            numbers = table.numbers(numeric, self.drop_missing or by is not None, times)
        rows = np.searchsorted(table.lines, numbers.lines)
        values = {role: numbers.values[one] for role, one in used.items() if role not in worded}
        values |= {role: self._labels(table, used[role])[rows] for role in worded}
        if self.where is not None:
            values[WHERE] = rows_where(self.where, table, inputs | outputs, numbers.lines)
        kept = np.ones(len(rows), dtype=bool)
        for role in worded:
            kept &= values[role] != ""
        notes = [f"left out {part}" for part in table.left_out]
        notes += [f"{name!r} is in seconds" for name in numbers.values if table.is_duration(name)]
        if gaps := sum(int(np.isnan(values[role]).sum()) for role in outputs):
            notes.append(f"left out {gaps:,} missing value{'s' * (gaps > 1)} of y")
        if self.where is not None:
            notes.append(f"fitted the {values[WHERE].sum():,} where {self.where}")
        labels, faults, order = None, {}, ()
        if by is not None:
            labels = self._labels(table, by)
            order = tuple(pd.unique(labels))
            if numbers.dropped and not self.drop_missing:
                faults = table.faults_by_label(numeric, labels)
            kept &= labels[rows] != ""
            labels = labels[rows][kept]
            if not (len(labels) or faults):
                raise InputError(f"{table.source}, column {by!r}: no row has a label.")
            notes += _alike(labels)
        elif len(inputs) == 1 and starts_again(values[next(iter(inputs))], numbers.lines):
            notes.append("x starts again below a gap, and those scans are fitted as replicates")
        columns, lines = used | options | ({} if by is None else {"by": by}), numbers.lines[kept]
        dropped = (len(table) - len(lines)) * self.drop_missing
        return Selection(
            model=model,
            usage=Usage(table.source, columns, len(inputs), len(lines), dropped, notes),
            values={role: column[kept] for role, column in values.items()},
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            captions={role: table.caption(one) for role, one in (inputs | outputs).items()},
            lines=lines,
            labels=labels,
            faults=faults,
            order=order,
            settings={"": table.settings},
        )

    def _labels(self, table: Table, column: str) -> Any:
        """An empty one is refused, since a label is often written only in its set's first row."""
        labels = table.labels(column)
        for line in table.lines[(labels == "") & (not self.drop_missing)][:1]:
            raise InputError(
                f"{table.source}, line {line}, column {column!r}: the label is empty. "
                "Give every row its label, or delete the rows that belong to no set."
            )
        return labels

    def _model(self, table: Table) -> tuple[Any, dict[str, str]]:
        """The model, and the columns that are its options. Any other bare word is text."""
        if not isinstance(self.model, WithColumns):
            return self.model, {}
        used = {}

        def meaning(word: str) -> Any:
            if key(word) not in map(key, table.names):
                return word
            if self.by is not None:
                raise InputError(
                    f"The model's option {word} is a column, which can't serve many sets."
                )
            column = used[word] = table.find(word)
            return table.numbers([column]).values[column]

        return self.model.model(meaning), used

    def arguments(self, selection: Selection) -> dict[str, Any]:
        """What `Problem` and `estimate_many` both take."""
        model, data = selection.model, selection.values
        inputs, outputs = selection.inputs, selection.outputs
        x = _stack([data[role] for role in inputs] or [selection.lines])
        y = _stack([data[role] for role in outputs])
        y = np.ma.masked_invalid(y) if np.isnan(y).any() else y
        keys = {
            roles[0]: name for name, roles in (("x", inputs), ("y", outputs)) if len(roles) == 1
        }
        is_named = hasattr(model, "observing") and len(inputs) > 1 and "x" in inputs
        if isinstance(model, Formula):
            model = model.with_columns(inputs)
            # By name, so that plots have it; but errors in x need the plain array, as a noise may.
            is_plain = self.x_noise is not None or _may_read_x(self.noise)
            is_named = len(inputs) > 1 or bool(set(inputs) - {"x"} and not is_plain)
        if is_named:
            x, keys = {name: data[name] for name in inputs}, keys | {n: n for n in inputs}
        if set(outputs) <= set(states_to_observe(model)):
            model = model.observing(outputs if len(outputs) > 1 else outputs[0])
            keys |= {name: name for name in outputs if len(outputs) > 1}
        units = {name: selection.captions[role][1] for role, name in keys.items()}
        return {
            "model": model,
            "x": x,
            "y": y,
            "noise": _noise(self.noise, data, ""),
            "x_noise": _noise(self.x_noise, data, "x_"),
            "prior": self.prior or None,
            "default_prior": self.default_prior,
            "start": self.start,
            "bounds": self.bounds,
            "fixed": self.fixed,
            "tied": self.tied,
            "where": data.get(WHERE),
            "titles": {name: selection.captions[role][0] for role, name in keys.items()},
            "units": {name: unit for name, unit in units.items() if unit} | self.units,
        } | ({} if selection.labels is None else {"by": selection.labels})


def populations(texts: Iterable[str]) -> dict[Any, str]:
    """`Problem`'s `random`, from "A", "A=lognormal", or "a,b" for two that are correlated."""
    found: dict[Any, str] = {}
    for text in texts:
        left, _, family = text.partition("=")
        names = tuple(name.strip() for name in left.split(","))
        found[names if len(names) > 1 else names[0]] = family.strip().lower() or "normal"
    return found


def rows_where(text: str, table: Table, roles: dict[str, str], lines: Any) -> Any:
    """Which of the table's `lines` meet the condition `text`. One with a gap in it does not."""
    condition = Formula(text, tuple(table.names))
    names = [*condition.data, *condition.parameters]
    used = [*roles.values()]
    usual = {
        name: one for name, one in (("x", used[0]), ("y", used[-1])) if name not in table.names
    }
    roles = usual | roles
    columns = {name: roles.get(name) or table.find(name) for name in names}
    numbers = table.numbers([*columns.values()], drop_missing=True)
    data = {name: numbers.values[column] for name, column in columns.items()}
    with np.errstate(all="ignore"):
        holds = condition.predict(data, data) if data else np.nan
    if not np.isin(holds, (0, 1)).all():
        raise InputError(f'where is {text!r}, but must be a condition on columns, such as "x > 2".')
    return np.isin(lines, numbers.lines[holds == 1])


def _with_gaps(table: Table, columns: list[str], outputs: list[str]) -> Numbers:
    """The rows that have any of the `outputs`, which are NaN where missing, and all else."""
    whole = [column for column in columns if column not in outputs]
    parts = [table.numbers([*whole, output], drop_missing=True) for output in outputs]
    lines = np.unique(np.concatenate([part.lines for part in parts]))
    values = {name: np.full(len(lines), np.nan) for name in (*whole, *outputs)}
    for part in parts:
        for name, column in part.values.items():
            values[name][np.searchsorted(lines, part.lines)] = column
    return Numbers(values, lines, len(table) - len(lines))


def _alike(labels: Any) -> list[str]:
    """A slip of the keyboard makes a data set of its own, but "a" and "A" may be meant to."""
    spellings: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        spellings.setdefault(key(label), []).append(label)
    pairs = [alike for alike in spellings.values() if len(alike) > 1]
    return [f"{' and '.join(map(repr, alike))} are separate data sets" for alike in pairs[:3]]


def _stack(columns: list[Any]) -> Any:
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _may_read_x(choice: Any) -> bool:
    """Only a third party's noise does."""
    if not isinstance(choice, PluginCall):
        return False
    provider = registry.installed().find("noise", choice.name).provider
    return provider != "ppe-framework" or _may_read_x(choice.options.get("noise"))


def _noise(choice: PluginCall | None, data: dict[str, Any], prefix: str) -> Any:
    if choice is None:
        return None
    options = dict(choice.options)
    for option, value in choice.options.items():
        if isinstance(value, Column):
            options[option] = data[prefix + option]
        elif isinstance(value, PluginCall):
            options[option] = _noise(value, data, prefix + "second_" * (option == "second"))
        elif isinstance(value, NoiseFunction) and isinstance(options.get("start", {}), dict):
            options["start"] = dict.fromkeys(value.parameters, 1.0) | options.get("start", {})
    return registry.create("noise", choice.name, **options)
