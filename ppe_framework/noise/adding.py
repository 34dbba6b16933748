"""`+` between noise models."""

from typing import Any

from ppe_framework.base import registry


class Addable:
    """A Gaussian noise model. The sum is made by its name, since it is built on all of them."""

    def __add__(self, other: Any) -> Any:
        return registry.create("noise", "ppe-framework:sum", first=self, second=other)

    def __radd__(self, other: Any) -> Any:
        return registry.create("noise", "ppe-framework:sum", first=other, second=self)
