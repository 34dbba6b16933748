"""What a model implements. Protocols are structural: nothing has to inherit from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from ppe_framework.base.types import Array


@runtime_checkable
class Model(Protocol):
    """The expected response. It needs no derivatives and no batching: the core finds both.

    Its optional members are:

    - `jacobian(x, values)`, shaped like y with one more axis over the elements of all its
      parameters, or `evaluator(response)`, which returns an `Evaluator` of its own.
    - `guess(clues)`: starts for any of its parameters, by name, from the `Clues`.
    - `bounds`: the natural `(low, high)` of some parameters, with None for an open side.
    - `shapes`: the shapes of vector parameters whose length is not the user's to choose.
    - `amplitudes`: the parameters that scale the response, if they are all scaled together.
    - `spare_scales(layout, stated)`: elements to fix at a value, as others do their work.
    - `exchangeable`: tuples of vector parameters whose elements may trade places together.
      Results are put in the order of each tuple's first.
    - `derived(values)`: quantities that follow from the parameters, by name.
    - `dimensions`: the units of parameters and derived quantities, such as "y/x^2" or "rad".
    - `titles`: for axes, as in `{"x": "t", "y": ["S", "I"]}`, with a name for each column of y.
    - `components(x, values)`: curves that add up to the response, by name.
    - `plateaus(values)`: the values at which the curve levels off, which a noise may limit.
    - `for_data(x)`: the model to fit at this x, which it may also refuse.
    - `require_unambiguous(x, groups)`: refuses a fit, where `groups` numbers each row's or is None.
    - `misfit_advice`: a sentence for a failed check of the residuals, on a cause that it knows of.
    - `former_defaults`: options whose default has changed, with the one that older files assume.
    - `is_rowwise`: true if each value needs only its own row of x, though not to the last digit.
    - `takes_x_whole`: true if a new x is a new experiment, which is not joined to the data's.
    - `integrator(response, near, limits)`: an `Integrator`, where values are approximate.
    - `as_inputs(x)`: x as numbers, `(..., rows, c)`, in which form that takes an x for each point.
      Groups and data sets that differ in x are then evaluated together.
    - `rough_start(response, y, limits)`: `(n,)`, in place of a costly `guess`; y may have columns.
    - `observing(observe)`: the model that `predict(observe=...)` runs.
    """

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter's name, in order, with its default start or None."""

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        """The response at `x`, shaped like y, for the parameter `values`."""


@dataclass(frozen=True)
class Clues:
    """What a model guesses its starts from. Only data with one real y to a row are offered.

    Attributes:
        x: as `predict` takes it, in any order, without the masked rows.
        y, weights: `(m,)`, the model's own share of the data, and 1 over its rough uncertainty.
        limits: each parameter's lowest and highest value, `(2, *shape)`; equal if it is known.
        beside: `(k, m)`, curves of which the other parts of a sum can add any multiple.
    """

    x: Any
    y: Array
    weights: Array
    limits: Mapping[str, Array]
    beside: Array


class Evaluator(Protocol):
    """What stands between a model and the numerics, for k points, n parameters and m values."""

    @property
    def cost(self) -> float:
        """About the time of one point in a batch, in units of one value of a simple formula."""

    def values(self, points: Array) -> Array:
        """`(k, n)` to a new array, `(k, m)`, with NaN where the model fails."""

    def linearise(self, points: Array) -> tuple[Array, Array]:
        """`values`, and their Jacobian, `(k, n, m)`."""


class Integrator(Protocol):
    """An `Evaluator` that answers for its own accuracy, and is never compared with plain calls.

    A search keeps it from wild points. `inputs` has an x for each point, as `as_inputs` gives it.
    """

    @property
    def cost(self) -> float: ...

    @property
    def error(self) -> float:
        """About the relative error of the Jacobian's columns."""

    def values(self, points: Array, inputs: Array | None = None) -> Array: ...

    def linearise(self, points: Array, inputs: Array | None = None) -> tuple[Array, Array]: ...

    def linear_parameters(self, point: Array) -> Array:
        """Which parameters enter linearly, all at once, `(n,)`."""

    def calibrate(self, point: Array, thorough: bool = False) -> None:
        """Make sure of the accuracy at an optimum. `thorough` asks for better derivatives."""
