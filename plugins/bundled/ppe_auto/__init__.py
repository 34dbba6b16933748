"""The default estimator."""

from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="auto",
            kind="estimator",
            summary="The posterior: the linear answer where a check shows that it holds",
            api=1,
            target="ppe_auto.estimator:Auto",
        )
    ]
