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
        self.known: dict[int, Any] = {}  # a trajectory starts at a point of the last one

    def compute_state(self, q: RaveledVars, p: Array) -> Any:
        density, gradient = self.known[id(q)][1:] if self.known else ask(q.data)
        self.known.clear()
        return self._state(q, p, density, gradient, 0)

    def step(self, size: Array, state: Any) -> Any:
        half = float(size) / 2
        p = state.p + half * state.q_grad
        q = RaveledVars(state.q.data + (2 * half) * (self.variances * p), state.q.point_map_info)
        density, gradient = ask(q.data)
        p += half * gradient
        index = state.index_in_trajectory + (1 if half > 0 else -1)
        return self._state(q, p, density, gradient, index)

    def _state(self, q: RaveledVars, p: Array, density: float, gradient: Array, index: int) -> Any:
        """With plain floats, on which PyMC's tree does its sums far faster."""
        self.known[id(q)], velocity = (q, density, gradient), self.variances * p
        energy = float(p.dot(velocity)) / 2 - float(density)
        return State(q, p, velocity, gradient, energy, density, index)
