"""A registered model, by its name and options. Those are all that a file needs to hold."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.options import build, given_options
from ppe_framework.models.combination import Combinable, fitted_to
from ppe_framework.models.formulas import Formula
from ppe_framework.models.protocol import Model


def model(name: str, /, **options: Any) -> Any:
    """A ready-made model, or any other that is registered. `+`, `-` and `*` combine them."""
    plugin = registry.installed().find("model", name)
    made = build(plugin.name, plugin.load(), options)
    if isinstance(made, Formula) or not isinstance(made, Model):  # a plugin may give a function
        return made
    return Named(plugin.provider, plugin.name, options, made)


@dataclass(frozen=True, eq=False, repr=False)
class Named(Combinable):
    """What a plugin `made` from `options`, with all of its members."""

    provider: str
    name: str
    options: Mapping[str, Any]
    made: Model

    @property
    def parameters(self) -> Mapping[str, Any]:
        return self.made.parameters

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        return self.made.predict(x, values)

    def components(self, x: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        own = getattr(self.made, "components", None)
        return own(x, values) if own else {self.name: self.predict(x, values)}

    def for_data(self, x: Any) -> Named:
        """An option that the model takes from x is recorded with the rest."""
        made, options = fitted_to(self.made, x), dict(self.options)
        if type(made) is type(self.made) and dataclasses.is_dataclass(made):
            before = given_options(self.made)
            options |= {k: v for k, v in given_options(made).items() if v is not before[k]}
        return replace(self, options=options, made=made)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "made":  # unpickling asks before there is one
            raise AttributeError(name)
        return getattr(self.made, name)

    def __repr__(self) -> str:
        shown = (
            f"{key}=<{np.size(one)} values>"
            if hasattr(one, "shape") and np.ndim(one)
            else f"{key}={one!r}"
            for key, one in self.options.items()
        )
        return f"{self.name}({', '.join(shown)})"
