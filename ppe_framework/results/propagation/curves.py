"""The fitted model at other x than the data's.

A model that reads all of x, as through t[0], x.mean() or an integrator, is another function when
it is given other x. It is then called with the new x among the data's, if the fit stays as it was.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.data.rows import columns_of, row_count, with_columns
from ppe_framework.models.protocol import Model
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.propagation.inputs import Abscissa
from ppe_framework.results.propagation.quantities import EXTRA, centre_of
from ppe_framework.results.record import Record

SHIFT = 0.1  # of its uncertainty, by which new x may move the fit: less refuses more models
Table = dict[str, Array]


def evaluate(result: Record, dataset: Dataset, x: Any, point: Array) -> Array:
    """The model at `x` for a point, `(N + 1,)`, with a constant repeated for each row."""
    values = dict(zip((*result.names, EXTRA), point, strict=True))
    own = np.array([values[name] for name in dataset.layout.names])
    try:
        output = dataset.as_data(dataset.call(dataset.layout.unpack(own), x), own)
    except KeyError as error:
        if hasattr(x, "keys") and error.args and error.args[0] in dataset.x:
            raise InputError(
                f"x has no column {error.args[0]!r}, which the model reads."
            ) from error
        raise
    rows, each = row_count(x, dataset.row_axis), dataset.observations.shape[1:]
    if rows is not None and (output.size == 1 or (output.shape == each and np.prod(each) > 1)):
        return np.broadcast_to(output.squeeze(), (rows, *output.squeeze().shape))
    one_each = row_count(dataset.x, dataset.row_axis) == dataset.observations.shape[0]
    if one_each and rows is not None and rows not in output.shape:
        raise InputError(
            f"x has {rows} rows, but the model returns shape {output.shape} for it. To predict, "
            "a model must compute its values from the x that it is given."
        )
    return np.atleast_1d(output)


class Curve:
    """A data set's fitted model. `before` is the size of the axes of y that precede its rows."""

    def __init__(self, result: Record, dataset: Dataset) -> None:
        self.result, self.dataset, self.axis = result, dataset, dataset.row_axis
        self.count, self.data = row_count(dataset.x, self.axis) or 0, self.columns(dataset.x)
        shape = dataset.observations.shape
        self.before = int(np.prod(shape[: shape.index(self.count)])) if self.count in shape else 0
        if self.count and not self.before and np.prod(shape) % self.count == 0:
            self.before = int(np.prod(shape)) // self.count  # outputs one after another
        # Draws, since at the estimate a term that reads all of x may happen to vanish.
        draws = result.samples if result.posterior_draws is None else result.posterior_draws
        self.points = np.pad(draws[evenly_spaced(len(draws), 6)], [(0, 0), (0, 1)])

    def columns(self, x: Any) -> Table:
        return columns_of(x, row_count(x, self.axis), self.axis)

    def at(self, x: Any) -> Dataset:
        """The data set, with a model that gives the fitted curve at `x`."""
        new, dataset = self.columns(x), self.dataset
        has_rows = new and self.data and self.before and not np.ptp(dataset.observations.sizes)
        is_data = all(np.array_equal(part, self.data.get(name, ())) for name, part in new.items())
        is_whole = getattr(dataset.model, "takes_x_whole", False)
        if not has_rows or is_data or is_whole or self.is_rowwise(x):
            return dataset
        for model in self._ways():
            with unless_user_code_fails():  # any failure means only that this is not the way
                if all(self._leaves_the_fit(model, x, point) for point in self.points[:2]):
                    return replace(dataset, model=model)
        evaluate(self.result, dataset, x, centre_of(self.result))  # its own error says more
        raise UnsupportedError(
            "The model's values at one x depend on the others, and adding this x to the data's "
            "changes the fitted curve. Use the data's own x, or replace anything like x.mean() in "
            "the model by its value. To run it on this x alone, use derive(lambda **p: f(x, **p))."
        )

    def is_rowwise(self, x: Any) -> bool:
        """Whether the model gives the same for `x` and a row of the data, alone or together."""
        if getattr(self.dataset.model, "takes_x_whole", False):
            return False
        if getattr(self.dataset.model, "is_rowwise", False):
            return True
        new, point = self.columns(x), self.points[0]
        rows = evenly_spaced(self.count, min(self.count, 16))
        with unless_user_code_fails():  # it takes only certain x
            if any(n not in self.data or self.data[n].shape[1:] != new[n].shape[1:] for n in new):
                return self._is_elementwise(x)
            some, third = {name: self.data[name][rows] for name in new}, [len(rows) // 3]
            tables = _join(some, new), {name: part[third] for name, part in some.items()}, new
            both, *apart = (self._values(self.dataset, x, table, point) for table in tables)
            return _agree(np.vstack([both[third], both[len(rows) :]]), np.vstack(apart))
        return False

    def _is_elementwise(self, mesh: Any) -> bool:
        """A mesh can't be joined to the data's x, so it is compared with parts of itself."""
        parts = columns_of(mesh, row_count(mesh), 0, "mesh")

        def at(cut: Any) -> Array:
            x = with_columns(mesh, {name: part[cut] for name, part in parts.items()}, 0, "mesh")
            return evaluate(self.result, self.dataset, x, self.points[0])

        whole = at(...)
        cuts = np.s_[..., 1:, 1:], np.s_[..., :-1, :-1]
        return all(_agree(at(cut), whole[cut]) for cut in cuts if whole[cut].size)

    def _ways(self) -> Iterator["AmongTheData"]:
        yield AmongTheData(self)
        for name, column in self.data.items():
            if column.ndim == 1 and column.dtype.kind in "fMm" and column[0] != column[-1]:
                steps = np.diff(column) / (column[-1] - column[0])
                if (steps >= 0).all():
                    yield AmongTheData(self, name)

    def _leaves_the_fit(self, model: "AmongTheData", x: Any, point: Array) -> bool:
        new, count = self.columns(x), row_count(x, self.axis) or 0
        at = partial(self._values, replace(self.dataset, model=model), x, point=point)
        # Under the settings that `x` has. A frame has none, but its index may matter.
        own = self.dataset.x if hasattr(x, "iloc") else with_columns(x, self.data, self.axis)
        fitted, values = np.split(at(_join(self.data, new)), [self.count])
        if not _agree(fitted, self._values(self.dataset, own, None, point), SHIFT * self._spread):
            return False
        # Further x show whether a value depends on what stands before it, as in a running sum.
        ends = [{n: _towards(part, self.data[n][i]) for n, part in new.items()} for i in (0, -1)]
        further = _join(*ends)
        if model.key is None:  # then their order must make no difference at all
            return _agree(at(_join(further, new))[-count:], at(_join(new, further))[:count])
        allowed = SHIFT * self._spread.max(axis=0)
        return model.is_even(x) or _agree(at(_join(further, new))[-count:], values, allowed)

    @cached_property
    def _spread(self) -> Array:
        """Roughly each fitted value's uncertainty, with a floor where the fit is pinned."""
        fitted = [self._values(self.dataset, self.dataset.x, None, one) for one in self.points]
        spread = np.nan_to_num(np.median(np.abs(np.diff(fitted, axis=0)), axis=0))
        return spread + 0.1 * spread.mean(axis=0)

    def _values(self, dataset: Dataset, x: Any, table: Table | None, point: Array) -> Array:
        """A row for each of `table`'s, which stands in the place of the columns of `x`."""
        x = x if table is None else with_columns(x, table, self.axis)
        output, count = evaluate(self.result, dataset, x, point), row_count(x, self.axis) or 0
        return output.reshape(self.before, count, -1).swapaxes(0, 1).reshape(count, -1)


@dataclass(frozen=True)
class AmongTheData:
    """A model that is called with new x after the data's, or among them in the order of `key`."""

    curve: Curve
    key: str | None = None

    @property
    def parameters(self) -> Mapping[str, Any]:
        return self.curve.dataset.model.parameters

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        curve, (table, places) = self.curve, self._merged(x)
        merged, shape = with_columns(x, table, curve.axis), curve.dataset.observations.shape
        output = np.asarray(curve.dataset.model.predict(merged, values))
        rows = output.reshape(curve.before, row_count(merged, curve.axis) or 0, -1)[:, places]
        axis = shape.index(curve.count) if curve.count in shape else 0
        return rows.reshape(*shape[:axis], -1, *shape[axis + 1 :])

    def is_even(self, x: Any) -> bool:
        """Whether `x` continues or refines evenly spaced data, with no gaps."""
        steps = np.diff(self._merged(x)[0][self.key]) if self.key else np.empty(0)
        return bool(len(steps)) and np.allclose(steps / steps[0], 1)

    def _merged(self, x: Any) -> tuple[Table, Array]:
        """The data's rows and those of `x` that are not among them, and where each of `x` is."""
        count, table = self.curve.count, _join(self.curve.data, self.curve.columns(x))
        codes: Any = 0
        for column in (one for part in table.values() for one in part.reshape(len(part), -1).T):
            _, first, codes = np.unique(codes * len(column) + _codes(column), True, True)
        kept = np.union1d(np.arange(count), first)
        if self.key:
            key = table[self.key]
            kept = kept[np.argsort((key[kept] - key[0]) / (key[count - 1] - key[0]), kind="stable")]
        places = np.empty(len(codes), dtype=int)
        places[kept] = np.arange(len(kept))
        return {name: c[kept] for name, c in table.items()}, places[first[codes[count:]]]


class Shifted:
    """A model of one predictor, at `x[0] + extra * x[1]`. It has no value where it raises."""

    def __init__(self, model: Model, abscissa: Abscissa) -> None:
        self.model, self.abscissa = model, abscissa
        self.parameters = {**model.parameters, EXTRA: None}

    @classmethod
    def of(cls, dataset: Dataset, abscissa: Abscissa, x: Array, scale: Array) -> Dataset:
        layout = Layout(
            dataset.layout.shapes | {EXTRA: ()}, dataset.layout.fixed, dataset.layout.tied
        )
        return replace(dataset, model=cls(dataset.model, abscissa), layout=layout, x=(x, scale))

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        own = {name: value for name, value in values.items() if name != EXTRA}
        try:
            output = self.model.predict(self.abscissa.as_x(x[0] + values[EXTRA] * x[1]), own)
        except Exception as error:  # of the user's model, at x that we chose
            raise ValueError from error
        return output if np.size(output) else np.nan


def _join(first: Table, second: Table) -> Table:
    return {name: np.concatenate([first[name], column]) for name, column in second.items()}


def _towards(column: Array, end: Any) -> Array:
    """Part of the way to `end`, where there is such a thing."""
    return column + (end - column) * 0.382 if column.dtype.kind in "fMm" else column


def _codes(column: Array) -> Array:
    """Whole numbers that are equal where the column's values are, but for rounding."""
    if column.dtype.kind == "f":
        shifts = np.nan_to_num(column - np.nanmin(column))
        column = np.round(shifts / (shifts.max() or 1), 12)
    plain = column.astype(str) if column.dtype == object else column
    return np.unique(plain, return_inverse=True)[1]


def _agree(values: Array, expected: Array, allowed: Any = 0) -> bool:
    rounding = 1e-11 * np.nan_to_num(np.abs(expected), posinf=0).max(axis=0)
    return bool(np.isclose(values, expected, 0, allowed + rounding, equal_nan=True).all())
