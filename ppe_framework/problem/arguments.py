"""What a problem was stated with, which it keeps so that it can be stated again with changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.errors import unknown_key
from ppe_framework.data.arrays import snapshot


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
