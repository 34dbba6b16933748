"""What a problem was stated with, which it keeps so that it can be stated again with changes."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import unknown_key
from ppe_framework.base.options import given_options
from ppe_framework.data.arrays import in_memory, refilled


@dataclass(frozen=True)
class Arguments:
    """`make(**given)` states the problem. `given` has every keyword that `make` takes."""

    make: Callable[..., Any]
    given: Mapping[str, Any]

    @classmethod
    def of(
        cls, make: Callable[..., Any], given: Mapping[str, Any], copies: Mapping[str, Any]
    ) -> "Arguments":
        """With its own copy of the data. For a plain array, one of `copies` spares a second."""
        own = {key: one for key, one in copies.items() if type(given[key]) is np.ndarray}
        own["model"], prior = given.get("model"), given.get("prior")
        own["prior"] = dict(prior) if isinstance(prior, Mapping) else prior
        return cls(make, {key: own[key] if key in own else snapshot(given[key]) for key in given})

    def changed(self, keywords: Mapping[str, Any]) -> "Arguments":
        for key in keywords.keys() - self.given.keys():
            raise unknown_key("replace", key, self.given, "not an argument of this problem")
        return Arguments(self.make, {**self.given, **keywords})

    def problem(self) -> Any:
        return self.make(**self.given)


def snapshot(value: Any) -> Any:
    """A copy of an argument that later changes to the user's lists and arrays can't reach."""
    if hasattr(value, "iloc"):  # pandas copies the values only once they are changed
        return copy.copy(value)
    if hasattr(value, "__array__") and hasattr(value, "__deepcopy__"):
        return copy.deepcopy(value)
    if hasattr(value, "__array__") and hasattr(value, "chunks"):  # it lies in an open file
        return value[...]
    if isinstance(value, Mapping):
        return {key: snapshot(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        is_flat = value and np.isscalar(value[0])
        return refilled(value, [*value] if is_flat else [*map(snapshot, value)])
    if not is_dataclass(value) or isinstance(value, type):
        return in_memory(value)
    other = copy.copy(value)
    for name, part in given_options(value).items():
        object.__setattr__(other, name, snapshot(part))
    return other
