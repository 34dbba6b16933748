"""What a model implements. Protocols are structural: nothing has to inherit from them."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from ppe_framework.base.types import Array


@runtime_checkable
class Model(Protocol):
    """The expected response. It needs no derivatives and no batching: the core finds both.

    It may have `jacobian(x, values)`, shaped like y with one more axis over the elements of all
    its parameters, or `evaluator(response)`, which returns an `Evaluator` of its own.
    """

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter's name, in order, with its default start or None."""

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        """The response at `x`, shaped like y, for the parameter `values`."""


class Evaluator(Protocol):
    """What stands between a model and the numerics, for k points, n parameters and m values."""

    @property
    def cost(self) -> float:
        """About the time of one point in a batch, in units of one value of a simple formula."""

    def values(self, points: Array) -> Array:
        """`(k, n)` to a new array, `(k, m)`, with NaN where the model fails."""

    def linearise(self, points: Array) -> tuple[Array, Array]:
        """`values`, and their Jacobian, `(k, n, m)`."""
