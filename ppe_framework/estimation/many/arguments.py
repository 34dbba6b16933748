"""The user's arguments in the plain forms that sets are taken from."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.data.arrays import as_table, in_memory, is_frame, is_ragged, numeric
from ppe_framework.data.each import leaves
from ppe_framework.data.labels import column_of
from ppe_framework.data.pairing import as_series, require_one_order
from ppe_framework.data.units import has_units, unit_of, without_quantities
from ppe_framework.models.combination import fitted_to
from ppe_framework.models.formulas import Formula
from ppe_framework.models.functions import FunctionModel
from ppe_framework.models.protocol import Model
from ppe_framework.problem.conversion import Stated, in_plain_numbers
from ppe_framework.problem.parameters import start_by_name


def simplified(
    model: Any, y: Any, by: Any, arguments: dict[str, Any], keywords: dict[str, Any]
) -> tuple[Any, Any]:
    """y and `by`. The `arguments` that may differ between sets, and the rest, change in place."""
    arguments["x"] = as_table(arguments["x"])
    by = column_of(arguments["x"], by)
    for key in ("start", "fixed"):
        arguments[key] = _by_parameter(arguments[key], model, arguments)
    if is_ragged(start := arguments["start"]):  # some are for each set, and others for all
        arguments["start"] = start_by_name(
            _as_model(model, arguments), start, arguments["fixed"] or {}
        )
    _keep_captions(model, arguments["x"], y, keywords)
    given = {**arguments, "y": y, "bounds": keywords.get("bounds") or {}}
    del given["where"]
    if has_units(leaves(given)):
        settings = (keywords.get(key) for key in ("prior", "units", "titles"))
        plain, captions = in_plain_numbers(_as_model(model, given), Stated(**given), *settings)
        units = {key: one.unit for key, one in captions.x.items()}
        units |= {**captions.units, "y": captions.of_output().unit}
        keywords |= {"bounds": plain.bounds, "units": units}
        arguments |= {key: getattr(plain, key) for key in arguments if key in given}
        y = plain.y
    return _as_arrays(y, by, arguments)


def _by_parameter(given: Any, model: Any, arguments: dict[str, Any]) -> Any:
    """A Series, or a table of sets, that has parameters among its labels is a dict by those."""
    given = as_series(given)
    if hasattr(given, "isel") and getattr(given, "ndim", 0) == 2:
        given = given.to_pandas()
    if not hasattr(given, "iloc"):
        return given
    names = _as_model(model, arguments).parameters
    for table in (given, given.T):
        if any(str(key).partition("[")[0] in names for key in table.keys()):  # noqa: SIM118
            return dict(table.items())
    return given


def _keep_captions(model: Any, x: Any, y: Any, keywords: dict[str, Any]) -> None:
    """Sets are cut from plain arrays, so the data's own names and units become keywords."""
    is_table = isinstance(x, Mapping) or is_frame(x)
    parts = dict(x.items()) if is_table else {"x": x}
    if is_table and isinstance(model, Formula):  # it keeps only the columns that it reads
        parts = {key: parts[key] for key in fitted_to(model, x).data if key in parts}
    for key, part in ({"y": y} | parts).items():
        if not (isinstance(key, str) and hasattr(part, "attrs")) or is_frame(part):
            continue
        name = part.name if isinstance(getattr(part, "name", None), str) else key
        for kind, own in (("titles", name if name != key else ""), ("units", unit_of(part))):
            if isinstance(given := keywords.get(kind) or {}, Mapping):
                texts = keywords[kind] = dict(given)
                alias = texts.get("x") if len(parts) == 1 and key in parts else None
                if text := texts.pop(name, None) or texts.get(key) or alias or own:
                    texts[key] = text


def _as_model(model: Any, arguments: dict[str, Any]) -> Model:
    if not isinstance(model, Model):
        return FunctionModel(model)
    x = without_quantities(arguments["x"], lambda numbers, _: numbers)
    return fitted_to(model, x) if isinstance(x, Mapping) or is_frame(x) else model


def _as_arrays(y: Any, by: Any, arguments: dict[str, Any]) -> tuple[Any, Any]:
    """y and `by`. A list of sets that differ in length becomes a long table."""
    if isinstance(y, list | tuple) and isinstance(arguments["x"], list):
        for i, (own_x, own_y) in enumerate(zip(arguments["x"], y, strict=False)):
            if hasattr(own_y, "iloc") or hasattr(own_y, "isel"):
                require_one_order([(f"x[{i}]", own_x), (f"y[{i}]", own_y)])
    if by is None and is_ragged(y):
        lengths = [np.size(one) for one in y]
        if not (isinstance(x := arguments["x"], list | tuple) and [*map(np.size, x)] == lengths):
            raise InputError("The sets in y differ in length, so x must be a list of as many.")
        arguments["x"], where = np.concatenate(x), arguments["where"]
        arguments["where"] = np.concatenate(where) if is_ragged(where) else where
        return np.ma.concatenate([*map(in_memory, y)]), np.repeat(np.arange(len(y)), lengths)
    if isinstance(y, list | tuple):
        require_one_order((f"y[{i}]", one) for i, one in enumerate(y))
    y = in_memory(y) if isinstance(y, list | tuple | np.ndarray) else y
    y = y if hasattr(y, "shape") else numeric(y, "y")
    if not math.prod(y.shape):
        raise InputError(f"y has the shape {y.shape}, so there is nothing to fit.")
    return y, by
