"""`derive`: the uncertainty of a function of the parameters."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import getitem, itemgetter
from typing import Any, NamedTuple

import numpy as np

from ppe_framework.base.errors import Error, InputError, listed, suggestion
from ppe_framework.data.arrays import place
from ppe_framework.data.layout import Layout
from ppe_framework.data.observations import Observations
from ppe_framework.models.derived import derived_by
from ppe_framework.models.formulas import Formula
from ppe_framework.noise import Gaussian
from ppe_framework.noise.parameter import PREFIX
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.display.naming import caption_of
from ppe_framework.results.propagation.budget import Origin, Piece
from ppe_framework.results.propagation.measurement import (
    Input,
    Measurement,
    read_inputs,
    with_inputs,
)
from ppe_framework.results.propagation.prediction import Prediction
from ppe_framework.results.propagation.predictions import Predictions
from ppe_framework.results.propagation.propagation import Propagation
from ppe_framework.results.propagation.quantities import ModelOutput
from ppe_framework.results.propagation.summaries import UNDEFINED
from ppe_framework.results.record import Record
from ppe_framework.results.sides import two_sided_level

MAX_VALUES = 100_000  # which take 800 MB at the fewest draws
# A name in backticks, or an element such as a[0], which needs them in a formula.
ELEMENT = re.compile(r"`[^`]*`|\b[^\W\d][\w.]{0,99}\[[^\[\]`]{1,200}\]")


def derive(
    result: Record, g: Any, level: float, units: Any = None, side: str = "both", inputs: Any = None
) -> Any:
    """For a function or a formula, for several of them, or else for all that the models derive."""
    scope = Scope(result, inputs)
    g = scope.derived if g is None else g
    return one_or_each(g, units, lambda one: _derive(scope, one, level, side))


def one_or_each(named: Any, units: Any, derive_one: Callable[[Any], Prediction]) -> Any:
    """`Predictions` for a mapping from names or a list of formulas, and else one `Prediction`.

    A `Prediction` in the mapping stands as it is.
    """
    if not isinstance(named, Mapping | list | tuple):
        return _with_unit(derive_one(named), units)
    units = {} if units is None else units
    if not isinstance(named, Mapping):
        if not all(isinstance(text, str) for text in named):
            raise InputError('Give each quantity a name, as in {"ratio": lambda a, b: a / b}.')
        named = {text: text for text in named}
    if not named or not all(isinstance(name, str) for name in named):
        raise InputError('Say what to derive: a formula, or a dict such as {"ratio": "a/b"}.')
    if not isinstance(units, Mapping) or units.keys() - named.keys():
        raise InputError(f"units must be a dict whose keys are among {listed(named)}.")
    parts = {}
    for name, g in named.items():
        try:
            found = g if isinstance(g, Prediction) else derive_one(g)
        except InputError as error:
            raise InputError(f"Can't derive {name!r}. {error}") from error
        parts[name] = _with_unit(found, units.get(name))
    return Predictions(parts)


def derived_by_models(result: Record) -> dict[str, Prediction]:
    """What is shown beside the parameters. It takes no new draws, and leaves out what fails."""
    if "warmup" in result.checks:
        return {}
    result, found = replace(result, redraw=None), {}
    with unless_user_code_fails():  # a result must print, whatever its model does
        for name in (scope := Scope(result)).derived:
            with suppress(Error):
                found[name] = _derive(scope, name, 0.95)
    return found


def _with_unit(prediction: Prediction, unit: Any) -> Prediction:
    if unit is not None and not isinstance(unit, str):
        raise InputError(f'The unit is {unit!r}, but must be text, such as "s".')
    return prediction if unit is None else replace(prediction, unit=unit)


@np.errstate(all="ignore")
def _derive(scope: "Scope", g: Any, level: float, side: str = "both") -> Prediction:
    both, function = two_sided_level(level, side), Function.of(scope, g)
    propagation = Propagation(scope.result, both, function.values.size, slow=False)
    origin: Origin | Measurement
    if function.inputs:
        origin = Measurement(scope.result, function.inputs, function.values)
        table = origin.first_table(both)
    else:
        origin = Origin([piece := Piece.of(propagation, function.values)])
        table = piece.table
    if (table[UNDEFINED] == 1).all():
        raise InputError(
            "g has no finite value or slope at the estimate. Check where it is defined."
        )
    notes = sum(
        (x.notes for x in function.inputs.values()), propagation.notes(table[UNDEFINED], "g")
    )
    others = notes, function.unit, function.definition, origin
    return Prediction.of(table, function.shape, both, *others).at_level(level, side)


class Function(NamedTuple):
    """A user's function or formula: its `values`, which have this `shape`, and the `inputs` that it
    takes beside the parameters.
    """

    values: ModelOutput
    shape: tuple[int, ...]
    inputs: Mapping[str, Input]
    unit: str
    definition: str

    @classmethod
    def of(cls, scope: "Scope", g: Any) -> "Function":
        result, unit = scope.result, ""
        extended, centre = with_inputs(result, scope.inputs)
        at_centre = dict(zip(extended.names, centre, strict=False))
        definition = g if isinstance(g, str) else _source_of(g)
        if isinstance(g, str):
            unit = caption_of(result.problem, g).unit if g in scope.keys else ""
            g, keys = _from_text(g, scope)
        else:
            keys = _keys(g, scope)
        try:
            dataset, output = scope.evaluate(g, keys, at_centre)
        except KeyError as error:
            # **kwargs gets the model's arguments alone, so that it can be passed on to the model.
            if not error.args or error.args[0] not in scope.keys.keys() - set(keys):
                raise
            keys = [*keys, *scope.keys.keys() - scope.clashes]
            dataset, output = scope.evaluate(g, keys, at_centre)
        if output.dtype.kind not in "biufc" or not 0 < output.size <= MAX_VALUES:
            raise InputError(
                f"g must return a number or an array of up to {MAX_VALUES:,} numbers, but gave "
                f"{output.size:,} of type {output.dtype}."
            )
        used = {name: one for name, one in scope.inputs.items() if name in dataset.layout.shapes}
        extended, centre = with_inputs(result, used)
        values = ModelOutput(extended, dataset, np.atleast_1d(output + 0.0), centre)
        return cls(values, output.shape, used, unit, definition)


class Key(NamedTuple):
    """A name that `g` may ask for: the model's arguments that it needs, and its value from them."""

    needs: tuple[str, ...]
    value: Callable[[Mapping[str, Any]], Any]


