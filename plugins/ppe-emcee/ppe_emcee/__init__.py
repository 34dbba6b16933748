"""The estimator "emcee". emcee is imported only when it is chosen."""

from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="emcee",
            kind="estimator",
            summary="The ensemble sampler of emcee, with all walkers in one batch",
            api=1,
            target="ppe_emcee.sampler:Ensemble",
            needs=("emcee",),
        )
    ]
