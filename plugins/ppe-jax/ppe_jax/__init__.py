"""The solver "jax". JAX is imported only when it is chosen."""

from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="jax",
            kind="solver",
            summary="Levenberg-Marquardt on very many data sets, compiled by JAX",
            api=1,
            target="ppe_jax.solver:Jax",
            needs=("jax",),
        )
    ]
