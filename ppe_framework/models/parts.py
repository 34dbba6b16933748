"""One part of a combined model: its names there, and its optional members with their defaults."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from ppe_framework.models.derived import derived_by
from ppe_framework.models.formulas import Formula
from ppe_framework.models.protocol import Model


@dataclass(frozen=True)
class ModelPart:
    """`model`, some of whose names are `renamed` in the whole."""

    model: Model
    renamed: Mapping[str, str]

    def name(self, own: str) -> str:
        return self.renamed.get(own, own)

    @property
    def names(self) -> list[str]:
        return [*self.outer(self.model.parameters)]

    @property
    def amplitudes(self) -> list[str]:
        return [self.name(name) for name in getattr(self.model, "amplitudes", ())]

    def outer(self, by_name: Mapping[str, Any]) -> dict[str, Any]:
        """The part's own mapping, by the names that the whole has."""
        return {self.name(name): value for name, value in by_name.items()}

    def inner(self, by_name: Mapping[str, Any]) -> dict[str, Any]:
        """The part's share of the whole's mapping, by its own names."""
        return {name: by_name[self.name(name)] for name in self.model.parameters}

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        return self.model.predict(x, self.inner(values))

    def derived(self, values: Mapping[str, Any]) -> dict[str, Any]:
        own, offered = self.inner(values), getattr(self.model, "derived", {})
        if callable(offered):
            return self.outer(offered(own))
        return self.outer({name: function(own) for name, function in offered.items()})

    def plateaus(self, values: Mapping[str, Any]) -> list[Any]:
        own = getattr(self.model, "plateaus", None)
        return list(own(self.inner(values))) if own else []

    def components(self, x: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        if method := getattr(self.model, "components", None):
            return method(x, self.inner(values))
        name = getattr(getattr(self.model, "function", None), "__name__", None)
        return {name or getattr(self.model, "text", repr(self.model)): self.predict(x, values)}


def named_parts(models: Sequence[Model]) -> list[ModelPart]:
    """Formulas keep their names, and share them. Any other part gives way to those before it."""
    taken = {name for one in models if isinstance(one, Formula) for name in one.parameters}
    return [
        ModelPart(model, {} if isinstance(model, Formula) else claim(_every_name(model), taken))
        for model in models
    ]


def claim(names: Collection[str], taken: set[str]) -> dict[str, str]:
    """New names for those that are `taken`, with the first of _2, _3, ... that suits them all.

    `taken` gains all of `names`, under their new ones.
    """
    clashes = [name for name in names if name in taken]
    taken.update(names)
    offers = (
        {name: re.sub(r"(?=\[)|$", f"_{n}", name, count=1) for name in clashes} for n in count(2)
    )
    renamed = next(one for one in offers if taken.isdisjoint(one.values()))
    taken.update(renamed.values())
    return renamed


def _every_name(model: Model) -> list[str]:
    """Those of its derived quantities too, so that a height is never another part's."""
    defaults = {name: 1.0 if one is None else one for name, one in model.parameters.items()}
    try:
        return [*model.parameters, *derived_by(model, defaults)]
    except (ArithmeticError, LookupError, TypeError, ValueError):  # it needs real values
        return [*model.parameters]
