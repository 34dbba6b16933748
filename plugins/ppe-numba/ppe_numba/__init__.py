"""The integrator "numba". Numba is imported only when an ODE is solved."""

from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="numba",
            kind="integrator",
            summary="A compiled BDF method with forward sensitivities, for equations that trace",
            api=1,
            target="ppe_numba.integrator:Numba",
            needs=("numba", "llvmlite"),
        )
    ]
