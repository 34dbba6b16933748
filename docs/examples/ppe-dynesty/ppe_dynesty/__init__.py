from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="dynesty",
            kind="estimator",
            summary="Nested sampling by dynesty",
            api=1,
            target="ppe_dynesty.estimator:Nested",
            needs=["dynesty"],
        )
    ]
