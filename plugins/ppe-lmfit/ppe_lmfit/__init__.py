"""lmfit's minimisers as a solver, and its models as problems."""

from ppe_framework.plugin import Descriptor, hookimpl
from ppe_lmfit.models import problem

__all__ = ["problem"]


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name="lmfit",
            kind="solver",
            summary="lmfit's minimisers, one fit at a time",
            api=1,
            needs=["lmfit"],
            target="ppe_lmfit.solver:Lmfit",
        )
    ]
