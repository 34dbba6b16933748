"""Posterior samplers that need only NumPy, and evaluate the model in batches."""

from ppe_framework.plugin import Descriptor, hookimpl

OFFERS = {
    "imh": ("imh:IndependenceSampler", "Independence Metropolis-Hastings, many chains at once"),
    "smc": ("smc:SequentialMonteCarlo", "Tempered sequential Monte Carlo, for ridges and modes"),
}


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name=name, kind="estimator", summary=summary, api=1, target=f"ppe_samplers.{path}"
        )
        for name, (path, summary) in OFFERS.items()
    ]
