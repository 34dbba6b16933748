"""PyMC's NUTS on the core's gradient.

Compiling a PyTensor graph takes longer than most whole runs, so nothing is compiled. The core's
gradient costs little more for a batch than for one point, so the chains take their steps together.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.blocking import DictToArrayBijection
from pymc.model.core import ValueGradFunction
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag

from ppe_framework.plugin import Array, Draws, Kernel, Nuts, Posterior
from ppe_pymc.leapfrog import Leapfrog
from ppe_pymc.lockstep import in_lockstep

STATS = {  # ArviZ's name, and PyMC's
    "diverging": "diverging",
    "energy": "energy",
    "lp": "model_logp",
    "n_steps": "tree_size",
    "tree_depth": "depth",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass(frozen=True, kw_only=True)
class PyMCNuts(Nuts):
    """PyMC's NUTS, in one process."""

    def kernel(self, posterior: Posterior, rng: np.random.Generator) -> Kernel:
        return PyMCKernel(posterior, rng)


class PyMCKernel:
    surplus = 1

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.posterior, self.rng = posterior, rng
        # More chains make better batches, but on a hard posterior R-hat then needs more draws.
        self.chains = posterior.likelihood.affordable(4, 16 if posterior.is_compact else 8)
        self.stretch = posterior.likelihood.affordable(300, 6000)
        # Even a shape would be folded by compiled code.
        with (
            pytensor.config.change_flags(cxx="", mode="FAST_COMPILE", floatX="float64"),
            pm.Model(model=None) as self.model,
        ):
            pm.Flat("z", shape=posterior.dimension)
            # NUTS would compile a gradient for its own integrator, which `Leapfrog` replaces.
            z, mode = pytensor.tensor.dscalar("z"), pytensor.compile.Mode("py", optimizer="None")
            self.placeholder = ValueGradFunction(
                [z], [z], compute_grads=False, ravel_inputs=False, mode=mode
            )

    def advance(self, z: Array, steps: int, step_size: float, variances: Array) -> Draws:
        tasks = [
            partial(self._chain, start, steps, step_size, variances, rng)
            for start, rng in zip(z, self.rng.spawn(len(z)), strict=True)
        ]
        with pytensor.config.change_flags(floatX="float64"):
            paths, records = zip(*in_lockstep(tasks, self.posterior.gradient), strict=True)
        stats = {
            name: np.array([[row[key] for row in record] for record in records])
            for name, key in STATS.items()
        }
        return Draws(np.array(paths), stats)

    def _chain(
        self, z: Array, steps: int, step_size: float, variances: Array, rng: np.random.Generator
    ) -> tuple[list[Array], list[dict[str, Any]]]:
        point, path, record = {"z": z}, [], []
        nuts = pm.NUTS(
            model=self.model,
            logp_dlogp_func=self.placeholder,
            initial_point=point,
            potential=QuadPotentialDiag(variances, rng=rng.spawn(1)[0]),
            step_scale=step_size * len(z) ** 0.25,
            adapt_step_size=False,
            rng=rng,
        )
        nuts.integrator = Leapfrog(variances)
        nuts.stop_tuning()
        position = DictToArrayBijection.map(point)
        for _ in range(steps):
            position, (stats,) = nuts.astep(position)
            path.append(position.data)
            record.append(stats)
        return path, record
