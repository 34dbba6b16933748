"""The integrator of PyMC's NUTS, with gradients from the batch that all chains share."""

from typing import Any

from pymc.blocking import RaveledVars
from pymc.step_methods.hmc.integration import State

from ppe_framework.plugin import Array
from ppe_pymc.lockstep import ask


class Leapfrog:
    """For one chain, with the inverse masses `variances`."""

    def __init__(self, variances: Array) -> None:
        self.variances = variances
        self.known: dict[bytes, Any] = {}  # a trajectory starts at a point of the last one

    def compute_state(self, q: RaveledVars, p: Array, half_step: float = 0, index: int = 0) -> Any:
        if (key := q.data.tobytes()) not in self.known:
            self.known[key] = ask(q.data)
        density, gradient = self.known[key]
        p = p + half_step * gradient
        velocity = self.variances * p
        return State(q, p, velocity, gradient, p @ velocity / 2 - density, density, index)

    def step(self, size: float, state: Any) -> Any:
        p = state.p + size / 2 * state.q_grad
        q = RaveledVars(state.q.data + size * self.variances * p, state.q.point_map_info)
        return self.compute_state(
            q, p, size / 2, state.index_in_trajectory + (1 if size > 0 else -1)
        )
