"""The estimator "numpyro". NumPyro is imported only when it is chosen."""

from ppe_framework.plugin import Descriptor, hookimpl


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="numpyro",
            kind="estimator",
            summary="NumPyro's NUTS, on the model traced to JAX",
            api=1,
            target="ppe_numpyro.sampler:NumPyroNuts",
            needs=("numpyro", "jax"),
        )
    ]
