"""The hook by which a plugin says what it offers, without importing any of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pluggy

API_VERSION = 1
GROUP = "ppe_framework"
KINDS = ("estimator", "solver", "noise", "prior", "model")

hookimpl = pluggy.HookimplMarker(GROUP)


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    """One thing that a plugin offers.

    `api` is the API version that it was written for, as a literal. `needs` lists the modules that
    it imports. `target`, a "module:Class", is imported only when it is chosen.
    """

    name: str
    kind: str
    summary: str
    api: int
    target: str
    needs: Sequence[str] = ()


class Hooks:
    @pluggy.HookspecMarker(GROUP)
    def ppe_plugins(self) -> Sequence[Descriptor]:
        """Return a descriptor for each thing on offer. Import nothing slow."""
        raise NotImplementedError
