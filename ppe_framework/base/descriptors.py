"""The hook by which a plugin says what it offers, without importing any of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pluggy

API_VERSION = 1
GROUP = "ppe_framework"
# Each kind of plugin, with the method that tells it from the others. Each has a template,
# cli/templates/KIND.txt, and a module of the kit, testing/KIND.py, with `checks()`.
KINDS = {
    "estimator": "estimate",
    "solver": "solve",
    "search": "search",
    "integrator": "advance",
    "noise": "bind",
    "prior": "log_density",
    "model": "predict",
    "reader": "read",
}

hookimpl = pluggy.HookimplMarker(GROUP)


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    """One thing that a plugin offers.

    `api` is the API version that it was written for, as a literal. `needs` lists the modules that
    it imports. `target`, a "module:Class", is imported only when it is chosen. One that
    `gives_way` leaves its bare name to any other plugin that takes it. The core uses the solver of
    its own distribution that `is_default` where none is named.
    """

    name: str
    kind: str
    summary: str
    api: int
    target: str
    needs: Sequence[str] = ()
    gives_way: bool = False
    is_default: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.needs, str):  # ("emcee") is an easy slip for ("emcee",)
            object.__setattr__(self, "needs", (self.needs,))


class Hooks:
    @pluggy.HookspecMarker(GROUP)
    def ppe_plugins(self) -> Sequence[Descriptor]:
        """Return a descriptor for each thing on offer. Import nothing slow."""
        raise NotImplementedError
