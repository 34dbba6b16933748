"""`ppe list`: the installed plugins. None of them is imported."""

import textwrap
from collections import Counter
from typing import Annotated, Any

import typer

from ppe_framework.base import registry
from ppe_framework.base.descriptors import KINDS
from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.cli.terminal import say, say_json
from ppe_framework.config.signatures import options_in_source

COLUMNS = ("kind", "name", "provider", "version", "state")


def list_plugins(
    kind: Annotated[str | None, typer.Argument(help=f"Only one of: {', '.join(KINDS)}.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
) -> None:
    """List the plugins, with their providers, options and state."""
    if kind is not None and kind.removesuffix("s") not in KINDS:
        raise InputError(f"{kind!r} is not a kind of plugin. {suggestion(kind, KINDS)}")
    rows = [row for row in _rows() if kind is None or row["kind"] == kind.removesuffix("s")]
    if as_json:
        return say_json(rows)
    table = [{key: key.upper() for key in COLUMNS}, *rows]
    widths = {key: max(len(str(row[key])) for row in table) for key in COLUMNS}
    indent = " " * (widths["kind"] + 4)
    wrapper = textwrap.TextWrapper(100, indent, indent, break_on_hyphens=False)
    for row in table:
        say("  ".join(f"{row[key]!s:<{widths[key]}}" for key in COLUMNS).rstrip())
        options = row.get("options") and f"options: {', '.join(row['options'])}"
        for text in filter(None, (row.get("summary"), options, row.get("fault"))):
            say(wrapper.fill(str(text)))


def _rows() -> list[dict[str, Any]]:
    plugins = registry.available()
    offers = Counter((plugin.kind, plugin.name) for plugin in plugins)
    rows = []
    for plugin in plugins:
        state, fault = "unusable" if plugin.fault else "ready", plugin.fault
        if not fault and offers[plugin.kind, plugin.name] > 1:
            state = "named twice"
            fault = f"it is offered twice. Choose this one as '{plugin.provider}:{plugin.name}'."
        options = options_in_source(plugin.target)
        rows.append(_row(plugin, state, fault) | {"options": options})
    for kind, names in registry.SEPARATE.items():
        for name in names:
            if not offers[kind, name] and not offers["unknown", name]:
                absent = registry.Plugin(name=name, kind=kind, provider=f"ppe-{name}", version="")
                remedy = f"in a clone of the project, run: pip install . ./plugins/ppe-{name}"
                rows.append(_row(absent, "not installed", remedy) | {"options": None})
    order = {kind: index for index, kind in enumerate(KINDS)}
    return sorted(rows, key=lambda row: (order.get(row["kind"], len(order)), row["name"]))


def _row(plugin: registry.Plugin, state: str, fault: str) -> dict[str, Any]:
    shown = ("kind", "name", "provider", "version", "summary")
    fault = fault[:1].upper() + fault[1:]
    return {key: getattr(plugin, key) for key in shown} | {"state": state, "fault": fault}
