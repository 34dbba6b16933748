"""Closed-form approximations about the optimum."""

from ppe_framework.plugin import Descriptor, hookimpl

OFFERS = {
    "linear": ("Linear", "Least squares, with the usual linear uncertainties"),
    "ml": ("MaximumLikelihood", "Maximum likelihood, with uncertainties from its curvature"),
    "quadratic": ("Quadratic", "The Laplace approximation, from the full Hessian at the mode"),
}


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name=name,
            kind="estimator",
            summary=summary,
            api=1,
            target=f"ppe_approx.estimators:{cls}",
        )
        for name, (cls, summary) in OFFERS.items()
    ]
