"""A least-squares solver for many data sets at once."""

from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="batched",
            kind="solver",
            summary="Levenberg-Marquardt on many data sets at once",
            api=1,
            target="ppe_batched.solver:Batched",
        )
    ]