class Scope:
    """The `keys`: parameters, their elements, the noise's own, what the models derive, and inputs.

    `derived` lists the last, without the elements of their vectors.
    """

    def __init__(self, result: Record, inputs: Any = None) -> None:
        self.result, self.inputs = result, {} if inputs is None else read_inputs(inputs)
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.fixed: dict[str, float] = {}
        self.clashes: set[str] = set()
        derived: dict[str, Key] = {}
        for dataset in result.problem.datasets:
            self.shapes |= dataset.layout.shapes
            for name, value in dataset.layout.fixed.items():
                if self.fixed.setdefault(name, value) != value:
                    self.clashes.add(name)
            for name, key in _derived_keys(result, dataset):
                if derived.setdefault(name, key).needs != key.needs:
                    self.clashes.add(name)
        tied = self._take_ties(result, derived)
        self.derived = tied + [
            name for name in derived if name.partition("[")[0] not in derived.keys() - {name}
        ]
        self.arguments = list(self.shapes) or list(result.names)
        for name in self.inputs.keys() & {*self.shapes, *result.names, *derived}:
            raise InputError(f"The input {name} has the name of a parameter. Give it another.")
        self.arguments += self.inputs
        self.shapes |= {name: np.shape(one.mean) for name, one in self.inputs.items()}
        layout = Layout(self.shapes)
        others = (*result.names, *self.fixed, *self.tied)
        self.shapes |= {name: () for name in others if name not in layout.elements}
        self.keys = derived | {name: Key((name,), itemgetter(name)) for name in self.shapes}
        for name, members in layout.members.items():
            for one, at in zip(members, np.ndindex(self.shapes[name]), strict=True):
                if at:
                    self.keys[one] = Key((name,), partial(_element, itemgetter(name), at))
        for name in (name for name in result.names if name.startswith(PREFIX) and "[" not in name):
            self.keys.setdefault(name.replace(".", "_"), self.keys[name])

    def _take_ties(self, result: Record, derived: dict[str, Key]) -> list[str]:
        """The tied names. One that differs between data sets is `derived` for each, by number."""
        self.tied: dict[str, Any] = {}
        layouts = [dataset.layout for dataset in result.problem.datasets]
        values = [one.values([result.best.get(n, np.nan) for n in one.names]) for one in layouts]
        names = []
        for i, layout in enumerate(layouts):
            for name, tie in layout.tied.items():
                self.tied.setdefault(name, tie)
                if len({own[name] for own in values if name in own}) > 1:
                    self.clashes.add(name)
                    own, name = layout.only(name), f"{name}[{i}]"
                    derived[name] = Key(own.names, partial(_tied_value, own))
                elif not np.isnan(values[i][name]):  # as it is if each group has its own
                    names.append(name)
        return [*dict.fromkeys(names)]

    def evaluate(
        self, g: Callable[..., Any], keys: Sequence[str], point: Mapping[str, float]
    ) -> tuple[Dataset, Any]:
        """`g` as a data set's model, and its value at `point`. Its own errors pass through."""
        shapes = {name: self.shapes.get(name, ()) for key in keys for name in self.keys[key].needs}
        layout = Layout(shapes, self.fixed, self.tied)
        for key in self.clashes.intersection([*keys, *shapes, *layout.tied]):
            raise InputError(f"{key} has different values in the data sets. Leave it out.")
        model = DerivedModel(g, {key: self.keys[key] for key in keys}, dict.fromkeys(shapes))
        nothing = Observations([0])
        dataset = Dataset(model, layout, None, nothing, Gaussian(1).bind(nothing))
        values = layout.unpack(np.array([point[name] for name in layout.names]))
        return dataset, dataset.call(values, None)


