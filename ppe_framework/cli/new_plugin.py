"""`ppe new-plugin`: write a working package to start from."""

import importlib.util
import re
import shlex
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from ppe_framework.base import registry
from ppe_framework.base.descriptors import API_VERSION, KINDS
from ppe_framework.base.errors import InputError
from ppe_framework.cli.outputs import say

LAYOUT = {
    "pyproject.toml": "pyproject",
    "README.md": "readme",
    "$package/__init__.py": "hook",
    "$package/$kind.py": "$kind",
    "tests/test_conformance.py": "tests",
}


def new_plugin(
    name: Annotated[str, typer.Argument(help="What users will call the plugin.")],
    kind: Annotated[str, typer.Option(help=f"One of {', '.join(KINDS)}.")] = "estimator",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The default is ppe-NAME.")
    ] = None,
) -> None:
    """Write a package with a working plugin, its entry point and its tests."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or len(name) > 40:
        raise InputError(
            f"{name!r} can't name a plugin. Use up to 40 small letters and digits, with a letter "
            "first and - or _ between words, as in slice-sampler."
        )
    kind = registry.known_kind(kind)
    name = re.sub(r"^ppe[-_](?=[a-z])", "", name)
    package = f"ppe_{name}".replace("-", "_")
    distribution = package.replace("_", "-")
    taken = {plugin.name for plugin in registry.available()}
    if name in taken.union(*registry.SEPARATE.values()) or importlib.util.find_spec(package):
        raise InputError(f"Another plugin is called {name!r} or {package!r}. Choose a new name.")
    folder = out or Path(distribution)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Choose an empty or new folder with --out.")
    words = {"name": name, "package": package, "distribution": distribution, "api": API_VERSION}
    summary = _template(kind).split("\n")[0][3:-1]
    words |= {"kind": kind, "Class": f"My{kind.title()}", "summary": summary}
    for place, template in LAYOUT.items():
        text = _template(Template(template).substitute(words))
        path = folder / Template(place).substitute(words)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(text).substitute(words), encoding="utf-8")
    say(
        f"Wrote {folder}. The {kind} is in {Path(package, kind)}.py. Install and check it:\n"
        f"  pip install -e {shlex.quote(str(folder.absolute()))}\n"
        f"  ppe check {name}"
    )


def _template(name: str) -> str:
    """Each kind's starts with a docstring, whose first line is the plugin's summary."""
    return (files(__package__) / "templates" / f"{name}.txt").read_text(encoding="utf-8")
