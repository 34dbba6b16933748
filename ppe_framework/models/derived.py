"""What a model derives from its parameters, such as a peak's width."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

Values = Mapping[str, Any]


def derived_by(model: Any, values: Values) -> Mapping[str, Callable[[Values], Any]]:
    """A function of the parameters for each name. Any `values` serve to show the names.

    The optional member `derived` is such a mapping, or one function that gives them all by name.
    """
    derived = getattr(model, "derived", None) or {}
    if not callable(derived):
        return derived
    with np.errstate(all="ignore"):
        return {name: partial(_one, derived, name) for name in derived(values)}


def _one(derived: Callable[[Values], Values], name: str, values: Values) -> Any:
    return derived(values)[name]
