"""`ppe list`: the installed plugins."""

import inspect
import textwrap
from collections import Counter
from dataclasses import replace
from typing import Annotated, Any

import typer

from ppe_framework.base import registry
from ppe_framework.base.descriptors import KINDS
from ppe_framework.base.errors import PluginError
from ppe_framework.base.options import option_defaults
from ppe_framework.cli.outputs import aside, say, say_json

COLUMNS = ("kind", "name", "provider", "version", "state")


def list_plugins(
    kind: Annotated[str | None, typer.Argument(help=f"Only one of: {', '.join(KINDS)}.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
) -> None:
    """List the plugins, with their providers, options and state."""
    with aside():
        rows = _rows(kind and registry.known_kind(kind.removesuffix("s")))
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


def _rows(wanted: str | None) -> list[dict[str, Any]]:
    plugins = registry.available()
    offers = Counter((plugin.kind, plugin.name) for plugin in plugins)
    rows = [_row(p, offers[p.kind, p.name]) for p in plugins if wanted in (None, p.kind)]
    for kind, names in registry.SEPARATE.items():
        for name in names if wanted in (None, kind) else ():
            if not offers[kind, name] and not offers["unknown", name]:
                remedy = f"in a clone of the project, run: pip install . ./plugins/ppe-{name}"
                absent = registry.Plugin(name=name, kind=kind, provider=f"ppe-{name}", version="")
                rows.append(_row(replace(absent, fault=remedy), 0))
    order = {kind: index for index, kind in enumerate(KINDS)}
    return sorted(rows, key=lambda row: (order.get(row["kind"], len(order)), row["name"]))


def _row(plugin: registry.Plugin, offers: int) -> dict[str, Any]:
    state, fault, options = "unusable" if offers else "not installed", plugin.fault, None
    try:
        defaults = option_defaults(plugin.load()).items()
        options = [k if v is inspect.Parameter.empty else f"{k}={v!r}" for k, v in defaults]
        state = "ready"
    except PluginError as error:
        fault = fault or str(error)
    if not fault and offers > 1:
        state = "named twice"
        fault = f"it is offered twice. Choose this one as '{plugin.provider}:{plugin.name}'."
    members = ("kind", "name", "provider", "version", "summary")
    shown = {key: getattr(plugin, key) for key in members}
    return shown | {"state": state, "fault": fault[:1].upper() + fault[1:], "options": options}
