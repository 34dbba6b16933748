"""A model from an installed plugin, or a combination, as the names and options that rebuild it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.registry import LOCAL
from ppe_framework.models.combination import Combination, combine
from ppe_framework.models.formulas import Formula
from ppe_framework.models.named import Named, model
from ppe_framework.models.odes.model import ODE, ode


def recipe_of(given: Any) -> Any:
    """None if any part is Python code."""
    match given:
        case float():
            return given
        case Formula():
            return {"formula": given.text, "columns": given.columns}
        case ODE() if given.is_text:
            return {"ode": given.arguments}
        case Named() if given.provider != LOCAL and _is_plain(given.options):
            # A default that has changed is written out, so that its absence marks an older file.
            changed = {key: getattr(given, key) for key in getattr(given, "former_defaults", {})}
            options = changed | dict(given.options)
            return {"name": f"{given.provider}:{given.name}", "options": options}
        case Combination():
            sides = [recipe_of(given.left), recipe_of(given.right)]
            return None if None in sides else {"symbol": given.symbol, "sides": sides}
    return None


def from_recipe(recipe: Any) -> Any:
    match recipe:
        case {"formula": text, "columns": columns}:
            return Formula(text, columns)
        case {"ode": arguments}:
            return ode(**arguments)
        case {"name": name, "options": options}:
            made = model(name, **options)
            former = getattr(made, "former_defaults", {})
            return model(name, **former | options) if former else made
        case {"symbol": symbol, "sides": sides}:
            return combine(symbol, *map(from_recipe, sides))
    return recipe


def _is_plain(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, Mapping) else value))
    return value is None or np.asarray(value).dtype.kind in "biufcU"
