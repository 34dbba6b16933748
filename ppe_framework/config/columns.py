"""Which columns of a table a model means. The rules are in docs/command-line.md."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ppe_framework.base.errors import InputError, listed
from ppe_framework.models.formulas import Formula
from ppe_framework.models.odes.table import TIME_COLUMNS
from ppe_framework.tables import Table

Columns = str | int | list[str | int] | None


class Assignment(NamedTuple):
    """The column for each name that the model reads, and for each that it predicts."""

    inputs: dict[str, str]
    outputs: dict[str, str]


def states_to_observe(model: Any) -> tuple[str, ...]:
    """Those of an ODE that doesn't say what is observed."""
    return model.states if hasattr(model, "observing") and model.observe is None else ()


def experiment_labels(model: Any) -> tuple[str, ...]:
    """The names of the columns of x that an ODE reads as labels."""
    return getattr(model, "label_columns", ())


@dataclass(frozen=True)
class Roles:
    """`taken` are the columns of the noise, `options` the model's, and `by` the sets' labels."""

    table: Table
    taken: Collection[str]
    options: Collection[str]
    by: str | None

    def assign(self, model: Any, x: Columns, y: Columns, named: Collection[str]) -> Assignment:
        """The user has given the `named` a start, bound, prior or value, so they are not data."""
        if isinstance(model, Formula):
            found = self._of_formula(model, x, y, named)
        else:
            found = self._of_function(model, x, y, named)
        if x is None and any(role.lower() != name.lower() for role, name in found.inputs.items()):
            self._refuse_doubtful_index()
        if self.by in found.outputs.values():
            raise InputError(f"The column {self.by!r} can't be both y and the data sets' labels.")
        return found

    def _of_function(
        self, model: Any, x: Columns, y: Columns, named: Collection[str]
    ) -> Assignment:
        outputs = {} if y is None else self._by_role("y", y)
        if states := states_to_observe(model):
            outputs = self._of_states(states, outputs)
        # As in a formula, an ODE's name that is a column is data, such as each subject's dose.
        others = {*named, *self.taken, *outputs.values(), "y"}
        parameters = model.parameters if hasattr(model, "observing") else ()
        read = {name: name for name in parameters if name in {*self.table.names} - others}
        read |= {name: self.table.find(name) for name in experiment_labels(model)}
        passed = [*outputs.values(), *(c for c in read.values() if c.lower() not in TIME_COLUMNS)]
        inputs = {"x": self._predictor(passed)} if x is None else self._by_role("x", x)
        for name in read.keys() & {*inputs, *inputs.values()}:
            raise InputError(
                f"The ODE's {name!r} is the column of the times. Write t for those, or if it is a "
                "parameter, give it a start."
            )
        if shared := set(inputs.values()) & set(outputs.values()):
            raise InputError(f"The column {shared.pop()!r} can't be both x and y.")
        rest = replace(self, options=[*self.options, *read.values()])
        return Assignment(inputs | read, outputs or {"y": rest._response(inputs.values())})

    def _of_states(self, states: tuple[str, ...], chosen: dict[str, str]) -> dict[str, str]:
        """The columns that are named after states, or else the chosen ones in the states' order."""
        # "T" is no more the state of the column "t" than any other letter is.
        found = {c: s for s in states if (c := self._lookup(s)) and (len(s) > 1 or c == s)}
        if found and set(chosen.values()) <= set(found):
            return {found[column]: column for column in chosen.values() or found}
        if len(states) != (len(chosen) or 1):
            raise InputError(
                f"It is not clear which of the states {listed(states)} were measured. Name the "
                f"columns after them, or add 'y = {states[-1]}' to the equations."
            )
        return chosen

    def _of_formula(
        self, formula: Formula, x: Columns, y: Columns, named: Collection[str]
    ) -> Assignment:
        if isinstance(x, list) or isinstance(y, list):
            raise InputError("With a formula, x and y are one column each. Name others in it.")
        inputs, response = self._match(formula, x, y, named)
        unknown = [name for name in formula.parameters if name not in named]
        if not inputs and unknown and len(formula.text.strip()) > 1:
            raise InputError(
                f"The formula uses no column, so {', '.join(unknown)} would be constant. Write "
                "x or a column's name, or a model from ppe list. For a constant, give a start."
            )
        if x is not None and self.table.find(x) not in inputs.values():
            raise InputError(
                f"The formula does not use the column of x, {self.table.find(x)!r}. Write x "
                f"for it. Its parameters would be: {', '.join(formula.parameters)}."
            )
        return Assignment(inputs, {"y" if "y" not in inputs else "response": response})

    def _match(
        self, formula: Formula, x: str | int | None, y: str | int | None, named: Collection[str]
    ) -> tuple[dict[str, str], str]:
        """The column for each data name of `formula`, and the column of y."""
        table, taken = self.table, self.taken
        formula = formula.with_columns(name for name in table.names if name in ("pi", "π"))
        if y is None and formula.response not in (None, "y"):
            is_pair = len(self._candidates()) <= 2
            y = self._lookup(formula.response) if is_pair else formula.response
        response = None if y is None else table.find(y)
        matches = {
            name: column
            for name in formula.parameters
            if name not in named and (column := self._lookup(name))
        }
        inputs = {name: column for name, column in matches.items() if column == name}
        predictor = self._predictor([response] if response else []) if x is None else table.find(x)
        for name in formula.data:
            is_variable = name == "x" or f"`{name}`" not in formula.text  # or the t of "f(t) = ..."
            own = None if name == "x" else self._lookup(name)
            inputs[name] = (own or predictor) if is_variable else table.find(name)
        used = (*taken, response, self.by)
        loose = {n: c for n, c in matches.items() if n not in inputs and c not in used}
        if not inputs or (x is not None and predictor not in inputs.values()):
            likely = [name for name, column in loose.items() if column == predictor]
            if not likely and not inputs and len(loose) == 1:
                likely = [name for name in loose if len(name) > 1]
            inputs |= {name: loose.pop(name) for name in likely[:1]}
        response = response or self._response(inputs.values())
        for name, column in inputs.items():
            if column == response or (column in taken and name != "x"):
                role = "y" if column == response else "the noise"
                raise InputError(
                    f"The formula's {name!r} is the column {column!r}, which is also {role}. "
                    f"Choose the columns, or if {name} is a parameter, give it a start or another "
                    "name."
                )
        for name, column in loose.items():
            if len(name) > 1 and column not in (response, *inputs.values()):
                raise InputError(
                    f"The formula's {name!r} could be a parameter or the column {column!r}. For "
                    f"the column, write `{column}`. For a parameter, give it a start."
                )
        return inputs, response

    def _candidates(self, used: Collection[str] = ()) -> list[str]:
        """The columns that could be x or y."""
        others = (self.table.index, self.by, *self.options)
        return [name for name in self.table.names if name not in others or name in used]

    def _predictor(self, responses: Collection[str]) -> str:
        """The column called x, or else the first that is not y."""
        passed = {*responses} or {self._lookup("y") or ""}
        others = (name for name in self._candidates() if name not in passed)
        return self._lookup("x") or next(others, self.table.names[0])

    def _response(self, inputs: Iterable[str]) -> str:
        """The column called y, or else the second; in a table of two, the one not in use."""
        used = {*inputs, *self.taken}
        names = self._candidates(used)
        second = names[1:2] if len(names) > 2 else names[::-1]
        for column in (self._lookup("y"), *second):
            if column and column not in used:
                return column
        shown = ", ".join(repr(name) for name in self.table.names if name in used)
        raise InputError(
            f"{self.table.source}: it is not clear which column is y, since the model or the noise "
            f"uses {shown}. Give y's column. If one of these is a parameter's name, give it a "
            "start."
        )

    def _refuse_doubtful_index(self) -> None:
        """Whole numbers that don't count the rows may be wavelengths, or a filtered index."""
        table = self.table
        if table.index and table.index != self.by and table.holds_numbers(table.index):
            labels = sorted(table.numbers([1], drop_missing=True).values[table.index])
            if labels[0] not in (0, 1) or labels[-1] - labels[0] >= len(table):
                raise InputError(
                    f"{table.source}: column 1 could be x or row labels. Give x's column."
                )

    def _by_role(self, role: str, given: str | int | list[str | int]) -> dict[str, str]:
        if isinstance(given, list):
            return {f"{role}[:, {i}]": self.table.find(column) for i, column in enumerate(given)}
        return {role: self.table.find(given)}

    def _lookup(self, name: str | None) -> str | None:
        try:
            return self.table.find(name or "")
        except InputError:
            return None