@dataclass(frozen=True)
class DerivedModel:
    """`g` with the face of a model, so that it gets the same verified fast paths."""

    g: Callable[..., Any]
    keys: Mapping[str, Key]
    parameters: Mapping[str, None]

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        keys = self.keys.items()
        output = self.g(
            **{name: key.value({n: values[n] for n in key.needs}) for name, key in keys}
        )
        if output is None:
            raise InputError("g returned None. Does it lack a return statement?")
        return np.broadcast_arrays(*output) if isinstance(output, list | tuple) else output


def _source_of(g: Any) -> str:
    name = getattr(g, "__name__", "<lambda>")
    return "a Python function" if name == "<lambda>" else f"the Python function {name}"


def _derived_keys(result: Record, dataset: Dataset) -> Iterator[tuple[str, Key]]:
    layout = dataset.layout
    if not (hasattr(dataset.model, "derived") and result.best.keys() >= {*layout.names}):
        return  # each group has its own
    values = layout.unpack(np.array([result.best[name] for name in layout.names]))
    for name, function in derived_by(dataset.model, values).items():
        yield name, Key(tuple(layout.shapes), function)
        shape: tuple[int, ...] = ()
        with unless_user_code_fails(), np.errstate(all="ignore"):  # it is heard if it is asked for
            shape = np.shape(function(values))
        for at in np.ndindex(shape) if shape else ():
            yield place(name, at), Key(tuple(layout.shapes), partial(_element, function, at))


def _tied_value(layout: Layout, values: Mapping[str, Any]) -> Any:
    return layout.values([values[name] for name in layout.names])[layout.elements[0]]


def _element(whole: Callable[..., Any], at: tuple[int, ...], values: Mapping[str, Any]) -> Any:
    return reduce(getitem, at, whole(values))


def _keys(g: Any, scope: Scope) -> list[str]:
    try:
        arguments = inspect.signature(g).parameters.values()
    except (TypeError, ValueError):
        arguments = None
    if arguments is None or any(a.kind in (a.POSITIONAL_ONLY, a.VAR_POSITIONAL) for a in arguments):
        raise InputError(
            f"g is {g!r}, but must take parameters by name: lambda {scope.arguments[0]}: ..."
        )
    keys = []
    for argument in arguments:
        if argument.kind is argument.VAR_KEYWORD:
            keys += [name for name in scope.arguments if name not in keys]
        elif argument.name in scope.keys:
            keys.append(argument.name)
        elif argument.default is argument.empty:
            raise _unknown(argument.name, scope)
    return keys


def _from_text(text: str, scope: Scope) -> tuple[Callable[..., Any], list[str]]:
    if text in scope.keys:
        return lambda **values: values[text], [text]
    formula = Formula(ELEMENT.sub(_quoted, text), tuple(scope.keys))
    for name in (*formula.parameters, *formula.data):
        if name not in scope.keys:
            raise _unknown(name, scope)
    return lambda **values: formula.predict(values, {}), list(formula.data)


def _quoted(match: re.Match[str]) -> str:
    """An element's name as a formula takes it."""
    return f"`{match[0].strip('`')}`"


def _unknown(name: str, scope: Scope) -> InputError:
    return InputError(f"g takes {name!r}, which is not a parameter. {suggestion(name, scope.keys)}")
