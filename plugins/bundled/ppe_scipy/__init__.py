"""SciPy's least-squares solver, and its differential evolution as a search."""

from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="scipy",
            kind="solver",
            summary="SciPy's least-squares solvers, one fit at a time",
            api=1,
            needs=["scipy"],
            target="ppe_scipy.solver:Scipy",
            is_default=True,
        ),
        Descriptor(
            name="differential_evolution",
            kind="search",
            summary="SciPy's differential evolution, over the nonlinear parameters",
            api=1,
            needs=["scipy"],
            target="ppe_scipy.search:DifferentialEvolution",
        ),
        Descriptor(
            name="lsoda",
            kind="integrator",
            summary="SciPy's LSODA on many solutions at once, for any right-hand side",
            api=1,
            needs=["scipy"],
            target="ppe_scipy.lsoda:Lsoda",
            is_default=True,
        ),
    ]
