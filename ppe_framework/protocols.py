"""What a plugin implements. The protocols are structural: nothing has to inherit from them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ppe_framework.job import Job
    from ppe_framework.noise.base import Noise
    from ppe_framework.numerics.least_squares import LeastSquares, Solutions
    from ppe_framework.problem.observations import Observations
    from ppe_framework.result import Result

Array: TypeAlias = NDArray[Any]


@runtime_checkable
class Model(Protocol):
    """The expected response. It needs no derivatives and no batching: the core finds both."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter's name, in order, with its default start or None."""

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        """The response at `x`, shaped like y, for the parameter `values`."""


@runtime_checkable
class NoiseModel(Protocol):
    """How data scatter about the model. It is stated before the data's layout is known."""

    def bind(self, observations: Observations) -> Noise:
        """Check this model against the data, and do once whatever is costly."""


@runtime_checkable
class Prior(Protocol):
    """A proper joint distribution of the model's n parameters.

    It may also have `support()`, which returns the lower and upper limits, each `(n,)`.
    """

    def log_density(self, points: Array) -> Array:
        """`(k, n)` to `(k,)`, up to a constant, and -inf outside the support."""

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws, `(count, n)`."""


@runtime_checkable
class Estimator(Protocol):
    """A method. Its options are the fields of a frozen keyword-only dataclass."""

    def estimate(self, job: Job) -> Result:
        """Compute a distribution over the parameters from the services of `job`."""


@runtime_checkable
class Solver(Protocol):
    """A local least-squares minimiser. One fit is a batch of one."""

    def solve(self, task: LeastSquares, starts: Array) -> Solutions:
        """Minimise the task's i-th sum of squares from `starts[i]`; `starts` is `(k, n)`."""
