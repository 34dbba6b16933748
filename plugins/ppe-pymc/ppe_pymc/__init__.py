"""The estimator "pymc". PyMC is imported only when it is chosen."""

from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="pymc",
            kind="estimator",
            summary="PyMC's NUTS, with nothing to compile",
            api=1,
            target="ppe_pymc.sampler:PyMCNuts",
            needs=("pymc", "greenlet"),
        )
    ]
