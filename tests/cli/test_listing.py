import json
import subprocess
import sys

from ppe_framework import available
from ppe_framework.base.options import option_defaults
from ppe_framework.config.signatures import options_in_source

HOOK = """
from ppe_framework.plugin import Descriptor, hookimpl

@hookimpl
def ppe_plugins():
    return [Descriptor(name={!r}, kind="estimator", summary="[red]", api={}, target="heavy.a:A")]
"""
HEAVY = """
from dataclasses import dataclass
from .base import Base

@dataclass(frozen=True, kw_only=True)
class A(Base):
    steps: int = 10
"""
LIST = """
import atexit, sys
from ppe_framework.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main(["list", "--json"])
"""
SLOW = {"pandas", "matplotlib", "scipy.stats", "xarray", "jax", "pymc", "emcee", "lmfit", "dask"}


def test_options_from_source_are_those_of_the_class():
    for plugin in available():
        if not plugin.fault:
            listed = [option.partition("=")[0] for option in options_in_source(plugin.target)]
            assert listed == list(option_defaults(plugin.load())), plugin.name


def test_plugins_in_every_state_are_listed_and_none_is_imported(tmp_path, install):
    files = {
        "heavy/__init__.py": "raise SystemExit('imported')",
        "heavy/base.py": "from dataclasses import *\n@dataclass\nclass Base:\n  tol: float = 1",
        "heavy/a.py": HEAVY,
    }
    modules = {"good": HOOK.format("mine", 1), "old": HOOK.format("dated", 0)}
    modules |= {"twin": HOOK.format("linear", 1), "broken": "1 / 0"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    environment = install(modules)
    done = subprocess.run([sys.executable, "-c", LIST], env=environment, capture_output=True)
    rows = {row["provider"]: row for row in json.loads(done.stdout)}
    assert (rows["good"]["state"], rows["good"]["version"]) == ("ready", "2.0")
    assert rows["good"]["options"] == ["tol=1", "steps=10"]
    assert "API version 0" in rows["old"]["fault"]
    assert "'twin:linear'" in rows["twin"]["fault"]
    assert "ZeroDivisionError" in rows["broken"]["fault"]
    imported = set(done.stderr.decode().split())
    assert "good" in imported and not imported & {*SLOW, "heavy"}


def test_one_kind_as_text(ppe):
    done = ppe("list", "priors")
    assert "lognorm" in done.out and "s, loc=0, scale=1" in done.out and "linear" not in done.out
    assert ppe("list", "prio").status == 2
