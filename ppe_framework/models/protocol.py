"""What a model implements. Protocols are structural: nothing has to inherit from them."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Model(Protocol):
    """The expected response. It needs no derivatives and no batching: the core finds both."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter's name, in order, with its default start or None."""

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        """The response at `x`, shaped like y, for the parameter `values`."""
