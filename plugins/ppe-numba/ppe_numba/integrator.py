"""The integrator, and the kernels that it compiles."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from ppe_framework import UnsupportedError
from ppe_framework.plugin import Array, Stretch
from ppe_numba.machine_code import KNOWN, MachineCode


@dataclass(frozen=True, kw_only=True)
class Numba:
    """BDF, or an explicit method where that will do. Its loops are compiled once and then kept."""

    speed: ClassVar[float] = 10

    def compile(self, tape: Any, is_linear: bool) -> "Kernel":
        return _kernel(tape, is_linear)

    def advance(self, stretch: Stretch) -> Array:
        rates, conditions, accuracy = stretch.rates, stretch.conditions, stretch.accuracy
        is_linear = rates.is_linear and accuracy.allows_exponential and conditions is None
        now, done = stretch.start.copy(), 0
        while done < len(now):  # it pauses several times a second, so that Ctrl-C is answered
            done = rates.loops.advance(
                done, rates.for_steps, (conditions or rates).for_values, conditions is not None,
                stretch.holds, stretch.states, stretch.parameters, now, stretch.end, stretch.times,
                stretch.path, stretch.sizes, accuracy.relative, accuracy.absolute, stretch.longest,
                stretch.calls, is_linear, is_linear and rates.is_acyclic,
            )  # fmt: skip
        return now


class Kernel:
    """A tape, whose functions are compiled when they are first needed."""

    def __init__(self, tape: Any, is_linear: bool) -> None:
        if unknown := {step[0] for step in tape.steps} - KNOWN:
            raise UnsupportedError(f'The integrator "numba" lacks the function {min(unknown)}.')
        try:
            self.loops = import_module("ppe_numba.loops")
        except ImportError as error:  # as when NumPy is newer than numba allows
            raise UnsupportedError(f"Numba failed to import: {error}.") from error
        self.tape, self.is_linear, self._code = tape, is_linear, list[MachineCode]()
        self._outputs = np.array(tape.outputs, np.int64)
        self._partials = np.array(tape.partials, np.int64).reshape(-1, 3)

    @cached_property
    def is_acyclic(self) -> bool:
        """Whether nothing that leaves a state comes back to it."""
        links = np.zeros((self.tape.states, self.tape.inputs), bool)
        links[self._partials[:, 0], self._partials[:, 1]] = True
        links = links[:, 1 : 1 + len(links)] & ~np.eye(len(links), dtype=bool)
        return not np.linalg.matrix_power(links, len(links)).any()

    def evaluate(self, inputs: Array) -> Array:
        rows = inputs.reshape(-1, inputs.shape[-1])
        values = np.empty((len(rows), len(self._outputs)))
        self.loops.evaluate(self.for_values, rows, NO_PICKS, values, NO_PARTIALS)
        return values.reshape(*inputs.shape[:-1], -1)

    def linearise(self, inputs: Array, picks: Array | None) -> tuple[Array, Array]:
        rows = inputs.reshape(-1, inputs.shape[-1])
        size = len(self._outputs) if picks is None else 1
        values, partials = np.empty((len(rows), size)), np.zeros((len(rows), size, rows.shape[1]))
        picks = NO_PICKS if picks is None else picks.ravel()
        self.loops.evaluate(self._for_partials, rows, picks, values, partials)
        shape = *inputs.shape[:-1], size
        return values.reshape(shape), partials.reshape(*shape, -1)

    @cached_property
    def for_values(self) -> tuple[Any, ...]:
        return self._program([({*self.tape.outputs}, ())], self._partials, False)

    @cached_property
    def _for_partials(self) -> tuple[Any, ...]:
        wanted = {*self.tape.outputs, *self._partials[:, 2].tolist()}
        return self._program([(wanted, ())], self._partials, False)

    @cached_property
    def for_steps(self) -> tuple[Any, ...]:
        """Four functions: for what reads no state and not the time, which the others then take as
        given; for the rates; for those with their slopes in the states; and with all slopes.
        """
        tape, inputs = self.tape, self._partials[:, 1]
        varying = set(range(1 + tape.states))
        for slot, (name, *operands) in enumerate(tape.steps, tape.inputs):
            if name != "constant" and not varying.isdisjoint(operands):
                varying.add(slot)
        fixed = set(range(tape.inputs + len(tape.steps))) - varying
        in_states = self._partials[(inputs > 0) & (inputs <= tape.states)]
        partials = np.vstack([in_states, self._partials[inputs > tape.states]])
        slopes: Any = ([], in_states[:, 2].tolist(), partials[:, 2].tolist())
        wanted = [({*tape.outputs, *some}, fixed) for some in slopes]
        return self._program([(fixed, ()), *wanted], partials, True)

    def _program(self, wanted: Any, partials: Array, is_hot: bool) -> tuple[Any, ...]:
        self._code.append(code := MachineCode(self.tape, wanted, is_hot))
        return code.addresses, self._outputs, partials, self.tape.inputs + len(self.tape.steps)


NO_PICKS, NO_PARTIALS = np.empty(0, np.int64), np.empty((0, 0, 0))
_kernel = lru_cache(maxsize=128)(Kernel)
