"""`ppe check`: run the conformance kit on an installed plugin."""

from typing import Annotated

import typer

from ppe_framework.base import registry
from ppe_framework.base.descriptors import KINDS
from ppe_framework.base.errors import Error, InputError
from ppe_framework.cli.outputs import say
from ppe_framework.config.calls import read_call


def check(
    name: Annotated[str, typer.Argument(help="A plugin, with any options as name(key=1).")],
    kind: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(KINDS)}, if its name does not tell.")
    ] = None,
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="More make an estimator's test sharper.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For an estimator.")] = None,
) -> None:
    """Test a plugin against known answers and the interface's promises."""
    from ppe_framework.testing import runner

    kind = kind or _kind_of(name.partition("(")[0].strip())
    settings = {key: one for key, one in {"draws": draws, "seed": seed}.items() if one is not None}
    if settings and kind != "estimator":
        raise InputError(f"--draws and --seed are for estimators, but {name!r} is a {kind}.")
    chosen = read_call(kind, name)
    plugin = registry.create(kind, chosen.name, **chosen.options)
    done = []
    for outcome in runner.outcomes(kind, plugin, **settings):
        say(outcome)
        done.append(outcome)
    verdict = runner.verdict(runner.Report(done))
    if any(outcome.status == "FAILED" for outcome in done):
        raise Error(verdict)
    say(verdict)


def _kind_of(name: str) -> str:
    """A name that nobody offers is taken for an estimator's, whose look-up then says why."""
    bare = name.rpartition(":")[2]
    offers = [p for p in registry.available() if p.name == bare and p.kind in KINDS]
    kinds = {p.kind for p in offers if not p.gives_way} or {p.kind for p in offers}
    kinds = kinds or {kind for kind, names in registry.SEPARATE.items() if bare in names}
    if len(kinds) > 1:
        raise InputError(f"Say which {name!r} to check: --kind {' or --kind '.join(sorted(kinds))}")
    return kinds.pop() if kinds else "estimator"
