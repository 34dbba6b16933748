"""Monte Carlo refits of perturbed data."""

from ppe_framework.plugin import Descriptor, hookimpl

OFFERS = {
    "forward": ("Forward", "Refits of the fitted curve plus simulated noise"),
    "lsq": ("Resampled", "Refits of the data minus simulated noise"),
}


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name=name,
            kind="estimator",
            summary=summary,
            api=1,
            target=f"ppe_montecarlo.estimators:{cls}",
        )
        for name, (cls, summary) in OFFERS.items()
    ]
